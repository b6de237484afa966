use super::*;
use crate::journal::stores::assert_resumed_once;
use crate::journal::{World, agent, plan};

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn replicas_share_a_journal_and_do_nothing_without_it() {
    let mut server = Server::start();
    assert_resumed_once(|| Journal::redis(&server.connect(), "ticket")).await;

    let world = World::new();
    let cx = |redis: &Redis, run| world.cx().with_journal(Journal::redis(redis, run));
    for (run, mails) in [("first", 1), ("first", 1), ("second", 2)] {
        agent().call(&cx(&server.connect(), run), plan("mail ann")).await.unwrap();
        assert_eq!((world.effects.all().len(), world.model.calls()), (mails, 2 * mails));
    }
    server.kill();
    let error = agent().call(&cx(&server.connect(), "third"), plan("mail ann")).await.unwrap_err();
    assert_eq!((error.kind(), world.model.calls()), (ErrorKind::Connection, 4));
    assert!(!error.to_string().contains(PASSWORD));
}
