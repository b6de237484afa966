//! A/B tests, model comparison and the recommended chain.

use dspy::eval::AbTest;

use super::*;

async fn ab(
    current: Scripted,
    candidate: Scripted,
) -> AbTest<ClassifyInput, ClassifyOutput, ClassifyOutput> {
    let task = tokio::spawn(async move {
        let [a, b] = [&current, &candidate].map(|model| program().lm(priced(model, "m", 0.01)));
        Evaluate::new(is_right).compare(&current.context(), &a, &b.boxed(), &examples(20)).await
    });
    task.await.unwrap().unwrap()
}

#[tokio::test]
async fn significance_and_safety_are_separate_verdicts() {
    let clear = ab(wrong_on(&[0, 1, 2, 3, 4, 5]), wrong_on(&[])).await;
    assert_near(clear.p_value(), 2.0 / 64.0);
    assert_near(clear.difference().mean, 0.3);
    assert!(clear.is_better() && clear.safe_to_switch());

    let slight = ab(wrong_on(&[0]), wrong_on(&[])).await;
    assert!(!slight.is_better() && slight.safe_to_switch());

    let mixed = ab(model(|n| answer(n + usize::from(n < 12))), wrong_on(&[19])).await;
    assert!(mixed.is_better() && !mixed.safe_to_switch());
    assert_has(mixed, &["12 better, 1 worse", "not safe to switch: these rows got worse: 19"]);

    assert!(ab(wrong_on(&[]), model(|_| nonsense())).await.is_worse());
    assert!(!ab(model(|_| nonsense()), model(|_| nonsense())).await.safe_to_switch());

    let flaky = model(|n| if n % 2 == 0 { failure(ErrorKind::Server) } else { answer(n) });
    let unproven = ab(flaky, wrong_on(&[])).await;
    assert!(!unproven.is_better() && !unproven.safe_to_switch());
    assert_eq!((unproven.difference().mean, unproven.improvements().count()), (0.0, 0));
}

#[tokio::test]
async fn reports_of_other_examples_are_not_compared() {
    let cx = model(answer).context();
    let evaluate = Evaluate::new(is_right);
    let program = program();
    let test = examples(4);
    let run = async |test| evaluate.run(&cx, &program, test).await.unwrap();
    assert!(AbTest::new(run(&test).await, run(&test).await).is_ok());
    assert!(AbTest::new(run(&test[..3]).await, run(&test[1..]).await).is_err());
    assert!(AbTest::new(run(&test[..3]).await, run(&test).await).is_err());
}

#[tokio::test]
async fn each_label_runs_that_model_and_the_judge_keeps_its_own() {
    let pinned = model(answer);
    let grader = model(|_| verdict(true));
    for program in [program().lm(pinned.lm()), program().escalate([pinned.lm()])] {
        let a = model(answer);
        let b = model(|_| nonsense());
        let models = [priced(&a, "m", 0.01), priced(&a, "m", 0.01), priced(&b, "b", 0.01)];
        let cx = grader.context().with_cache(Cache::memory());
        let task = tokio::spawn(async move {
            Evaluate::new(judge()).compare_models(&cx, &program, models, &examples(3)).await
        });
        let comparison = task.await.unwrap().unwrap();
        let runs = comparison.runs().iter().map(|run| (&run.label[..], run.report.score()));
        assert_eq!(runs.collect::<Vec<_>>(), [("m", 1.0), ("m #2", 1.0), ("b", 0.0)]);
        assert_eq!((a.requests().len(), b.requests().len(), pinned.requests().len()), (6, 6, 0));
    }
}

#[tokio::test]
async fn the_recommended_chain_does_what_was_predicted() {
    let small = model(|n| if n % 5 == 0 { nonsense() } else { answer(n + usize::from(n == 1)) });
    let medium = model(|n| {
        if n % 10 == 0 {
            nonsense().map(|reply| reply.with_finish(dspy::Finish::Length))
        } else {
            answer(n)
        }
    });
    let large = priced(&model(answer), "large", 1.0);
    let models = [large, priced(&small, "small", 0.01), priced(&medium, "medium", 0.1)];
    let cx = small.context();
    let evaluate = Evaluate::new(is_right);
    let test = examples(20);
    let comparison = evaluate.compare_models(&cx, &program(), models, &test).await.unwrap();

    // The small model's wrong answer is valid, so no chain that starts with it reaches 1.
    let advice: [(f64, &[&str]); 4] = [
        (0.75, &["small"]),
        (0.85, &["small", "medium"]),
        (0.95, &["small", "medium", "large"]),
        (1.0, &["medium", "large"]),
    ];
    for (min_score, labels) in advice {
        let advice = comparison.recommend(min_score).unwrap();
        assert_eq!(advice.labels, labels);
        let chained = match &advice.models[..] {
            [one] => program().lm(one.clone()),
            models => program().escalate(models.to_vec()),
        };
        let real = evaluate.run(&cx, &chained, &test).await.unwrap();
        assert_eq!(advice.score, real.interval());
        assert_near(advice.cost_per_call * 20.0, real.summary().spend.cost.unwrap());
        assert_near(advice.saving_per_call, 1.0 - advice.cost_per_call);
        let moved_on = real
            .rows()
            .iter()
            .filter(|row| row.attempts.iter().any(|attempt| attempt.model != labels[0]));
        assert_near(advice.escalation_rate, moved_on.count() as f64 / 20.0);
    }
}

#[tokio::test]
async fn an_unpriced_model_is_never_free_and_a_free_one_counts() {
    let good = model(answer);
    let fair = wrong_on(&[0]);
    let models = [good.lm(), priced(&wrong_on(&[0]), "paid", 0.1), priced(&fair, "free", 0.0)];
    let cx = good.context();
    let evaluate = Evaluate::new(is_right);
    let comparison = evaluate.compare_models(&cx, &program(), models, &examples(4)).await.unwrap();
    assert_has(&comparison, &["cost unknown", "$100.00", "$0.00"]);
    let advice = comparison.recommend(0.7).unwrap();
    assert_eq!((advice.labels, advice.unpriced), (vec!["free".into()], vec!["scripted".into()]));
    assert_has(
        comparison.recommend(0.9).unwrap_err(),
        &["0.750", "the cost of scripted is unknown"],
    );
    assert_eq!(comparison.recommend(95.0).unwrap_err().kind(), ErrorKind::Config);
}

#[tokio::test]
async fn a_comparison_that_stops_keeps_the_runs_paid_for() {
    let good = model(answer);
    let evaluate = Evaluate::new(is_right);
    let models = [good.lm(), model(|_| failure(ErrorKind::Auth)).lm()];
    let error = evaluate
        .compare_models(&good.context(), &program(), models, &examples(4))
        .await
        .unwrap_err();
    assert_eq!((error.kind(), error.usage().total_tokens()), (ErrorKind::Auth, 400));
    assert_eq!(evaluate.finished(&error)[0].score(), 1.0);
}
