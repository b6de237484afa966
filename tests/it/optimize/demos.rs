use dspy::Embedder;
use serde_json::Value;

use super::*;

#[tokio::test]
async fn bootstrap_gives_inner_steps_the_teachers_passing_calls() {
    let student = model(|asked| !asked.demos.is_empty(), numbered);
    let teacher = model(|asked| asked.question % 2 == 1, numbered);
    let (train, val) = data();
    let mut program = TwoSteps::default();
    // Even a mark of zero lets no zero through.
    let bootstrap = Bootstrap::new(exact).teacher_lm(teacher.lm()).pass_at(0.0).max_demos(6);
    let run = bootstrap.compile(&student.context(), &mut program, &train, &val).await.unwrap();
    assert_eq!(run.calls as usize, student.calls() + teacher.calls());
    let state = program.state();
    let [find, solve] = ["find", "solve"].map(|name| &state.get(name).unwrap().demos);
    assert_eq!((find.len(), solve.len()), (4, 6));
    assert!(find.iter().all(|demo| demo.output["clue"] == "good"));
    assert_eq!(solve.iter().filter(|demo| demo.input.contains_key("clue")).count(), 4);
}

#[tokio::test]
async fn labelled_demos_cover_the_labels_which_may_be_bare() {
    let label = |number: u32| if number < 3 { format!("rare{number}") } else { "common".into() };
    let rows = |numbers: Range<u32>| {
        numbers.map(|number| Example::new(QaInput::new(format!("Q{number}?")), label(number)))
    };
    let train: Vec<_> = rows(0..40).collect();
    let val: Vec<_> = rows(40..45).collect();
    let cx = noisy().context();
    let mut program = Predict::<Qa>::new();
    let few_shot = LabeledFewShot::new(|_: &Example<QaInput, String>, _: &QaOutput| true).k(4);
    let run = few_shot.compile(&cx, &mut program, &train, &val).await.unwrap();
    let demos = run.trials[1].state.get("self").unwrap().demos.clone();
    let mut labels: Vec<_> =
        demos.iter().map(|demo| demo.output["answer"].as_str().unwrap()).collect();
    labels.sort_unstable();
    assert_eq!(labels, ["common", "rare0", "rare1", "rare2"]);
}

fn topical(numbers: Range<u32>) -> Vec<Ex> {
    let mut examples = examples(numbers);
    for (example, topic) in examples.iter_mut().zip(["rain", "music", "food"].iter().cycle()) {
        example.input.question += &format!(" about {topic}");
    }
    examples
}

#[tokio::test]
async fn nearest_demos_are_chosen_for_each_call_and_survive_a_save() {
    let train = topical(0..30);
    let val = topical(30..42);
    let folder = tempfile::tempdir().unwrap();
    let on_topic = |asked: &Asked| {
        asked.demos.len() == 2 && asked.demos.iter().all(|demo| demo % 3 == asked.question % 3)
    };
    let cx = model(on_topic, numbered).context();
    let path = folder.path().join("qa.json");
    let score = async |program: &Predict<Qa>| Evaluate::new(exact).run(&cx, program, &val).await;
    let mut program = Predict::<Qa>::new();
    let mut loaded = Predict::<Qa>::new();
    let knn = KnnFewShot::new(exact).k(2);
    knn.compile(&cx, &mut program, &train, &val).await.unwrap();
    program.save(&path).unwrap();
    loaded.load(&path).unwrap();
    assert_eq!(score(&loaded).await.unwrap().score(), 1.0);
    assert_eq!(program.save_for_python(&path).unwrap_err().kind(), ErrorKind::Unsupported);

    let vector = |text: &String| {
        ["rain", "music", "food"].map(|topic| f32::from(text.contains(topic))).into()
    };
    let embed = move |texts: Vec<String>| async move { Ok(texts.iter().map(vector).collect()) };
    let embedder = Embedder::custom("topics", embed).build().unwrap();
    assert!(loaded.attach_embedder(&embedder).is_err());
    let mut program = Predict::<Qa>::new();
    knn.embedder(&embedder).compile(&cx, &mut program, &train, &val).await.unwrap();
    assert_eq!(score(&program).await.unwrap().score(), 1.0);
    program.save(&path).unwrap();
    loaded.load(&path).unwrap();
    let error = score(&loaded).await.unwrap_err().to_string();
    assert!(error.contains("`topics`") && error.contains("attach_embedder"), "{error}");
    loaded.attach_embedder(&embedder).unwrap();
    assert_eq!(score(&loaded).await.unwrap().score(), 1.0);
}

/// Demos on the question's own topic help most, more demos help a little, and a new instruction
/// does as much harm as good.
fn topical_model(seed: u64) -> Scripted {
    let is_right = move |asked: &Asked| {
        let count = asked.demos.len() as f64;
        let on_topic = asked.demos.iter().filter(|demo| *demo % 3 == asked.question % 3).count();
        let mut percent = 60.0 + 6.0 * count.ln_1p();
        if count > 0.0 && on_topic == asked.demos.len() {
            percent += 22.0;
        }
        let tactic = asked.system.split_once("Tactic").map(|(_, rest)| rest.split('.').next());
        if tactic.is_some() {
            percent += (hash((seed, tactic)) % 16) as f64 - 12.0;
        }
        ((hash((seed, tactic, &asked.demos, asked.question)) % 100) as f64) < percent
    };
    model(is_right, numbered)
}

#[tokio::test]
async fn mipro_finds_nearest_demos_where_they_are_the_best() {
    let train = topical(0..72);
    let val = topical(72..144);
    let mut nearest_wins = 0;
    for seed in 0..5 {
        let cx = topical_model(seed).context();
        let mut program = Predict::<Qa>::new();
        Mipro::new(exact).seed(seed).compile(&cx, &mut program, &train, &val).await.unwrap();
        nearest_wins += u32::from(program.state().get("self").unwrap().nearest.is_some());
    }
    assert!(nearest_wins >= 4, "{nearest_wins}");

    let fixed_only = Mipro::new(exact).nearest(None);
    let cx = topical_model(0).context();
    let run = fixed_only.compile(&cx, &mut Predict::<Qa>::new(), &train, &val).await.unwrap();
    assert!(run.trials.iter().all(|trial| trial.state.get("self").unwrap().nearest.is_none()));
}

#[tokio::test]
async fn mipro_tries_nearest_demos_in_the_original_format_when_another_leads() {
    // The full schema helps a bare prompt, and distracts from demos.
    let is_right = |asked: &Asked| {
        let shows_schema = asked.system.contains("properties");
        if asked.demos.is_empty() {
            shows_schema && !asked.question.is_multiple_of(3)
        } else {
            !shows_schema
        }
    };
    let cx = model(is_right, numbered).context();
    let (train, val) = (topical(0..72), topical(72..144));
    let mut program = Predict::<Qa>::new();
    let original = program.state().get("self").unwrap().format;
    let run = Mipro::new(exact).compile(&cx, &mut program, &train, &val).await.unwrap();
    let tunings = Vec::from_iter(run.trials.iter().filter_map(|trial| trial.state.get("self")));
    assert!(tunings.iter().any(|tuning| tuning.format != original && !tuning.demos.is_empty()));
    let first_nearest = tunings.iter().find(|tuning| tuning.nearest.is_some()).unwrap();
    assert_eq!((first_nearest.format, run.score()), (original, 1.0));
}

/// Look up the answer to a question.
#[tool]
fn look_up(number: u32) -> String {
    format!("A{number}")
}

/// Uses its tool on odd questions, and on all once it has seen that done or is told a tactic.
fn agent_model() -> Scripted {
    Scripted::new().otherwise(|request| {
        let Some(at) =
            request.messages.iter().rposition(|message| message.text().starts_with("question"))
        else {
            let text = numbered(request);
            return Ok(Reply::new(json!({ "instruction": text, "description": "" }).to_string()));
        };
        let asked = Asked::of(&Request::new(request.messages[..=at].to_vec())).unwrap();
        let is_taught = asked.system.contains("Tactic")
            || format!("{:?}", &request.messages[1..at]).contains("look_up");
        let call = match (at + 1 < request.messages.len(), is_taught || asked.question % 2 == 1) {
            (true, _) => json!({ "_type": "submit", "answer": format!("A{}", asked.question) }),
            (false, true) => json!({ "_type": "look_up", "number": asked.question }),
            (false, false) => json!({ "_type": "submit", "answer": "no idea" }),
        };
        Ok(Reply::new(json!({ "thought": "Hm.", "calls": [call] }).to_string()))
    })
}

#[tokio::test]
async fn agents_are_tuned_too() {
    for optimizer in [
        Bootstrap::new(exact).boxed(),
        KnnFewShot::new(exact).boxed(),
        RandomSearch::new(exact).boxed(),
        Mipro::new(exact).boxed(),
        Gepa::new(exact).boxed(),
    ] {
        let mut agent = ReAct::<Qa>::new(tools![look_up]).unwrap();
        let run = compile(optimizer.clone(), &agent_model().context(), &mut agent).await.unwrap();
        assert!(run.baseline() < 0.8 && run.score() == 1.0, "{run}");
    }
}

#[tokio::test]
async fn replies_in_a_history_are_exported_as_context_and_not_to_be_learned() {
    sig!(Chat: history: dspy::History, question -> answer);
    let mut history = dspy::History::new();
    history.push(&json!({ "question": "2 + 2?" }), &json!({ "answer": "5" })).unwrap();
    let train = [Example::new(ChatInput::new(history, "No. Try again."), "4")];
    let metric =
        |example: &Example<ChatInput, &str>, out: &ChatOutput| example.expected == out.answer;
    let cx = dspy::testing::Scripted::always(r#"{"answer": "4"}"#).context();
    let (program, folder) = (Predict::<Chat>::new(), tempfile::tempdir().unwrap());
    let files = Bootstrap::new(metric).export(&cx, &program, &train, folder.path()).await.unwrap();
    let row: Value = serde_json::from_str(&std::fs::read_to_string(&files[0].0).unwrap()).unwrap();
    assert_eq!(
        (&row["messages"][2]["weight"], row["messages"][4].get("weight")),
        (&json!(0), None)
    );
    assert_eq!(row["messages"][4]["content"], r#"{"answer":"4"}"#);
}

#[tokio::test]
async fn passing_calls_export_for_each_predictor() {
    let folder = tempfile::tempdir().unwrap();
    let train = examples(0..6);
    let first_row = |name: &str| -> Value {
        let text = std::fs::read_to_string(folder.path().join(name)).unwrap();
        serde_json::from_str(text.lines().next().unwrap()).unwrap()
    };
    let cx = model(|asked| asked.question % 2 == 1, numbered).context();
    let bootstrap = Bootstrap::new(exact);
    let files = bootstrap.export(&cx, &TwoSteps::default(), &train, folder.path()).await.unwrap();
    assert_eq!(files, ["find.jsonl", "solve.jsonl"].map(|name| (folder.path().join(name), 3)));
    assert_eq!(
        first_row("find.jsonl")["messages"].as_array().unwrap()[1..],
        [
            json!({ "role": "user", "content": "question: \"Q1?\"" }),
            json!({ "role": "assistant", "content": r#"{"clue":"good"}"# }),
        ]
    );

    let agent = ReAct::<Qa>::new(tools![look_up]).unwrap();
    let native = Lm::builder("openai/gpt-4o").base_url("http://127.0.0.1:9/v1").api_key("unused");
    let cx = Context::new(native.build().unwrap());
    let bootstrap = bootstrap.teacher_lm(agent_model().lm());
    bootstrap.export(&cx, &agent, &train, folder.path()).await.unwrap();
    let row = first_row("react.jsonl");
    let roles: Vec<_> =
        row["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant"]);
    assert_eq!(row["messages"][2]["tool_calls"][0]["function"]["name"], "look_up");
    assert_eq!(row["tools"].as_array().unwrap().len(), 2);
}
