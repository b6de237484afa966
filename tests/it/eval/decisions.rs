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
}

#[tokio::test]
async fn a_call_that_times_out_counts_against_its_program() {
    // On the rows that it answers, the slow program is the better one.
    let steady = || wrong_on(&[1]);
    let slow = || model(|n| if n % 2 == 0 { failure(ErrorKind::Timeout) } else { answer(n) });
    let test = ab(steady(), slow()).await;
    assert_near(test.difference().mean, test.candidate().score() - test.current().score());
    assert!(test.is_worse() && !test.safe_to_switch());
    assert_eq!((test.regressions().count(), test.improvements().count()), (10, 1));
    assert_has(test, &["10 of the calls got no reply"]);
    assert!(ab(slow(), steady()).await.is_better());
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
    let small =
        model(|n| if n % 5 == 0 { nonsense() } else { answer(n + usize::from(n % 20 == 1)) });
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
    let test = examples(200);
    let comparison = evaluate.compare_models(&cx, &program(), models, &test).await.unwrap();

    // The small model's wrong answer is valid, so no chain that starts with it is above 0.95.
    let advice: [(f64, &[&str]); 4] = [
        (0.6, &["small"]),
        (0.75, &["small", "medium"]),
        (0.85, &["small", "medium", "large"]),
        (0.95, &["medium", "large"]),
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
        assert_near(advice.cost_per_call * 200.0, real.summary().spend.cost.unwrap());
        assert_near(advice.saving_per_call, 1.0 - advice.cost_per_call);
        let moved_on = real
            .rows()
            .iter()
            .filter(|row| row.attempts.iter().any(|attempt| attempt.model != labels[0]));
        assert_near(advice.escalation_rate, moved_on.count() as f64 / 200.0);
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
    let advice = comparison.recommend(0.1).unwrap();
    assert_eq!((advice.labels, advice.unpriced), (vec!["free".into()], vec!["scripted".into()]));
    assert_has(
        comparison.recommend(0.9).unwrap_err(),
        &["0.750", "the cost of scripted is unknown"],
    );
    assert_eq!(comparison.recommend(95.0).unwrap_err().kind(), ErrorKind::Config);
}

#[tokio::test]
async fn too_few_examples_recommend_nothing_and_say_how_many_would() {
    let good = model(answer);
    let compare = async |count| {
        let models = [priced(&good, "m", 0.1)];
        let evaluate = Evaluate::new(is_right);
        evaluate
            .compare_models(&good.context(), &program(), models, &examples(count))
            .await
            .unwrap()
    };
    let few = compare(20).await;
    let error = few.recommend(0.95).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Contract);
    assert_has(error, &["20 examples are too few", "m scores 1.000", "about 61"]);
    assert_eq!(few.recommend_with_risk(0.95, 0.4).unwrap().risk, 0.4);
    assert_eq!(few.recommend_with_risk(0.95, 0.0).unwrap_err().kind(), ErrorKind::Config);
    assert_has(few.recommend(1.0).unwrap_err(), &["ask for a lower score"]);
    assert!(compare(58).await.recommend(0.95).is_err());
    assert_has(compare(59).await.recommend(0.95).unwrap(), &["at least 0.95, at a risk of 5.0%"]);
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
