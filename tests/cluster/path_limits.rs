//! Paths that hold far more than their config: logs, closed folders, floods of files and mazes of links.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::harness::{App, Folder, Pod, Spec, Value, config_map, ensure, json, until};

/// The application reads `/data/app/cert`, and is signalled. `config` is watched so that the sidecar posts Events.
fn watching(folder: &Folder, paths: &str) -> Spec {
    folder.write("app/cert", "1");
    Spec::shaped("deployment")
        .folder(folder)
        .container(json!({"env": [{"name": "FILE", "value": "/data/app/cert"}]}))
        .signalled()
        .annotate("reroll/watch", &format!("config; {paths}"))
}

#[track_caller]
fn expect_reload(app: &App, folder: &Folder, value: &str) {
    folder.replace("app/cert", value);
    app.expect_running(value);
}

fn bytes_read(pod: &Pod) -> usize {
    let counters = fs::read_to_string(format!("/proc/{}/io", pod.pid("reroll").as_raw_nonzero())).unwrap();
    counters.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_is_ignored_or_unwatched_is_not_opened_and_causes_no_reading() {
    const LARGE: usize = 8 << 20;
    let folder = Folder::new();
    folder.write("models/large.bin", &"x".repeat(LARGE));
    folder.write("models/lost+found/orphan.bin", "");
    fs::set_permissions(folder.path().join("models/lost+found"), Permissions::from_mode(0o700)).unwrap();
    symlink("loop.bin", folder.path().join("models/loop.bin")).unwrap();
    folder.write("models/cache/part.bin", "");
    let app = watching(&folder, "/data/app; /data/models: *.bin")
        .annotate("reroll/ignore", "/data/models: lost+found, loop.bin, cache")
        .deploy();
    let pod = app.pod();

    let before = bytes_read(&pod);
    for line in 0..60 {
        folder.write("models/unwatched.log", &line.to_string());
        folder.write(&format!("models/cache/{line}.bin"), "");
    }
    // Events arrive in order, so the writes above have been handled once this change has.
    expect_reload(&app, &folder, "2");
    let read = bytes_read(&pod) - before;
    assert!(read < LARGE, "it read {read} bytes");

    folder.replace("models/small.bin", "new");
    until("the new file is delivered", || ensure(pod.readings()?.len() == 3, "it is not"));
    assert!(bytes_read(&pod) - before >= LARGE, "the counter does not show a reading of the path");
    assert_eq!(app.events("AccessDenied").len(), 0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn ignoring_a_folder_later_is_no_change() {
    let folder = Folder::new();
    folder.write("cache/part", "1");
    let app = Spec::new().folder(&folder).annotate("reroll/watch", "config; /data").deploy();
    app.annotate("reroll/ignore", "/data: cache");
    app.expect_event("Watching", &["except cache"]);
    folder.write("cache/part", "2");
    app.expect_no_rollout_for_a_while(0);
}

/// Hard links, since they are several times quicker to make and remove than files.
fn fill(folder: &Folder, name: &str, count: usize) {
    const LINKS_PER_FILE: usize = 10_000;
    let inside = folder.path().join(name);
    fs::create_dir(&inside).unwrap();
    let file = |number: usize| inside.join(format!("{number:040}"));
    for number in 0..count {
        match number % LINKS_PER_FILE {
            0 => drop(File::create(file(number)).unwrap()),
            link => fs::hard_link(file(number - link), file(number)).unwrap(),
        }
    }
}

/// Each level has two links to the next, so 30 folders can be reached in a billion ways.
fn build_maze(folder: &Folder) {
    for level in 0..30 {
        let inside = folder.path().join(format!("maze/{level}"));
        fs::create_dir_all(&inside).unwrap();
        for link in ["left", "right"] {
            symlink(format!("../{}", level + 1), inside.join(link)).unwrap();
        }
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn paths_past_a_limit_are_refused_and_the_others_keep_working() {
    let folder = Folder::new();
    fill(&folder, "flood", 300_000);
    build_maze(&folder);
    for (name, count) in [("many-1", 10_000), ("many-2", 9_999), ("many-3", 10_000)] {
        fill(&folder, name, count);
    }
    let paths = "/data/app; /data/flood: *.crt; /data/maze; /data/many-1; /data/many-2; /data/many-3";
    let app = watching(&folder, paths).with_cpu().prepare();
    app.install();
    app.expect_event("AccessDenied", &["/data/flood", "100,000 entries"]);
    app.expect_event("AccessDenied", &["/data/maze", "10,000 folders"]);
    app.expect_event("AccessDenied", &["/data/many-3", "20,000 files"]);
    app.expect_running("1");
    expect_reload(&app, &folder, "2");

    // The sidecar now holds as many files as it ever will, and an edit makes it hold a second state of them.
    let pod = app.pod();
    for (path, readings) in [("many-1", 3), ("many-2", 4)] {
        folder.write(&format!("{path}/{:040}", 0), "edited");
        until("the edit is delivered", || ensure(pod.readings()?.len() >= readings, "it is not"));
    }
    assert_eq!(app.pod().restarts("reroll"), 0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_volume_past_the_limit_is_judged_through_the_api_while_paths_are_at_theirs() {
    let folder = Folder::new();
    fill(&folder, "many-1", 10_000);
    fill(&folder, "many-2", 10_000);
    // Long names fill the volumes' limit with far fewer files for the kubelet to write.
    let keys: Value = (0..2000).map(|number| (format!("{number:0200}"), "1")).collect();
    let watch = "/data/many-1; /data/many-2; big";
    let mut spec = Spec::shaped("deployment").folder(&folder).annotate("reroll/watch", watch);
    for volume in ["first", "second", "third"] {
        spec = spec.mount(&format!("/{volume}"), &json!({"name": volume, "configMap": {"name": "big"}}));
    }
    let app = spec.with_cpu().source(config_map("big", &keys)).deploy();
    app.expect_one_event("AccessDenied", &["the volume third", "1 MiB"]);
    app.expect_rollouts(0);
    assert_eq!(app.pod().restarts("reroll"), 0);

    app.patch("configmap/big", &json!({"data": {format!("{:0200}", 0): "2"}}));
    app.expect_one_event("RolloutTriggered", &["configmap/big"]);
}
