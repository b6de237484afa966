//! Journals, pauses and conversations.

use dspy::prelude::*;
use dspy::testing::Scripted;

use crate::calls::{question, reply, scripted};
use crate::providers::{ANSWER, Qa, prose};
use crate::table::{row, row_of_all_threads};

sig!(Chat: history: History, question -> answer);

/// Ends the job.
#[tool(needs_approval)]
fn finish() -> String {
    "done".into()
}

/// Makes as many calls as its input says, and then one that needs approval.
#[derive(Parameters)]
struct Steps {
    predict: Predict<Qa>,
    agent: Option<ReAct<Qa>>,
}

impl Module for Steps {
    type Input = usize;
    type Output = ();

    async fn forward(&self, cx: &Context, calls: usize) -> Result<()> {
        for at in 0..calls {
            self.predict.call(cx, question(at)).await?;
        }
        if let Some(agent) = &self.agent {
            agent.call(cx, question(calls)).await?;
        }
        Ok(())
    }
}

/// A model that calls `finish` once when it is offered, and otherwise answers.
fn model_that_finishes() -> Result<Context> {
    let respond = |request: &dspy::Request| {
        let has_called = request.messages.iter().any(|message| message.role == dspy::Role::Tool);
        let call = |name: &str, arguments: &str| {
            let call = dspy::ToolCall { id: "call_1".into(), name: name.into(), arguments: arguments.into() };
            Ok(reply("")?.with_tool_call(call))
        };
        match (request.tools.is_empty(), has_called) {
            (true, _) => reply(ANSWER),
            (false, false) => call("finish", "{}"),
            (false, true) => call("submit", ANSWER),
        }
    };
    let model = Scripted::new().otherwise(respond).keep_requests(0);
    Ok(Context::new(model.builder("model").supports_tools(true).build()?))
}

async fn pause_and_resume(cx: &Context, program: &Steps, calls: usize) -> Result<()> {
    let RunOutcome::Paused(run) = program.start(cx, calls).await? else {
        return Err(Error::other("the run did not pause"));
    };
    let mut run: PausedRun = serde_json::from_str(&serde_json::to_string(&run)?)?;
    let id = run.pending()[0].id.clone();
    run.approve(&id)?;
    match program.resume(cx, run).await? {
        RunOutcome::Done(_) => Ok(()),
        RunOutcome::Paused(_) => Err(Error::other("the run paused again")),
    }
}

pub async fn rows() {
    row_of_all_threads("n calls with a journal file, and their replay", 100, |n| {
        let cx = scripted();
        let program = Steps { predict: Predict::new(), agent: None };
        async move || {
            let folder = tempfile::tempdir()?;
            for _ in 0..2 {
                let journal = Journal::open(folder.path().join("run.jsonl"))?;
                program.call(&cx.with_journal(journal), n).await?;
            }
            Ok(())
        }
    })
    .await;
    row("Pause after n calls, store the run, and resume", 100, |n| {
        let cx = model_that_finishes().unwrap();
        let agent = ReAct::new(tools![finish]).unwrap();
        let program = Steps { predict: Predict::new(), agent: Some(agent) };
        async move || pause_and_resume(&cx, &program, n).await
    })
    .await;
    row("One more turn of a conversation of n turns", 100, |n| {
        let cx = scripted();
        let predict = Predict::<Chat>::new();
        let mut history = History::default();
        for _ in 0..n {
            let input = ChatInput::new(History::default(), prose(1));
            history.push(&input, &ChatOutput { answer: "Yes.".into() }).unwrap();
        }
        async move || {
            let input = ChatInput::new(history.clone(), "And then?");
            let out = predict.call(&cx, input.clone()).await?;
            history.clone().push(&input, &out)
        }
    })
    .await;
}
