//! Each form of metric compiles, in a spawned task too, and gives its score.

use super::*;

async fn by_async_fn(_: &Context, example: &Ex, out: &ClassifyOutput) -> Result<bool> {
    tokio::task::yield_now().await;
    Ok(is_right(example, out))
}

struct Fixed(f64);

impl<I: Sync, L: Sync, O: Sync> Metric<I, L, O> for Fixed {
    async fn score(&self, _: &Context, _: &Example<I, L>, _: &O, _: &Trace) -> Result<Score> {
        Ok(Score::new(self.0))
    }
}

#[tokio::test]
async fn every_form_of_metric_runs_in_a_spawned_task() {
    let scores = tokio::spawn(async move {
        let cx = wrong_on(&[0]).context();
        let program = Predict::<Classify>::new();
        let test = examples(4);
        let mut scores = Vec::new();
        macro_rules! run {
            ($metric:expr) => {
                let report =
                    Evaluate::new($metric).concurrency(16).run(&cx, &program, &test).await?;
                scores.push(report.score());
            };
        }
        let metric = |example: &ExampleOf<Classify>, out: &ClassifyOutput| {
            example.expected.parity == out.parity
        };
        let borrowed = [0.75];
        run!(metric);
        run!(&metric);
        run!(is_right);
        run!(|_: &Ex, _: &ClassifyOutput| borrowed[0]);
        run!(|_: &Ex, _: &ClassifyOutput, trace: &Trace| {
            Score::new(0.75 * trace.calls().len() as f64).feedback_for("extract", "missed the date")
        });
        run!(|_: Context, ex: Ex, out: ClassifyOutput| async move { is_right(&ex, &out) });
        run!(async |_: &Context, ex: &Ex, out: &ClassifyOutput| is_right(ex, out));
        run!(by_async_fn);
        run!(Fixed(0.75));
        let grader = Scripted::new().otherwise(|request| {
            Ok(Reply::new(format!(
                r#"{{"correct": {}}}"#,
                request.messages[1].text().contains("Odd")
            )))
        });
        run!(Judge::new(
            Predict::<Grade>::new().lm(grader.lm()),
            |_: &Ex, out: &ClassifyOutput| GradeInput::new(format!("{:?}", out.parity)),
            |verdict| verdict.correct
        ));
        Ok::<_, Error>(scores)
    });
    assert_eq!(scores.await.unwrap().unwrap(), [0.75; 10]);
}

#[tokio::test]
async fn outputs_and_labels_need_not_be_serializable() {
    #[derive(Clone)]
    struct Label(Parity);
    struct Verdict(Parity);
    #[derive(Parameters)]
    struct Program(Predict<Classify>);

    impl Module for Program {
        type Input = ClassifyInput;
        type Output = Verdict;

        async fn forward(&self, cx: &Context, input: ClassifyInput) -> Result<Verdict> {
            Ok(Verdict(self.0.call(cx, input).await?.parity))
        }
    }
    let test = [Example::new(example(0).input, Label(Parity::Even))];
    let metric = |ex: &Example<ClassifyInput, Label>, out: &Verdict| ex.expected.0 == out.0;
    let cx = model(answer).context();
    let program = Program(Predict::new());
    assert_eq!(Evaluate::new(metric).run(&cx, &program, &test).await.unwrap().score(), 1.0);
}
