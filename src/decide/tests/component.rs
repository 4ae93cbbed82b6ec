//! One Argo CD component in a small cluster, whose observers report whatever the reconciler asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::{argocd::references::for_following, decide::input::WantedObject, policy::form::Form};

pub const ARGOCD_CM: &str = "configmap/argocd-cm";
pub const ARGOCD_SECRET: &str = "secret/argocd-secret";

pub struct Component {
    pub reconciler: SidecarReconciler,
    /// Seconds after the pod's creation. Its container starts at second 3.
    pub now: u64,
    /// The sources that its Role does not cover.
    pub denied: BTreeSet<Source>,
    pub step: Step,
    annotations: Vec<(&'static str, &'static str)>,
    /// Each with the time of its last edit.
    sources: BTreeMap<Source, (BTreeMap<String, String>, u64)>,
    observed: BTreeSet<Source>,
}

impl Component {
    /// It starts with these keys, each given with its source and value.
    pub fn start(profile: &'static str, keys: &[(&str, &str, &str)]) -> Self {
        Self::start_annotated(&[("reroll/profile", profile)], keys)
    }

    pub fn start_annotated(annotations: &[(&'static str, &'static str)], keys: &[(&str, &str, &str)]) -> Self {
        let annotations = [annotations, &[("reroll/min-interval", "0s")]].concat();
        let reconciler =
            SidecarReconciler::new(Memory::new("salt".into(), at(1)), &PROFILES, Form::Sidecar, Duration::MAX);
        let (denied, sources, observed) = Default::default();
        let mut component = Self { reconciler, now: 1, denied, step: Step::default(), annotations, sources, observed };
        for source in [ARGOCD_CM, ARGOCD_SECRET] {
            component.sources.entry(source.parse().unwrap()).or_default();
        }
        for (source, key, value) in [("secret/argocd-redis", "auth", "1")].iter().chain(keys) {
            let (keys, _) = component.sources.entry(source.parse().unwrap()).or_default();
            keys.insert((*key).to_owned(), (*value).to_owned());
        }
        component.show_the_pod();
        component.wait();
        component
    }

    /// Restarts the sidecar. `change` gets its baseline file in between.
    pub fn restart_the_sidecar(&mut self, change: impl FnOnce(&mut serde_json::Value)) {
        let mut stored = serde_json::to_value(&self.reconciler.pod.memory).unwrap();
        change(&mut stored);
        self.reconciler =
            SidecarReconciler::new(serde_json::from_value(stored).unwrap(), &PROFILES, Form::Sidecar, Duration::MAX);
        self.observed.clear();
        self.show_the_pod();
        self.wait();
    }

    /// Restarts the sidecar with what 0.1.0 would have stored, which knew nothing of `unknown_sources`.
    pub fn upgrade(&mut self, unknown_sources: &[&str]) {
        self.restart_the_sidecar(|stored| {
            stored["pending"].take();
            stored["baseline"].as_object_mut().unwrap().remove("unlisted");
            stored["baseline"]["sources"]
                .as_object_mut()
                .unwrap()
                .retain(|name, _| !unknown_sources.contains(&&**name));
        });
    }

    fn show_the_pod(&mut self) {
        let fixture = Fixture::new(&self.annotations);
        let (Observation::Pod(Some(mut pod)), Observation::Workload(name, Some(mut workload))) =
            (fixture.pod(at(0), Some(at(3)), false), fixture.workload(1, 1, Digest::default()))
        else {
            unreachable!()
        };
        let password = json!({"name": "P", "valueFrom": {"secretKeyRef": {"name": "argocd-redis", "key": "auth"}}});
        pod.spec.containers = serde_json::from_value(json!([{"name": "app", "env": [password]}])).unwrap();
        workload.metadata.name.clone_from(&name.name);
        workload.spec.template.template.spec = pod.spec.clone();
        let workload = Observation::Workload(name, Some(workload));
        for observation in [Observation::Pod(Some(pod)), Fixture::origin(Digest::default()), workload] {
            self.reconciler.observe(observation, at(self.now));
        }
    }

    /// Sets a key, or removes it given `None`.
    pub fn set(&mut self, source: &str, key: &str, value: Option<&str>) -> &mut Self {
        let (keys, edited) = self.sources.entry(source.parse().unwrap()).or_default();
        match value {
            Some(value) => keys.insert(key.to_owned(), value.to_owned()),
            None => keys.remove(key),
        };
        *edited = self.now;
        self.report_if_observed(&source.parse().unwrap())
    }

    pub fn delete(&mut self, source: &str) -> &mut Self {
        self.sources.remove(&source.parse().unwrap());
        self.report_if_observed(&source.parse().unwrap())
    }

    fn report_if_observed(&mut self, source: &Source) -> &mut Self {
        if let Some(wanted) = self.reconciler.wanted().objects.get(source).filter(|_| self.observed.contains(source)) {
            self.report(source, wanted, None);
        }
        self.wait()
    }

    fn report(&mut self, source: &Source, wanted: &WantedObject, blind_since: Option<Time>) {
        let mut live = ObservedSource { findings: Some(Vec::new()), ..ObservedSource::default() };
        live.sighting.blind_since = blind_since;
        if let Some((keys, edited)) = self.sources.get(source) {
            let pairs: Vec<(&str, &str)> = keys.iter().map(|(key, value)| (&**key, &**value)).collect();
            let referring = pairs.iter().filter(|(key, _)| wanted.referring.matches(key));
            live.references = referring.flat_map(|(key, value)| for_following(source.kind, key, value)).collect();
            live.sighting.keys = Some(Snapshot::of(&pairs));
            (live.sighting.version, live.sighting.edited) = (edited.to_string(), Some(at(*edited)));
        }
        self.reconciler.observe(Observation::Source(source.clone(), live), at(self.now));
    }

    /// Starts and stops observers as the reconciler wants, and lets the debounce pass.
    pub fn wait(&mut self) -> &mut Self {
        let mut tried = BTreeSet::new();
        while let Some((source, wanted)) =
            self.reconciler.wanted().objects.into_iter().find(|(it, _)| tried.insert(it.clone()))
        {
            if self.denied.contains(&source) {
                let access = Access { group: "", resource: "secrets", name: Some(source.name.clone()), verbs: "watch" };
                let trouble = Observation::Trouble(WatchSubject::Source(source), Trouble::Denied(access));
                self.reconciler.observe(trouble, at(self.now));
            } else if self.observed.insert(source.clone()) {
                self.report(&source, &wanted, Some(Time::EPOCH));
            }
        }
        let wanted = self.reconciler.wanted();
        self.observed.retain(|source| wanted.objects.contains_key(source));
        self.reconciler.step(at(self.now));
        self.now += 30;
        self.step = self.reconciler.step(at(self.now));
        self
    }

    /// Each as `source:key`, or as the source alone if the pod is unsure.
    pub fn stale_keys(&self) -> Vec<String> {
        crate::decide::notices::changed_keys(&self.step.assessments().next().unwrap().work.changes)
    }

    pub fn is_current(&self) -> bool {
        self.stale_keys().is_empty()
    }

    pub fn rolls(&self) -> bool {
        self.step.assessments().next().unwrap().decision.roll
    }

    pub fn watches(&self, source: &str) -> bool {
        self.observed.contains(&source.parse().unwrap())
    }
}
