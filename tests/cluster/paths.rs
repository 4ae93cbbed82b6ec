//! Files and folders as sources.

use std::process::{Child, Command};
use std::{fs, os};

use crate::harness::{App, Folder, Spec, ensure, json, next_second, programs, until};

/// The application reads `/data/<file>`, and is signalled when anything at `watched` changes.
fn reading(folder: &Folder, file: &str, watched: &str) -> App {
    let app = Spec::shaped("deployment")
        .folder(folder)
        .container(json!({"env": [{"name": "FILE", "value": format!("/data/{file}")}]}))
        .signalled()
        .annotate("reroll/watch", watched)
        .prepare();
    app.install();
    app.ready();
    until("the sidecar is up", || app.pod().metrics());
    app
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_file_may_be_written_in_place_or_renamed_over_and_needs_no_api_access() {
    let folder = Folder::new();
    folder.write("cert", "1");
    let app = reading(&folder, "cert", "/data/cert");
    folder.write("neighbour", "1");
    folder.write("cert", "2");
    app.expect_running("2");
    folder.replace("cert", "3");
    app.expect_running("3");
    assert_eq!(app.pod().readings().unwrap(), ["1", "2", "3"]);
    assert!(!app.rbac.iter().any(|object| object["kind"] == "Role"));
    assert_eq!(app.requests(), [] as [serde_json::Value; 0]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_folder_may_be_swapped_by_symlink() {
    let folder = Folder::new();
    folder.write("v1/cert", "1");
    folder.link("current", "v1");
    let app = reading(&folder, "current/cert", "/data/current");
    for version in ["2", "3"] {
        folder.write(&format!("v{version}/cert"), version);
        folder.link("current", &format!("v{version}"));
        app.expect_running(version);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_path_may_appear_late() {
    let folder = Folder::new();
    let app = reading(&folder, "late/deep/cert", "/data/late");
    folder.write("late/deep/cert", "1");
    app.expect_running("1");
    folder.write("late/deep/cert", "2");
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_changed_file_can_roll_the_workload() {
    let folder = Folder::new();
    folder.write("cert", "1");
    let app = Spec::new().folder(&folder).annotate("reroll/watch", "config; /data").deploy();
    folder.replace("cert", "2");
    app.expect_rollouts(1);
    app.expect_one_event("RolloutTriggered", &["/data"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_link_swapped_back_to_files_older_than_the_pod_rolls_the_workload() {
    let folder = Folder::new();
    folder.write("v1/cert", "1");
    folder.write("v2/cert", "2");
    folder.link("current", "v2");
    let app = Spec::new().folder(&folder).annotate("reroll/watch", "config; /data/current").deploy();
    folder.link("current", "v1");
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn wider_globs_on_a_path_roll_only_once_a_new_file_changes() {
    let folder = Folder::new();
    folder.write("cert", "1");
    folder.write("key", "1");
    next_second();
    let app = Spec::new().folder(&folder).annotate("reroll/watch", "config; /data: cert").deploy();
    app.annotate("reroll/watch", "config; /data: cert, key");
    app.expect_event("Watching", &["cert, key"]);
    app.expect_no_rollout_for_a_while(0);
    folder.replace("key", "2");
    app.expect_rollouts(1);
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "processes are found in /proc")]
fn flags_alone_reload_a_program_outside_kubernetes() {
    let (watched, work) = (Folder::new(), Folder::new());
    watched.write("cert", "0");
    // A name of its own, so that the signal can reach nothing else on this machine.
    let name = format!("app-{:08x}", fastrand::u32(..));
    os::unix::fs::symlink("/bin/bash", work.path().join(&name)).unwrap();
    let script = "trap 'cp \"$0\" reloaded' HUP; : >started; while :; do read -rt 0.1; done";
    // Under `nohup` it would inherit an ignored SIGHUP, which a shell cannot trap.
    let mut program = Command::new("env");
    program.arg("--default-signal=HUP").arg(work.path().join(&name));
    program.args(["-c", script]).arg(watched.path().join("cert")).current_dir(work.path());
    let _program = Running(program.stdin(std::process::Stdio::piped()).spawn().unwrap());
    until("the program has started", || ensure(work.path().join("started").exists(), "it has not"));

    let mut reroll = Command::new(programs::REROLL);
    reroll.env_clear().args([
        "run",
        "--action",
        "signal",
        "--process",
        &name,
        "--debounce",
        "0s",
        "--metrics-port",
        "0",
    ]);
    let mut reroll =
        Running(reroll.arg("--watch").arg(watched.path()).env("REROLL_STATE_DIR", work.path()).spawn().unwrap());

    // Nothing tells when reroll has taken its baseline, so the file changes until one change comes after that.
    let mut version = 0;
    until("the program has reloaded", || {
        assert_eq!(reroll.0.try_wait().unwrap(), None, "reroll has ended");
        version += 1;
        watched.replace("cert", &version.to_string());
        ensure(fs::read_to_string(work.path().join("reloaded")).is_ok_and(|read| !read.is_empty()), "it has not")
    });
}
