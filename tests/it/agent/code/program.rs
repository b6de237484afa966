use dspy::prelude::*;
use dspy::serde_json::json;
use dspy::testing::Scripted;
use dspy::{Execution, Host, Sandbox};

use super::{reply, told, writes};

/// Summarize the prices.
#[signature]
struct Stats {
    /// In cents.
    #[input]
    prices: Vec<u64>,
    /// The sum of them all.
    #[output]
    total: u64,
    #[output]
    mean: Option<f64>,
}

const RIGHT: &str =
    "const total = prices.reduce((a, b) => a + b); submit({total, mean: total / 2})";

async fn solve(
    module: &ProgramOfThought<Stats>,
    model: &Scripted,
) -> Result<Prediction<StatsOutput>> {
    module.call(&model.context(), StatsInput::new(vec![3, 4])).await
}

#[tokio::test]
async fn one_call_fills_every_output() {
    let model = writes(&[RIGHT]);
    let out = solve(&ProgramOfThought::new(), &model).await.unwrap();
    assert_eq!((out.total, out.mean, out.reasoning()), (7, Some(3.5), Some("A plan.")));
    assert_eq!((model.calls(), out.was_forced()), (1, false));
    assert_eq!(out.trajectory()[0].arguments, json!({ "code": RIGHT }));
    let system = model.requests()[0].messages[0].text().to_string();
    for text in ["Summarize the prices.", "In cents.", "The sum of them all.", "JavaScript", "mean"]
    {
        assert!(system.contains(text), "no {text:?} in {system}");
    }
}

#[tokio::test]
async fn each_kind_of_fault_goes_back_to_the_model() {
    let cases = [
        (
            "console.log('so far');\nnope()",
            "so far\nError: the code failed: ReferenceError: nope is not defined (line 2)",
        ),
        ("def f(): pass", "SyntaxError"),
        ("console.log(7)", "never called `submit`"),
        ("submit(7, 1); submit(8, 1)", "different answers"),
        ("submit(7, 1); throw new Error('late')", "late"),
        ("submit({total: 7.5, mean: 1})", "total: expected an integer"),
        ("submit({total: 7})", "mean"),
        ("submit({total: 7, mean: 0 / 0})", "NaN"),
        ("submit({total: 7, mean: undefined})", "undefined"),
        ("submit({total: 7, mean: new Date('soon')})", "an invalid date"),
        ("submit({total: 3 ** 35, mean: 1})", "past 2^53"),
        ("submit(1, 2, 3)", "pass one object"),
    ];
    for (code, feedback) in cases {
        let model = writes(&[code, RIGHT]);
        let out = solve(&ProgramOfThought::new(), &model).await.unwrap();
        assert!(told(&model, 1).contains(feedback), "{code}: {}", told(&model, 1));
        assert_eq!((out.total, out.attempts().len()), (7, 2));
        assert!(out.trajectory()[0].is_error);
        // Only the program that worked may become a demo.
        let traced: Vec<_> =
            out.trace().calls().map(|call| call.output()["generated_code"].clone()).collect();
        assert_eq!(traced, [RIGHT]);
    }
}

#[tokio::test]
async fn the_usual_ways_to_write_a_program_all_work() {
    for code in [
        "```js\nsubmit({total: 7, mean: null})\n```",
        "const prices = [7]; submit(prices[0], null)",
        "async function main() { submit({total: await 7, mean: null}) }\nmain()",
        "const total = await Promise.resolve(7); return submit({total, mean: null}) // done",
        "total = 7n; submit(new Map([['total', total], ['mean', null]]))",
    ] {
        let out = solve(&ProgramOfThought::new(), &writes(&[code])).await;
        assert_eq!(out.unwrap_or_else(|error| panic!("{code}: {error}")).total, 7);
    }
}

#[tokio::test]
async fn large_numbers_keep_every_digit() {
    let cx = writes(&["submit({total: prices[0] - 1n, mean: 6.02e23})"]).context();
    let out =
        ProgramOfThought::<Stats>::new().call(&cx, StatsInput::new(vec![u64::MAX])).await.unwrap();
    assert_eq!((out.total, out.mean), (u64::MAX - 1, Some(6.02e23)));
}

#[tokio::test]
async fn the_step_limit_is_an_error_with_the_trajectory() {
    let model = Scripted::replies(["no JSON".into(), reply("var left = 1"), reply("left")]);
    let error = solve(&ProgramOfThought::new(), &model).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.trajectory().len(), model.calls()),
        (ErrorKind::StepLimit, 2, 3)
    );
    assert!(error.to_string().contains("left is not defined"), "{error}");
}

#[tokio::test]
async fn rules_judge_what_is_submitted() {
    let module = ProgramOfThought::<Stats>::new()
        .require("the total covers each price", |input, out| out.total >= input.prices[1]);
    let model = writes(&["submit(1, null)", RIGHT]);
    assert_eq!(solve(&module, &model).await.unwrap().total, 7);
    assert!(told(&model, 1).contains("the total covers each price"));

    let error = solve(&module, &Scripted::always(reply("submit(1, null)"))).await.unwrap_err();
    assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::Contract, 2));

    let module = module.suggest("give a mean", |_, out| out.mean.is_some());
    let out = solve(&module, &writes(&["submit(7, null)", "nope", "nope"])).await.unwrap();
    assert_eq!((out.total, out.missed_suggestions().len()), (7, 1));
}

#[tokio::test]
async fn failed_code_escalates() {
    let small = writes(&["nope"]);
    let large = writes(&[RIGHT]);
    let module = ProgramOfThought::new().escalate([small.lm(), large.lm()]);
    assert_eq!(solve(&module, &Scripted::new()).await.unwrap().total, 7);
    assert!(told(&large, 0).contains("nope is not defined"));
}

#[tokio::test]
async fn it_saves_and_streams_under_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("program.json");
    let tuned = ProgramOfThought::<Stats>::new()
        .instruction("Add up.")
        .demo(StatsInput::new(vec![41]), StatsOutput { total: 41, mean: None });
    tuned.save(&file).unwrap();
    let mut module = ProgramOfThought::<Stats>::new();
    module.load(&file).unwrap();

    let model = writes(&[RIGHT]);
    let mut updates = module.stream(&model.context(), StatsInput::new(vec![3, 4]));
    let mut code = String::new();
    let mut steps = 0;
    while let Some(update) = updates.next().await {
        match update.unwrap() {
            Update::Text { predictor, field, text } if field == "generated_code" => {
                assert_eq!(predictor, "code_generate");
                code += &text;
            }
            Update::Step { .. } => steps += 1,
            _ => {}
        }
    }
    assert_eq!((&code[..], steps), (RIGHT, 1));
    let system = model.requests()[0].messages[0].text().to_string();
    assert!(system.starts_with("Add up.") && system.contains(r#"{"total":41"#), "{system}");
}

#[tokio::test]
async fn an_input_is_data_whatever_its_name_or_text() {
    let module = ProgramOfThought::from_predict(Predict::parse("class, JSON -> same").unwrap());
    let model = writes(&["submit(globalThis['class'] + JSON)"]);
    let text = "`${1}`\"); throw 1 // \u{2028}\0 🦀";
    let out = module.call(&model.context(), json!({ "class": text, "JSON": "!" })).await.unwrap();
    assert_eq!(out["same"], format!("{text}!"));
    assert!(model.requests()[0].messages[0].text().contains(r#"globalThis["class"]"#));
}

#[tokio::test]
async fn another_sandbox_can_run_the_code() {
    struct Echo;
    impl Sandbox for Echo {
        type Session = ();

        fn guide(&self, _: &[&str]) -> String {
            "Write the arguments.".into()
        }

        async fn run(&self, _: &mut Option<()>, code: &str, host: &Host) -> Result<Execution> {
            let error = host.call("submit", code).await.err();
            Ok(Execution::new(host.variables(), error))
        }
    }
    let model = writes(&["[9, null]"]);
    let out = solve(&ProgramOfThought::new().sandbox(Echo), &model).await.unwrap();
    assert_eq!(out.total, 9);
    assert!(out.trajectory()[0].observation.contains(r#"{"prices":[3,4]}"#));
    assert!(!model.requests()[0].messages[0].text().contains("JavaScript"));
}
