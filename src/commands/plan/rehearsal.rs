//! Plays a change of manifests to the sidecar's own decision code, as one pod would see it.
//!
//! The pod starts with the old sources. Then the new settings and the new sources arrive, and the files follow at once.

use std::{collections::BTreeMap, time::Duration};

use super::{
    install::{Side, SourceManifest, has_a_new_template},
    producer::UncertainChange,
};
use crate::{
    argocd::{lint::ArgoCdSource, profile::PROFILES},
    commands::{inject, workload::WorkloadManifest},
    decide::{
        SidecarReconciler,
        assessment::Assessment,
        baseline::timeline::Sighting,
        input::{Observation, ObservedSource, Trouble, WatchSubject},
        memory::Memory,
        preflight::DependencyPod,
    },
    manifest::Error,
    model::{
        clock::Time,
        meta::{Meta, Owner},
        pod::{Condition, ContainerStatus, Pod},
        snapshot::{Entry, Snapshot},
        source::Source,
    },
    policy::{self, Policy, annotations::Problem, gate::SyntaxCheck, watched::References},
    workload::{Workload, WorkloadKind, WorkloadName},
};

const CREATED: Time = Time::EPOCH;
const SECOND: Duration = Duration::from_secs(1);
const EDITED_AFTER: Duration = Duration::from_secs(1000);

/// What the sidecar makes of the change.
pub struct Rehearsal {
    pub policy: Policy,
    /// What is wrong with the new settings.
    pub errors: Vec<Problem>,
    pub was_suspended: bool,
    pub assessment: Assessment,
}

/// `None` if the sidecar would decide nothing. `now` is when the decision is made, long after any debounce.
/// The `supposed` changes are played as if they were certain.
pub fn rehearse(
    old: &Side<'_>,
    new: &Side<'_>,
    supposed: &[UncertainChange<'_>],
    now: Time,
) -> Result<Option<Rehearsal>, Error> {
    let (started, edited) = (CREATED + SECOND * 10, CREATED + EDITED_AFTER);
    let mut reconciler =
        SidecarReconciler::new(Memory::new(String::new(), CREATED), &PROFILES, new.form, Duration::MAX);
    reconciler.workload.turns.are_granted = true;
    show_settings(&mut reconciler, old.workload, new.workload, started);
    let was_suspended = reconciler.pod.in_force().is_some_and(|in_force| in_force.policy.settings.is_suspended());
    show_settings(&mut reconciler, new.workload, new.workload, started);
    if reconciler.pod.in_force().is_some_and(|in_force| !in_force.policy.patterns.is_empty()) {
        for source in old.sources().chain(new.sources()) {
            reconciler.observe(Observation::Discovered(source.clone()), CREATED);
        }
    }
    let Some(in_force) = reconciler.pod.in_force() else { return Ok(None) };
    let (mut policy, errors) = (in_force.policy.clone(), in_force.errors.clone());
    policy.follow(&references_of_either(old, new, &policy));

    let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
    for source in policy.sources.keys() {
        let written = written_by_the_program(source, old, &policy);
        // A Secret that a producer takes over is not gone, though its new values are unknown.
        let taken_over = old.content(source).filter(|_| !new.producers(source).is_empty());
        let [was, is] = states(source, [old.content(source), new.content(source).or(taken_over)], &written, &policy)?;
        before.insert(source, was);
        after.insert(source, is);
    }
    for change in supposed {
        change.suppose(&policy, [&mut before, &mut after]);
    }
    show_sources(&mut reconciler, &before, &policy, new.workload, CREATED + SECOND);
    reconciler.step(started + SECOND * 10);
    show_sources(&mut reconciler, &after, &policy, new.workload, edited);
    reconciler.step(edited);
    reconciler.observe(Observation::Dependency(pods_left_running(old, new, &policy, started)), edited);
    let assessment = reconciler
        .step(now.max(edited + policy.settings.debounce.max(policy.settings.pause_period)))
        .pods
        .pop()
        .and_then(|pod| pod.assessment);
    Ok(assessment.map(|assessment| Rehearsal { policy, errors, was_suspended, assessment }))
}

/// The sidecar follows the old references and then the new ones, so it may ask for the Secrets of both.
fn references_of_either(old: &Side<'_>, new: &Side<'_>, policy: &Policy) -> References {
    let held_by = |source: &Source| {
        let contents = [old, new].into_iter().filter_map(|side| side.content(source));
        let mut held = Vec::new();
        for reference in contents.flat_map(|content| content.references(source, policy)) {
            if !held.contains(&reference) {
                held.push(reference);
            }
        }
        (source.clone(), held)
    };
    policy.sources.keys().map(held_by).collect()
}

/// Shows a pod with the spec of `running`, under the settings of `annotated`.
fn show_settings(
    reconciler: &mut SidecarReconciler,
    annotated: &WorkloadManifest<'_>,
    running: &WorkloadManifest<'_>,
    started: Time,
) {
    let mut pod = running_pod(running, started);
    pod.metadata.namespace = running.object.namespace().map(str::to_owned);
    pod.metadata.labels.clone_from(&annotated.labels);
    pod.metadata.annotations.clone_from(&annotated.template_annotations);
    pod.metadata.annotations.retain(|name, _| policy::is_setting(name));
    pod.status.start_time = Some(started);
    pod.status.conditions.push(Condition::ready());

    if running.kind.is_none() {
        // Whatever makes the pods of a CronJob is a Job.
        let (api_version, kind) = (running.object.api_version().into(), running.object.kind.replace("CronJob", "Job"));
        let owner = Owner { api_version, kind, controller: true, ..Owner::default() };
        pod.metadata.owner_references.extend((!running.template_path.is_empty()).then_some(owner));
        return reconciler.observe(Observation::Pod(Some(Box::new(pod))), CREATED);
    }

    // The rule is the same for every kind. A StatefulSet is the simplest to show, as it owns its pods directly.
    let name = WorkloadName { kind: WorkloadKind::StatefulSet, name: String::new() };
    let metadata = Meta { annotations: annotated.annotations.clone(), ..pod.metadata.clone() };
    let mut workload = Workload { metadata, ..Default::default() };
    workload.spec.paused = running.running_spec()["paused"] == true;
    workload.spec.template.template.metadata.annotations.clone_from(&pod.metadata.annotations);
    workload.spec.template.template.spec = running.spec.clone();
    let owner = Owner { api_version: "apps/v1".into(), kind: name.kind.kind().into(), ..Owner::default() };
    pod.metadata.owner_references = vec![Owner { controller: true, ..owner }];
    pod.metadata.labels.insert("controller-revision-hash".into(), workload.status.update_revision.clone());
    reconciler.observe(Observation::Pod(Some(Box::new(pod))), CREATED);
    reconciler.observe(Observation::Workload(name, Some(Box::new(workload))), CREATED);
}

/// A source before and after.
///
/// The pods run, so whatever they need and the old manifests lack comes from somewhere else. It is taken not to change.
fn states(
    source: &Source,
    [old, new]: [Option<&SourceManifest<'_>>; 2],
    written: &[&str],
    policy: &Policy,
) -> Result<[ObservedSource; 2], Error> {
    let is_needed = policy.uses_of(source).any(|by| !by.optional);
    let old = if is_needed { old.or(new) } else { old };
    let as_yaml = policy.sources.get(source).map(|watched| watched.yaml.clone()).unwrap_or_default();
    let [mut before, mut after] = [old, new].map(|content| content.map(|content| content.snapshot(&as_yaml)));
    if old.is_none() && new.is_none() {
        (before, after) = (Some(Snapshot::default()), Some(Snapshot::default()));
    }

    for (keys, content) in [(&mut before, old), (&mut after, new)] {
        keys.take_if(|_| {
            content.zip(policy.required_label(source)).is_some_and(|(content, label)| !content.has_label(label))
        });
    }

    let required = policy.uses_of(source).flat_map(|by| &by.required);
    let lacking = required.filter(|key| before.as_ref().is_some_and(|keys| keys.get(key).is_none()));
    let mut from_elsewhere: Vec<(&str, Entry)> = lacking.map(|key| (key.as_str(), Entry::of(b"", false))).collect();
    let left_out = written.iter().filter(|key| before.as_ref().is_some_and(|keys| keys.get(key).is_none()));
    from_elsewhere.extend(left_out.map(|key| (*key, Entry::of(b"generated", false))));
    let gated = policy.gate.as_ref().and_then(|gate| gate.get(source));
    let config = gated.and_then(|gated| ArgoCdSource::of(gated.stock.as_ref()?));
    let validated = gated.map(|gated| gated.validated.clone()).unwrap_or_default();
    let live = |version: &str, keys: Option<Snapshot>, content: Option<&SourceManifest<'_>>| {
        let keys = keys.map(|keys| from_elsewhere.iter().copied().chain(keys.iter()).collect());
        let findings = content.zip(config).map(|(content, config)| content.findings(config)).transpose()?;
        // A source that only the new manifests have was made after the pod's start, so its errors are new.
        let edited = old.is_none().then_some(CREATED + EDITED_AFTER).filter(|_| content.is_some());
        Ok(ObservedSource {
            sighting: Sighting { keys, version: version.to_owned(), edited, ..Sighting::default() },
            references: content.map(|content| content.references(source, policy)).unwrap_or_default(),
            // A deleted source keeps its marks.
            marks: new.or(old).map(SourceManifest::marks).unwrap_or_default(),
            findings: config.map(|_| findings.unwrap_or_default()),
            syntax: content.map_or_else(|| SyntaxCheck::new(&validated), |content| content.check_syntax(&validated)),
            ..ObservedSource::default()
        })
    };
    Ok([live("old", before, old)?, live("new", after, new)?])
}

/// The keys of `source` that the program generates. It is taken to have written those that the old manifests leave out.
fn written_by_the_program<'a>(source: &Source, old: &Side<'_>, policy: &'a Policy) -> Vec<&'a str> {
    let Some(watched) = policy.sources.get(source) else { return Vec::new() };
    let keys = watched.generated.iter().map(|generated| &generated.key).chain(&watched.awaited);
    // Another component writes this one, if the install has that component.
    let condition = policy.dependents.as_ref().map(|dependents| &dependents.picked_up_if);
    let is_written = |key: &str| old.neighbours().any(|other| PROFILES.generates(&other.labels, key));
    let condition = condition.filter(|condition| condition.source == *source && is_written(&condition.key));
    keys.chain(condition.map(|condition| &condition.key)).map(String::as_str).collect()
}

fn show_sources(
    reconciler: &mut SidecarReconciler,
    sources: &BTreeMap<&Source, ObservedSource>,
    policy: &Policy,
    workload: &WorkloadManifest<'_>,
    now: Time,
) {
    // The reconciler takes no report of a Secret until it has seen a reference to it.
    let (referring, others): (Vec<_>, Vec<_>) = sources.iter().partition(|(_, live)| !live.references.is_empty());
    for (source, live) in referring.into_iter().chain(others) {
        reconciler.observe(Observation::Source((*source).clone(), live.clone()), now);
        if let Some(findings) = live.findings.clone() {
            let (source, version) = ((*source).clone(), live.sighting.version.clone());
            reconciler.observe(Observation::Checked { source, version, findings: Ok(findings) }, now);
        }
    }
    for volume in policy.volumes() {
        let observation = if inject::sidecar_can_read(workload.pod_spec(), volume) {
            let files = Some(files_of(volume, sources, policy));
            Observation::Volume(volume.to_owned(), Sighting { keys: files, edited: Some(now), ..Sighting::default() })
        } else {
            Observation::Trouble(WatchSubject::Volume(volume.to_owned()), Trouble::Unreadable(String::new()))
        };
        reconciler.observe(observation, now);
    }
}

/// What the kubelet would write into the volume. A later source of a projection wins.
fn files_of(volume: &str, sources: &BTreeMap<&Source, ObservedSource>, policy: &Policy) -> Snapshot {
    let mut files = Vec::new();
    for by in policy.uses.iter().filter(|by| by.mounted().is_some_and(|mounted| mounted.volume == volume)) {
        let keys = sources.get(&by.source).and_then(|live| live.sighting.keys.as_ref());
        files.extend(keys.into_iter().flat_map(Snapshot::iter).filter_map(|(key, entry)| Some((by.file(key)?, entry))));
    }
    files.into_iter().collect()
}

/// A restart for a new password waits for the server that has it. This gives a pod for each of that server's
/// workloads that neither a new template nor a sidecar restarts.
fn pods_left_running(old: &Side<'_>, new: &Side<'_>, policy: &Policy, started: Time) -> Vec<DependencyPod> {
    let Some(dependency) = &policy.dependency else { return Vec::new() };
    let mut pods = Vec::new();
    for workload in new.neighbours() {
        let labels = workload.object.strings(&[workload.template_path, &["metadata", "labels"]].concat());
        if !dependency.selects(&labels) || workload.object.value["spec"]["replicas"] == 0 {
            continue;
        }
        let before = old.neighbours().find(|before| before.object.title() == workload.object.title());
        let keeps_its_template = before.is_some_and(|before| !has_a_new_template(before, workload));
        if keeps_its_template
            && !restarts_for(workload, &dependency.source)
            && let Some(mut pod) = DependencyPod::of(&running_pod(workload, started), &dependency.source)
        {
            pod.workload = workload.object.title();
            pods.push(pod);
        }
    }
    pods
}

fn restarts_for(workload: &WorkloadManifest<'_>, source: &Source) -> bool {
    let policy = policy::read(&workload.subject(), &PROFILES).policy;
    policy.sources.contains_key(source) && policy.may_roll() && !policy.settings.is_suspended()
}

/// A pod of the workload whose containers all run since `started`.
fn running_pod(workload: &WorkloadManifest<'_>, started: Time) -> Pod {
    let mut pod = Pod { spec: workload.spec.clone(), ..Pod::default() };
    let containers = workload.spec.all_containers();
    pod.status.container_statuses = containers.map(|it| ContainerStatus::running(&it.name, started)).collect();
    pod
}
