//! Running `reroll` and other programs as a user would.

use std::io::{Seek, Write};
use std::process::{Command, Output};

use serde::Deserialize;
use serde_json::Value;

pub const REROLL: &str = env!("CARGO_BIN_EXE_reroll");

/// The sidecar's image. `REROLL_IMAGE` names another that the cluster has, such as an earlier release.
pub fn image() -> String {
    std::env::var("REROLL_IMAGE").unwrap_or_else(|_| "reroll:dev".to_owned())
}

pub fn run(command: &mut Command, input: &str) -> Output {
    // From a file, so that neither side can block on a full pipe.
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    command.stdin(stdin).output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"))
}

/// The output of a command that must succeed.
#[track_caller]
pub fn stdout(command: &mut Command, input: &str) -> String {
    let output = run(command, input);
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout
}

/// `serde_yaml` would leave a string such as `no` bare, and Go reads that as a boolean.
pub fn to_yaml(objects: &[Value]) -> String {
    objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect::<Vec<_>>().join("---\n")
}

pub fn from_yaml(yaml: &str) -> Vec<Value> {
    let documents = serde_yaml::Deserializer::from_str(yaml).map(|document| Value::deserialize(document).unwrap());
    documents.filter(|document| !document.is_null()).collect()
}

/// Argo CD's stock pods ask for no resources, so `inject` would choose none. Tests keep the usual memory limit.
pub fn argocd_flags() -> [String; 4] {
    ["--profile=argocd", "--cpu-request=1m", "--memory-request=8Mi", "--memory-limit=32Mi"].map(str::to_owned)
}

#[track_caller]
pub fn inject(objects: &[Value], flags: &[String]) -> Vec<Value> {
    from_yaml(&stdout(Command::new(REROLL).args(["inject", "--image", &image()]).args(flags), &to_yaml(objects)))
}
