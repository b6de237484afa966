//! Modules behind references and `Arc`s, streams that own them, and calls from sync code.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dspy::Updates;
use dspy::prelude::*;
use dspy::testing::Scripted;
use futures_util::future::BoxFuture;

use crate::common::{Qa, QaInput, QaOutput, answer, question};

/// It is not `Clone`, as most programs are not.
#[derive(Default, Parameters)]
struct Desk {
    qa: Predict<Qa>,
}

impl Module for Desk {
    type Input = QaInput;
    type Output = QaOutput;

    async fn forward(&self, cx: &Context, input: QaInput) -> Result<QaOutput> {
        Ok(self.qa.call(cx, input).await?.into_inner())
    }
}

fn oslo() -> Context {
    Scripted::always(answer("Oslo")).keep_requests(0).context()
}

fn instruct(program: &mut impl Parameters, predictor: &str) -> Result<()> {
    let mut state = program.state();
    state.get_mut(predictor).unwrap().instruction = "Be brief.".into();
    program.set_state(&state)
}

fn instruction(program: &impl Parameters) -> String {
    program.named_predictors()[0].1.tuning().instruction.clone()
}

#[tokio::test]
async fn a_reference_and_an_arc_are_modules() {
    async fn predictor_name(module: impl Module<Input = QaInput>) -> String {
        let out = module.call(&oslo(), question()).await.unwrap();
        out.trace().calls().next().unwrap().predictor().to_owned()
    }
    let desk = Arc::new(Desk::default());
    assert_eq!(predictor_name(&*desk).await, "qa");
    assert_eq!(predictor_name(Arc::clone(&desk)).await, "qa");
    assert_eq!(predictor_name(Majority::new(desk, 3)).await, "module.qa");
}

#[test]
fn a_change_that_cannot_reach_a_shared_module_is_an_error() {
    let mut desk = Arc::new(Desk::default());
    let other_owner = Arc::clone(&desk);
    let error = instruct(&mut desk, "qa").unwrap_err();
    assert!(error.to_string().contains("`qa` cannot be changed"), "{error}");
    assert_eq!(instruct(&mut &*other_owner, "qa").unwrap_err().kind(), ErrorKind::Config);

    drop(other_owner);
    instruct(&mut desk, "qa").unwrap();
    assert_eq!(instruction(&desk), "Be brief.");
}

#[test]
fn a_shared_module_that_can_be_cloned_is_copied_when_it_changes() {
    #[derive(Clone, Default, Parameters)]
    struct Cloneable {
        qa: Predict<Qa>,
    }
    fn check(program: impl Parameters, predictor: &str) {
        let original = Arc::new(program);
        let mut tuned = Arc::clone(&original);
        instruct(&mut tuned, predictor).unwrap();
        assert_eq!(instruction(&tuned), "Be brief.");
        assert_eq!(instruction(&original), "Answer briefly.");
    }
    check(Cloneable::default(), "qa");
    check(Predict::<Qa>::new(), "self");
    check(ChainOfThought::<Qa>::new(), "predict");
}

#[test]
fn an_arc_does_not_hide_the_methods_of_what_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("index.json");
    let index = Arc::new(Index::bm25([Passage::new("tides", "High tide is at noon.")]).unwrap());
    index.save(&path).unwrap();
    Index::load(&path).unwrap();
    assert_eq!(Arc::new(AtomicUsize::new(3)).load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_stream_can_outlive_the_function_that_made_it() {
    fn handler() -> Updates<'static, Update<QaOutput>> {
        Arc::new(Desk::default()).stream_owned(&oslo(), question())
    }
    let mut updates = handler();
    let reader = tokio::spawn(async move {
        let mut streamed = String::new();
        while let Some(update) = updates.next().await {
            if let Update::Text { text, .. } = update.unwrap() {
                streamed.push_str(&text);
            }
        }
        streamed
    });
    assert_eq!(reader.await.unwrap(), "Oslo");
}

#[test]
fn sync_code_needs_no_runtime() {
    let cx = oslo();
    let desk = Desk::default();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(desk.call_blocking(&cx, question()).unwrap().answer, "Oslo"));
        }
    });
}

#[tokio::test]
async fn a_blocking_call_inside_a_runtime_does_not_panic() {
    assert_eq!(Desk::default().call_blocking(&oslo(), question()).unwrap().answer, "Oslo");
}

#[derive(Default, Parameters)]
struct Countdown {
    qa: Predict<Qa>,
}

impl Countdown {
    fn again<'a>(&'a self, cx: &'a Context, left: usize) -> BoxFuture<'a, Result<Prediction<()>>> {
        Box::pin(self.call(cx, left))
    }
}

impl Module for Countdown {
    type Input = usize;
    type Output = ();

    async fn forward(&self, cx: &Context, left: usize) -> Result<()> {
        self.qa.call(cx, question()).await?;
        if left > 0 {
            self.again(cx, left - 1).await?;
        }
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn recursion_is_refused_before_it_overflows_a_task_stack() {
    let run = |depth| tokio::spawn(async move { Countdown::default().again(&oslo(), depth).await });
    assert_eq!(run(126).await.unwrap().unwrap().attempts().len(), 127);
    let error = run(1_000_000).await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert_eq!(error.attempts().len(), 127);
}
