//! Asks a model for instructions. The prompts are short, so that a small model can complete them.

use serde_json::{Map, Value};

use super::{Rollout, Search};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::eval::stop::{OUTAGE, ends_run, is_outage, stopped_by};
use crate::eval::text::{bare, brief, clip};
use crate::predict::Predict;
use crate::program::{Demo, Module, Signature};
use crate::schema::one_line;
use crate::signature;

/// How much of one value a proposer sees. It also keeps an attachment's bytes out of the prompt.
const VALUE_CHARS: usize = 1000;
const TYPE_CHARS: usize = 3000;
const SUMMARIZED_ROWS: usize = 10;

/// Each proposal gets the next of these, so that even a model that never samples varies.
const STYLES: [&str; 7] = [
    "Be brief and direct.",
    "Say how to tell the hard cases apart.",
    "Give the steps to follow.",
    "Open with a role, as in \"You are ...\".",
    "Say exactly what a good output looks like.",
    "Warn of the likeliest mistake.",
    "Take a fresh approach.",
];

/// In two sentences, say what these examples have in common and what the task is.
#[signature]
struct DescribeData {
    #[input]
    examples: Vec<String>,
    #[output(max_len = 400)]
    description: String,
}

/// Write a better instruction for a model that does this task. It must suit any input, not only the examples.
#[signature]
struct WriteInstruction {
    #[input]
    task: String,
    #[input]
    background: Vec<String>,
    #[input]
    current_instruction: String,
    #[input]
    style: String,
    #[output(max_len = 800)]
    instruction: String,
}

/// A model followed the current instruction and got this feedback. Rewrite the instruction so that
/// it keeps what worked and prevents these mistakes on new inputs. State the rules and facts it needs.
#[signature]
struct ReviseInstruction {
    #[input]
    task: String,
    #[input]
    current_instruction: String,
    #[input]
    cases: Vec<Case>,
    #[input]
    style: String,
    #[output(max_len = 2000)]
    instruction: String,
}

/// Compare these attempts at one input. Give one general rule that would lead to a higher score.
#[signature]
struct GiveAdvice {
    #[input]
    task: String,
    #[input]
    current_instruction: String,
    #[input]
    cases: Vec<Case>,
    #[output(max_len = 300)]
    advice: String,
}

#[signature]
pub(crate) struct Case {
    input: String,
    output: String,
    score: f64,
    feedback: String,
}

/// A request for a new instruction in place of the one with the id `from`.
pub(crate) struct Ask {
    pub part: usize,
    pub from: usize,
    pub method: Method,
}

pub(crate) enum Method {
    /// From scratch, given these facts.
    Write(Vec<String>),
    /// A rewrite that answers feedback.
    Revise(Vec<Case>),
    /// The same, with a rule added.
    Advise(Vec<Case>),
}

fn describe(fields: &Map<String, Value>) -> String {
    let field = |(name, value)| format!("{name}: {}", clip(&bare(value), VALUE_CHARS));
    fields.iter().map(field).collect::<Vec<_>>().join("; ")
}

fn describe_value(value: &Value) -> String {
    value.as_object().map_or_else(|| clip(&brief(value), VALUE_CHARS).into(), describe)
}

pub(crate) fn describe_call(demo: &Demo) -> String {
    format!("{} -> {}", describe(&demo.input), describe(&demo.output))
}

impl Search<'_> {
    /// What a part did in a run and what the metric said of it, unless the run went well without it.
    pub fn case(&mut self, part: usize, run: &Rollout) -> Option<Case> {
        let row = &self.data.rows[run.row];
        let (input, output) = match self.random.choice(run.calls_of(part)) {
            Some(call) => (describe(&call.input), describe(&call.output)),
            None if run.error.is_some() => (describe_value(&row.input), "(none)".into()),
            None => return None,
        };
        let mut notes: Vec<_> =
            run.score.notes_for(&self.parts[part].name).map(String::from).collect();
        notes.extend(run.error.iter().map(|error| format!("The program failed: {error}")));
        if notes.is_empty() && !row.expected.is_null() {
            notes.push(format!("The program should give {}", describe_value(&row.expected)));
        }
        let feedback = clip(&notes.join(" "), 2 * VALUE_CHARS).into();
        Some(Case { input, output, score: run.score.value(), feedback })
    }

    /// A model's description of the training set, if it can give one.
    pub async fn describe_data(&mut self) -> Result<Option<String>> {
        let rows = self.next_train(SUMMARIZED_ROWS).into_iter().map(|row| &self.data.rows[row]);
        let examples = rows
            .map(|it| format!("{} -> {}", describe_value(&it.input), describe_value(&it.expected)));
        let input = DescribeDataInput { examples: examples.collect() };
        self.runner.used += 1;
        Ok(self.ask::<DescribeData>(&self.proposer(), input).await?.ok().map(|it| it.description))
    }

    /// The id of each new instruction. One that failed, is blank or changes nothing is left out.
    pub async fn propose(&mut self, asks: Vec<Ask>) -> Result<Vec<Option<usize>>> {
        let (this, first) = (&*self, self.proposals);
        let texts = self.runner.each(asks.len(), |at| this.draft(&asks[at], first + at)).await?;
        self.runner.used += asks.len();
        self.proposals += asks.len();
        let mut ids = Vec::new();
        for (ask, text) in asks.iter().zip(texts) {
            self.proposer_silence.note(text.as_ref().err());
            self.proposer_silence.check()?;
            let id =
                text.map_err(|error| error.to_string()).and_then(|text| self.adopt(ask, &text));
            self.runner.skipped_proposals.extend(id.clone().err());
            ids.push(id.ok());
        }
        Ok(ids)
    }

    fn adopt(&mut self, ask: &Ask, text: &str) -> Result<usize, String> {
        let (old, text) = (self.stock.instruction(ask.from), text.trim());
        if text.is_empty() {
            return Err("the proposal was blank".into());
        }
        let mut new = match ask.method {
            Method::Advise(_) if old.contains(text) => old.into(),
            Method::Advise(_) => format!("{old}\n{text}").trim().into(),
            _ => text.to_owned(),
        };
        for frozen in &self.parts[ask.part].frozen_texts {
            if !new.contains(frozen) {
                new.extend(["\n", frozen]);
            }
        }
        let parent = Some(ask.from).filter(|_| !matches!(ask.method, Method::Write(_)));
        let id = self.stock.add_instruction(new, parent);
        if id == ask.from { Err("the proposal changed nothing".into()) } else { Ok(id) }
    }

    async fn draft(&self, ask: &Ask, number: usize) -> Result<Result<String>> {
        let cx = &self.proposer().with_sample(number as u32 + 1);
        let (task, mut text) =
            (self.task_of(ask.part), self.stock.instruction(ask.from).to_owned());
        for frozen in &self.parts[ask.part].frozen_texts {
            text = text.replace(frozen, "");
        }
        let (current_instruction, style) =
            (text.trim().into(), STYLES[number % STYLES.len()].into());
        Ok(match &ask.method {
            Method::Write(facts) => {
                let input = WriteInstructionInput {
                    task,
                    background: facts.clone(),
                    current_instruction,
                    style,
                };
                self.ask::<WriteInstruction>(cx, input).await?.map(|out| out.instruction)
            }
            Method::Revise(cases) => {
                let input = ReviseInstructionInput {
                    task,
                    current_instruction,
                    cases: cases.clone(),
                    style,
                };
                self.ask::<ReviseInstruction>(cx, input).await?.map(|out| out.instruction)
            }
            Method::Advise(cases) => {
                let input = GiveAdviceInput { task, current_instruction, cases: cases.clone() };
                self.ask::<GiveAdvice>(cx, input).await?.map(|out| out.advice)
            }
        })
    }

    fn proposer(&self) -> Context {
        match &self.options.proposer {
            Some(lm) => self.runner.cx.with_forced_lm(lm.clone()),
            None => self.runner.cx.clone(),
        }
    }

    /// The outer error ends the search, and the inner one only this proposal.
    async fn ask<S: Signature>(
        &self,
        cx: &Context,
        input: S::Input,
    ) -> Result<Result<S::Output, Error>> {
        let key = self.runner.key_under(cx, &(S::NAME, &input));
        if let Some(error) = self.runner.known_failure(&key) {
            return Ok(Err(error));
        }
        let (predict, aside) = (Predict::<S>::new(), cx.aside());
        let mut result = predict.call(&aside, input.clone()).await;
        if result.as_ref().is_err_and(is_outage) {
            result = predict.call(&aside, input).await;
        }
        match result {
            Ok(output) => Ok(Ok(output.into_inner())),
            Err(error) if ends_run(cx, &error) => Err(error),
            Err(error) if is_outage(&error) => Err(stopped_by(OUTAGE, &error)),
            Err(error) => {
                self.runner.note_failure(&key, &error);
                Ok(Err(error))
            }
        }
    }

    /// A part's types, and its place in the program.
    fn task_of(&self, part: usize) -> String {
        let shape = &self.parts[part].predictor.shape;
        let [input, output] = [&shape.input, &shape.output].map(|schema| {
            let words = one_line(&schema.compact());
            clip(&words, TYPE_CHARS).into_owned()
        });
        let mut task = format!("From {input}, give {output}.");
        if self.parts.len() > 1 {
            let names: Vec<_> = self.parts.iter().map(|part| &part.name[..]).collect();
            let all = names.join(", ");
            task +=
                &format!(" This is the step `{}` of: {}.", names[part], clip(&all, VALUE_CHARS));
        }
        task
    }
}
