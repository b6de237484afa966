//! A loaded model, and the loop in which concurrent calls share its forward passes.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use dspy_kernels::Precision;

use super::config::Config;
use super::decoder::{Decoder, MAX_READ};
use super::grammar::Grammars;
use super::kv_cache::{KvCache, Prefixes, shared_start};
use super::prompter::Prompter;
use super::thought::Thought;
use super::weights::Weights;
use super::worker::{Call, Model, ReplySender, catching_panics, side_by_side};
use super::writer::Writer;
use crate::error::Result;
use crate::lm::{Lora, Reasoning, Reply, Request};

const MAX_IN_FLIGHT: usize = 8;
/// The memory that the replies in flight may come to need. One alone may take more.
const MAX_IN_FLIGHT_BYTES: usize = 2 << 30;
/// A pass waits for memory until it has about this many tokens, so guesses up to it are cheap.
const CHEAP_PASS_TOKENS: usize = 12;

pub(super) struct Engine {
    model: Decoder,
    prompter: Prompter,
    grammars: Grammars,
    prefixes: Prefixes,
}

/// A call that is being answered, or is next.
struct Job {
    writer: Writer,
    caller: ReplySender<Reply>,
}

impl Model for Engine {
    type Question = Request;
    type Answer = Reply;

    fn serve(&mut self, first: Call<Self>, queue: &Receiver<Call<Self>>) {
        let mut in_flight = Vec::new();
        let mut next = self.prepare(first);
        loop {
            next.take_if(|job| job.caller.has_gone());
            next = next.or_else(|| queue.try_iter().find_map(|call| self.prepare(call)));
            if let Some(job) = next.take_if(|job| self.may_join(job, &in_flight)) {
                in_flight.extend(self.begin(job, &in_flight));
            } else if in_flight.is_empty() {
                return;
            } else {
                in_flight = self.step(in_flight);
            }
        }
    }
}

impl Engine {
    pub fn load(folder: &Path, precision: Precision, lora: Option<&Lora>) -> Result<Self> {
        let config = Config::read(folder)?;
        let weights = Weights::open(folder)?;
        let text = || {
            let prompter = Prompter::load(folder, &config)?;
            Ok((Grammars::new(Arc::clone(&prompter.vocabulary))?, prompter))
        };
        let ((grammars, prompter), model) =
            side_by_side(text, || Decoder::load(config.clone(), &weights, precision, lora))?;
        Ok(Self { model, prompter, grammars, prefixes: Prefixes::default() })
    }

    /// The call's job, unless it has gone or is refused.
    fn prepare(&mut self, Call { question: request, caller }: Call<Self>) -> Option<Job> {
        if caller.has_gone() {
            return None;
        }
        let writer = catching_panics(|| self.writer(request));
        let writer = writer.map_err(|error| caller.answer(Err(error))).ok()?;
        Some(Job { writer, caller })
    }

    fn writer(&mut self, mut request: Request) -> Result<Writer> {
        let budget = request.settings.reasoning.map_or(0, Reasoning::budget) as usize;
        let prompt = self.prompter.prompt(&request.messages, &self.model.config, budget > 0)?;
        let mut thought = None;
        if budget > 0 {
            let (opening, closing) = self.prompter.template.reply_tags;
            thought = Some(Thought::new(budget, opening));
            // Under a grammar the reply ends by itself, and the tag could be part of a value.
            request
                .settings
                .stop
                .extend(closing.filter(|_| request.schema.is_none()).map(String::from));
        }
        let has_token_limit = request.settings.max_tokens.is_some();
        let constrain = |schema| self.grammars.start(schema, has_token_limit);
        let constraint = request.schema.as_ref().map(constrain).transpose()?;
        Ok(Writer::new(&request, prompt, &self.model.config, constraint, thought))
    }

    fn may_join(&self, job: &Job, in_flight: &[Job]) -> bool {
        let writers = || in_flight.iter().map(|job| &job.writer);
        let most_tokens: usize = writers().chain([&job.writer]).map(Writer::most_tokens).sum();
        let has_room = in_flight.len() < MAX_IN_FLIGHT
            && KvCache::bytes_for(&self.model.config, most_tokens) <= MAX_IN_FLIGHT_BYTES
            && writers().map(Writer::unread_tokens).sum::<usize>() < MAX_READ;
        // Calls that come together read the start that they share once: the first reads it, and
        // the others wait to copy it.
        let start = job.writer.reusable();
        let caches = self.prefixes.caches().chain(writers().map(Writer::cache));
        let known = caches.map(|cache| shared_start(cache.tokens(), start)).max();
        let coming = writers().map(|writer| shared_start(writer.tokens(), start)).max();
        in_flight.is_empty() || has_room && coming <= known
    }

    /// Gives a job the known start of its prompt, and returns it if it needs the model.
    fn begin(&mut self, mut job: Job, in_flight: &[Job]) -> Option<Job> {
        let in_use = in_flight.iter().map(|job| job.writer.cache());
        let cache = self.prefixes.take(&self.model.config, job.writer.reusable(), in_use);
        job.writer.start_from(cache);
        self.write(job)
    }

    /// One forward pass for all the jobs. It returns those that go on.
    fn step(&mut self, mut jobs: Vec<Job>) -> Vec<Job> {
        let max_guesses = (CHEAP_PASS_TOKENS / jobs.len()).saturating_sub(1);
        let vocabulary = &self.prompter.vocabulary;
        let pass = catching_panics(|| {
            let mut inputs: Vec<_> =
                jobs.iter_mut().map(|job| job.writer.next_input(vocabulary, max_guesses)).collect();
            let logits = self.model.read(&mut inputs);
            Ok((logits, Vec::from_iter(inputs.iter().map(|input| input.scored))))
        });
        match pass {
            Ok((logits, counts)) => {
                let mut rows = logits.rows();
                for (job, count) in jobs.iter_mut().zip(counts) {
                    job.writer.receive(rows.by_ref().take(count));
                }
                jobs.into_iter().filter_map(|job| self.write(job)).collect()
            }
            Err(error) => {
                jobs.iter().for_each(|job| job.caller.answer(Err(error.clone())));
                Vec::new()
            }
        }
    }

    /// Writes as much of a reply as its logits allow, and returns the job if there is more.
    fn write(&mut self, mut job: Job) -> Option<Job> {
        let Job { writer, caller } = &mut job;
        let reply = catching_panics(|| writer.write(&self.prompter.vocabulary, caller));
        match reply.transpose() {
            Some(reply) => caller.answer(reply),
            None if caller.has_gone() => {}
            None => return Some(job),
        }
        self.prefixes.keep(&self.model.config, job.writer.into_cache());
        None
    }
}
