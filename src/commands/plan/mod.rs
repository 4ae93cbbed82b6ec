//! `reroll plan`: what going from one set of manifests to another would restart.
//!
//! The pods are taken to run the old config, and the sidecar's own rule then judges the new: see [`rehearsal`]. This
//! file puts its answer for each workload into the words of a plan.

mod install;
mod producer;
mod rehearsal;
mod report;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::{
    install::{Install, Side, has_a_new_template},
    producer::uncertain_changes,
    rehearsal::{Rehearsal, rehearse},
    report::{EmptySide, PlannedRefresh, WorkloadPlan},
};
use super::{check::clusters_and_notifications::new_findings, workload::WorkloadManifest};
use crate::{
    argocd::refresh::scope::RefreshScope,
    decide::{
        assessment::{Assessment, OwedRefresh},
        hold::{Held, Hold},
        preflight::{Awaited, GateFinding, Missing},
        work::RolloutCause,
    },
    manifest::{Document, Error},
    model::{clock::Time, meta::Annotations},
    policy::{Policy, action::Action, annotations::CONTAINERS, form::Form},
    workload::WorkloadKind,
};

pub use self::report::{ChangePlan, PlannedEffect, to_markdown};

/// `form` serves the workloads that have no sidecar. `now` is when the new manifests are applied, which matters for `reroll/window`.
pub fn plan(
    old: &[Document],
    new: &[Document],
    form: Form,
    defaults: &Annotations,
    now: Time,
) -> Result<ChangePlan, Error> {
    let empty = match (old, new) {
        ([], _) => Some(EmptySide::Old),
        (_, []) => Some(EmptySide::New),
        _ => None,
    };
    let (namespace, findings) = (install::only_namespace(old, new), new_findings(old, new));
    let (old, new) = (Install::read(old, namespace, form, defaults)?, Install::read(new, namespace, form, defaults)?);
    let mut plan = ChangePlan { empty, findings, ..ChangePlan::default() };
    for id in old.workloads.keys().chain(new.workloads.keys()).collect::<BTreeSet<_>>() {
        let mut entry = WorkloadPlan {
            namespace: Some(id.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            workload: id.title.clone(),
            outcome: PlannedEffect::Nothing,
            held: None,
            keys: BTreeMap::new(),
            refresh: None,
            notes: Vec::new(),
        };
        match (old.side(id), new.side(id)) {
            (Some(old), Some(new)) => plan_workload(&old, &new, now, &mut entry)?,
            (Some(_), None) => entry.outcome = PlannedEffect::Removed,
            (None, _) => entry.outcome = PlannedEffect::Created,
        }
        if entry.outcome == PlannedEffect::Nothing && entry.notes.is_empty() {
            plan.unaffected += 1;
        } else {
            plan.workloads.push(entry);
        }
    }
    plan.workloads.sort_by_key(|entry| entry.outcome);
    Ok(plan)
}

/// Fills in the outcome, the keys and the notes of `entry`.
fn plan_workload(old: &Side<'_>, new: &Side<'_>, now: Time, entry: &mut WorkloadPlan) -> Result<(), Error> {
    let Some(certain) = rehearse(old, new, &[], now)? else { return Ok(()) };
    let mut possible = entry.clone();
    describe(old, new, &certain, entry);

    let changes = uncertain_changes(old, new, &certain.policy);
    if changes.is_empty() {
        return Ok(());
    }
    let Some(supposed) = rehearse(old, new, &changes, now)? else { return Ok(()) };
    describe(old, new, &supposed, &mut possible);
    if entry.outcome == PlannedEffect::TemplateChanged {
        // The pods restart whatever the new values are. It only matters if the Secret is sure to lose what they need.
        if supposed.assessment.missing.iter().any(|missing| missing.holds) {
            entry.add_new_notes(possible.notes);
        }
    } else {
        entry.notes.extend(changes.iter().filter_map(|change| change.note(&supposed.assessment)));
        add_possible(possible, entry);
    }
    Ok(())
}

fn describe(old: &Side<'_>, new: &Side<'_>, rehearsal: &Rehearsal, entry: &mut WorkloadPlan) {
    let assessment = &rehearsal.assessment;
    let mut faults = describe_faults(assessment);
    // A Secret that is gone has no new password.
    if !assessment.missing.iter().any(|missing| missing.holds) {
        faults.extend(note_on_dependency(&rehearsal.policy, assessment));
    }
    entry.keys.clone_from(&assessment.work.changes);
    entry.notes.extend(notes_on_settings(rehearsal));
    entry.notes.extend(notes_on_sources(old, new, rehearsal));
    entry.notes.extend(faults.iter().cloned());

    let spec = new.workload.running_spec();
    let is_new_template = has_a_new_template(old.workload, new.workload);
    if is_new_template {
        // A source that is new here may be an old one under another name, so its keys need not have changed.
        entry.keys.retain(|source, _| old.content(source).is_some());
    }
    if spec["replicas"] == 0 {
        entry.note_if(!entry.keys.is_empty(), "it is scaled to zero");
    } else if is_new_template && spec["paused"] == true {
        entry.notes.push("its pod template changed too".to_owned());
        hold(entry, Held { hold: Hold::Paused, until: None });
    } else if is_new_template {
        entry.outcome = PlannedEffect::TemplateChanged;
        let kept_back = kept_back(rehearsal, new.workload);
        entry.note_if(faults.len() > kept_back.len(), "reroll cannot hold this restart");
        entry.add_new_notes(kept_back);
    } else if !entry.keys.is_empty() {
        describe_decision(assessment, entry);
        entry.notes.extend(note_on_turns(&rehearsal.policy, entry.outcome));
        let note = "it has no sidecar in these manifests; this holds only if reroll inject runs later";
        entry.note_if(new.workload.spec.sidecar().is_none() && new.form == Form::Sidecar, note);
        entry
            .notes
            .extend(new.workload.rollout.iter().map(|rollout| format!("its pods are those of {}", rollout.title())));
        entry.notes.extend(
            note_on_the_way(&rehearsal.policy, new.workload).filter(|_| entry.outcome == PlannedEffect::Restart),
        );
    }
    for (source, pin) in new.workload.pins(&rehearsal.policy).into_iter().filter(|(it, _)| entry.keys.contains_key(it))
    {
        entry.notes.extend(pin.err().map(|cause| format!("{source} is not pinned: {cause}")));
    }
    if let Some(refresh) = assessment.refresh.as_ref().filter(|_| spec["replicas"] != 0) {
        describe_refresh(refresh, entry);
    }
    let evicts = rehearsal.policy.settings.action == Action::Evict;
    if entry.outcome == PlannedEffect::TemplateChanged || (entry.outcome == PlannedEffect::Restart && !evicts) {
        entry.notes.extend(pods_left_behind(&spec["updateStrategy"]));
    }
}

/// A note for each error that a pin keeps from the pods of a new template. The webhook checks only the syntax.
fn kept_back(Rehearsal { policy, assessment, .. }: &Rehearsal, workload: &WorkloadManifest<'_>) -> Vec<String> {
    let pins = workload.pins(policy);
    let is_kept_back = |GateFinding { source, finding, holds, .. }: &&GateFinding| {
        let is_validated = policy.sources.get(source).is_some_and(|watched| watched.validated.matches(&finding.key));
        *holds && is_validated && pins.get(source) == Some(&Ok(()))
    };
    let errors = assessment.gate.iter().flat_map(|gate| &gate.findings).filter(is_kept_back);
    errors.map(|it| format!("the new pods keep the earlier content of {}, since it is pinned", it.source)).collect()
}

fn note_on_the_way(policy: &Policy, workload: &WorkloadManifest<'_>) -> Option<String> {
    let is_a_rollout = workload.running_kind() == Some(WorkloadKind::Rollout);
    let note = match policy.settings.action {
        _ if workload.kind == Some(WorkloadKind::CronJob) => "by one Job",
        Action::Evict => "by evictions, in turn",
        Action::Restart if is_a_rollout => "by restartAt, with no canary",
        _ if is_a_rollout => "through the Rollout's strategy",
        _ => return None,
    };
    Some(note.to_owned())
}

fn notes_on_settings(Rehearsal { policy, errors, was_suspended, .. }: &Rehearsal) -> Vec<String> {
    let mut notes: Vec<String> = errors.iter().map(|problem| format!("a setting is wrong: {problem}")).collect();
    if *was_suspended && !policy.settings.is_suspended() {
        notes.push("it is no longer suspended, so any change that was held goes ahead".to_owned());
    }
    notes
}

fn notes_on_sources(old: &Side<'_>, new: &Side<'_>, Rehearsal { policy, assessment, .. }: &Rehearsal) -> Vec<String> {
    // New pods start with the new content, whatever the old one was.
    let keeps_its_pods = !has_a_new_template(old.workload, new.workload);
    let mut notes = Vec::new();
    for source in policy.sources.keys() {
        let mut uses = policy.uses_of(source);
        match old.content(source) {
            None if keeps_its_pods && new.content(source).is_some() && uses.any(|by| !by.optional) => {
                notes.push(format!(
                    "{source} is new here, so its old content is unknown; a restart follows if that differs"
                ));
            }
            Some(content) if content.is_immutable() && assessment.work.changes.contains_key(source) => {
                let is_mounted = uses.any(|by| by.mounted().is_some());
                let cached =
                    if is_mounted { ", and a node serves the old files while any pod there uses them" } else { "" };
                notes.push(format!("{source} is immutable: it must be deleted first{cached}"));
            }
            _ => {}
        }
    }
    for Missing { source, .. } in assessment.missing.iter().filter(|missing| missing.is_referred_to) {
        notes.push(format!("{source} is gone or has lost its label, and a setting still refers to it"));
    }
    notes
}

/// What in the new manifests keeps the sidecar from acting.
fn describe_faults(assessment: &Assessment) -> Vec<String> {
    let mut faults = Vec::new();
    for Missing { source, key, .. } in assessment.missing.iter().filter(|missing| missing.holds) {
        faults.push(match key {
            None => format!("{source} is gone, and the pods need it"),
            Some(key) => format!("{source} lacks the key {key}, which the pods need to start"),
        });
    }
    let Some(gate) = &assessment.gate else { return faults };
    for GateFinding { source, finding: error, .. } in gate.findings.iter().filter(|found| found.holds) {
        let line = error.line.map(|line| format!(", line {line}")).unwrap_or_default();
        faults.push(format!("{source} has a new error: {}{line}: {}", error.key, error.cause));
    }
    faults
}

fn describe_decision(Assessment { work, decision, .. }: &Assessment, entry: &mut WorkloadPlan) {
    // The sidecar reloads what it can while a rollout is held. It is that rollout which a reviewer should see.
    match decision.holds.first() {
        _ if decision.will_roll() => entry.outcome = PlannedEffect::Restart,
        Some(held) if held.hold != Hold::Report => hold(entry, *held),
        _ if !decision.reloads.is_empty() => entry.outcome = PlannedEffect::Reload,
        _ => entry.outcome = PlannedEffect::Report,
    }
    match &work.rollout {
        Some(RolloutCause::Frozen(frozen)) => entry.notes.push(format!("{frozen} cannot be reloaded in place")),
        Some(RolloutCause::OutOfReach(container)) => {
            entry.notes.push(format!("the reload does not reach the container {container}; see {CONTAINERS}"));
        }
        Some(RolloutCause::Chosen) | None => {}
    }
    let opening = if entry.outcome == PlannedEffect::Held { "the other keys are reloaded meanwhile, " } else { "" };
    for (receiver, work) in work.reloads.iter().filter(|(receiver, _)| decision.reloads.contains(receiver)) {
        entry.notes.push(format!("{opening}by {}", receiver.describe(&work.reload)));
    }
}

fn note_on_turns(policy: &Policy, outcome: PlannedEffect) -> Option<String> {
    match outcome {
        PlannedEffect::Restart => {
            policy.settings.turns.group.as_ref().map(|group| format!("in its turn in the group {group}"))
        }
        PlannedEffect::Reload => policy.reload_order().map(|order| order.to_string()),
        _ => None,
    }
}

fn describe_refresh(refresh: &OwedRefresh, entry: &mut WorkloadPlan) {
    entry.refresh = Some(PlannedRefresh {
        applications: RefreshScope::of(&refresh.keys).to_string(),
        source: refresh.source.clone(),
        keys: refresh.keys.clone(),
        held: refresh.hold.map(Hold::name),
    });
    match (entry.outcome, refresh.hold) {
        (PlannedEffect::Nothing, Some(reason)) => hold(entry, Held { hold: reason, until: None }),
        (PlannedEffect::Nothing, None) => entry.outcome = PlannedEffect::Refresh,
        _ => {}
    }
}

/// `possible` is the plan for the case that every uncertain change happens. It counts where it differs.
fn add_possible(possible: WorkloadPlan, entry: &mut WorkloadPlan) {
    let outcome = match possible.outcome {
        same if same == entry.outcome => return,
        PlannedEffect::Restart => PlannedEffect::MayRestart,
        PlannedEffect::Reload => PlannedEffect::MayReload,
        PlannedEffect::Held => PlannedEffect::Held,
        _ => return,
    };
    entry.note_if(entry.outcome == PlannedEffect::Reload, "if the values stay the same, it reloads in place");
    (entry.outcome, entry.held) = (outcome, possible.held);
    entry.add_new_notes(possible.notes);
}

fn hold(entry: &mut WorkloadPlan, Held { hold, until }: Held) {
    entry.outcome = PlannedEffect::Held;
    entry.held = Some(hold.name());
    entry.notes.extend(match (hold, until) {
        (Hold::Window, Some(until)) => Some(format!("reroll/window next opens at {until}")),
        (Hold::Suspended, _) => Some("remove reroll/suspend to let it go".to_owned()),
        (Hold::Paused, _) => Some("resume the Deployment to let it go".to_owned()),
        (Hold::Unrollable, _) => Some("reroll cannot roll this kind, and gives only an Event".to_owned()),
        _ => None,
    });
}

fn pods_left_behind(strategy: &Value) -> Option<String> {
    if strategy["type"] == "OnDelete" {
        return Some("it updates OnDelete, so each pod keeps the old config until it is deleted".to_owned());
    }
    let partition = strategy["rollingUpdate"]["partition"].as_u64().filter(|partition| *partition > 0)?;
    Some(format!("the pods below its partition of {partition} keep the old config"))
}

fn note_on_dependency(policy: &Policy, assessment: &Assessment) -> Option<String> {
    let title = &policy.dependency.as_ref()?.title;
    let Some(Awaited::Behind { workloads, .. }) = &assessment.awaited else { return None };
    let workloads = workloads.iter().map(String::as_str).collect::<Vec<_>>().join(" and ");
    Some(format!("{title} must get the new password first; restart {workloads}"))
}
