//! The simulated model of `simulation.py`, in process, so that hundreds of searches take seconds.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use dspy::prelude::*;
use dspy::serde_json::json;
use dspy::{Enforcement, Provider, Reply, Request, State, Tuning};

const HELD_OUT: Range<u32> = 201..1201;
// These are in log-odds.
const INSTRUCTION_MEAN: f64 = 0.2;
const INSTRUCTION_SPREAD: f64 = 0.45;
const DEMOS_BONUS: f64 = 0.3;
const DEMO_SPREAD: f64 = 0.4;
/// Five points of the score.
const HARM: f64 = 0.25;
/// A bad clue multiplies the chance of a right answer by this.
const MISLED: f64 = 0.3;

/// What a change to a prompt does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Changes {
    /// Each instruction and demo has a hidden value, which is mostly a gain.
    Helpful,
    /// The answers are drawn again, with the same chances.
    Useless,
    /// Any new instruction or demo loses five points.
    Harmful,
}

#[derive(Debug, Clone, Copy)]
pub struct World {
    pub seed: u64,
    pub changes: Changes,
}

/// What a prompt has that moves the chance of a right answer.
#[derive(Hash)]
struct Prompt<'a> {
    predictor: &'a str,
    tactics: Vec<&'a str>,
    demos: Vec<u32>,
}

impl<'a> Prompt<'a> {
    fn new(predictor: &'a str, instruction: &'a str, mut demos: Vec<u32>) -> Self {
        let tactics = instruction.split("TACTIC-").skip(1).filter_map(|rest| rest.get(..16));
        demos.sort_unstable();
        Self { predictor, tactics: tactics.collect(), demos }
    }

    fn of_tuning(predictor: &'a str, tuning: &'a Tuning) -> Self {
        // No two questions share a word, so the nearest demos are always the first.
        let shown = tuning.nearest.as_ref().map_or(usize::MAX, |nearest| nearest.k);
        let demos = tuning.demos.iter().take(shown);
        let demos = demos.filter_map(|demo| question_in(demo.input["question"].as_str()?));
        Self::new(predictor, &tuning.instruction, demos.collect())
    }
}

fn question_in(text: &str) -> Option<u32> {
    text.split_once('Q')?.1.split_once('?')?.0.parse().ok()
}

impl World {
    pub fn context(self) -> Result<Context> {
        Ok(Context::new(Lm::custom("world", self).build()?))
    }

    /// The exact score of a program in this state, on questions that no search sees.
    pub fn true_score(self, state: &State) -> f64 {
        let skill = |name| Some(self.skill(&Prompt::of_tuning(name, state.get(name)?)));
        let find = skill("find");
        let solve = skill("solve").or(skill("self")).unwrap_or(f64::NAN);
        let scores = HELD_OUT.map(|question| {
            let has_clue = find.map_or(1.0, |skill| self.chance(skill, question));
            self.chance(solve, question) * (has_clue + (1.0 - has_clue) * MISLED)
        });
        scores.sum::<f64>() / HELD_OUT.len() as f64
    }

    fn hash(self, key: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, key).hash(&mut hasher);
        hasher.finish()
    }

    fn uniform(self, key: impl Hash) -> f64 {
        ((self.hash(key) >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
    }

    /// A standard normal number, by the Box-Muller transform.
    fn normal(self, key: impl Hash) -> f64 {
        let radius = (-2.0 * self.uniform((0, &key)).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.uniform((1, &key))).cos()
    }

    fn chance(self, skill: f64, question: u32) -> f64 {
        1.0 / (1.0 + (self.normal(("difficulty", question)) - skill).exp())
    }

    fn skill(self, Prompt { predictor, tactics, demos }: &Prompt) -> f64 {
        let start = match *predictor {
            "find" => 0.4,
            "solve" => 0.6,
            _ => -0.24,
        };
        if self.changes == Changes::Useless || (tactics.is_empty() && demos.is_empty()) {
            return start;
        }
        if self.changes == Changes::Harmful {
            return start - HARM;
        }
        let value = |tactic| INSTRUCTION_MEAN + INSTRUCTION_SPREAD * self.normal(tactic);
        let instruction = tactics.iter().map(value).sum::<f64>() / tactics.len().max(1) as f64;
        let count = demos.len() as f64;
        let worth: f64 = demos.iter().map(|demo| self.normal((predictor, demo))).sum();
        let bonus = DEMOS_BONUS * (1.0 - 0.5_f64.powf(count));
        start + instruction + bonus + DEMO_SPREAD * worth / count.max(1.0).sqrt()
    }
}

impl Provider for World {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        let texts: Vec<_> = request.messages.iter().map(Message::text).collect();
        let [system, demos @ .., input] = &texts[..] else { return Err(Error::other("no input")) };
        let Some(question) = question_in(input).filter(|_| input.starts_with("question")) else {
            let text = format!("Use TACTIC-{:016x}.", self.hash((&texts, request.sample)));
            let rules = [json!({ "about": "questions", "then": text })];
            let reply = json!({
                "instruction": text, "advice": text, "rules": rules, "description": "Questions.",
            });
            return Ok(Reply::new(reply.to_string()));
        };
        let predictor = request.caller().map_or("self", |caller| &caller.predictor);
        let demos = demos.iter().filter_map(|text| question_in(text)).collect();
        let prompt = Prompt::new(predictor, system, demos);
        let mut chance = self.chance(self.skill(&prompt), question);
        if input.contains("bad clue") {
            chance *= MISLED;
        }
        let reply = match (predictor, self.uniform((&prompt, question)) < chance) {
            ("find", true) => json!({ "clue": "good clue" }),
            ("find", false) => json!({ "clue": "bad clue" }),
            (_, true) => json!({ "answer": format!("A{question}") }),
            (_, false) => json!({ "answer": "no idea" }),
        };
        Ok(Reply::new(reply.to_string()))
    }

    fn enforcement(&self, _: &Schema) -> Enforcement {
        Enforcement::Grammar
    }
}
