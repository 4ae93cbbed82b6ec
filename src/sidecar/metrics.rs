//! The sidecar's metrics. No label holds the name of a key.

use std::sync::Arc;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    decide::{Step, input::WatchSubject, rule::Hold, turns::view::TurnView},
    model::{clock::Time, notice::Reason},
};

pub type Label = [(&'static str, String); 1];

#[derive(Clone, Default)]
pub struct Metrics {
    stale: Gauge,
    stale_since: Gauge,
    held: Family<Label, Gauge>,
    rollouts: Counter,
    reloads: Counter,
    /// A family, so that it is absent until there has been a reload.
    last_reload: Family<[(&'static str, String); 0], Gauge>,
    rollout_failed: Gauge,
    turn_failed: Family<Label, Gauge>,
    failures: Family<Label, Counter>,
    contact: Family<Label, Gauge>,
    versions: Family<Label, Gauge>,
}

fn object(subject: &WatchSubject) -> Label {
    [("object", subject.to_string())]
}

/// With the metrics that the sidecar and the controller have in the same form.
pub fn new_registry(rollouts: &Counter, failures: &Family<Label, Counter>, contact: &Family<Label, Gauge>) -> Registry {
    let build = Family::<Label, Gauge>::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION").to_owned())]).set(1);
    // A counter that first appears at 1 hides that first step from `increase()`.
    for reason in Reason::WARNINGS {
        failures.get_or_create(&[("reason", reason.name())]).inc_by(0);
    }

    let mut registry = Registry::with_prefix("reroll");
    registry.register("build_info", "The version of reroll", build);
    registry.register("rollouts", "Rollouts that this process started", rollouts.clone());
    registry.register("failures", "Warnings and failed retries, by Event reason", failures.clone());
    registry.register(
        "watch_last_contact_seconds",
        "Unix time at which a watch last heard from the API server",
        contact.clone(),
    );
    registry
}

impl Metrics {
    pub fn registry(&self) -> Arc<Registry> {
        let mut registry = new_registry(&self.rollouts, &self.failures, &self.contact);
        registry.register("stale", "Whether the pod runs on outdated config", self.stale.clone());
        registry.register(
            "stale_since_seconds",
            "Unix time at which the pod became stale, or 0",
            self.stale_since.clone(),
        );
        registry.register("held", "Why a change is held", self.held.clone());
        registry.register("reloads", "Reloads in place that succeeded", self.reloads.clone());
        registry.register("last_reload_seconds", "Unix time of the last reload in place", self.last_reload.clone());
        registry.register("rollout_failed", "Whether the rollout has failed", self.rollout_failed.clone());
        registry.register("turn_failed", "Whether a failed turn halts the others", self.turn_failed.clone());
        registry.register("watch_resource_version", "The last resourceVersion that was judged", self.versions.clone());
        Arc::new(registry)
    }

    pub fn note_contact(&self, subject: &WatchSubject, time: Time) {
        self.contact.get_or_create(&object(subject)).set(time.unix_seconds());
    }

    /// Lists a watch before its first contact, so that one which never gets through shows as silent.
    pub fn expect_contact(&self, subject: &WatchSubject) {
        self.contact.get_or_create(&object(subject)).inc_by(0);
    }

    pub fn forget(&self, subject: &WatchSubject) {
        self.contact.remove(&object(subject));
        self.versions.remove(&object(subject));
    }

    pub fn count(&self, reason: Reason) {
        match reason {
            Reason::RolloutTriggered => self.rollouts.inc(),
            Reason::Reloaded => self.reloads.inc(),
            _ if reason.is_warning() => self.failures.get_or_create(&[("reason", reason.name())]).inc(),
            _ => 0,
        };
    }

    pub fn count_failures(&self, reason: Reason, times: u64) {
        self.failures.get_or_create(&[("reason", reason.name())]).inc_by(times);
    }

    pub fn publish(&self, step: &Step, versions: Vec<(WatchSubject, &str)>) {
        for reason in &step.failed_again {
            self.count(*reason);
        }
        self.stale.set(step.stale_since.is_some().into());
        self.stale_since.set(step.stale_since.map_or(0, Time::unix_seconds));
        for (hold, name) in Hold::NAMED {
            self.held.get_or_create(&[("reason", name.to_owned())]).set((step.hold() == Some(hold)).into());
        }
        if let Some(time) = step.last_reload {
            self.last_reload.get_or_create(&[]).set(time.unix_seconds());
        }
        self.rollout_failed.set(step.rollout_has_failed().into());
        if let Some(assessment) = &step.assessment {
            self.publish_turns("reloads", assessment.reload_turns.as_ref());
            self.publish_turns("group", assessment.group_turns.as_ref());
        }
        for (subject, version) in versions.into_iter().filter(|_| step.is_settled()) {
            if let Ok(version) = version.parse() {
                self.versions.get_or_create(&object(&subject)).set(version);
            }
        }
    }

    fn publish_turns(&self, lease: &str, view: Option<&TurnView>) {
        let label = [("lease", lease.to_owned())];
        if let Some(view) = view {
            self.turn_failed.get_or_create(&label).set(view.failed.is_some().into());
        } else {
            self.turn_failed.remove(&label);
        }
    }
}
