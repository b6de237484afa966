//! Module calls in progress, each with a tally of what was done under it.

use std::any::Any;
use std::iter::successors;
use std::sync::{Arc, Mutex};

use super::Context;
use super::cache::Key;
use crate::record::{Attempt, SpanId, Spend, Trace};
use crate::util::sync::lock;

pub(super) struct Scope {
    /// `None` for a scope that only keeps a tally apart.
    module: Option<&'static str>,
    parent: Option<Arc<Scope>>,
    tally: Mutex<Tally>,
    /// Every open scope lists every attempt under it, so deep recursion must not copy them.
    attempts: Mutex<Vec<Arc<Attempt>>>,
    /// What upper layers keep for as long as this scope lasts, at most one value of each type.
    states: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// What was done under a scope.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tally {
    pub spend: Spend,
    pub attempts: Vec<Attempt>,
    pub trace: Trace,
    pub span: Option<SpanId>,
    cache_keys: Vec<Key>,
}

impl Context {
    fn scopes(&self) -> impl Iterator<Item = &Scope> {
        successors(self.scope.as_deref(), |scope| scope.parent.as_deref())
    }

    fn nested(&self, module: Option<&'static str>) -> Self {
        let scope = Scope {
            module,
            parent: self.scope.clone(),
            tally: Mutex::default(),
            attempts: Mutex::default(),
            states: Mutex::default(),
        };
        Self { scope: Some(Arc::new(scope)), ..self.clone() }
    }

    /// The context for a call of the module with this name.
    pub(crate) fn enter(&self, module: &'static str) -> Self {
        self.nested(Some(module))
    }

    /// How many module calls are in progress around this context.
    pub(crate) fn depth(&self) -> usize {
        self.scopes().filter(|scope| scope.module.is_some()).count()
    }

    /// A context for a try that may be thrown away. Its spending counts, but its trace reaches
    /// this context only through [`adopt`](Self::adopt).
    pub(crate) fn aside(&self) -> Self {
        self.nested(None)
    }

    /// The `T` of the innermost module call, which is made on first use. Outside any there is none.
    pub(crate) fn call_state<T: Default + Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let scope = self.scopes().find(|scope| scope.module.is_some())?;
        let mut states = lock(&scope.states);
        let known = states.iter().find_map(|state| Arc::clone(state).downcast().ok());
        Some(known.unwrap_or_else(|| {
            let state = Arc::new(T::default());
            states.push(state.clone());
            state
        }))
    }

    /// A context whose spending and trace reach this one only through
    /// [`count_tally`](Self::count_tally).
    pub(crate) fn apart(&self) -> Self {
        Self { scope: None, ..self.clone() }.aside()
    }

    /// Counts what was done under a context that was set [`apart`](Self::apart).
    pub(crate) fn count_tally(&self, tally: &Tally) {
        self.count_spending(tally.spend);
        self.adopt(&tally.trace);
        for scope in self.scopes() {
            lock(&scope.attempts).extend(tally.attempts.iter().cloned().map(Arc::new));
        }
    }

    /// Ends the innermost scope.
    pub(crate) fn take_tally(&self) -> Tally {
        let Some(scope) = &self.scope else { return Tally::default() };
        let mut tally = std::mem::take(&mut *lock(&scope.tally));
        tally.attempts = lock(&scope.attempts).drain(..).map(Arc::unwrap_or_clone).collect();
        tally
    }

    /// Adds to the trace of the module call in progress.
    pub(crate) fn adopt(&self, trace: &Trace) {
        if let Some(scope) = &self.scope {
            lock(&scope.tally).trace.extend(trace);
        }
    }

    // Spending goes to every open scope at once, so that it still counts if an inner call is
    // cancelled or its error is handled.
    pub(super) fn count_spending(&self, spend: Spend) {
        for scope in self.scopes() {
            lock(&scope.tally).spend += spend;
        }
    }

    pub(crate) fn count_attempt(&self, attempt: Attempt) {
        self.emit_with(|path| super::Event::Attempt { path, attempt: attempt.clone() });
        let attempt = Arc::new(attempt);
        for scope in self.scopes() {
            lock(&scope.attempts).push(Arc::clone(&attempt));
        }
    }

    pub(super) fn count_cache_key(&self, key: Key) {
        self.scopes().for_each(|scope| lock(&scope.tally).cache_keys.push(key));
    }

    /// Drops the cached replies used in the innermost scope, so that a retry reaches the model.
    pub(crate) async fn forget_replies(&self) {
        let cache = self.env.cache.as_ref().filter(|cache| !cache.keeps_rejected);
        let (Some(cache), Some(scope)) = (cache, &self.scope) else { return };
        let keys = std::mem::take(&mut lock(&scope.tally).cache_keys);
        for key in keys {
            cache.remove(key).await;
        }
    }

    /// The modules being called, outermost first, such as `Router/Predict<Classify>`.
    pub fn module_path(&self) -> String {
        let mut names: Vec<_> =
            self.scopes().filter_map(|scope| scope.module).map(short_name).collect();
        names.reverse();
        names.join("/")
    }
}

/// A type's name without the module paths in it.
pub(crate) fn short_name(name: &str) -> String {
    let name = name.replace("{{closure}}::", "");
    let pieces = name.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    pieces.filter_map(|piece| piece.rsplit("::").next()).collect()
}
