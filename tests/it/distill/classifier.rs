//! A classifier as a module.

use dspy::ConfidenceSource;
use dspy::prelude::*;
use dspy::testing::Scripted;

use super::{
    Classify, ClassifyInput, Intent, embedder, embedder_named, example, inputs, number_in,
};

fn train() -> Vec<ExampleOf<Classify>> {
    (0..18).map(example).collect()
}

async fn fitted(cx: &Context) -> Classifier<Classify> {
    let mut student = Classifier::new(embedder());
    student.fit(cx, &train()).await.unwrap();
    student
}

#[tokio::test]
async fn it_learns_and_is_evaluated_with_no_language_model() {
    let model = Scripted::new();
    let cx = model.context();
    let student = fitted(&cx).await;
    let out = student.call(&cx, ClassifyInput::new("Will it snow?")).await.unwrap();
    assert_eq!(
        (&out.intent, out.confidence_source()),
        (&Intent::Forecast, Some(ConfidenceSource::Classifier))
    );
    assert_eq!(
        out.probabilities("intent").unwrap()[0],
        (Intent::Forecast, out.confidence().unwrap())
    );

    let test: Vec<_> = (100..130).map(example).collect();
    let report = Evaluate::new(|example: &ExampleOf<Classify>, out: &super::ClassifyOutput| {
        example.expected == *out
    })
    .run(&cx, &student, &test)
    .await
    .unwrap();
    assert_eq!((report.score(), model.calls()), (1.0, 0));
    assert!(report.calibration_error().unwrap() < 0.1);
}

#[tokio::test]
async fn names_and_descriptions_are_enough_to_start_with() {
    let cx = Scripted::new().context();
    let mut student = Classifier::<Classify>::new(embedder());
    let unfitted = student.call(&cx, ClassifyInput::new("snow")).await.unwrap_err();
    assert_eq!(unfitted.kind(), ErrorKind::Config);
    student.fit(&cx, &[]).await.unwrap();
    for (text, intent) in [("snow", Intent::Forecast), ("a novel", Intent::RateBook)] {
        assert_eq!(student.call(&cx, ClassifyInput::new(text)).await.unwrap().intent, intent);
    }

    sig!(Flag: text -> is_spam: bool);
    let nameless = Classifier::<Flag>::new(embedder()).fit(&cx, &[]).await.unwrap_err();
    assert_eq!(nameless.kind(), ErrorKind::Input);
}

#[tokio::test]
async fn it_is_saved_exactly_and_refuses_another_embedder() {
    let cx = Scripted::new().context();
    let student = fitted(&cx).await;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("student.json");
    student.save(&path).unwrap();
    let call = async |name| {
        let mut loaded = Classifier::<Classify>::new(embedder_named(name));
        loaded.load(&path).unwrap();
        assert_eq!(loaded.state(), student.state());
        loaded.call(&cx, ClassifyInput::new("rain")).await
    };
    let original = student.call(&cx, ClassifyInput::new("rain")).await.unwrap();
    assert_eq!(call("topics").await.unwrap().confidence(), original.confidence());
    assert!(call("other").await.unwrap_err().to_string().contains("`topics`"));

    let diff = Classifier::<Classify>::new(embedder()).state().diff(&student.state()).to_string();
    assert!(diff.contains("\"examples\": 18") && diff.len() < 300, "{diff}");
}

#[tokio::test]
async fn each_field_is_learned_and_the_signatures_rule_holds() {
    #[signature(check = has_no_loud_books)]
    struct Tag {
        #[input]
        text: String,
        #[output]
        is_music: bool,
        #[output]
        other: Option<Intent>,
    }
    fn has_no_loud_books(input: &TagInput, out: &TagOutput) -> Result<(), String> {
        if input.text.contains('!') && !out.is_music { Err("too loud".into()) } else { Ok(()) }
    }
    let tagged = |example: ExampleOf<Classify>| {
        let other = Some(example.expected.intent).filter(|intent| *intent != Intent::PlayMusic);
        Example::new(
            TagInput::new(example.input.text),
            TagOutput { is_music: other.is_none(), other },
        )
    };
    let cx = Scripted::new().context();
    let mut student = Classifier::<Tag>::new(embedder());
    student.fit(&cx, &train().into_iter().map(tagged).collect::<Vec<_>>()).await.unwrap();
    let out = student.call(&cx, TagInput::new("song")).await.unwrap();
    assert_eq!(*out, TagOutput { is_music: true, other: None });
    assert_eq!(
        student.call(&cx, TagInput::new("book!")).await.unwrap_err().kind(),
        ErrorKind::Contract
    );
}

#[tokio::test]
async fn a_cascade_is_not_calibrated_on_the_rows_that_its_classifier_learned() -> Result<()> {
    let cx = Scripted::new()
        .stub_with::<Classify>(|input| example(number_in(&input)).expected)
        .context();
    let teacher = Predict::<Classify>::new();
    let train = train();
    let inputs = inputs(100);
    let folder = tempfile::tempdir()?;

    let mut student = Classifier::<Classify>::new(embedder());
    student.fit(&cx, &train).await?;
    let guarantee = Guarantee::agreement(0.95).risk(0.1);
    let mut cascade = Cascade::new(student, teacher);
    let certificate = cascade.calibrate(&cx, &inputs, guarantee).await?;
    cascade.save(folder.path().join("program.json"))?;

    assert_eq!((certificate.rows, certificate.coverage), (82, 0.82));
    assert!(cascade.call(&cx, inputs[0].clone()).await?.was_escalated());
    assert!(!cascade.call(&cx, inputs[50].clone()).await?.was_escalated());
    Ok(())
}

#[tokio::test]
async fn a_stored_cascade_still_opens_and_is_trusted() {
    let cx = Scripted::new().context();
    let mut cascade =
        Cascade::new(Classifier::<Classify>::new(embedder()), Predict::<Classify>::new());
    cascade.load(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/program_v1_learned.json")).unwrap();
    let out = cascade.call(&cx, ClassifyInput::new("snow")).await.unwrap();
    assert_eq!((&out.intent, out.was_escalated()), (&Intent::Forecast, false));
}

#[tokio::test]
async fn labels_that_come_with_the_input_are_learned_and_distilled() -> Result<()> {
    #[signature]
    struct Route {
        #[input]
        text: String,
        #[input]
        teams: Vec<String>,
        #[output(one_of = teams)]
        team: String,
    }
    const TEAMS: [&str; 3] = ["music", "book", "rain"];
    let input = |text: &str, teams: &[&str]| {
        RouteInput::new(text, teams.iter().map(|team| team.to_string()).collect())
    };
    let routed = move |number: usize| {
        let team = TEAMS[number % 3].into();
        Example::new(input(&example(number).input.text, &TEAMS), RouteOutput { team })
    };
    let model = Scripted::new().stub_with::<Route>(move |input| {
        routed(number_in(&ClassifyInput::new(input.text))).expected
    });
    let cx = model.context();

    let mut student = Classifier::<Route>::new(embedder());
    student.fit(&cx, &Vec::from_iter((0..18).map(routed))).await?;
    assert_eq!(student.call(&cx, input("snow", &TEAMS)).await?.team, "rain");
    assert_eq!(student.call(&cx, input("a novel", &["rain", "book"])).await?.team, "book");

    let inputs = Vec::from_iter((0..600).map(|number| routed(number).input));
    let distill = Distill::new(embedder(), Guarantee::agreement(0.95).risk(0.1));
    let job = distill.run(&cx, &Predict::<Route>::new(), &inputs).await?;
    assert!(job.teacher_calls() < 200, "{job}");
    for (number, output) in job.outputs().iter().enumerate() {
        assert_eq!(output.as_ref().unwrap().team, TEAMS[number % 3]);
    }
    Ok(())
}
