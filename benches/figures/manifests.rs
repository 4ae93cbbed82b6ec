//! How the time of the commands that read manifests grows with their input.

use std::{process::Command, time::Instant};

use crate::{
    Options,
    harness::{Folder, config_map, json, programs},
    table::{Line, Outcome},
};

fn manifest(workloads: usize, value: &str) -> String {
    let objects = (0..workloads).flat_map(|number| {
        let name = format!("app-{number}");
        let container = json!({"name": "app", "image": "app", "envFrom": [{"configMapRef": {"name": name}}]});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "annotations": {"reroll/auto": "true"}},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
        });
        [config_map(&name, &json!({"a": value})), deployment]
    });
    programs::to_yaml(&objects.collect::<Vec<_>>())
}

/// The least seconds of three runs, for `inject` and for `plan`.
fn seconds(options: &Options, workloads: usize) -> [f64; 2] {
    let folder = Folder::new();
    folder.write("old.yaml", &manifest(workloads, "1"));
    folder.write("new.yaml", &manifest(workloads, "2"));
    let binary = options.binary().canonicalize().unwrap();
    [&["inject", "--image=reroll:dev", "--namespace=shop", "old.yaml"][..], &["plan", "old.yaml", "new.yaml"]].map(
        |arguments| {
            let run = |_| {
                let began = Instant::now();
                let output = programs::stdout(Command::new(&binary).args(arguments).current_dir(folder.path()), "");
                assert!(output.contains(&format!("app-{}", workloads - 1)), "{output}");
                began.elapsed().as_secs_f64()
            };
            (0..3).map(run).fold(f64::MAX, f64::min)
        },
    )
}

pub fn measure(options: &Options) -> Outcome {
    let workloads = options.size(300, 30);
    let (small, large) = (seconds(options, workloads), seconds(options, workloads * 10));
    let line = |(command, (small, large)): (&str, (f64, f64))| {
        let figure = format!("`{command}`, from {workloads} to {} workloads", workloads * 10);
        let said = format!("{:.1} times: {small:.2} s and {large:.2} s", large / small);
        Line::new(&figure, "at most 12 times", said, Some(large <= small * 12.0))
    };
    let lines = ["inject", "plan"].into_iter().zip(small.into_iter().zip(large)).map(line).collect();
    let method = "Each Deployment has a ConfigMap, and for `plan` each of those changes. The least time of three runs.";
    Outcome { lines, method: method.into() }
}
