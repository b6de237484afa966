//! A pause deep inside a program.

use std::time::Duration;

use tokio::time::sleep;

use super::*;

/// Approves everything until the run is done, and gives how many calls each pause had.
async fn run_to_end<M>(
    world: &World,
    module: &M,
    input: M::Input,
) -> (Prediction<M::Output>, Vec<usize>)
where
    M: Module<Input: dspy::serde::Serialize + dspy::serde::de::DeserializeOwned>,
{
    let mut pauses = Vec::new();
    let mut outcome = module.start(&world.cx(), input).await;
    while matches!(outcome, Ok(RunOutcome::Paused(_))) {
        let run = paused(outcome);
        pauses.push(run.pending().len());
        outcome = module.resume(&world.cx(), approve_all(run)).await;
    }
    (done(outcome), pauses)
}

#[tokio::test]
async fn in_a_pipeline() {
    let world = World::new();
    let next = |out: QaOutput| plan(&out.answer);
    let pipeline =
        Predict::<Qa>::new().then_with(next, agent()).then_with(next, Predict::<Qa>::new());
    let (out, pauses) = run_to_end(&world, &pipeline, plan("refund A;refund B")).await;
    assert_eq!((&out.answer[..], pauses), ("refunded A, refunded B", vec![1, 1]));
    assert_eq!((world.model.calls(), out.trace().calls().len()), (5, 3));
}

#[tokio::test]
async fn in_a_vote_and_in_a_search() {
    let world = World::new();
    let (out, pauses) = run_to_end(
        &world,
        &Majority::new(agent(), 3).stop_early(false).stop_early(false),
        plan("refund A"),
    )
    .await;
    assert_eq!((out.vote_count().unwrap().votes, pauses), (3, vec![3]));
    // The second try pauses when the first has already given an answer that could be returned.
    let best = BestOfN::new(agent(), 2, |_, _| 0.5);
    assert_eq!(run_to_end(&world, &best, plan("refund B")).await.1, [1, 1]);
    assert_eq!((world.effects.all().len(), world.model.calls()), (5, 10));
}

#[tokio::test(start_paused = true)]
async fn a_pause_waits_for_the_tools_of_other_branches() {
    let world = World::new();
    let branches = program(|cx, agent| async move {
        let slow = Tool::new("slow", "Wait.", |cx, _: QaInput| async move {
            sleep(Duration::from_secs(5)).await;
            Ok(Effects::add(&cx, "waited".into()))
        });
        let other = ReAct::new(tools![refund, ..slow])?;
        let (first, second) =
            tokio::try_join!(ask(&cx, &agent, "refund A"), ask(&cx, &other, "slow x;refund B"))?;
        Ok(format!("{first} and {second}"))
    });
    let (out, pauses) = run_to_end(&world, &branches, ()).await;
    assert_eq!((&out[..], pauses), ("refunded A and waited, refunded B", vec![2]));
    assert_eq!(world.effects.all().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_is_busy_elsewhere_goes_on_after_the_pause() {
    let world = World::new();
    let branches = program(|cx, agent| async move {
        let late = async {
            sleep(Duration::from_secs(600)).await;
            ask(&cx, &agent, "refund B").await
        };
        Ok(tokio::try_join!(late, ask(&cx, &agent, "refund A"))?.0)
    });
    assert_eq!(run_to_end(&world, &branches, ()).await.1, [1, 1]);
    assert_eq!(world.effects.all(), ["refunded A", "refunded B"]);
}

#[tokio::test]
async fn code_that_swallows_errors_cannot_hide_a_pause() {
    let world = World::new();
    let stubborn = program(|cx, agent| async move {
        match ask(&cx, &agent, "refund A").await {
            Ok(answer) => Ok(answer),
            Err(_) => Ok(Effects::add(&cx, "gave up".into())),
        }
    });
    assert_eq!(*run_to_end(&world, &stubborn, ()).await.0, "refunded A");

    let spawned = program(|cx, agent| async move {
        let task = tokio::spawn(async move {
            match ask(&cx, &agent, "refund B").await {
                Ok(answer) => Ok(answer),
                Err(_) => ask(&cx, &agent, "mail police").await,
            }
        });
        task.await.unwrap()
    });
    assert_eq!(*run_to_end(&world, &spawned, ()).await.0, "refunded B");
    assert_eq!(world.effects.all(), ["refunded A", "refunded B"]);
}

#[tokio::test]
async fn in_an_agent_that_is_a_tool() {
    /// Ask a colleague.
    #[tool(needs_approval)]
    fn colleague(cx: &Context, question: String) -> Result<String> {
        Ok(agent().call_blocking(cx, plan(&question))?.into_inner().answer)
    }

    let world = World::new();
    let billing = Tool::from_module("billing", "Handle money.", agent());
    let boss = ReAct::<Qa>::new(tools![colleague, refund, ..billing]).unwrap();
    let input = plan("billing refund A;colleague refund B;refund C");
    let (out, pauses) = run_to_end(&world, &boss, input).await;
    assert_eq!(pauses, [1, 1, 1, 1]);
    assert_eq!(world.effects.all(), ["refunded A", "refunded B", "refunded C"]);
    // The inner agents were not run in the last pass, and still count.
    assert_eq!((world.model.calls(), out.attempts().len()), (8, 8));
    assert_eq!((out.usage().total_tokens(), out.trace().calls().len()), (800, 3));
}
