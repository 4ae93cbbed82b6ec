//! Runs the lint in a capped child, so that no value can exhaust the stack, memory or time of reroll itself.
//!
//! The child gets one key at a time: a line of JSON, then the value's bytes. It answers each with a line of JSON.
//! If it dies, only that key goes unchecked, and a new child takes the rest.

use std::{
    io::{self, BufRead, Write},
    process::{ExitCode, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Resource, Rlimit, WaitId, WaitIdOptions, getrlimit, setrlimit, waitid};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::{Instant, timeout, timeout_at},
};

use super::lint::{self, Findings, KeyContext, LintInput};
use crate::model::finding::Finding;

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
    #[error("cannot start the child that checks Argo CD's settings: {0}")]
    Start(#[from] io::Error),
    #[error("the child that checks Argo CD's settings did not get ready")]
    NotReady,
}

/// The line that comes before each value.
#[derive(Serialize, Deserialize)]
struct KeyHeader {
    key: String,
    context: KeyContext,
    length: usize,
}

/// One key that is waiting to be checked.
struct PendingKey {
    /// The index of the input that it belongs to.
    input: usize,
    header: KeyHeader,
    value: String,
}

/// Lints one source. A value past the child's limits gets a warning that it was not checked.
pub async fn check(input: LintInput) -> Result<Vec<Finding>, Error> {
    let mut findings = check_with(&mut child_command()?, vec![input]).await?;
    Ok(findings.pop().unwrap_or_default())
}

/// Does the same outside an async runtime, and gives the findings of each input in order.
///
/// The inputs share one time limit, so a command should pass all of its inputs in one call.
pub fn check_all_blocking(inputs: Vec<LintInput>) -> Result<Vec<Vec<Finding>>, Error> {
    if inputs.is_empty() {
        return Ok(Vec::new());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(check_with(&mut child_command()?, inputs))
}

fn child_command() -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(SUBCOMMAND);
    Ok(command)
}

async fn check_with(command: &mut Command, inputs: Vec<LintInput>) -> Result<Vec<Vec<Finding>>, Error> {
    let deadline = Instant::now() + TOTAL_TIMEOUT;
    let mut findings: Vec<Findings> = inputs.iter().map(lint::check_whole).collect();
    let mut idle_worker = None;
    for PendingKey { input, header, value } in shortest_first(inputs) {
        if Instant::now() >= deadline {
            findings[input].extend([lint::unchecked(&header.key, "the other keys took too long")]);
            continue;
        }
        let mut worker = match idle_worker.take() {
            Some(worker) => worker,
            None => Worker::start(command).await?,
        };
        let key_deadline = deadline.min(Instant::now() + KEY_TIMEOUT);
        if let Ok(Ok(found)) = timeout_at(key_deadline, worker.ask(&header, value)).await {
            findings[input].extend(found);
            idle_worker = Some(worker);
        } else {
            findings[input].extend([lint::unchecked(&header.key, "it takes too much memory or time to read")]);
            worker.stop().await;
        }
    }
    if let Some(worker) = idle_worker {
        worker.stop().await;
    }
    Ok(findings.into_iter().map(Findings::finish).collect())
}

/// Only a large value can be slow, and it must not use up the time of the small ones.
fn shortest_first(inputs: Vec<LintInput>) -> Vec<PendingKey> {
    let mut jobs = Vec::new();
    for (index, input) in inputs.into_iter().enumerate() {
        let contexts: Vec<KeyContext> = input.data.keys().map(|key| input.context(key)).collect();
        for ((key, value), context) in input.data.into_iter().zip(contexts) {
            if lint::checks_alone(input.config, &key) {
                jobs.push(PendingKey { input: index, header: KeyHeader { key, context, length: value.len() }, value });
            }
        }
    }
    jobs.sort_by_key(|job| job.value.len());
    jobs
}

/// A running child, with the pipes to it.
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

    async fn ask(&mut self, header: &KeyHeader, value: String) -> io::Result<Vec<Finding>> {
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

/// A check may be dropped at any time, and the next one must not start its child beside this one.
impl Drop for Worker {
    fn drop(&mut self) {
        let running = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        if let Some(pid) = running
            && self.child.start_kill().is_ok()
        {
            // This blocks only while the kernel frees the child's memory. tokio then collects its exit status.
            waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).ok();
        }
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
        let KeyHeader { key, context, length } = serde_json::from_str(&line)?;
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
    use crate::model::finding::Severity;

    async fn check_by(script: &str, keys: &[&str]) -> Result<Vec<Finding>, Error> {
        let input = LintInput::labelled(keys.iter().map(|key| ((*key).to_owned(), "value\n".to_owned())).collect());
        Ok(check_with(Command::new("sh").args(["-c", script]), vec![input]).await?.remove(0))
    }

    #[tokio::test]
    async fn a_key_that_kills_the_child_does_not_hide_the_next() {
        let later = Finding { severity: Severity::Error, ..lint::unchecked("later", "") };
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
    async fn all_inputs_share_one_time_limit_and_short_values_go_first() {
        let folder = tempfile::tempdir().unwrap();
        let asked = folder.path().join("asked");
        let script = format!(
            "echo ready; read header; read value; echo '[]'; read header; : > '{}'; exec sleep 600",
            asked.display()
        );
        let use_up_the_time = async {
            while !asked.exists() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            tokio::time::pause();
            tokio::time::advance(TOTAL_TIMEOUT).await;
        };
        let inputs =
            ["long\n", "long\n", "a\n"].map(|value| LintInput::labelled([("key".into(), value.into())].into()));
        let mut command = Command::new("sh");
        let (findings, ()) = tokio::join!(check_with(command.args(["-c", &script]), inputs.into()), use_up_the_time);
        let stalled = lint::unchecked("key", "it takes too much memory or time to read");
        let skipped = lint::unchecked("key", "the other keys took too long");
        assert_eq!(findings.unwrap(), [vec![stalled], vec![skipped], vec![]]);
    }

    #[tokio::test]
    async fn a_check_that_is_dropped_leaves_no_child() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("pid");
        let script = format!("echo ready; read header; echo $$ > '{}'; exec sleep 600", file.display());
        let child = async {
            loop {
                match std::fs::read_to_string(&file).unwrap_or_default().trim().parse() {
                    Ok(pid) => return Pid::from_raw(pid).unwrap(),
                    Err(_) => tokio::time::sleep(Duration::from_millis(5)).await,
                }
            }
        };
        let pid = tokio::select! {
            ended = check_by(&script, &["slow"]) => panic!("the check ended: {ended:?}"),
            pid = child => pid,
        };
        assert!(rustix::process::test_kill_process(pid).is_err());
    }

    #[tokio::test]
    async fn a_child_that_never_gets_ready_is_an_error_and_no_verdict() {
        assert!(matches!(check_by("exit 1", &["key"]).await, Err(Error::NotReady)));
    }
}
