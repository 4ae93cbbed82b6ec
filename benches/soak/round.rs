//! Plays one history on a fresh Deployment, and checks that no change was missed and no rollout was needless.

use std::{fs, thread::sleep};

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    harness::{App, Pod, Spec, api, json, text},
    history::{History, Step, Steps},
};

struct Round {
    app: App,
    /// Each value that the watched key has had.
    values: Vec<String>,
    /// When each change of it was sent.
    edits: Vec<Timestamp>,
    kills: usize,
    counter: u32,
}

/// Panics if the promise is broken.
pub fn play(history: &History, sabotage: bool) -> String {
    let app = Spec::shaped(history.shape)
        .replicas(history.replicas)
        .workload(json!({"strategy": {"type": format!("{:?}", history.strategy)}}))
        .annotate("reroll/suspend", &sabotage.to_string())
        .deploy();
    let mut round = Round { app, values: vec!["1".into()], edits: Vec::new(), kills: 0, counter: 1 };
    round.play(&history.storm);
    round.expect_an_edit_behind_each_rollout();
    let rollouts = round.app.rollouts();
    round.play(&history.calm);
    assert_eq!(round.app.rollouts(), rollouts, "a rollout came although every pod had the live config");
    round.play(&history.finale);
    assert_eq!(round.app.rollouts(), rollouts + 1, "one edit of settled pods takes one rollout");
    format!("{} edits, {} kills, {} rollouts", round.edits.len(), round.kills, round.app.rollouts())
}

impl Round {
    /// Ends once all is quiet and every pod runs the live config, by the application's own word.
    fn play(&mut self, steps: &Steps) {
        for (step, pause) in steps {
            self.take(*step);
            sleep(*pause);
        }
        if self.app.live()["spec"]["replicas"] == 0 {
            self.app.scale(1);
        }
        let live = self.values.last().unwrap();
        self.app.expect_running(live);
        self.app.settle();
        self.app.expect_running(live);
    }

    fn take(&mut self, step: Step) {
        self.counter += 1;
        let fresh = self.counter.to_string();
        match step {
            Step::Edit => self.edit(fresh),
            Step::Revert => self.edit(self.values.iter().nth_back(1).cloned().unwrap_or(fresh)),
            Step::EditAnotherKey => self.app.set("other", &fresh),
            Step::KillSidecar(pick) => self.kill(pick, "reroll"),
            Step::CrashApplication(pick) => self.kill(pick, "app"),
            // A rollout may remove the pod first.
            Step::DeletePod(pick) => {
                drop(self.pod(pick).map(|it| api::try_delete(&self.app.path(&format!("pod/{}", it.name())))));
            }
            Step::Scale(replicas) => self.app.scale(replicas),
            Step::ChangeTemplate => {
                self.app.patch_spec(&json!({"template": {"metadata": {"labels": {"release": fresh}}}}));
            }
        }
    }

    fn edit(&mut self, value: String) {
        self.edits.push(Timestamp::now());
        self.app.set("a", &value);
        self.values.push(value);
    }

    fn pod(&self, pick: u8) -> Option<Pod> {
        let pods = self.app.pods();
        pods.get(usize::from(pick).checked_rem(pods.len())?).cloned()
    }

    /// Does nothing if the container is not running at this moment.
    fn kill(&mut self, pick: u8, container: &str) {
        let pid = self.pod(pick).and_then(|pod| {
            let id = text(&pod.status(container)["containerID"]).strip_prefix("containerd://")?;
            let file = format!("/run/containerd/io.containerd.runtime.v2.task/k8s.io/{id}/init.pid");
            Pid::from_raw(fs::read_to_string(file).ok()?.trim().parse().ok()?)
        });
        self.kills += usize::from(pid.is_some_and(|pid| kill_process(pid, Signal::KILL).is_ok()));
    }

    /// An edit justifies one rollout, and only a later one.
    fn expect_an_edit_behind_each_rollout(&self) {
        let rollouts = self.app.rollout_times();
        for (index, rollout) in rollouts.iter().enumerate() {
            assert!(
                self.edits.get(index).is_some_and(|edit| edit < rollout),
                "the rollout at {rollout} has no edit behind it: edits {:?}, rollouts {rollouts:?}",
                self.edits
            );
        }
    }
}
