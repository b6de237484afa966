//! A tuned prompt is paid for on every call, so it is no longer than it has to be.

use super::*;

fn shown_demos(state: &State) -> usize {
    let tuning = state.get("self").unwrap();
    tuning.nearest.as_ref().map_or(tuning.demos.len(), |nearest| nearest.k)
}

/// Every demo adds about four points.
fn greedy_for_demos() -> Scripted {
    model(|asked| hash(asked.question) % 25 < 5 + asked.demos.len() as u64, numbered)
}

#[tokio::test]
async fn demos_that_add_nothing_are_dropped() {
    for needed in [1, 4] {
        let cx = model(move |asked| asked.demos.len() >= needed, numbered).context();
        for optimizer in [
            Mipro::new(exact).boxed(),
            RandomSearch::new(exact).boxed(),
            LabeledFewShot::new(exact).k(8).prune_demos(true).boxed(),
        ] {
            let mut program = Predict::<Qa>::new();
            let run = compile(optimizer, &cx, &mut program).await.unwrap();
            assert_eq!((shown_demos(&program.state()), run.score()), (needed, 1.0), "{run}");
        }
    }
}

#[tokio::test]
async fn an_instruction_that_adds_nothing_to_the_demos_is_not_installed() {
    let cx = model(|asked| !asked.demos.is_empty(), |_| "Hm.".into()).context();
    for seed in 0..5 {
        let mut program = Predict::<Qa>::new().instruction("Answer the question with its code.");
        let run = compile(Mipro::new(exact).seed(seed), &cx, &mut program).await.unwrap();
        let instruction = program.state().get("self").unwrap().instruction.clone();
        assert_eq!((&*instruction, run.score()), ("Answer the question with its code.", 1.0));
    }
}

#[tokio::test]
async fn an_instruction_that_only_changes_which_answers_are_right_is_seldom_installed() {
    const INSTRUCTION: &str = "Answer the question with its code.";
    let mut installed = 0;
    for seed in 0..20 {
        let is_right = move |asked: &Asked| {
            let chance = if asked.demos.is_empty() { 10 } else { 80 };
            hash((seed, &asked.system, asked.question)) % 100 < chance
        };
        let cx = model(is_right, numbered).context();
        let mut program = Predict::<Qa>::new().instruction(INSTRUCTION);
        compile(Mipro::new(exact).seed(seed), &cx, &mut program).await.unwrap();
        let state = program.state();
        assert!(shown_demos(&state) > 0);
        installed += usize::from(state.get("self").unwrap().instruction != INSTRUCTION);
    }
    assert!(installed <= 5, "{installed} of 20");
}

#[tokio::test]
async fn a_printed_run_counts_a_large_set_of_demos() {
    let cx = model(|asked| !asked.demos.is_empty(), numbered).context();
    let run = compile(KnnFewShot::new(exact), &cx, &mut Predict::<Qa>::new()).await.unwrap();
    let changes =
        "+ the 4 most similar to each input, by TF-IDF\nself: 30 demos added, 0 removed\n";
    assert!(run.to_string().ends_with(changes), "{run}");
}

#[tokio::test]
async fn the_programs_own_demos_are_not_dropped() {
    let cx = model(|asked| asked.system.contains("Tactic"), numbered).context();
    let demo = examples(900..901).remove(0);
    let mut program = Predict::<Qa>::new().demo(demo.input, demo.expected);
    let run = compile(Copro::new(exact), &cx, &mut program).await.unwrap();
    assert_eq!((shown_demos(&program.state()), run.score()), (1, 1.0));
}

#[tokio::test]
async fn no_request_is_over_the_cap() {
    const CAP: u64 = 150;
    /// The input, the schema that the server enforces, and the template around them.
    const REST_OF_REQUEST: u64 = 70;
    for optimizer in all_optimizers() {
        let wordy =
            |request: &Request| numbered(request).repeat(1 + request.sample as usize % 4 * 20);
        let model = model(|asked| hash(asked.question) % 9 < asked.demos.len() as u64, wordy);
        let capped = optimizer.max_prompt_tokens(CAP);
        let run = compile(capped, &model.context(), &mut Predict::<Qa>::new()).await.unwrap();
        assert!(run.trials.len() > 1, "{run}");
        assert!(run.trials.iter().all(|trial| trial.prompt_tokens <= CAP), "{run}");
        for request in model.requests().iter().filter(|request| Asked::of(request).is_some()) {
            assert!(request.estimate_tokens() <= CAP + REST_OF_REQUEST, "{run}");
        }
    }
}

#[tokio::test]
async fn a_higher_token_penalty_buys_fewer_demos() {
    let train = examples(0..40);
    let val = examples(100..200);
    let cx = greedy_for_demos().context();
    let mut demos = Vec::new();
    for penalty in [0.0, 0.5, 5.0] {
        let mut program = Predict::<Qa>::new();
        let few_shot = LabeledFewShot::new(exact).token_penalty(penalty);
        few_shot.compile(&cx, &mut program, &train, &val).await.unwrap();
        demos.push(shown_demos(&program.state()));
    }
    assert_eq!(demos, [16, 16, 0]);

    // The first two demos add forty points, and the next fourteen add ten.
    let is_right = |asked: &Asked| match asked.demos.len() {
        0..2 => asked.question % 10 < 4,
        2..16 => asked.question % 10 < 8,
        _ => asked.question % 10 < 9,
    };
    let cx = model(is_right, numbered).context();
    for (penalty, demos) in [(0.0, 16), (1.0, 2)] {
        let mut program = Predict::<Qa>::new();
        let search = RandomSearch::new(exact).candidates(16).token_penalty(penalty);
        let run = search.compile(&cx, &mut program, &train, &val).await.unwrap();
        assert_eq!(shown_demos(&program.state()), demos, "{run}");
    }
}

#[tokio::test]
async fn the_frontier_rises_with_length_and_is_charted() {
    let cx = greedy_for_demos().context();
    let run = compile(RandomSearch::new(exact), &cx, &mut Predict::<Qa>::new()).await.unwrap();
    let frontier: Vec<_> = run.frontier().into_iter().map(|index| &run.trials[index]).collect();
    assert!(frontier.len() > 2);
    assert!(
        frontier.is_sorted_by(|a, b| a.prompt_tokens < b.prompt_tokens && a.estimate < b.estimate)
    );
    assert_eq!(run.to_html().matches("<circle").count(), run.trials.len() + 1);
}

#[tokio::test]
async fn a_cap_or_a_penalty_that_cannot_hold_is_refused() {
    let model = noisy();
    for (mipro, expected) in [
        (Mipro::new(exact).max_prompt_tokens(3), "the prompt of `self` has about"),
        (Mipro::new(exact).max_prompt_tokens(0), "must be more than zero"),
        (Mipro::new(exact).token_penalty(f64::NAN), "`token_penalty` is NaN"),
    ] {
        let error = compile(mipro, &model.context(), &mut Predict::<Qa>::new()).await.unwrap_err();
        assert!(error.to_string().contains(expected) && model.calls() == 0, "{error}");
    }
}
