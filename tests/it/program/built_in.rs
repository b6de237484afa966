use dspy::prelude::*;
use dspy::testing::Scripted;

use crate::common::{Qa, QaInput, QaOutput, answer, question, texts};

fn shortness(_: &QaInput, out: &QaOutput) -> f64 {
    1.0 / out.answer.len() as f64
}

#[tokio::test]
async fn a_chain_of_thought_reasons_first() {
    #[signature]
    #[serde(deny_unknown_fields)]
    struct Solve {
        #[input]
        problem: String,
        #[output]
        answer: i64,
    }
    let solve = ChainOfThought::<Solve>::new();
    assert_eq!(solve.named_predictors()[0].1.output_schema().descriptions()[0].0, "reasoning");
    let model =
        Scripted::replies([r#"{"answer": 4}"#, r#"{"answer": 4, "reasoning": "two \"and\" two"}"#]);
    let out = solve.call(&model.context(), SolveInput::new("2 + 2")).await.unwrap();
    assert_eq!(
        (out.answer, out.reasoning(), out.attempts().len()),
        (4, Some("two \"and\" two"), 2)
    );
}

#[tokio::test]
async fn a_signatures_own_reasoning_field_moves_to_the_front() {
    sig!(Solve: problem -> answer: i64, reasoning);
    let model = Scripted::always(r#"{"reasoning": "easy", "answer": 4}"#);
    let out = ChainOfThought::<Solve>::new()
        .call(&model.context(), SolveInput::new("2 + 2"))
        .await
        .unwrap();
    assert_eq!((&out.reasoning[..], out.reasoning()), ("easy", Some("easy")));
    assert!(texts(&model.requests()[0])[0].ends_with("{reasoning: string, answer: int}"));
}

#[tokio::test]
async fn best_of_n_takes_fresh_samples_and_keeps_the_winners_trace() {
    let model = Scripted::replies([answer("long"), answer("ok"), "no".into(), answer("longer")]);
    let cx = Context::new(model.builder("cold").temperature(0.0).seed(5).build().unwrap())
        .with_cache(Cache::memory());
    let out = BestOfN::new(Predict::<Qa>::new().max_reasks(0), 4, shortness)
        .call(&cx, question())
        .await
        .unwrap();
    assert_eq!((&out.answer[..], out.attempts().len(), out.trace().calls().len()), ("ok", 4, 1));
    assert_eq!(out.trace().last("module").unwrap().output()["answer"], "ok");

    let settings: Vec<_> = model
        .requests()
        .into_iter()
        .map(|request| (request.settings.temperature, request.settings.seed))
        .collect();
    assert_eq!(settings[..3], [(Some(0.0), Some(5)), (Some(1.0), Some(4)), (Some(1.0), Some(7))]);
}

#[tokio::test]
async fn best_of_n_stops_at_the_threshold_or_the_budget() {
    let best = BestOfN::new(Predict::<Qa>::new(), 5, shortness).threshold(0.5);
    let replies = || Scripted::replies(["long", "ok"].map(answer)).context();
    assert_eq!(best.call(&replies(), question()).await.unwrap().attempts().len(), 2);
    assert_eq!(
        best.call(&replies().with_budget(Budget::calls(1)), question()).await.unwrap().answer,
        "long"
    );
    assert!(
        BestOfN::new(Predict::<Qa>::new(), 2, |_, _| f64::NAN)
            .call(&replies(), question())
            .await
            .is_err()
    );
}

#[tokio::test]
async fn refine_passes_advice_to_the_next_try() {
    let advice = r#"{"advice": [{"step": "module", "advice": "Use one letter."}]}"#;
    let model = Scripted::replies([answer("long"), advice.into(), answer("O")]);
    let refine = Refine::new(Predict::<Qa>::new(), 3, shortness).goal("short answers");
    let out = refine.call(&model.context(), question()).await.unwrap();
    assert_eq!((&out.answer[..], out.attempts().len(), out.trace().calls().len()), ("O", 3, 1));

    let asked: Vec<_> = model.requests().iter().map(|request| texts(request).remove(1)).collect();
    assert!(
        ["short answers", "Answer briefly.", "long", "0.25"]
            .iter()
            .all(|word| asked[1].contains(word)),
        "{}",
        asked[1]
    );
    assert!(asked[2].ends_with("Use one letter."));
}

#[tokio::test]
async fn refine_can_take_its_advice_from_another_model() {
    let model = Scripted::replies([answer("long"), answer("O")]);
    let advisor = Scripted::always(r#"{"advice": [{"step": "module", "advice": "Be short."}]}"#);
    let refine = Refine::new(Predict::<Qa>::new(), 2, shortness).advisor_lm(advisor.lm());
    assert_eq!(refine.call(&model.context(), question()).await.unwrap().answer, "O");
    assert_eq!((model.calls(), advisor.calls()), (2, 1));
}

#[tokio::test]
async fn the_built_in_modules_are_interchangeable() {
    let qa = Predict::<Qa>::new;
    let modules = [
        qa().boxed(),
        ChainOfThought::<Qa>::new().boxed(),
        BestOfN::new(qa(), 2, |_, _| 1.0).boxed(),
        Refine::new(qa(), 2, |_, _| 1.0).boxed(),
        Majority::new(qa(), 3).by(|out| out.answer.len()).boxed(),
    ];
    let cx = Scripted::always(r#"{"reasoning": "known", "answer": "Oslo"}"#).context();
    for module in modules {
        assert_eq!(module.call(&cx, question()).await.unwrap().answer, "Oslo");
    }
}

#[tokio::test]
async fn an_output_type_and_its_rule_never_see_the_reasoning() {
    #[signature(check = is_even)]
    #[serde(deny_unknown_fields)]
    struct Even {
        n: u8,
    }
    fn is_even(it: &Even) -> Result<(), String> {
        if it.n.is_multiple_of(2) { Ok(()) } else { Err("make it even".into()) }
    }
    #[signature]
    enum Either {
        Even(Even),
        Nothing,
    }
    struct Giving<T>(T);
    macro_rules! giving {
        ($($output:ty),*) => {$(
            impl dspy::Signature for Giving<$output> {
                type Input = QaInput;
                type Output = $output;
                const NAME: &'static str = "Giving";
                const INSTRUCTION: &'static str = "";
            }
        )*};
    }
    giving!(Even, Either);
    let replies = [1, 2].map(|n| format!(r#"{{"_type": "Even", "reasoning": "so", "n": {n}}}"#));
    let cx = || Scripted::replies(replies.clone()).context();
    let out = ChainOfThought::<Giving<Even>>::new().call(&cx(), question()).await.unwrap();
    assert_eq!((out.n, out.reasoning()), (2, Some("so")));
    assert_eq!(out.attempts()[0].failures[0].to_string(), "make it even");
    let out = ChainOfThought::<Giving<Either>>::new().call(&cx(), question()).await.unwrap();
    assert_eq!((&*out, out.reasoning()), (&Either::Even(Even { n: 2 }), Some("so")));
}
