//! A server that runs as a child process.

use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::process::Child;
use tokio::sync::oneshot;

use super::streams::Streams;
use crate::error::{Error, ErrorKind, Result};

/// How long a server has to exit by itself once its input is closed.
const EXIT_TIME: Duration = Duration::from_secs(2);
/// What a program needs in order to run. The rest of the environment may hold keys.
const INHERITED: &str = "HOME LANG LOGNAME PATH SHELL TERM TMPDIR USER APPDATA HOMEDRIVE HOMEPATH \
    LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE";

/// Starts a server. Its process is ended once the sender is dropped.
pub(super) fn start(command: &Command) -> Result<(Streams, oneshot::Sender<()>)> {
    let mut child = isolated(command).spawn().map_err(|error| {
        let program = command.get_program().display();
        Error::new(ErrorKind::Config, format!("the MCP server `{program}` cannot start: {error}"))
    })?;
    let pipes = child.stdout.take().zip(child.stdin.take());
    let (output, input) = pipes.ok_or_else(|| Error::other("the MCP server has no pipes"))?;
    Ok((Streams::new(output, input), supervise(child)))
}

fn isolated(original: &Command) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(original.get_program());
    command.args(original.get_args()).env_clear();
    command.envs(INHERITED.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?))));
    for (name, value) in original.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(directory) = original.get_current_dir() {
        command.current_dir(directory);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

fn supervise(mut child: Child) -> oneshot::Sender<()> {
    let (in_use, released) = oneshot::channel();
    tokio::spawn(async move {
        released.await.ok();
        if tokio::time::timeout(EXIT_TIME, child.wait()).await.is_err() {
            child.kill().await.ok();
        }
    });
    in_use
}
