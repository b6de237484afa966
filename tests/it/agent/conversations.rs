//! Stored conversations, what is done when they grow too long, and hand-offs.

use dspy::Role;

use super::*;

sig!(Chat: history: History, question -> answer);

/// Refund an order.
#[tool]
async fn refund(order: u32) -> String {
    format!("refunded order {order}")
}

fn refunding(order: u32) -> Call {
    ("refund", json!({"order": order}))
}

fn support() -> ReAct<Chat> {
    ReAct::new(tools![refund]).unwrap()
}

fn asking(history: &History, question: &str) -> ChatInput {
    ChatInput::new(history.clone(), question)
}

/// A conversation with a refund of order 7, and then this many turns of small talk.
async fn conversation(small_talk: usize) -> History {
    let mut history = History::new();
    let (_, cx) = Style::Native.play(&[&[refunding(7)], &[submit("Done.")]]);
    let input = asking(&history, "Refund my order.");
    history.push(&input, &support().call(&cx, input.clone()).await.unwrap()).unwrap();
    for number in 0..small_talk {
        let input = asking(&history, &format!("Nice weather on day {number}?"));
        history.push(&input, &ChatOutput { answer: "It is. ".repeat(40) }).unwrap();
    }
    history
}

fn has_two_user_turns_in_a_row(request: &Request) -> bool {
    request.messages.windows(2).any(|pair| pair.iter().all(|message| message.role == Role::User))
}

#[tokio::test]
async fn a_stored_conversation_keeps_tool_calls_for_any_module() {
    let stored = serde_json::to_string(&conversation(0).await).unwrap();
    let input = asking(&serde_json::from_str(&stored).unwrap(), "Did it work?");
    for style in STYLES {
        let (_, cx) = style.play(&[]);
        let own = support().render(&cx, &input).unwrap();
        assert!(shown(&own).contains("refund returned: "), "{}", shown(&own));
        let other = ReAct::<Chat>::new(tools![check_stock]).unwrap().render(&cx, &input).unwrap();
        let plain = Predict::<Chat>::new().render(&cx, &input).unwrap();
        for request in [other, plain] {
            let text = shown(&request);
            assert!(text.contains(r#"refund({"order":7}) returned: "refunded order 7""#), "{text}");
            assert!(text.contains("Done.") && !text.contains("history_steps"), "{text}");
        }
    }
}

#[test]
fn a_conversation_opens_as_it_was_stored() {
    let stored = json!({"history_turns": [
        {"input": {"history_summary": "Ann wrote."}, "output": {}},
        {"input": {"question": "Hello"}, "output": {"answer": "Hi"}},
        {"input": {"question": "Refund"}, "output": {"answer": "Done", "history_steps": [
            {"thought": null, "tool": "refund", "arguments": {"order": 7}, "observation": "paid back", "is_error": false},
        ]}},
    ]});
    let input = asking(&serde_json::from_value(stored).unwrap(), "Thanks");
    let text = shown(&support().render(&Style::Native.play(&[]).1, &input).unwrap());
    for kept in ["Ann wrote.", "Hello", "Hi", "refund returned: paid back", "Done"] {
        assert!(text.contains(kept), "{text}");
    }
}

#[tokio::test]
async fn a_turn_that_failed_keeps_what_it_did() {
    for style in STYLES {
        let (_, cx) = style.play(&[&[refunding(7)]]);
        let mut history = History::new();
        let input = asking(&history, "Refund my order.");
        let error = support().call(&cx, input.clone()).await.unwrap_err();
        history.push_failure(&input, &error).unwrap();
        let request = support().render(&cx, &asking(&history, "Hello?")).unwrap();
        assert!(shown(&request).contains("refunded order 7"));
        assert!(!has_two_user_turns_in_a_row(&request));
    }
}

/// Makes the model's context this many bytes long.
struct Window(usize);

impl dspy::Middleware for Window {
    fn identity(&self) -> String {
        format!("window of {}", self.0)
    }

    async fn call(&self, request: &Request, next: dspy::Next<'_>) -> Result<Reply> {
        if shown(request).len() > self.0 {
            return Err(Error::new(ErrorKind::ContextOverflow, "too long"));
        }
        next.run().await
    }
}

fn with_window(style: Style, script: &Scripted, bytes: usize) -> Context {
    let lm = script.builder("small").supports_tools(style == Style::Native);
    Context::new(lm.middleware(Window(bytes)).build().unwrap())
}

#[tokio::test]
async fn an_overflow_drops_old_talk_before_anything_of_this_run() {
    let input = asking(&conversation(20).await, "Refund orders 8 and 9.");
    for style in STYLES {
        let (script, cx) = style.play(&[&[refunding(8)], &[refunding(9)], &[submit("Done.")]]);
        // The window is full once the second refund has been made.
        let window = shown(&support().render(&cx, &input).unwrap()).len() + 100;
        let out =
            support().call(&with_window(style, &script, window), input.clone()).await.unwrap();
        assert_eq!(out.attempts().len(), 4);
        let last = script.requests().pop().unwrap();
        let text = shown(&last);
        assert!(!text.contains("day 0?") && text.contains("day 19?"), "{text}");
        for kept in ["no longer shown", "refunded order 7", "refunded order 8", "refunded order 9"]
        {
            assert!(text.contains(kept), "{text}");
        }
        assert!(!has_two_user_turns_in_a_row(&last));
        assert_eq!(out.trace().last("react").unwrap().input(), json!(input));
    }
}

#[tokio::test]
async fn a_dropped_turn_of_the_run_leaves_a_line_for_each_call() {
    let (script, cx) = Style::Native.play(&[&[refunding(8)], &[refunding(9)]]);
    let script = script.then(Err(Error::new(ErrorKind::ContextOverflow, "too long")));
    let script = script.then(Ok(Style::Native.reply(&[submit("Done.")])));
    support().call(&cx, asking(&History::new(), "Refund both.")).await.unwrap();
    assert!(shown(&script.requests()[3]).contains(r#"- refund({"order":8}) returned"#));
}

#[tokio::test]
async fn a_predictor_drops_old_turns_unless_they_are_all_of_its_input() {
    sig!(Review: history: History -> answer);
    let mut history = conversation(200).await;
    let script = Scripted::always(r#"{"answer": "Yes."}"#);
    let cx = with_window(Style::Union, &script, 2000);
    let out = Predict::<Chat>::new().call(&cx, asking(&history, "Still there?")).await.unwrap();
    assert!(out.attempts().len() < 10 && shown(&script.requests()[0]).contains("day 199?"));
    history.turns.iter_mut().for_each(|turn| turn.input.clear());
    let error = Predict::<Review>::new().call(&cx, ReviewInput::new(history)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ContextOverflow);
}

#[tokio::test]
async fn a_summary_takes_the_place_of_old_turns_and_keeps_their_calls() {
    let mut history = conversation(40).await;
    let script = Scripted::always("They spoke of the weather.");
    let cx = script.context();
    assert!(!history.summarize(&cx, 100_000).await.unwrap());
    assert!(history.summarize(&cx, 1500).await.unwrap());
    let requests = script.requests();
    assert!(requests.len() > 1 && requests.iter().all(|request| shown(request).len() < 7000));
    assert!(shown(&requests[1]).contains("Summary so far: They spoke"));
    let read: String = requests.iter().map(shown).collect();
    let text = shown(&support().render(&cx, &asking(&history, "And now?")).unwrap());
    for day in (0..40).map(|number| format!("day {number}?")) {
        assert_ne!(read.contains(&day), text.contains(&day), "{day} is summed up or kept");
    }
    assert!(text.contains("They spoke of the weather.") && text.contains("refunded order 7"));
    assert!(!history.summarize(&cx, 1500).await.unwrap());

    let before = history.clone();
    history.summarize(&Scripted::new().context(), 100).await.unwrap_err();
    assert_eq!(history, before);
}

fn triage() -> ReAct<Chat> {
    let billing = support().instruction("Settle payments.");
    let triage = ReAct::<Chat>::new(tools![check_stock]).unwrap();
    triage.hand_off("billing", "Pass on a question about a payment.", billing).unwrap()
}

fn to_billing() -> Call {
    ("billing", json!({}))
}

#[tokio::test]
async fn a_hand_off_passes_on_the_conversation_and_ends_with_the_others_answer() {
    let input = asking(&conversation(1).await, "Refund the mugs too.");
    for style in STYLES {
        let turns: [&[Call]; 4] =
            [&[stock("mug")], &[to_billing(), to_billing()], &[refunding(8)], &[submit("Paid.")]];
        let (script, cx) = style.play(&turns);
        let out = triage().call(&cx, input.clone()).await.unwrap();
        assert_eq!((&out.answer[..], script.calls(), out.attempts().len()), ("Paid.", 4, 4));
        let tools = Vec::from_iter(out.trajectory().iter().map(|step| &step.tool[..]));
        assert_eq!(tools, ["check_stock", "billing", "refund"]);
        let text = shown(&script.requests()[2]);
        let made = r#"check_stock({"item":"mug"}) returned: "12""#;
        for passed in ["Settle payments.", "refunded order 7", "day 0?", "mugs too", made] {
            assert!(text.contains(passed), "{text}");
        }
        let traced = Vec::from_iter(out.trace().calls().map(|call| call.predictor()));
        assert_eq!(traced, ["tools['billing'].react", "react"]);
    }
}

#[tokio::test]
async fn a_hand_off_is_tuned_approved_and_held_to_the_rules() {
    let input = asking(&History::new(), "Refund me.");
    let mut agent = triage();
    let mut state = agent.state();
    state.get_mut("tools['billing'].react").unwrap().instruction = "Be quick.".into();
    agent.set_state(&state).unwrap();
    let (script, cx) = Style::Native.play(&[&[to_billing()], &[refunding(8)], &[submit("")]]);
    let strict = agent.clone().require("say something", |_, out| !out.answer.is_empty());
    let error = strict.call(&cx, input.clone()).await.unwrap_err();
    assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::Contract, 2));
    assert!(shown(&script.requests()[1]).starts_with("Be quick."));

    let (_, cx) = Style::Native.play(&[&[to_billing()], &[submit("Closed.")]]);
    let closed = agent.approve(|_, _| async { Err("billing is closed".to_owned()) });
    assert_eq!(closed.call(&cx, input).await.unwrap().trace().calls().len(), 1);
    let twice = triage().hand_off("billing", "Again.", support());
    assert_eq!(twice.unwrap_err().kind(), ErrorKind::Config);
}
