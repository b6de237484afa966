//! Labelling a whole file.

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Distilled, OutputSource};

use super::{Classify, ClassifyInput, ClassifyOutput, embedder, example, inputs, number_in};

fn right(input: ClassifyInput) -> ClassifyOutput {
    example(number_in(&input)).expected
}

/// A label that has nothing to do with the words.
fn arbitrary(input: ClassifyInput) -> ClassifyOutput {
    example(fastrand::Rng::with_seed(number_in(&input) as u64).usize(..3)).expected
}

fn distill() -> Distill {
    Distill::new(embedder(), Guarantee::agreement(0.95).risk(0.1)).progress(false)
}

async fn run(distill: Distill, model: &Scripted, inputs: &[ClassifyInput]) -> Distilled<Classify> {
    distill.run(&model.context(), &Predict::<Classify>::new(), inputs).await.unwrap()
}

fn misses(
    job: &Distilled<Classify>,
    inputs: &[ClassifyInput],
    teacher: fn(ClassifyInput) -> ClassifyOutput,
) -> usize {
    let pairs = inputs.iter().zip(job.outputs());
    pairs.filter(|(input, output)| *output.as_ref().unwrap() != teacher((*input).clone())).count()
}

#[tokio::test]
async fn an_easy_file_takes_few_calls_and_gives_a_cascade() -> Result<()> {
    let model = Scripted::new().stub_with::<Classify>(right);
    let cx = model.context();
    let teacher = Predict::<Classify>::new();
    let inputs = inputs(1000);
    let guarantee = Guarantee::agreement(0.95).risk(0.1);

    let job = Distill::new(embedder(), guarantee).seed(0).run(&cx, &teacher, &inputs).await?;
    let outputs: &[Result<ClassifyOutput>] = job.outputs();

    assert_eq!((outputs.len(), misses(&job, &inputs, right)), (1000, 0));
    assert!(job.teacher_calls() == model.calls() && model.calls() <= 150, "{job}");
    assert!(job.certificate()?.to_string().starts_with("At least 95% of these 1000 outputs"));

    let cascade = job.cascade(&cx, teacher).await?;
    assert_eq!(cascade.certificate(&cx).map(|certificate| certificate.rows), Some(200));
    assert!(!cascade.call(&cx, ClassifyInput::new("song song 3000")).await?.was_escalated());
    Ok(())
}

#[tokio::test]
async fn the_cascade_spends_only_what_the_job_left_of_its_budget() {
    let model = Scripted::new().stub_with::<Classify>(right);
    let job = run(distill().budget(Budget::calls(200)), &model, &inputs(1000)).await;
    job.certificate().unwrap();
    let error = job.cascade(&model.context(), Predict::<Classify>::new()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Budget && model.calls() <= 200, "{error}");
}

#[tokio::test]
async fn the_guarantee_holds_over_seeds_with_a_noisy_teacher() {
    fn noisy(input: ClassifyInput) -> ClassifyOutput {
        if number_in(&input).is_multiple_of(13) { arbitrary(input) } else { right(input) }
    }
    let inputs = inputs(400);
    let mut broken = 0;
    for seed in 0..20 {
        let model = Scripted::new().stub_with::<Classify>(noisy);
        let job = run(distill().seed(seed), &model, &inputs).await;
        broken += usize::from(misses(&job, &inputs, noisy) > 20);
    }
    // At a risk of 0.1, more than five in twenty has a chance of about 1%.
    assert!(broken <= 5, "{broken}");
}

#[tokio::test]
async fn a_task_that_cannot_be_learned_keeps_the_guarantee_at_no_more_calls_than_rows() {
    let model = Scripted::new().stub_with::<Classify>(arbitrary);
    let inputs = inputs(400);
    let job = run(distill(), &model, &inputs).await;
    assert!(misses(&job, &inputs, arbitrary) <= 20 && model.calls() <= 400, "{job}");
}

#[tokio::test]
async fn files_of_any_small_size_are_answered() {
    for count in [0, 1, 5, 60] {
        let inputs = inputs(count);
        let job = run(distill(), &Scripted::new().stub_with::<Classify>(right), &inputs).await;
        assert_eq!((job.outputs().len(), misses(&job, &inputs, right)), (count, 0));
        assert!(job.certificate().is_ok());
    }
}

#[tokio::test]
async fn the_teacher_takes_what_cannot_be_embedded_and_its_failures_stay_in_their_rows() {
    let model = Scripted::new().otherwise(|request| {
        let input: ClassifyInput = serde_json::from_str(&request.caller().unwrap().input)?;
        match number_in(&input) {
            7 => Err(Error::new(ErrorKind::Refusal, "no")),
            _ => Ok(dspy::Reply::new(serde_json::to_string(&right(input))?)),
        }
    });
    let mut inputs = inputs(400);
    inputs[7].text = "endless 7".into();
    inputs[8].text = "endless 8".into();
    let job = run(distill(), &model, &inputs).await;
    assert_eq!(job.sources()[7..9], [OutputSource::Teacher; 2]);
    assert_eq!(job.outputs().iter().filter(|output| output.is_err()).count(), 1);
    assert_eq!(job.into_outputs().remove(7).unwrap_err().kind(), ErrorKind::Refusal);
}

#[tokio::test]
async fn a_job_that_runs_out_of_budget_promises_nothing_and_its_journal_lets_it_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let journaled = || distill().journal(folder.path().join("job.jsonl"));
    let model = Scripted::new().stub_with::<Classify>(right);
    let inputs = inputs(400);
    let stopped = run(journaled().budget(Budget::calls(70)), &model, &inputs).await;
    assert_eq!(stopped.certificate().unwrap_err().kind(), ErrorKind::Budget);
    assert!(!stopped.sources().contains(&OutputSource::Student));
    assert_eq!(stopped.outputs().iter().flatten().count(), model.calls());

    let resumed = run(journaled(), &model, &inputs).await;
    assert!(resumed.certificate().is_ok());
    assert_eq!(resumed.teacher_calls(), model.calls());
}

#[tokio::test]
async fn a_bad_setting_or_key_is_an_error() {
    let model = Scripted::new().otherwise(|_| Err(Error::new(ErrorKind::Auth, "bad key")));
    let kind = async |distill: Distill| {
        let teacher = Predict::<Classify>::new();
        distill.run(&model.context(), &teacher, &inputs(100)).await.unwrap_err().kind()
    };
    assert_eq!(kind(distill().concurrency(0)).await, ErrorKind::Config);
    assert_eq!(kind(Distill::new(embedder(), Guarantee::accuracy(0.9))).await, ErrorKind::Config);
    assert_eq!(kind(distill()).await, ErrorKind::Auth);
    assert!(model.calls() <= 8);
}

#[tokio::test]
async fn a_teacher_that_often_fails_gets_no_certificate() {
    let failing = |kind: ErrorKind, every: usize| {
        Scripted::new().otherwise(move |request| {
            let input: ClassifyInput = serde_json::from_str(&request.caller().unwrap().input)?;
            if number_in(&input).is_multiple_of(every) {
                return Err(Error::new(kind, "no"));
            }
            Ok(dspy::Reply::new(serde_json::to_string(&arbitrary(input))?))
        })
    };
    let inputs = inputs(400);
    let strict = Distill::new(embedder(), Guarantee::agreement(0.99)).concurrency(1);
    let job = run(strict, &failing(ErrorKind::Protocol, 40), &inputs).await;
    assert_eq!(job.certificate().unwrap_err().kind(), ErrorKind::Protocol);
    assert!(!job.sources().contains(&OutputSource::Student));

    let cx = failing(ErrorKind::Refusal, 1).context();
    let error = distill().run(&cx, &Predict::<Classify>::new(), &inputs).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refusal);
}
