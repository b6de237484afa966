//! A loaded model, and the loop in which concurrent calls share its forward passes.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use llguidance::toktrie::TokenizerEnv;

use super::config::Config;
use super::fault;
use super::grammar::Grammars;
use super::kv_cache::{KvCache, Prefixes, shared_start};
use super::llama::{Llama, MAX_READ};
use super::template::Template;
use super::vocabulary::Vocabulary;
use super::weights::Weights;
use super::worker::{Call, Model, ReplySender, catching_panics, side_by_side};
use super::writer::Writer;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Reply, Request};

const MAX_IN_FLIGHT: usize = 8;
/// The memory that the replies in flight may come to need. One alone may take more.
const MAX_IN_FLIGHT_BYTES: usize = 2 << 30;

pub(super) struct Engine {
    model: Llama,
    vocabulary: Arc<Vocabulary>,
    template: Template,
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
    pub fn load(folder: &Path) -> Result<Self> {
        let config = Config::read(folder)?;
        let template = Template::load(folder)?;
        let weights = Weights::open(folder)?;
        let text = || {
            let vocabulary = Vocabulary::load(folder, &config, template.end_token.as_deref());
            let vocabulary = Arc::new(vocabulary?);
            Ok((Grammars::new(Arc::clone(&vocabulary))?, vocabulary))
        };
        let ((grammars, vocabulary), model) =
            side_by_side(text, || Llama::load(config.clone(), &weights))?;
        Ok(Self { model, vocabulary, template, grammars, prefixes: Prefixes::default() })
    }

    /// The call's job, unless it has gone or is refused.
    fn prepare(&mut self, Call { question: request, caller }: Call<Self>) -> Option<Job> {
        if caller.has_gone() {
            return None;
        }
        let writer = catching_panics(|| {
            let prompt = self.prompt(&request)?;
            let has_token_limit = request.settings.max_tokens.is_some();
            let constrain = |schema| self.grammars.start(schema, has_token_limit);
            let constraint = request.schema.as_ref().map(constrain).transpose()?;
            Ok(Writer::new(&request, prompt, &self.model.config, constraint))
        });
        let writer = writer.map_err(|error| caller.answer(Err(error))).ok()?;
        Some(Job { writer, caller })
    }

    fn may_join(&self, job: &Job, in_flight: &[Job]) -> bool {
        let writers = || in_flight.iter().map(|job| &job.writer);
        let most_tokens: usize = writers().chain([&job.writer]).map(Writer::most_tokens).sum();
        let has_room = in_flight.len() < MAX_IN_FLIGHT
            && KvCache::bytes_for(&self.model.config, most_tokens) <= MAX_IN_FLIGHT_BYTES
            && writers().map(|writer| writer.unread().len()).sum::<usize>() < MAX_READ;
        // Calls that come together read the start that they share once: the first reads it, and
        // the others wait to copy it.
        let start = job.writer.reusable();
        let caches = self.prefixes.caches().chain(writers().map(|writer| &writer.cache));
        let known = caches.map(|cache| shared_start(cache.tokens(), start)).max();
        let coming = writers().map(|writer| shared_start(writer.tokens(), start)).max();
        in_flight.is_empty() || has_room && coming <= known
    }

    /// Gives a job the known start of its prompt, and returns it if it needs the model.
    fn begin(&mut self, mut job: Job, in_flight: &[Job]) -> Option<Job> {
        let in_use = in_flight.iter().map(|job| &job.writer.cache);
        let cache = self.prefixes.take(&self.model.config, job.writer.reusable(), in_use);
        job.writer.start_from(cache);
        self.write(job, None)
    }

    /// One forward pass for all the jobs. It returns those that go on.
    fn step(&mut self, mut jobs: Vec<Job>) -> Vec<Job> {
        let pass = catching_panics(|| {
            let mut readings: Vec<_> = jobs.iter_mut().map(|job| job.writer.next_input()).collect();
            self.model.read(&mut readings).map_err(fault)
        });
        match pass {
            Ok(scores) => {
                let scored = jobs.into_iter().zip(scores);
                scored.filter_map(|(job, scores)| self.write(job, scores)).collect()
            }
            Err(error) => {
                jobs.iter().for_each(|job| job.caller.answer(Err(error.clone())));
                Vec::new()
            }
        }
    }

    /// Writes as much of a reply as these scores allow, and returns the job if there is more.
    fn write(&mut self, mut job: Job, scores: Option<Vec<f32>>) -> Option<Job> {
        let Job { writer, caller } = &mut job;
        let reply = catching_panics(|| writer.write(scores, &self.vocabulary, caller));
        match reply.transpose() {
            Some(reply) => caller.answer(reply),
            None if caller.has_gone() => {}
            None => return Some(job),
        }
        self.prefixes.keep(job.writer.cache);
        None
    }

    fn prompt(&self, request: &Request) -> Result<Vec<u32>> {
        let Config { context, vocabulary, .. } = self.model.config;
        let overflow = |tokens: String| {
            let message = format!(
                "the prompt has {tokens} tokens, and the model's context holds {context} with the \
                 reply; shorten the input or use fewer demos"
            );
            Err(Error::new(ErrorKind::ContextOverflow, message))
        };
        // Text that cannot fit is refused before the work of tokenizing it.
        let bytes: usize = request.messages.iter().map(|message| message.text().len()).sum();
        if bytes / self.vocabulary.tok_trie().max_token_len().max(1) > context {
            return overflow(format!("over {context}"));
        }
        let text = self.template.render(&request.messages, &self.vocabulary)?;
        let tokens = self.vocabulary.encode(&text)?;
        // Found here, it fails this call alone and not those that would share its pass.
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocabulary) {
            return Err(fault(format!("its tokenizer gave token {token}, which has no weights")));
        }
        match tokens.len() {
            0 => Err(Error::new(ErrorKind::BadRequest, "the prompt is empty; send a message")),
            length if length >= context => overflow(length.to_string()),
            _ => Ok(tokens),
        }
    }
}
