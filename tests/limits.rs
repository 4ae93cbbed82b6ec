//! Input past the limits is refused by every command, within caps on memory and processor time.
#![cfg(test)]
#![cfg(target_os = "linux")]

use std::{fmt::Write, fs, path::Path, process::Command};

/// An input that slipped past a limit would meet these, and end the process by a signal.
const CAPPED: &str = r#"ulimit -v 500000; ulimit -t 20; exec "$@""#;

fn is_refused(file: &Path, cause: &str) {
    for command in [&["inject"][..], &["check"], &["plan", "manifests/example/app.yaml"]] {
        let mut capped = Command::new("sh");
        let output =
            capped.args(["-c", CAPPED, "sh", env!("CARGO_BIN_EXE_reroll")]).args(command).arg(file).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && said.contains(cause),
            "{command:?}: {}: {said}",
            output.status
        );
        assert_eq!(output.stdout, b"", "{command:?}");
    }
}

fn text_is_refused(text: &str, cause: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    is_refused(file.path(), cause);
}

#[test]
fn endless_input_is_refused() {
    is_refused(Path::new("/dev/zero"), "64 MiB");
}

#[test]
fn deep_nesting_is_refused() {
    for (opening, closing) in [("[", "]"), ("{\"a\":", "}"), ("{a: ", "}"), ("- ", "")] {
        text_is_refused(&format!("{}1{}", opening.repeat(1_000_000), closing.repeat(1_000_000)), "100");
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let mut bomb = "kind: ConfigMap\nl0: &l0 [x]\n".to_owned();
    for level in 1..30 {
        writeln!(bomb, "l{level}: &l{level} [{}]", format!("*l{}, ", level - 1).repeat(9)).unwrap();
    }
    text_is_refused(&bomb, "alias");
}

/// Lua's compiler takes quadratic time over a chain of `or`. The limit on processor time stands in for the longer
/// one that reroll sets: only a child may be ended by it.
#[test]
fn check_gives_up_on_a_slow_script_and_still_finds_an_error_in_the_next_document() {
    let argocd_cm = |key: &str, value: &str| {
        let metadata = "{name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}";
        format!("---\nkind: ConfigMap\nmetadata: {metadata}\ndata:\n  {key}: {value}\n")
    };
    let slow = argocd_cm("resource.customizations.health.Pod", &format!("return {}a", "a or ".repeat(195_000)));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, slow + &argocd_cm("resource.respectRBAC", "Strict")).unwrap();

    let script = r#"ulimit -t 3; exec "$0" check "$1""#;
    let output =
        Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_reroll")]).arg(file.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(
        said.contains(":5: warning: configmap/argocd-cm: resource.customizations.health.Pod: not checked"),
        "{said}"
    );
    assert!(said.contains(":10: error: configmap/argocd-cm: resource.respectRBAC"), "{said}");
}
