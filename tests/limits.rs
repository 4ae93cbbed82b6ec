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
