//! The bookkeeping around one module call: its scope, span, events and tally.

use tokio::time::Instant;

use super::{ByPredictor, ModuleKind, Predictor};
use crate::context::{Context, Event, Kind, Span, Tally, short_name};
use crate::error::{Error, ErrorKind, Result};

/// Each level of module calls takes stack, and an overflow would abort the whole process.
const MAX_DEPTH: usize = 128;

/// A module call in progress.
pub(super) struct OpenCall {
    /// The context for the module's `forward`.
    pub cx: Context,
    pub span: Span,
    started: Instant,
}

impl OpenCall {
    pub fn start<'a>(
        outer: &Context,
        module: &'static str,
        kind: ModuleKind,
        named_predictors: &dyn Fn() -> Vec<(String, &'a Predictor)>,
    ) -> Result<Self> {
        let depth = outer.depth();
        if depth >= MAX_DEPTH {
            return Err(too_deep(module));
        }
        let mut cx = outer.enter(module);
        // Predictors are named from the outermost module, as they are in its save.
        if depth == 0 {
            let named = named_predictors().into_iter();
            let names = named.map(|(name, predictor)| (predictor.key(), name)).collect();
            cx = cx.with_predictor_names(ByPredictor(names));
        }
        let kind = match kind {
            ModuleKind::Workflow => Kind::Module,
            ModuleKind::Agent => Kind::Agent,
        };
        let (cx, span) = cx.open(kind, || short_name(module));
        let started = Instant::now();
        cx.emit_with(|path| Event::ModuleStart { path });
        Ok(Self { cx, span, started })
    }

    /// Gives the call's tally to its error, or else returns it and passes its trace up to `outer`.
    pub fn finish(self, outer: &Context, mut error: Option<&mut Error>) -> Tally {
        let Self { cx: inner, span, started } = self;
        let mut tally = inner.take_tally();
        tally.span = span.id();
        span.set_spending(tally.spend.usage, tally.spend.cost);
        span.end(error.as_deref());
        match &mut error {
            Some(error) => {
                // What the failed inner module did came after what this one had done.
                tally.trace.extend(error.trace());
                **error = error
                    .clone()
                    .with_usage(tally.spend.usage)
                    .with_cost(tally.spend.cost)
                    .with_span_id(tally.span)
                    .with_attempts(std::mem::take(&mut tally.attempts))
                    .with_trace(std::mem::take(&mut tally.trace));
            }
            None => outer.adopt(&tally.trace),
        }
        inner.emit_with(|path| Event::ModuleEnd {
            path,
            usage: tally.spend.usage,
            latency: started.elapsed(),
            error: error.cloned(),
        });
        tally
    }
}

fn too_deep(module: &str) -> Error {
    let message = format!(
        "`{}` was called inside {MAX_DEPTH} other module calls, which is the limit; check that the \
         recursion ends, or write it as a loop",
        short_name(module)
    );
    Error::unspent(ErrorKind::TooLarge, message)
}
