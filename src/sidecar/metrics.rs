//! The sidecar's metrics, and the status that they are a view of. No label holds the name of a key.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    decide::{
        hold::Hold,
        input::WatchSubject,
        status::{ConfigStatus, ObjectStatus},
    },
    model::{clock::Time, notice::Reason},
    runtime::{
        observers::WatchMetrics,
        server::{Label, new_registry},
    },
};

#[derive(Clone, Default)]
pub struct SidecarMetrics {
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
    latest: Arc<Mutex<Latest>>,
}

#[derive(Default)]
struct Latest {
    status: ConfigStatus,
    /// When each watch last heard from the API server.
    heard: BTreeMap<String, Option<Time>>,
}

fn object(subject: &WatchSubject) -> Label {
    [("object", subject.to_string())]
}

impl SidecarMetrics {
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

    fn latest(&self) -> MutexGuard<'_, Latest> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn status(&self) -> ConfigStatus {
        let Latest { status, heard } = &*self.latest();
        let with_its_contact = |(object, heard): (&String, &Option<Time>)| {
            (object.clone(), ObjectStatus { heard: *heard, ..status.objects.get(object).cloned().unwrap_or_default() })
        };
        let (version, objects) = (env!("CARGO_PKG_VERSION").to_owned(), heard.iter().map(with_its_contact).collect());
        ConfigStatus { version, objects, ..status.clone() }
    }

    /// A Lease that cannot be read hides no change, so the status leaves it out.
    fn hear(&self, subject: &WatchSubject, time: Option<Time>) {
        if !matches!(subject, WatchSubject::Lease(_)) {
            let mut latest = self.latest();
            let heard = latest.heard.entry(subject.to_string()).or_default();
            *heard = time.or(*heard);
        }
    }

    pub fn count(&self, reason: Reason) {
        match reason {
            Reason::RolloutTriggered => self.rollouts.inc(),
            Reason::Reloaded => self.reloads.inc(),
            _ if reason.is_warning() => self.failures.get_or_create(&[("reason", reason.name())]).inc(),
            _ => 0,
        };
    }

    pub fn publish(&self, status: ConfigStatus) {
        self.stale.set(status.stale_since.is_some().into());
        self.stale_since.set(status.stale_since.map_or(0, Time::unix_seconds));
        for &hold in Hold::ALL {
            self.held.get_or_create(&[("reason", hold.name().to_owned())]).set((status.hold == Some(hold)).into());
        }
        if let Some(time) = status.last_reload {
            self.last_reload.get_or_create(&[]).set(time.unix_seconds());
        }
        self.rollout_failed.set(status.rollout_failed.into());
        for (lease, is_halted) in [("reloads", status.reloads_halted), ("group", status.group_halted)] {
            let label = [("lease", lease.to_owned())];
            match is_halted {
                Some(is_halted) => drop(self.turn_failed.get_or_create(&label).set(is_halted.into())),
                None if status.is_assessed => drop(self.turn_failed.remove(&label)),
                None => {}
            }
        }
        for (object, version) in status.objects.iter().filter_map(|(object, it)| Some((object, it.version?))) {
            self.versions.get_or_create(&[("object", object.clone())]).set(version);
        }
        self.latest().status = status;
    }
}

impl WatchMetrics for SidecarMetrics {
    fn note_contact(&self, subject: &WatchSubject, time: Time) {
        self.hear(subject, Some(time));
        self.contact.get_or_create(&object(subject)).set(time.unix_seconds());
    }

    fn expect_contact(&self, subject: &WatchSubject) {
        self.hear(subject, None);
        self.contact.get_or_create(&object(subject)).inc_by(0);
    }

    fn forget(&self, subject: &WatchSubject) {
        self.latest().heard.remove(&subject.to_string());
        self.contact.remove(&object(subject));
        self.versions.remove(&object(subject));
    }
}
