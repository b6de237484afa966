//! A job that is stopped and run again.

use super::*;

/// Runs the job until the vendor has had a batch and has been asked about it, and then drops it.
async fn stop_midway(setup: &Setup, cx: &Context, count: u32) {
    setup.mock.hold(true);
    let before = setup.mock.server.requests().len();
    let has_polled = async {
        while setup.mock.server.requests().len() < before + 4 {
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::select! {
        _ = setup.run(cx, count) => panic!("the job ended"),
        () = has_polled => {}
    }
    setup.mock.hold(false);
}

#[tokio::test]
async fn open_batches_are_found_and_nothing_is_submitted_twice() {
    for model in MODELS {
        let setup = Setup::new(model, echo).await;
        stop_midway(&setup, &setup.cx(), 3).await;
        // A smaller window has to come back to the batch, and the fourth input is new.
        let program = Predict::<Qa>::new();
        let job = program.provider_batch(&setup.cx(), questions(4), setup.path());
        let results = job.poll_every(POLL).max_open_inputs(2).await.unwrap();
        assert_eq!(answers(&results), ["A0", "A1", "A2", "A3"], "{model}");
        assert_eq!(setup.mock.sizes(), [3, 1], "{model}");

        setup.mock.hold(true);
        assert_eq!(answers(&setup.run(&setup.cx(), 4).await.unwrap()), answers(&results));
        assert_eq!(setup.mock.sizes(), [3, 1], "{model}");
        assert!(!std::fs::read_to_string(setup.path()).unwrap().contains("test-key"));
    }
}

#[tokio::test]
async fn a_journal_that_is_cut_after_any_line_costs_no_second_batch() {
    for model in MODELS {
        let setup = Setup::new(model, echo).await;
        setup.run(&setup.cx(), 2).await.unwrap();
        let whole = std::fs::read_to_string(setup.path()).unwrap();
        let planned = whole.find("batch.0.plan").unwrap();
        for (end, _) in whole.match_indices('\n').filter(|(end, _)| *end > planned) {
            std::fs::write(setup.path(), &whole[..=end]).unwrap();
            assert_eq!(answers(&setup.run(&setup.cx(), 2).await.unwrap()), ["A0", "A1"]);
            assert_eq!(setup.mock.sizes(), [2], "{model}, cut at {end}");
        }
    }
}

#[tokio::test]
async fn a_creation_with_no_clear_answer_is_looked_for_before_it_is_repeated() {
    for model in MODELS {
        for mishap in [Mishap::LostAnswer, Mishap::Refused(503)] {
            let setup = Setup::new(model, echo).await;
            // Another job's batch has the same size and the same questions.
            setup.run(&setup.cx(), 2).await.unwrap();
            std::fs::remove_file(setup.path()).unwrap();
            setup.mock.expect([mishap]);
            assert_eq!(answers(&setup.run(&setup.cx(), 2).await.unwrap()), ["A0", "A1"]);
            assert_eq!(setup.mock.sizes(), [2, 2], "{model}, {mishap:?}");
        }
    }
}

#[tokio::test]
async fn a_refused_key_ends_the_job_and_loses_nothing() {
    let setup = Setup::new(MODELS[1], echo).await;
    setup.mock.expect([Mishap::Refused(401)]);
    assert_eq!(setup.run(&setup.cx(), 2).await.unwrap_err().kind(), ErrorKind::Auth);
    assert_eq!(answers(&setup.run(&setup.cx(), 2).await.unwrap()), ["A0", "A1"]);
    assert_eq!(setup.mock.sizes(), [2]);
}

#[tokio::test]
async fn the_rows_of_a_cancelled_or_failed_batch_are_sent_again_by_the_next_run() {
    for model in MODELS {
        for mishap in [Mishap::Cancelled, Mishap::Failed] {
            let setup = Setup::new(model, echo).await;
            setup.mock.expect([mishap]);
            let results = setup.run(&setup.cx(), 2).await.unwrap();
            assert!(results.iter().all(Result::is_err), "{model}, {mishap:?}");
            let results = setup.run(&setup.cx(), 2).await.unwrap();
            assert_eq!(answers(&results), ["A0", "A1"], "{model}, {mishap:?}");
            assert_eq!(setup.mock.sizes(), [2, 2], "{model}, {mishap:?}");
        }
    }
}

#[tokio::test]
async fn a_restart_during_the_backups_batch_does_not_ask_the_first_model_again() {
    let setup = Setup::new(MODELS[0], echo).await;
    setup.mock.expect([Mishap::ExpiredRow]);
    let cx = || {
        let backup = setup.mock.server.lm_named(MODELS[1]).build().unwrap();
        Context::new(setup.lm().max_retries(0).build().unwrap().or(backup))
    };
    setup.run(&cx(), 1).await.unwrap();
    let whole = std::fs::read_to_string(setup.path()).unwrap();
    let sent = whole.find("batch.1.id").unwrap();
    let end = sent + whole[sent..].find('\n').unwrap();
    std::fs::write(setup.path(), &whole[..=end]).unwrap();

    assert_eq!(answers(&setup.run(&cx(), 1).await.unwrap()), ["A0"]);
    assert_eq!(setup.mock.sizes(), [1, 1]);
}

#[tokio::test]
async fn a_journal_that_is_used_for_other_inputs_replays_nothing_of_the_first() {
    #[derive(Parameters)]
    struct Lookup {
        qa: Predict<Qa>,
    }
    impl Module for Lookup {
        type Input = u32;
        type Output = QaOutput;

        async fn forward(&self, cx: &Context, number: u32) -> Result<QaOutput> {
            let question = cx.once("question", |_| async { Ok(format!("Q{number}?")) }).await?;
            Ok(self.qa.call(cx, QaInput::new(question)).await?.into_inner())
        }
    }
    let setup = Setup::new(MODELS[1], echo).await;
    let program = Lookup { qa: Predict::new() };
    for number in [1, 2] {
        let job = program.provider_batch(&setup.cx(), [number], setup.path()).poll_every(POLL);
        assert_eq!(answers(&job.await.unwrap()), [format!("A{number}")]);
    }
}
