//! Asks a model for instructions.

use serde_json::{Map, Value};

use super::prompts::{
    self, DescribeData, DescribeDataInput, GiveAdvice, GiveAdviceInput, REVISION_STYLES,
    ReviseInstruction, ReviseInstructionInput, STYLES, WriteInstruction, WriteInstructionInput,
    WriteRules, WriteRulesInput,
};
use super::{DemoId, InstructionId, Rollout, Search};
use crate::context::Context;
use crate::error::Result;
use crate::eval::text::{bare, brief};
use crate::optimize::checkpoint::Checkpoint;
use crate::optimize::predictors::list_names;
use crate::predict::Predict;
use crate::program::{Module, SchemaFormat, Signature};
use crate::schema::{Schema, one_line};
use crate::util::text::clip;

/// How much of one value a proposer sees. It also keeps an attachment's bytes out of the prompt.
const VALUE_CHARS: usize = 1000;
const TYPE_CHARS: usize = 3000;
const SUMMARIZED_ROWS: usize = 10;
/// A small model that is shown the limit on a proposal's length copies it into the proposal.
const OWN_FORMAT: SchemaFormat = SchemaFormat::Hidden;

/// What one predictor did in one run and how that was judged, to show a proposer.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Case {
    /// The predictor's input.
    pub input: String,
    /// The predictor's output.
    pub output: String,
    /// The score of the whole run.
    pub score: f64,
    /// The metric's feedback or else the label, and the run's error.
    pub feedback: String,
}

/// A request for a new instruction. See [`Search::propose`].
#[derive(Debug, Clone)]
pub struct ProposalRequest {
    /// The predictor that the instruction is for.
    pub predictor: usize,
    /// The instruction that it is to replace.
    pub current: InstructionId,
    /// How it is to be made.
    pub method: ProposalMethod,
}

/// How the proposer makes an instruction.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum ProposalMethod {
    /// It writes a new one, given these facts about the task.
    Write(Vec<String>),
    /// It rewrites the current one to prevent the mistakes in these cases.
    Revise(Vec<Case>),
    /// It compares these attempts at one input, and a rule is added to the current one.
    Advise(Vec<Case>),
    /// It writes a rule for each of these examples or mistakes, and the rules are added to the
    /// current one. A small model does this much better than it writes a whole instruction.
    AddRules(Vec<String>),
}

impl Search<'_> {
    /// A demo as one line, to show a proposer.
    pub fn describe_demo(&self, id: DemoId) -> String {
        let demo = self.demo(id);
        format!("{} -> {}", describe_fields(&demo.input), describe_fields(&demo.output))
    }

    /// One of a predictor's calls in a run, with the feedback for it. There is none if the run
    /// ended well without calling the predictor.
    pub fn case(&mut self, predictor: usize, run: &Rollout) -> Option<Case> {
        let example = self.dataset.rows[self.dataset.train()].get(run.row)?;
        let (input, output) = match self.rng.choice(run.calls_of(predictor)) {
            Some(call) => (describe_fields(&call.input), describe_fields(&call.output)),
            None if run.error.is_some() => (describe_value(&example.input), "(none)".into()),
            None => return None,
        };
        let name = &self.predictors[predictor].name;
        let mut notes: Vec<_> = run.score.notes_for(name).map(String::from).collect();
        if notes.is_empty() && !example.expected.is_null() {
            notes.push(format!("The program should give {}", describe_value(&example.expected)));
        }
        if let Some(error) = &run.error {
            notes.push(format!("The program failed: {error}"));
        }
        let feedback = clip(&notes.join(" "), 2 * VALUE_CHARS).into();
        Some(Case { input, output, score: run.score.value(), feedback })
    }

    /// Calls the proposer with a signature of your own, which counts as one run. It gives `None`
    /// if that call fails, and the [`Run`](crate::optimize::Run) then lists it as skipped.
    ///
    /// # Errors
    /// Whatever ends the search, such as a used-up budget or a silent server.
    pub async fn ask_proposer<S: Signature>(
        &mut self,
        input: S::Input,
    ) -> Result<Option<S::Output>> {
        self.ask_once::<S>(input, SchemaFormat::Auto).await
    }

    async fn ask_once<S: Signature>(
        &mut self,
        input: S::Input,
        format: SchemaFormat,
    ) -> Result<Option<S::Output>> {
        let cx = self.proposer_context();
        let ask_once = |_| ask::<S>(&cx, input.clone(), format);
        let mut results = self.executor.proposer_runner.run(&cx, 1, ask_once).await;
        self.count_proposer_runs(1)?;
        let result = results.pop().transpose();
        Ok(self.unless_skipped(result.map_err(|error| error.to_string())).flatten())
    }

    /// The proposer's description of the training set, if it can give one.
    ///
    /// # Errors
    /// Whatever ends the search.
    pub async fn describe_training_set(&mut self) -> Result<Option<String>> {
        let mut examples = Vec::new();
        for row in self.next_train_rows(SUMMARIZED_ROWS) {
            let example = self.train_example(row)?;
            let input = describe_value(&example.input);
            examples.push(format!("{input} -> {}", describe_value(&example.expected)));
        }
        let output =
            self.ask_once::<DescribeData>(DescribeDataInput { examples }, OWN_FORMAT).await?;
        Ok(output.map(|output| output.description))
    }

    /// Asks the proposer for an instruction for each request. The user's frozen texts are kept.
    /// A proposal that fails, is blank or changes nothing gives `None`.
    ///
    /// # Errors
    /// Whatever ends the search.
    pub async fn propose(
        &mut self,
        requests: Vec<ProposalRequest>,
    ) -> Result<Vec<Option<InstructionId>>> {
        let search = &*self;
        let cx = search.proposer_context();
        let draft =
            |index: usize| search.draft(&cx, &requests[index], search.proposals_made + index);
        let texts = search.executor.proposer_runner.run(&cx, requests.len(), draft).await;
        self.count_proposer_runs(requests.len())?;
        self.proposals_made += requests.len();
        let mut ids = Vec::new();
        for (request, text) in requests.iter().zip(texts) {
            let id = match text {
                Ok(text) => self.store_proposal(request, text.trim()),
                Err(error) => Err(error.to_string()),
            };
            ids.push(self.unless_skipped(id));
        }
        Ok(ids)
    }

    /// Adds requests to the proposer to the runs used, unless they have ended the search.
    fn count_proposer_runs(&mut self, runs: usize) -> Result<()> {
        self.executor.checkpoint.iter().try_for_each(Checkpoint::check)?;
        self.executor.proposer_runner.check()?;
        self.executor.runs_used += runs;
        Ok(())
    }

    fn unless_skipped<T>(&mut self, proposal: Result<T, String>) -> Option<T> {
        proposal.map_err(|reason| self.skipped_proposals.push(reason)).ok()
    }

    /// Turns the proposer's text into an instruction, or says why it is of no use.
    fn store_proposal(
        &mut self,
        request: &ProposalRequest,
        text: &str,
    ) -> Result<InstructionId, String> {
        if text.is_empty() {
            return Err("the proposal was blank".into());
        }
        let current = self.store.instruction(request.current);
        let mut instruction = match request.method {
            ProposalMethod::Advise(_) | ProposalMethod::AddRules(_) => {
                with_new_lines(current, text)
            }
            ProposalMethod::Write(_) | ProposalMethod::Revise(_) => text.to_owned(),
        };
        for frozen in &self.predictors[request.predictor].frozen_texts {
            if !instruction.contains(frozen) {
                instruction.push('\n');
                instruction.push_str(frozen);
            }
        }
        let parent = match request.method {
            ProposalMethod::Write(_) => None,
            ProposalMethod::Revise(_) | ProposalMethod::Advise(_) | ProposalMethod::AddRules(_) => {
                Some(request.current)
            }
        };
        let id = self.store.add_instruction(instruction, parent);
        if id == request.current {
            return Err("the proposal changed nothing".into());
        }
        Ok(id)
    }

    /// Asks for the search's `number`th proposal. Each is another sample, in another style.
    async fn draft(
        &self,
        cx: &Context,
        request: &ProposalRequest,
        number: usize,
    ) -> Result<String> {
        let cx = &cx.with_sample(number as u32 + 1);
        let task = self.describe_task(request.predictor);
        let style = STYLES[number % STYLES.len()].to_owned();
        // The frozen texts are put back afterwards, so the proposer is not shown them to reword.
        let mut unfrozen = self.store.instruction(request.current).to_owned();
        for frozen in &self.predictors[request.predictor].frozen_texts {
            unfrozen = unfrozen.replace(frozen, "");
        }
        let current_instruction = unfrozen.trim().to_owned();
        match &request.method {
            ProposalMethod::Write(facts) => {
                let background = facts.clone();
                let input = WriteInstructionInput { task, background, current_instruction, style };
                Ok(ask::<WriteInstruction>(cx, input, OWN_FORMAT).await?.instruction)
            }
            ProposalMethod::Revise(cases) => {
                let cases = for_prompt(cases);
                let style = STYLES[number % REVISION_STYLES].to_owned();
                let input = ReviseInstructionInput { task, current_instruction, cases, style };
                Ok(ask::<ReviseInstruction>(cx, input, OWN_FORMAT).await?.instruction)
            }
            ProposalMethod::Advise(cases) => {
                let input = GiveAdviceInput { task, current_instruction, cases: for_prompt(cases) };
                Ok(ask::<GiveAdvice>(cx, input, OWN_FORMAT).await?.advice)
            }
            ProposalMethod::AddRules(cases) => {
                let input = WriteRulesInput { task, current_instruction, cases: cases.clone() };
                let rules = ask::<WriteRules>(cx, input, OWN_FORMAT).await?.rules;
                Ok(Vec::from_iter(rules.iter().map(describe_rule)).join("\n"))
            }
        }
    }

    fn proposer_context(&self) -> Context {
        match &self.options.proposer {
            Some(lm) => self.executor.cx.with_forced_lm(lm.clone()),
            None => self.executor.cx.clone(),
        }
    }

    /// Describes a predictor's types, and its place in the program.
    fn describe_task(&self, predictor: usize) -> String {
        let named = &self.predictors[predictor];
        let describe =
            |schema: &Schema| clip(&one_line(&schema.compact()), TYPE_CHARS).into_owned();
        let input = describe(named.predictor.input_schema());
        let output = describe(named.predictor.output_schema());
        let mut task = format!("From {input}, give {output}.");
        if self.predictors.len() > 1 {
            let names = list_names(&self.predictors);
            let names = clip(&names, VALUE_CHARS);
            task += &format!(" This is the step `{}` of: {names}.", named.name);
        }
        task
    }
}

async fn ask<S: Signature>(
    cx: &Context,
    input: S::Input,
    format: SchemaFormat,
) -> Result<S::Output> {
    Ok(Predict::<S>::new().schema_format(format).call(&cx.aside(), input).await?.into_inner())
}

/// The instruction, followed by the lines of `added` that it does not have yet.
fn with_new_lines(instruction: &str, added: &str) -> String {
    let mut instruction = instruction.to_owned();
    for line in added.lines() {
        if !instruction.contains(line) {
            instruction.push('\n');
            instruction.push_str(line);
        }
    }
    instruction.trim().to_owned()
}

fn describe_rule(rule: &prompts::Rule) -> String {
    format!("When the input is about {}: {}", rule.about.trim(), rule.then.trim())
}

fn for_prompt(cases: &[Case]) -> Vec<prompts::Case> {
    let convert =
        |Case { input, output, score, feedback }| prompts::Case { input, output, score, feedback };
    cases.iter().cloned().map(convert).collect()
}

fn describe_fields(fields: &Map<String, Value>) -> String {
    let describe = |(name, value)| format!("{name}: {}", clip(&bare(value), VALUE_CHARS));
    fields.iter().map(describe).collect::<Vec<_>>().join("; ")
}

fn describe_value(value: &Value) -> String {
    match value.as_object() {
        Some(fields) => describe_fields(fields),
        None => clip(&brief(value), VALUE_CHARS).into(),
    }
}
