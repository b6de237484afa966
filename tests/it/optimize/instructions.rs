use dspy::{Enforcement, Provider};

use super::*;

#[tokio::test]
async fn gepa_shows_each_predictor_its_own_feedback_and_keeps_lineage() {
    // Each step is right only once its instruction has what its own feedback asked for.
    let is_right = |asked: &Asked| match asked.input.contains("clue:") {
        true => asked.system.contains("SOLVE-HINT") && asked.input.contains("good"),
        false => asked.system.contains("FIND-HINT"),
    };
    let echo = |request: &Request| {
        let text = request.messages[1].text();
        assert!(!(text.contains("FIND-HINT") && text.contains("SOLVE-HINT")));
        ["FIND-HINT", "SOLVE-HINT"].into_iter().filter(|hint| text.contains(hint)).collect()
    };
    let metric = |example: &Ex, out: &QaOutput, trace: &Trace| {
        let found = trace.last("find").is_some_and(|call| call.output()["clue"] == "good");
        Score::new(0.4 * f64::from(found) + 0.6 * f64::from(exact(example, out)))
            .feedback_for("find", "FIND-HINT")
            .feedback_for("solve", "SOLVE-HINT")
    };
    let student = model(is_right, |_| unreachable!());
    let proposer = model(|_| unreachable!(), echo);
    let (train, val) = data();
    let mut program = TwoSteps::default();
    let gepa = Gepa::new(metric).proposer_lm(proposer.lm());
    let run = gepa.compile(&student.context(), &mut program, &train, &val).await.unwrap();
    assert_eq!((run.baseline(), run.score()), (0.0, 1.0), "{run}");
    assert_eq!(program.state().get("find").unwrap().instruction, "FIND-HINT");
    assert!(run.trials[run.best].parents.iter().all(|parent| (1..run.best).contains(parent)));
}

#[tokio::test]
async fn gepa_looks_for_mistakes_and_builds_on_what_it_mended() {
    // Four kinds of question in ten go wrong, each until the instruction has that kind's rule.
    let rule = |kind| format!("RULE-{kind}");
    let is_right = move |asked: &Asked| {
        asked.question % 10 > 3 || asked.system.contains(&rule(asked.question % 10))
    };
    let keep_rules = move |request: &Request| {
        (0..4).map(rule).filter(|rule| request.messages[1].text().contains(rule)).collect()
    };
    let metric = |example: &Ex, out: &QaOutput| match exact(example, out) {
        true => Score::new(1.0),
        false => Score::new(0.0)
            .feedback(rule(example.expected.answer[1..].parse::<u32>().unwrap() % 10)),
    };
    let cx = model(is_right, keep_rules).context();
    let train = examples(0..50);
    let val = examples(50..100);
    for seed in 0..5 {
        let gepa = Gepa::new(metric).seed(seed);
        let mut program = Predict::<Qa>::new();
        assert_eq!(gepa.compile(&cx, &mut program, &train, &val).await.unwrap().score(), 1.0);
    }
}

#[tokio::test]
async fn gepa_merges_branches() {
    for seed in 0..20 {
        let gepa = Gepa::new(exact).seed(seed);
        let cx = world::World { seed, changes: world::Changes::Helpful }.context().unwrap();
        let run = compile(gepa, &cx, &mut TwoSteps::default()).await.unwrap();
        if run.trials.iter().any(|trial| trial.parents.len() == 2) {
            return;
        }
    }
    panic!("no run merged two branches");
}

#[tokio::test]
async fn frozen_predictors_and_texts_stay() {
    const RULE: &str = "Never guess.";
    let (train, val) = data();
    let cx = model(|asked| asked.system.contains("Tactic"), numbered).context();
    let solve = Predict::new().instruction(format!("Solve it. {RULE}"));
    let mut program = TwoSteps { find: Predict::new(), solve };
    let before = program.state();
    let mipro = Mipro::new(exact).freeze("find").freeze_text(RULE).max_demos(0);
    let run = mipro.compile(&cx, &mut program, &train, &val).await.unwrap();
    assert_eq!(run.score(), 1.0);
    for trial in &run.trials {
        let solve = trial.state.get("solve").unwrap();
        assert_eq!(trial.state.get("find"), before.get("find"));
        assert!(solve.instruction.ends_with(RULE) && solve.demos.is_empty());
    }
}

#[tokio::test]
async fn blank_and_repeated_proposals_are_skipped() {
    for optimizer in [
        Mipro::new(exact).boxed(),
        Gepa::new(exact).boxed(),
        Copro::new(exact).boxed(),
        Simba::new(exact).boxed(),
    ] {
        let name = optimizer.algorithm().name();
        for (text, score) in [(" ", 0.0), ("<b>Same</b>", 1.0)] {
            let cx = model(|asked| asked.system.contains("Same"), move |_| text.into()).context();
            let run = compile(optimizer.clone(), &cx, &mut Predict::<Qa>::new()).await.unwrap();
            assert_eq!(run.score(), score, "{name}");
            let html = run.to_html();
            assert!(html.contains("<svg") && html.contains("(returned)") && !html.contains("<b>"));
        }
    }
}

/// Enforces the schema without showing it to the model, as llama.cpp does.
struct Grammar(Scripted);

impl Provider for Grammar {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        self.0.complete(request).await
    }

    fn enforcement(&self, _: &Schema) -> Enforcement {
        Enforcement::Grammar
    }
}

#[tokio::test]
async fn the_format_is_searched_saved_and_shortest_on_a_tie() {
    let cx = |model| Context::new(Lm::custom("grammar", Grammar(model)).build().unwrap());
    let format = |program: &Predict<Qa>| program.state().get("self").unwrap().format.schema;
    let folder = tempfile::tempdir().unwrap();
    for optimizer in searches() {
        let name = optimizer.algorithm().name();
        let picky = model(|asked| asked.system.contains("fits this schema"), numbered);
        let mut program = Predict::<Qa>::new();
        let mut loaded = Predict::<Qa>::new();
        assert_eq!(
            compile(optimizer.clone(), &cx(picky), &mut program).await.unwrap().score(),
            1.0,
            "{name}"
        );
        program.save(folder.path().join("qa.json")).unwrap();
        loaded.load(folder.path().join("qa.json")).unwrap();
        assert_eq!(format(&loaded), SchemaFormat::JsonSchema);

        let easy = model(|asked| asked.question % 3 > 0, numbered);
        let run = compile(optimizer.clone(), &cx(easy), &mut loaded).await.unwrap();
        assert_eq!(format(&loaded), SchemaFormat::Hidden, "{run}");
        assert!(run.tokens_per_call_after < run.tokens_per_call_before);
    }
}

#[tokio::test]
async fn feedback_for_a_misspelled_predictor_stops_the_run() {
    let metric = |_: &Ex, _: &QaOutput| Score::new(0.0).feedback_for("slove", "a hint");
    let student = model(|_| false, numbered);
    let (train, val) = data();
    let gepa = Gepa::new(metric).concurrency(1);
    let mut program = TwoSteps::default();
    let error = gepa.compile(&student.context(), &mut program, &train, &val).await.unwrap_err();
    assert_eq!((error.kind(), student.calls()), (ErrorKind::Config, 2));
    assert!(
        ["`slove`", "find, solve"].iter().all(|name| error.to_string().contains(name)),
        "{error}"
    );
}
