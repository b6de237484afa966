//! A change is installed only if its gain holds on examples that did not choose it.

use std::collections::HashSet;

use dspy::optimize::Search;
use dspy::optimize::search::{ORIGINAL, Submission};

use super::world::{Changes, World};
use super::*;

/// Makes forty instructions, so that one of them is bound to look good.
#[derive(Clone, Copy)]
struct Lottery {
    reads_training_set: bool,
}

impl Algorithm for Lottery {
    fn name(&self) -> &'static str {
        "Lottery"
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        if self.reads_training_set {
            assert_eq!(search.train().len(), search.train_len());
        }
        let mut submissions = Vec::new();
        for number in 0..40 {
            let mut candidate = search.original();
            candidate[0].instruction = search.add_instruction(format!("TACTIC-{number:016}"));
            submissions.push(Submission::new(candidate, [ORIGINAL]));
        }
        search.submit(submissions).await
    }
}

#[tokio::test]
async fn a_users_algorithm_seldom_installs_a_change_that_does_not_help() {
    let train = examples(0..60);
    let val = examples(100..130);
    let lottery = Optimizer::with_algorithm(Lottery { reads_training_set: false }, exact);
    let mut installs = 0;
    let mut winners = 0;
    for seed in 0..8 {
        let changes = [Changes::Useless, Changes::Harmful][seed as usize % 2];
        let cx = World { seed, changes }.context().unwrap();
        let mut program = Predict::<Qa>::new();
        let run = lottery.compile(&cx, &mut program, &train, &val).await.unwrap();
        let is_installed = run.confirmation.verdict.is_installed();
        assert_eq!(is_installed, program.state() != Predict::<Qa>::new().state());
        assert!(is_installed || (run.gain.low, run.gain.high) == (0.0, 0.0));
        installs += u32::from(is_installed);
        winners += u32::from(run.confirmation.winner.is_some());
    }
    assert!(installs <= 2 && winners == 8, "{installs} of {winners}");
}

#[tokio::test]
async fn a_true_gain_is_installed_and_within_the_interval() {
    let world = World { seed: 1, changes: Changes::Helpful };
    let mut program = Predict::<Qa>::new();
    let start = world.true_score(&program.state());
    let cx = world.context().unwrap();
    let mipro = Mipro::new(exact);
    let run = mipro.compile(&cx, &mut program, &examples(1..101), &examples(101..201)).await;
    let gain = run.unwrap().gain;
    let true_gain = world.true_score(&program.state()) - start;
    assert!(true_gain > 0.05 && (gain.low..gain.high).contains(&true_gain), "{true_gain} {gain:?}");
}

#[tokio::test]
async fn the_confirming_examples_took_no_part_in_the_search() {
    let (train, mut val) = data();
    // Each input is there twice, and a copy of one that chose the winner must not confirm it.
    val.extend(val.clone());
    for optimizer in all_optimizers() {
        let name = optimizer.algorithm().name();
        let model = noisy();
        let mut program = Predict::<Qa>::new();
        let run = optimizer.compile(&model.context(), &mut program, &train, &val).await.unwrap();
        let winner = &run.trials[run.confirmation.winner.unwrap()].state;
        let compared = compared(&run, &train, &val);
        let questions: HashSet<_> = compared.iter().map(|row| &row.input.question).collect();
        assert_eq!(questions.len(), compared.len(), "{name}");

        let requests = model.requests();
        for question in questions {
            let demos = &winner.get("self").unwrap().demos;
            assert!(demos.iter().all(|demo| demo.input["question"] != **question), "{name}");
            // The proposer's requests end with what they show, too. So the two runs that compare
            // the winner with the original are the only ones to have this question there.
            let has_it = |request: &&Request| {
                request.messages.last().is_some_and(|last| last.text().contains(question.as_str()))
            };
            assert_eq!(requests.iter().filter(has_it).count(), 2, "{name} {question}");
        }
    }
}

#[tokio::test]
async fn training_examples_confirm_only_if_the_algorithm_has_not_read_them() {
    for reads_training_set in [false, true] {
        let cx = model(|asked| asked.system.contains("TACTIC"), numbered).context();
        let lottery = Optimizer::with_algorithm(Lottery { reads_training_set }, exact);
        let run = compile(lottery, &cx, &mut Predict::<Qa>::new()).await.unwrap();
        assert_eq!(run.confirmation.verdict, Verdict::Better);
        assert_eq!(run.train_examples.is_empty(), reads_training_set);
    }
}

#[tokio::test]
async fn a_tie_keeps_the_cheaper_prompt() {
    for optimizer in all_optimizers() {
        for is_right in [|_: &Asked| false, |asked: &Asked| !asked.question.is_multiple_of(3)] {
            let longer = |request: &Request| format!("Answer the question. {}", numbered(request));
            let cx = model(is_right, longer).context();
            let run = compile(optimizer.clone(), &cx, &mut Predict::<Qa>::new()).await.unwrap();
            assert!(run.changes.is_empty(), "{run}");
        }
    }
}

#[tokio::test]
async fn the_comparison_ends_once_its_result_is_clear() {
    let train = examples(0..20);
    let val = examples(20..420);
    for (helps, verdict, examples) in
        [(true, Verdict::Better, 200), (false, Verdict::NotBetter, 40)]
    {
        let cx = model(move |asked| asked.demos.is_empty() != helps, numbered).context();
        let few_shot = LabeledFewShot::new(exact).k(1);
        let run = few_shot.compile(&cx, &mut Predict::<Qa>::new(), &train, &val).await.unwrap();
        assert_eq!((run.confirmation.verdict, run.confirmation.examples), (verdict, examples));
        assert_eq!(run.calls, 2 * examples as u64);
    }
}

#[tokio::test]
async fn too_few_examples_keep_the_original_and_say_how_many_would_do() {
    let is_right = |asked: &Asked| asked.question == 10 && !asked.demos.is_empty();
    let cx = model(is_right, numbered).context();
    let few_shot = LabeledFewShot::new(exact);
    let mut program = Predict::<Qa>::new();
    let run =
        few_shot.compile(&cx, &mut program, &examples(0..4), &examples(10..18)).await.unwrap();
    let confirmation = run.confirmation;
    assert_eq!((run.best, confirmation.verdict), (0, Verdict::TooFewExamples));
    assert_eq!((confirmation.gain.unwrap().mean, confirmation.examples_needed), (0.125, Some(60)));
    assert!(run.to_string().contains("needs about 60 unused examples"), "{run}");

    let forecast = Mipro::new(exact).estimate(&cx, &program, &examples(0..40), &examples(40..70));
    assert!(forecast.unwrap().to_string().contains("only 25 examples are held out"));
}

#[tokio::test]
async fn a_budget_that_the_race_would_use_up_still_pays_for_a_confirmation() {
    let train = examples(0..100);
    let val = examples(100..200);
    let is_right = |asked: &Asked| !asked.demos.is_empty() && !asked.question.is_multiple_of(5);
    for budget in [Budget::calls(200), Budget::tokens(40_000)] {
        let model = model(is_right, numbered);
        let lm = model.builder("scripted").max_tokens(64).build().unwrap();
        let cx = Context::new(lm).with_budget(budget);
        let search = RandomSearch::new(exact);
        let run = search.compile(&cx, &mut Predict::<Qa>::new(), &train, &val).await.unwrap();
        assert_eq!(run.confirmation.verdict, Verdict::Better, "{run}");
        assert!(run.stopped.is_some() && run.confirmation.examples >= 20, "{run}");
    }
}
