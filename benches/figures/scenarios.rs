//! Plays each scenario against each tool, and counts restarts from what Kubernetes did.

use std::{cell::Cell, ops::Deref, time::Duration};

use crate::{
    Options,
    contender::{Contender, Controller, Tuning, wait_until_quiet},
    harness::{App, Folder, Spec, Value, json, text},
    in_parallel,
    scenario_table::{SCENARIOS, Scenario},
    table::{Line, Outcome},
};

const PATIENCE: Duration = Duration::from_secs(3);
const QUIET: Duration = Duration::from_secs(7);

/// One tool's workload in one scenario.
pub struct Trial<'a> {
    app: App,
    controller: Option<&'a Controller>,
    pub contender: Contender,
    /// Mounted in the pod, for scenarios that hold up its start.
    pub gate: Folder,
    /// The pod templates that are not the tool's doing.
    own_revisions: Cell<u64>,
}

impl Deref for Trial<'_> {
    type Target = App;

    fn deref(&self) -> &App {
        &self.app
    }
}

impl Trial<'_> {
    pub fn rest(&self) {
        self.let_the_controller_catch_up();
        wait_until_quiet(self, QUIET);
    }

    fn let_the_controller_catch_up(&self) {
        if let Some(controller) = self.controller {
            controller.wait_until_caught_up();
        }
    }

    /// Installs, and forgives what the tool does about that: a scenario of its own counts it.
    pub fn begin(&self) {
        self.install();
        self.rest();
        self.forgive();
        self.let_the_controller_catch_up();
    }

    /// Leaves every rollout so far out of the count.
    pub fn forgive(&self) {
        self.own_revisions.set(self.revision());
    }

    pub fn change_template(&self, metadata: &Value) {
        self.patch_spec(&json!({"template": {"metadata": metadata}}));
        self.own_revisions.set(self.own_revisions.get() + 1);
    }

    fn revision(&self) -> u64 {
        text(&self.live()["metadata"]["annotations"]["deployment.kubernetes.io/revision"]).parse().unwrap()
    }
}

#[derive(Clone, Copy)]
struct Score {
    missed: u64,
    needless: u64,
}

/// Keys reach the pod one by one, so that every tool that can tell them apart has the chance to.
fn application() -> Spec {
    let variable = |key: &str| {
        let reference = json!({"name": "config", "key": key, "optional": key != "a"});
        json!({"name": key, "valueFrom": {"configMapKeyRef": reference}})
    };
    Spec::shaped("deployment").container(json!({"env": (["a", "b", "c"].map(variable))}))
}

fn play(scenario: &Scenario, contender: Contender, controllers: &[Controller]) -> Score {
    let controller = controllers.iter().find(|it| it.contender == contender);
    let gate = Folder::new();
    let app = contender.follow((scenario.shape)(application().folder(&gate)), PATIENCE);
    let trial = Trial { app, controller, contender, gate, own_revisions: Cell::new(1) };
    (scenario.play)(&trial);
    trial.rest();
    let live = trial.get("configmap/config");
    let is_outdated = trial
        .ready()
        .iter()
        .any(|pod| pod.readings().unwrap().last().map(String::as_str) != live["data"]["a"].as_str());
    let rollouts = trial.revision().saturating_sub(trial.own_revisions.get());
    Score {
        missed: scenario.rollouts.start().saturating_sub(rollouts).max(is_outdated.into()),
        needless: rollouts.saturating_sub(*scenario.rollouts.end()),
    }
}

pub fn measure(options: &Options) -> Outcome {
    let controllers = Controller::start_all(options, Tuning::Thorough);
    let contenders: Vec<Contender> =
        [Contender::Reroll].into_iter().chain(controllers.iter().map(|it| it.contender)).collect();
    let scenarios = &SCENARIOS[..options.size(SCENARIOS.len(), 4)];
    let trials: Vec<_> =
        scenarios.iter().flat_map(|scenario| contenders.iter().map(move |tool| (scenario, *tool))).collect();
    let scores = in_parallel(&trials, 12, |(scenario, contender)| play(scenario, *contender, &controllers));

    let scores_of = |tool: Contender| trials.iter().zip(&scores).filter(move |((_, contender), _)| *contender == tool);
    let total = |tool| {
        let (missed, needless) = scores_of(tool).fold((0, 0), |sum, (_, it)| (sum.0 + it.missed, sum.1 + it.needless));
        (format!("{missed} missed, {needless} for nothing"), missed + needless == 0)
    };
    let faults = |tool: &Contender| {
        let counts = scores_of(*tool).flat_map(|((scenario, _), score)| {
            [(score.missed, "missed"), (score.needless, "for nothing")]
                .map(|(count, fault)| (scenario.name, count, fault))
        });
        let faults: Vec<_> =
            counts.filter(|it| it.1 > 0).map(|(name, count, fault)| format!("{name} ({count} {fault})")).collect();
        format!("\n  - {tool}: {}", if faults.is_empty() { "no faults".into() } else { faults.join("; ") })
    };
    let (ours, peers): (Vec<Contender>, Vec<Contender>) = contenders.iter().partition(|it| it.is_ours());
    let line = |form: &Contender| {
        let (figure, (said, met)) = (format!("Restarts by {form} over {} scenarios", scenarios.len()), total(*form));
        let beside = peers.iter().map(|peer| format!("{peer} {}", total(*peer).0));
        Line::new(&figure, "0 missed, 0 for nothing", said, Some(met)).beside(beside)
    };
    Outcome {
        lines: ours.iter().map(line).collect(),
        method: format!(
            "Each scenario runs once for each tool, on a fresh Deployment that takes single keys into its environment, with \
             a debounce of {PATIENCE:?}; once the tool has caught up and nothing has touched it for {QUIET:?}, its new revisions that the scenario did \
             not make itself are held against the number needed, and a pod left on old config is a miss. The scenarios are \
             those that reroll was designed for.{}",
            contenders.iter().map(faults).collect::<String>()
        ),
    }
}
