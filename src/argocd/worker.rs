//! Runs the lint in a capped child, so that no value can exhaust the sidecar's stack, memory or time.
//!
//! The child gets one key at a time: a line of JSON, then the value's bytes. It answers each with a line of JSON.
//! If it dies, only that key goes unchecked, and a new child takes the rest.

use std::{
    io::{self, BufRead, Write},
    process::{ExitCode, Stdio},
    time::Duration,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::{Instant, timeout, timeout_at},
};

use super::lint::{self, Context, Finding, Findings, Input};

/// The hidden subcommand that calls [`serve`].
pub const SUBCOMMAND: &str = "lint-worker";

/// The child shares the sidecar's 32 MiB. With both of these used up, half of that is still the sidecar's.
const MAX_HEAP: u64 = 12 << 20;
const MAX_STACK: u64 = 4 << 20;

/// Generous, since the container may have a small share of a busy node.
const KEY_TIMEOUT: Duration = Duration::from_secs(10);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(30);

const READY: &str = "ready\n";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the child that checks argocd-cm: {0}")]
    Start(#[from] io::Error),
    #[error("the child that checks argocd-cm did not get ready")]
    NotReady,
}

#[derive(Serialize, Deserialize)]
struct Header {
    key: String,
    context: Context,
    length: usize,
}

/// Gives what [`lint::check`] would, except that a value past the child's limits gets a warning that says so.
pub async fn check(input: Input) -> Result<Vec<Finding>, Error> {
    let mut command = Command::new(std::env::current_exe()?);
    check_with(command.arg(SUBCOMMAND), input).await
}

async fn check_with(command: &mut Command, input: Input) -> Result<Vec<Finding>, Error> {
    let deadline = Instant::now() + TOTAL_TIMEOUT;
    let mut findings = Findings::new(&input);
    let contexts: Vec<Context> = input.data.keys().map(|key| input.context(key)).collect();
    // Only a large value can be slow, and it must not use up the time of the small ones.
    let mut entries: Vec<_> = input.data.into_iter().zip(contexts).collect();
    entries.sort_by_key(|((_, value), _)| value.len());
    let mut idle = None;
    for ((key, value), context) in entries {
        if Instant::now() >= deadline {
            findings.extend([lint::unchecked(&key, "the other keys took too long")]);
            continue;
        }
        let mut worker = match idle.take() {
            Some(worker) => worker,
            None => Worker::start(command).await?,
        };
        let header = Header { key: key.clone(), context, length: value.len() };
        if let Ok(Ok(found)) = timeout_at(deadline.min(Instant::now() + KEY_TIMEOUT), worker.ask(&header, value)).await
        {
            findings.extend(found);
            idle = Some(worker);
        } else {
            findings.extend([lint::unchecked(&key, "it takes too much memory or time to read")]);
            worker.stop().await;
        }
    }
    if let Some(worker) = idle {
        worker.stop().await;
    }
    Ok(findings.finish())
}

struct Worker {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    async fn start(command: &mut Command) -> Result<Self, Error> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
        let (requests, answers) = child.stdin.take().zip(child.stdout.take()).ok_or(Error::NotReady)?;
        let mut worker = Self { child, requests, answers: BufReader::new(answers) };
        match timeout(KEY_TIMEOUT, worker.read_line()).await {
            Ok(Ok(line)) if line == READY => Ok(worker),
            _ => Err(Error::NotReady),
        }
    }

    async fn ask(&mut self, header: &Header, value: String) -> io::Result<Vec<Finding>> {
        self.requests.write_all((serde_json::to_string(header)? + "\n").as_bytes()).await?;
        self.requests.write_all(value.as_bytes()).await?;
        // The child's peak comes next, and the two share one memory limit.
        drop(value);
        Ok(serde_json::from_str(&self.read_line().await?)?)
    }

    async fn read_line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.answers.read_line(&mut line).await?;
        Ok(line)
    }

    /// Waits for the end, so that two children never hold memory at once.
    async fn stop(mut self) {
        // This fails only if the child is gone already.
        self.child.kill().await.ok();
    }
}

/// The child's side. It must run before any thread is started, as a thread's stack counts as heap.
pub fn serve() -> ExitCode {
    match confine().and_then(|()| answer(io::stdin().lock(), io::stdout().lock())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("reroll {SUBCOMMAND}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn confine() -> io::Result<()> {
    let limits = [
        (Resource::Core, 0),
        #[cfg(target_os = "linux")]
        (Resource::Data, MAX_HEAP),
        (Resource::Stack, MAX_STACK),
        // For a child whose parent was killed before it could kill.
        (Resource::Cpu, TOTAL_TIMEOUT.as_secs()),
    ];
    for (resource, most) in limits {
        let most = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    // A node that pipes core dumps to a program ignores the limit on their size.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

fn answer(mut requests: impl BufRead, mut answers: impl Write) -> io::Result<()> {
    answers.write_all(READY.as_bytes())?;
    loop {
        answers.flush()?;
        let mut line = String::new();
        if requests.read_line(&mut line)? == 0 {
            return Ok(());
        }
        let Header { key, context, length } = serde_json::from_str(&line)?;
        let mut value = Vec::new();
        value.try_reserve_exact(length)?;
        value.resize(length, 0);
        requests.read_exact(&mut value)?;
        serde_json::to_writer(&mut answers, &lint::check_key(&key, &String::from_utf8_lossy(&value), context))?;
        answers.write_all(b"\n")?;
    }
}

/// A shell script stands in for the child here. `tests/lint_worker.rs` tries the real one.
#[cfg(test)]
mod tests {
    use super::*;

    async fn check_by(script: &str, keys: &[&str]) -> Result<Vec<Finding>, Error> {
        let input = Input::labelled(keys.iter().map(|key| ((*key).to_owned(), "value\n".to_owned())).collect());
        check_with(Command::new("sh").args(["-c", script]), input).await
    }

    #[tokio::test]
    async fn a_key_that_kills_the_child_does_not_hide_the_next() {
        let later = Finding { severity: lint::Severity::Error, ..lint::unchecked("later", "") };
        let answer = serde_json::to_string(&[&later]).unwrap();
        let script =
            format!("echo ready; read header; read value; case $header in *bomb*) exit 1;; esac; echo '{answer}'");
        let findings = check_by(&script, &["bomb", "later"]).await.unwrap();
        assert_eq!(findings, [later, lint::unchecked("bomb", "it takes too much memory or time to read")]);
    }

    #[tokio::test]
    async fn a_child_that_stalls_is_given_up_on() {
        let folder = tempfile::tempdir().unwrap();
        let asked = folder.path().join("asked");
        let script = format!("echo ready; read header; : > '{}'; exec sleep 600", asked.display());
        let skip_the_wait = async {
            while !asked.exists() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            tokio::time::pause();
        };
        let (findings, ()) = tokio::join!(check_by(&script, &["slow"]), skip_the_wait);
        assert_eq!(findings.unwrap(), [lint::unchecked("slow", "it takes too much memory or time to read")]);
    }

    #[tokio::test]
    async fn a_child_that_never_gets_ready_is_an_error_and_no_verdict() {
        assert!(matches!(check_by("exit 1", &["key"]).await, Err(Error::NotReady)));
    }
}
