//! The sandbox's thread: runs each piece of code, and passes its calls to the async side.

use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex};

use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Exception, Function, Object, Persistent, Promise};

use super::JavaScript;
use super::limits::StopSignal;
use crate::util::sync::lock;

pub(super) struct Setup {
    pub limits: JavaScript,
    pub variables: String,
    pub functions: Vec<String>,
    pub first_start: Option<u64>,
    pub stop_signal: StopSignal,
    pub printed: Arc<Mutex<Printed>>,
    pub orders: Receiver<Result<String, String>>,
    pub reports: Sender<EngineMessage>,
}

pub(super) enum EngineMessage {
    /// The engine is set up, and begins on a piece of code.
    Began,
    Call {
        function: String,
        arguments: String,
    },
    /// The code ended, with this error if any.
    Ended(Option<String>),
    /// The engine could not be set up.
    Broken(String),
}

#[derive(Default)]
pub(super) struct Printed {
    text: String,
    cut: usize,
}

impl Printed {
    fn push(&mut self, text: &str, limit: usize) {
        let room = if self.cut > 0 { 0 } else { limit - self.text.len() };
        let end = text.floor_char_boundary(room);
        self.text.push_str(&text[..end]);
        self.cut = self.cut.saturating_add(text.len() - end);
    }

    pub fn take(&mut self) -> String {
        match std::mem::take(self) {
            Self { text, cut: 0 } => text,
            Self { text, cut } => format!("{text}\n[{cut} more bytes were cut]"),
        }
    }
}

pub(super) fn serve(setup: Setup) {
    let setup = Rc::new(setup);
    if let Err(error) = run_orders(&setup) {
        setup.reports.send(EngineMessage::Broken(error.to_string())).ok();
    }
}

fn run_orders(setup: &Rc<Setup>) -> rquickjs::Result<()> {
    let mut prelude = None;
    let context =
        setup.stop_signal.engine(setup.limits.max_memory_bytes, |context: &Context| {
            prelude =
                Some(context.with(|js| {
                    load_prelude(&js, setup).map(|object| Persistent::save(&js, object))
                })?);
            Ok(())
        })?;
    context.with(|js| {
        let prelude = prelude.ok_or(rquickjs::Error::Unknown)?.restore(&js)?;
        if let Some(milliseconds) = setup.first_start {
            let make_repeatable: Function = prelude.get("makeRepeatable")?;
            make_repeatable.call::<_, ()>((milliseconds as f64,))?;
        }
        let define: Function = prelude.get("define")?;
        define.call::<_, ()>((&setup.variables[..], setup.functions.clone()))?;
        if setup.stop_signal.reason().is_some() {
            return Err(rquickjs::Error::Allocation);
        }
        let run: Function = prelude.get("run")?;
        while let Ok(Ok(code)) = setup.orders.recv() {
            setup.reports.send(EngineMessage::Began).ok();
            let error = settle(&js, &run, &code, &setup.stop_signal);
            setup.reports.send(EngineMessage::Ended(error)).ok();
        }
        Ok(())
    })
}

fn load_prelude<'js>(js: &Ctx<'js>, setup: &Rc<Setup>) -> rquickjs::Result<Object<'js>> {
    let printer = Rc::clone(setup);
    let caller = Rc::clone(setup);
    let stop_signal = setup.stop_signal.clone();
    let write =
        move |text: String| lock(&printer.printed).push(&text, printer.limits.max_printed_bytes);
    let call = move |js: Ctx<'js>, function: String, arguments: String| {
        caller.reports.send(EngineMessage::Call { function, arguments }).ok();
        let result = caller.orders.recv().unwrap_or_else(|_| Err("the code was stopped".into()));
        result.map_err(|message| Exception::throw_message(&js, &message))
    };
    let mut options = EvalOptions::default();
    options.filename = Some("sandbox".into());
    let prelude: Function = js.eval_with_options(include_str!("prelude.js"), options)?;
    prelude.call((
        Function::new(js.clone(), write)?,
        Function::new(js.clone(), call)?,
        Function::new(js.clone(), move || stop_signal.reason().is_some())?,
        setup.limits.max_memory_bytes as f64,
        setup.limits.max_printed_bytes as f64,
    ))
}

/// Runs the code and all that it leaves to be done later, and gives its error if it has one.
fn settle<'js>(
    js: &Ctx<'js>,
    run: &Function<'js>,
    code: &str,
    stop_signal: &StopSignal,
) -> Option<String> {
    let ending = run.call::<_, Promise>((code,));
    // Waiting for a promise that nothing resolves runs every job there is.
    if let Ok((never, ..)) = Promise::new(js) {
        while stop_signal.reason().is_none()
            && never.finish::<()>().is_err_and(|error| error.is_exception())
        {
            js.catch();
        }
    }
    match ending.map(|promise| promise.result::<Option<String>>()) {
        Ok(Some(Ok(error))) => error,
        Ok(None) => Some("it awaits a promise that never settles".into()),
        Ok(Some(Err(_))) | Err(_) => {
            js.catch();
            Some("it threw a value that cannot be shown".into())
        }
    }
}
