//! The controller's metrics. They have the sidecar's names. A workload has series only while something is amiss in it.

use std::sync::Arc;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    decide::fleet::{Fleet, ReconcileResult, Summary},
    model::{clock::Time, notice::Reason},
    runtime::server::{Label, new_registry},
};

type Labels = Vec<(&'static str, String)>;

fn labels_of(namespace: &str, workload: &str) -> [(&'static str, String); 2] {
    // Whoever creates a pod can write any text as its owner's name, and the library escapes nothing.
    let workload = workload.replace(|c: char| !c.is_ascii_alphanumeric() && !"./-".contains(c), "_");
    [("namespace", namespace.to_owned()), ("workload", workload)]
}

/// What the series of one workload say. With the default it has none.
#[derive(Default, PartialEq)]
pub struct WorkloadSeries {
    summary: Summary,
    /// There is no series for each pod, so this is how an alert can see that a rollout makes progress.
    stale_pods: usize,
}

impl WorkloadSeries {
    pub fn of(result: &ReconcileResult) -> Self {
        let stale = result.statuses.iter().filter(|pod_set| pod_set.status.stale_since.is_some());
        Self { summary: result.summary.clone(), stale_pods: stale.map(|pod_set| pod_set.pods.len()).sum() }
    }
}

#[derive(Clone, Default)]
pub struct ControllerMetrics {
    is_leader: Gauge,
    workloads: Gauge,
    in_progress: Gauge,
    unsaved: Gauge,
    rollouts: Counter,
    failures: Family<Label, Counter>,
    lost_messages: Counter,
    not_done: Family<Labels, Counter>,
    contact: Family<Label, Gauge>,
    stale: Family<Labels, Gauge>,
    stale_since: Family<Labels, Gauge>,
    stale_pods: Family<Labels, Gauge>,
    held: Family<Labels, Gauge>,
    rollout_failed: Family<Labels, Gauge>,
    turn_failed: Family<Labels, Gauge>,
}

impl ControllerMetrics {
    pub fn registry(&self) -> Arc<Registry> {
        let mut registry = new_registry(&self.rollouts, &self.failures, &self.contact);
        let gauges = [
            ("controller_leader", "Whether this replica leads", &self.is_leader),
            ("controller_workloads", "Workloads that it serves", &self.workloads),
            ("controller_rollouts_in_progress", "Rollouts that count against --max-rollouts", &self.in_progress),
            ("controller_unsaved_records", "Shards of records that have yet to be stored", &self.unsaved),
        ];
        for (name, help, gauge) in gauges {
            registry.register(name, help, gauge.clone());
        }
        registry.register(
            "controller_webhook_failures",
            "Events that did not reach the webhook",
            self.lost_messages.clone(),
        );
        registry.register("controller_dry_run_changes", "What a dry run would have done", self.not_done.clone());
        for (name, help, family) in self.by_workload() {
            registry.register(name, help, family.clone());
        }
        Arc::new(registry)
    }

    fn by_workload(&self) -> [(&'static str, &'static str, &Family<Labels, Gauge>); 6] {
        [
            ("stale", "Whether a pod of the workload runs on outdated config", &self.stale),
            ("stale_since_seconds", "Unix time at which it became stale", &self.stale_since),
            ("controller_stale_pods", "Pods of the workload that run on outdated config", &self.stale_pods),
            ("held", "Why a change is held", &self.held),
            ("rollout_failed", "Whether the rollout has failed", &self.rollout_failed),
            ("turn_failed", "Whether a failed turn halts the others", &self.turn_failed),
        ]
    }

    /// `None` for a replica that no longer leads, and so knows nothing.
    pub fn publish(&self, fleet: Option<&Fleet>) {
        let count = |count: fn(&Fleet) -> usize| fleet.map_or(0, count).try_into().unwrap_or(i64::MAX);
        self.is_leader.set(fleet.is_some().into());
        self.workloads.set(count(Fleet::workloads));
        self.in_progress.set(count(Fleet::rollouts_in_progress));
        self.unsaved.set(count(|fleet| fleet.shards.unsaved().len()));
        if fleet.is_none() {
            self.contact.clear();
            self.by_workload().iter().for_each(|(.., family)| family.clear());
        }
    }

    /// `None` takes the watch off the page.
    pub fn note_contact(&self, watch: &str, time: Option<Time>) {
        let label = [("object", watch.to_owned())];
        match time {
            Some(time) => drop(self.contact.get_or_create(&label).set(time.unix_seconds())),
            None => drop(self.contact.remove(&label)),
        }
    }

    pub fn count(&self, reason: Reason) {
        if reason == Reason::RolloutTriggered {
            self.rollouts.inc();
        } else if reason.is_warning() {
            self.failures.get_or_create(&[("reason", reason.name())]).inc();
        }
    }

    pub fn count_a_dry_run(&self, namespace: &str, workload: &str, outcome: &str) {
        let labels = [&labels_of(namespace, workload)[..], &[("outcome", outcome.to_owned())]].concat();
        self.not_done.get_or_create(&labels).inc();
    }

    pub fn count_lost_messages(&self, events: usize) {
        self.lost_messages.inc_by(events as u64);
    }

    pub fn replace(&self, namespace: &str, workload: &str, before: &WorkloadSeries, now: &WorkloadSeries) {
        let own = labels_of(namespace, workload);
        for (family, labels, _) in self.series(&own, before) {
            family.remove(&labels);
        }
        for (family, labels, value) in self.series(&own, now) {
            family.get_or_create(&labels).set(value);
        }
    }

    fn series(
        &self,
        own: &[(&'static str, String)],
        WorkloadSeries { summary, stale_pods }: &WorkloadSeries,
    ) -> Vec<(&Family<Labels, Gauge>, Labels, i64)> {
        let with = |name, value: &str| [own, &[(name, value.to_owned())]].concat();
        let mut series = Vec::new();
        if let Some(since) = summary.stale_since {
            series.extend([(&self.stale, own.to_vec(), 1), (&self.stale_since, own.to_vec(), since.unix_seconds())]);
            series.push((&self.stale_pods, own.to_vec(), (*stale_pods).try_into().unwrap_or(i64::MAX)));
        }
        series.extend(summary.hold.map(|hold| (&self.held, with("reason", hold.name()), 1)));
        series.extend(summary.has_failed.then(|| (&self.rollout_failed, own.to_vec(), 1)));
        series.extend(summary.is_group_halted.then(|| (&self.turn_failed, with("lease", "group"), 1)));
        series
    }
}
