use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::recording::{Call, HEADER, Model, RecordedOutcome, Recording};
use super::transcript;
use crate::error::Result;
use crate::lm::{Lm, Middleware, Next, Reply, Request};
use crate::predict::cut_number;
use crate::record::Enforcement;
use crate::schema::Schema;
use crate::util::files::io_error;
use crate::util::stored::digest;
use crate::util::sync::lock;

/// Writes down what real models answer, for a [`Replay`](super::Replay). Clones share the calls.
///
/// ```
/// use dspy::prelude::*;
/// use dspy::testing::{Recorder, Replay};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let real = dspy::testing::Scripted::always("Hi").lm();
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("hello.json");
/// let recorder = Recorder::new(&path);
/// let live = Context::new(recorder.lm(&real)?).chat([Message::user("Hello")]).await?;
/// recorder.save()?;
///
/// let replayed = Replay::load(&path)?.context().chat([Message::user("Hello")]).await?;
/// assert_eq!((replayed.text(), replayed.usage()), (live.text(), live.usage()));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<RecorderState>>);

struct RecorderState {
    path: PathBuf,
    models: Vec<Model>,
    calls: BTreeMap<(String, Option<String>), Vec<RecordedOutcome>>,
    unsaved: bool,
}

struct Listener {
    tape: Arc<Mutex<RecorderState>>,
    /// The model's place on the tape.
    model: usize,
    real: Lm,
}

impl Recorder {
    /// An empty recording, which will replace any file at `path`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(Arc::new(Mutex::new(RecorderState {
            path: path.as_ref().into(),
            models: Vec::new(),
            calls: BTreeMap::new(),
            unsaved: false,
        })))
    }

    /// `real`, with each of its calls recorded. One recorder can take several models.
    ///
    /// A cache holds no earlier answers for it, so that every request reaches the recording.
    ///
    /// # Errors
    /// As [`LmBuilder::build`](crate::LmBuilder::build), which makes the copy.
    pub fn lm(&self, real: &Lm) -> Result<Lm> {
        let mut recorded: Option<Lm> = None;
        for model in real.each_model() {
            let model = self.record(model)?;
            recorded = Some(match recorded {
                Some(earlier) => earlier.or(model),
                None => model,
            });
        }
        Ok(recorded.unwrap_or_else(|| real.clone()))
    }

    /// Records a model that has no backups.
    fn record(&self, real: Lm) -> Result<Lm> {
        let model = Model::of(&real);
        let mut tape = lock(&self.0);
        let mut builder = real.to_builder();
        builder.policy.is_recorded = true;
        let lm = builder
            .middleware(Listener { tape: Arc::clone(&self.0), model: tape.models.len(), real })
            .build()?;
        tape.models.push(model);
        Ok(lm)
    }

    /// Writes the calls so far, atomically, and makes the file's folder if need be.
    ///
    /// Calls that were paid for are not lost without it: they are written when the recorder and
    /// its models are dropped, where a failure can only be printed.
    ///
    /// # Errors
    /// [`ErrorKind::Io`](crate::ErrorKind::Io) if the file cannot be written.
    pub fn save(&self) -> Result<()> {
        lock(&self.0).save()
    }
}

impl RecorderState {
    fn save(&mut self) -> Result<()> {
        if let Some(folder) = self.path.parent() {
            std::fs::create_dir_all(folder).map_err(|cause| io_error("create", folder, cause))?;
        }
        let calls = self.calls.clone().into_iter();
        let calls =
            calls.map(|((request, unmasked), outcomes)| Call { request, unmasked, outcomes });
        HEADER.write(
            &self.path,
            &Recording { models: self.models.clone(), calls: calls.collect() },
        )?;
        self.unsaved = false;
        Ok(())
    }
}

impl Drop for RecorderState {
    fn drop(&mut self) {
        if self.unsaved
            && let Err(error) = self.save()
        {
            // Unlike `eprintln`, this cannot panic.
            writeln!(std::io::stderr(), "the recording was lost: {error}").ok();
        }
    }
}

impl Middleware for Listener {
    /// It is new each time, because a reply from an earlier cache entry would not be recorded.
    fn identity(&self) -> String {
        format!("recorder {}", fastrand::u64(..))
    }

    async fn call(&self, request: &Request, next: Next<'_>) -> Result<Reply> {
        let outcome = next.stream().await;
        self.write_down(request, &outcome);
        outcome
    }

    fn enforcement(&self, schema: &Schema, offered: Enforcement) -> Enforcement {
        // This fallback holds for one request, and a replay comes to it by itself.
        if offered != cut_number::fallback_enforcement() {
            lock(&self.tape).models[self.model].note(schema, &offered);
        }
        offered
    }
}

impl Listener {
    fn write_down(&self, request: &Request, outcome: &Result<Reply>) {
        let lm = &self.real;
        let sent = transcript::of(lm.model(), request);
        let mut masked = sent.clone();
        lm.mask_keys(&mut masked);
        let unmasked = (masked != sent).then(|| digest(&sent));
        let answered = outcome.is_ok();
        let outcome = RecordedOutcome::of(lm, outcome);
        let mut tape = lock(&self.tape);
        tape.calls.entry((masked, unmasked)).or_default().push(outcome);
        // A run that got no answer, as with a bad key, must not replace a good file unasked.
        tape.unsaved |= answered;
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("path", &lock(&self.0).path).finish_non_exhaustive()
    }
}
