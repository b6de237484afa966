use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{AttemptStatus, Finish, Price, Reasoning, Reply, Usage};

use crate::common::{Qa, answer, question, texts};

fn statuses(attempts: &[dspy::Attempt]) -> Vec<AttemptStatus> {
    attempts.iter().map(|attempt| attempt.status).collect()
}

#[tokio::test]
async fn a_misfit_is_asked_for_once_more_with_the_reason() {
    let model = Scripted::replies([r#"{"answr": "Oslo"}"#.into(), answer("Oslo")]);
    let out = Predict::<Qa>::new().call(&model.context(), question()).await.unwrap();
    assert_eq!(statuses(out.attempts()), [AttemptStatus::Undecodable, AttemptStatus::Ok]);
    assert_eq!(out.usage(), out.attempts().iter().map(|attempt| attempt.usage).sum::<Usage>());

    let second = texts(&model.requests()[1]);
    assert_eq!(second[..2], texts(&model.requests()[0]));
    assert_eq!(second[2], r#"{"answr": "Oslo"}"#);
    assert!(second[3].contains("answer: expected a string, found nothing"), "{}", second[3]);
}

#[tokio::test]
async fn an_error_holds_every_attempt_and_their_usage() {
    let model = Scripted::always("I would rather not.");
    let error = Predict::<Qa>::new().call(&model.context(), question()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.attempts().len(), model.requests().len()),
        (ErrorKind::Decode, 2, 2)
    );
    assert_eq!(error.raw_reply(), Some("I would rather not."));
    assert!(error.usage().total_tokens() > error.attempts()[1].usage.total_tokens());
}

#[tokio::test]
async fn an_unfinished_reply_is_its_own_error_and_is_not_asked_again() {
    let whole = || Reply::new(answer("Oslo"));
    let cases = [
        (whole().with_finish(Finish::Length), ErrorKind::Truncated),
        (whole().with_finish(Finish::Refusal), ErrorKind::Refusal),
        (whole().with_finish(Finish::Blocked), ErrorKind::Blocked),
        (Reply::new(" \n"), ErrorKind::EmptyReply),
    ];
    for (reply, kind) in cases {
        let error = Predict::<Qa>::new()
            .call(&Scripted::new().then(Ok(reply)).context(), question())
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), statuses(error.attempts())),
            (kind, vec![AttemptStatus::Failed(kind)])
        );
        assert!(error.usage().input_tokens > 0);
    }
}

#[tokio::test]
async fn every_rule_runs_and_every_failure_goes_back() {
    #[signature(check = in_order)]
    struct Span {
        start: u32,
        end: u32,
    }
    fn in_order(span: &Span) -> Result<(), String> {
        if span.start <= span.end { Ok(()) } else { Err("start is not after end".into()) }
    }
    #[signature(check = within_text)]
    struct Find {
        #[input]
        text: String,
        #[output]
        spans: Vec<Span>,
    }
    fn within_text(input: &FindInput, out: &FindOutput) -> Result<(), String> {
        let fits = out.spans.iter().all(|span| span.end as usize <= input.text.len());
        if fits { Ok(()) } else { Err("spans lie within the text".into()) }
    }
    let model = Scripted::always("{spans: [{start: 0, end: 9}, {start: 2, end: 1}]}");
    let find = Predict::<Find>::new()
        .require("there is one span", |_, out| out.spans.len() == 1)
        .suggest("spans are short", |_, out| out.spans[0].end < 3)
        .validate(|_, out| Err(format!("{} is too many", out.spans.len())))
        .require("never reached", |_, out| out.spans[5].end > 0);
    let error = find.call(&model.context(), FindInput::new("abc")).await.unwrap_err();

    let failures: Vec<_> = error.failures().iter().map(ToString::to_string).collect();
    let expected = [
        "spans[1]: start is not after end",
        "spans lie within the text",
        "there is one span",
        "spans are short",
        "2 is too many",
        "a rule panicked on this answer",
    ];
    assert_eq!(
        (error.kind(), &failures[..]),
        (ErrorKind::Contract, &expected.map(String::from)[..])
    );
    let feedback = texts(&model.requests()[1]).remove(3);
    assert!(expected.iter().all(|failure| feedback.contains(failure)), "{feedback}");
}

#[tokio::test]
async fn a_missed_suggestion_is_asked_again_then_recorded() {
    let calm =
        Predict::<Qa>::new().suggest("no exclamation marks", |_, out| !out.answer.contains('!'));
    let call = async |replies: [&str; 2]| {
        calm.call(&Scripted::replies(replies).context(), question()).await.unwrap()
    };

    let fixed = call([&answer("Oslo!"), &answer("Oslo")]).await;
    assert_eq!((&fixed.answer[..], fixed.missed_suggestions().len()), ("Oslo", 0));

    let worse = call([&answer("Oslo!"), "no"]).await;
    assert_eq!(
        (&worse.answer[..], &worse.missed_suggestions()[0].expected[..]),
        ("Oslo!", "no exclamation marks")
    );
    assert_eq!(
        statuses(worse.attempts()),
        [AttemptStatus::MissedSuggestion, AttemptStatus::Undecodable]
    );
}

#[tokio::test]
async fn escalation_makes_one_attempt_a_model_and_passes_on_the_feedback() {
    let reply = |text| Reply::new(answer(text)).with_usage(Usage::new(1000, 0));
    let scripts =
        [reply("x").with_finish(Finish::Length), reply("Bergen"), reply("Oslo"), reply("unused")]
            .map(|reply| Scripted::new().then(Ok(reply)));
    let lm = |at: usize| scripts[at].builder(format!("model-{at}")).price(Price::new(1000.0, 0.0));
    let models = [lm(0), lm(1), lm(2).reasoning(Reasoning::High), lm(3)]
        .map(|builder| builder.build().unwrap());
    let qa = Predict::<Qa>::new()
        .require("it is the capital", |_, out| out.answer == "Oslo")
        .escalate(models);
    let out = qa.call(&Scripted::new().context(), question()).await.unwrap();

    let expected =
        [AttemptStatus::Failed(ErrorKind::Truncated), AttemptStatus::BrokeRule, AttemptStatus::Ok];
    assert_eq!(statuses(out.attempts()), expected);
    assert_eq!(
        (&out.attempts()[2].model[..], out.attempts()[0].cost, out.cost()),
        ("model-2", Some(1.0), Some(3.0))
    );
    let last = &scripts[2].requests()[0];
    assert!(
        texts(last)[1].ends_with("it is the capital")
            && last.settings.reasoning == Some(Reasoning::High)
    );
    assert!(scripts[3].requests().is_empty());
}

#[tokio::test]
async fn a_bad_key_does_not_escalate() {
    let first = Scripted::new().then(Err(Error::new(ErrorKind::Auth, "no")));
    let second = Scripted::new();
    let qa = Predict::<Qa>::new().escalate([first.lm(), second.lm()]);
    assert_eq!(qa.call(&first.context(), question()).await.unwrap_err().kind(), ErrorKind::Auth);
    assert!(second.requests().is_empty());

    let nobody = Predict::<Qa>::new().escalate([]);
    assert_eq!(
        nobody.call(&first.context(), question()).await.unwrap_err().kind(),
        ErrorKind::Config
    );
}

#[tokio::test]
async fn a_key_that_the_model_echoes_stays_out_of_errors() {
    let key = "sk-very-secret-0123456789";
    let server = dspy_tests::MockServer::answering(move |_| {
        dspy_tests::Response::chat(&format!("{{\"answer\": [\"{key}\", {key}]}} {key}"))
    })
    .await;
    let cx = Context::new(server.lm().api_key(key).build().unwrap());
    let error = Predict::<Qa>::new().call(&cx, question()).await.unwrap_err();
    let shown = format!("{error} {error:?} {:?} {:?} {cx:?}", error.attempts(), error.raw_reply());
    assert!(!shown.contains(key), "{shown}");
}

#[tokio::test]
async fn a_text_that_a_grammar_would_cut_off_is_never_returned() {
    #[signature]
    struct Headline {
        #[input]
        article: String,
        #[output(max_len = 10)]
        headline: String,
    }
    let ask = async |meant: &'static str| {
        let grammar = dspy_tests::MockServer::answering(move |request| {
            let field = "/response_format/json_schema/schema/properties/headline/maxLength";
            let most = request.body.pointer(field).and_then(|most| most.as_u64()).unwrap_or(1000);
            let written: String = meant.chars().take(most as usize).collect();
            dspy_tests::Response::chat(&format!(r#"{{"headline": "{written}"}}"#))
        })
        .await;
        let cx = Context::new(grammar.lm().build().unwrap());
        Predict::<Headline>::new().call(&cx, HeadlineInput::new("..")).await
    };
    for long in ["The council waits", "It costs 3.5 million", "市议会决定推迟对新桥的表决"]
    {
        let error = ask(long).await.unwrap_err();
        assert_eq!((error.kind(), error.attempts().len()), (ErrorKind::Decode, 2));
        assert!(error.raw_reply().unwrap().contains(long), "{error}");
    }
    assert_eq!(ask("New Jersey").await.unwrap().headline, "New Jersey");
}
