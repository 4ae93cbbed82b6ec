//! What happens to one workload that is in both sets of manifests.

use serde_json::Value;

use super::{Entry, Outcome, faults, install::Side};
use crate::{
    argocd::profile::PROFILES,
    commands::inject,
    decide::{
        baseline::compare::{Difference, Frozen},
        memory::Pending,
        rule::{self, Decision, Facts, Hold, Standing},
    },
    model::{clock::Time, digest::Digest, source::Source},
    policy::{self, Policy, action::Action, annotations::WRITTEN, uses::Use},
};

pub fn judge(old: &Side<'_>, new: &Side<'_>, now: Time, entry: &mut Entry) {
    let (policy, lifts_a_restraint) = policy_in_force(old, new, &mut entry.notes);
    let difference = difference(old, new, &policy, &mut entry.notes);
    let faults = faults::find(old, new, &policy);
    let spec = &new.workload.object.value["spec"];
    entry.keys.clone_from(&difference.changes);
    entry.notes.extend(faults.iter().map(|(_, note)| note.clone()));
    if spec["replicas"] == 0 {
        entry.notes.extend((!entry.keys.is_empty()).then(|| "it is scaled to zero".to_owned()));
    } else if new.workload.kind.is_some() && essence(old.workload.template()) != essence(new.workload.template()) {
        if spec["paused"] == true {
            entry.notes.push("its pod template changed too".to_owned());
            hold(entry, Hold::Paused, None);
        } else {
            entry.outcome = Outcome::TemplateChanged;
            entry.notes.extend((!faults.is_empty()).then(|| "reroll cannot hold this restart".to_owned()));
        }
    } else if !difference.changes.is_empty() {
        let fault = lifts_a_restraint.then_some(Hold::AnnotationInvalid).or(faults.first().map(|(hold, _)| *hold));
        apply_the_rule(new, &policy, difference, fault, now, entry);
        if new.workload.spec.sidecar().is_none() {
            entry
                .notes
                .push("it has no sidecar in these manifests; this holds only if reroll inject runs later".into());
        }
    }
    if matches!(entry.outcome, Outcome::Restart | Outcome::TemplateChanged) {
        entry.notes.extend(pods_left_behind(&spec["updateStrategy"]));
    }
}

/// As in the sidecar, wrong settings leave the last good ones in force. The flag is set if there are none to trust.
fn policy_in_force(old: &Side<'_>, new: &Side<'_>, notes: &mut Vec<String>) -> (Policy, bool) {
    let (before, after) =
        (policy::read(&old.workload.subject(), &PROFILES), policy::read(&new.workload.subject(), &PROFILES));
    notes.extend(after.errors.iter().map(|problem| format!("a setting is wrong: {problem}")));
    let falls_back = !after.errors.is_empty() && before.errors.is_empty();
    let lifts_a_restraint = !falls_back && after.errors.iter().any(policy::annotations::Problem::lifts_a_restraint);
    if before.policy.settings.suspend && !after.policy.settings.suspend && !falls_back {
        notes.push("it is no longer suspended, so any change that was held goes ahead".to_owned());
    }
    let mut policy = if falls_back { before.policy } else { after.policy };
    for source in old.sources().chain(new.sources()) {
        policy.adopt(source);
    }
    (policy, lifts_a_restraint)
}

fn difference(old: &Side<'_>, new: &Side<'_>, policy: &Policy, notes: &mut Vec<String>) -> Difference {
    let mut difference = Difference::default();
    for (source, watched) in &policy.sources {
        let (before, after) = (old.content(source), new.content(source));
        let Some(latest) = after.or(before) else { continue };
        if before.is_none() && policy.uses_of(source).any(|by| !by.optional) {
            notes.push(format!(
                "{source} is new here, so its old content is unknown; a restart follows if that differs"
            ));
            continue;
        }
        let [keys_before, keys_after] =
            [before, after].map(|content| content.map(|content| content.snapshot(&watched.yaml)).unwrap_or_default());
        let marks = latest.marks();
        for key in keys_before.keys().chain(keys_after.keys()).filter(|key| watched.is_relevant(key, marks)) {
            if !crate::model::snapshot::Entry::same(
                keys_before.get(key),
                keys_after.get(key),
                watched.yaml.matches(key),
            ) {
                add(&mut difference, new, policy, source, key);
            }
        }
        let is_mounted = policy.uses_of(source).any(|by| by.mounted().is_some());
        if before.is_some_and(|content| content.manifest["immutable"] == true)
            && difference.changes.contains_key(source)
        {
            let cached =
                if is_mounted { ", and a node serves the old files while any pod there uses them" } else { "" };
            notes.push(format!("{source} is immutable: it must be deleted first{cached}"));
        }
    }
    difference
}

fn add(difference: &mut Difference, new: &Side<'_>, policy: &Policy, source: &Source, key: &str) {
    let ways: Vec<_> = policy.uses_of(source).filter(|by| by.covers(key)).map(|by| frozen(new, by)).collect();
    // A key that the pod spec does not show is read by the program itself, which a reload reaches.
    for frozen in if ways.is_empty() { vec![None] } else { ways } {
        difference.add(source, Some(key), frozen);
    }
}

fn frozen(new: &Side<'_>, by: &Use) -> Option<Frozen> {
    match by.mounted() {
        _ if by.runs_once => Some(Frozen::InitContainer),
        None => Some(Frozen::Env),
        Some(mounted) if mounted.sub_path => Some(Frozen::SubPath),
        Some(mounted) => {
            (!inject::sidecar_can_read(&new.workload.template()["spec"], &mounted.volume)).then_some(Frozen::Unseen)
        }
    }
}

fn apply_the_rule(
    new: &Side<'_>,
    policy: &Policy,
    mut difference: Difference,
    fault: Option<Hold>,
    now: Time,
    entry: &mut Entry,
) {
    // A debounce only delays, so the edit counts as long past.
    let (past, none) = (Time::EPOCH, Digest::default());
    let pending = Pending {
        since: past,
        burst: past,
        edited: past,
        fingerprint: none,
        checksum: String::new(),
        occurrence: none,
    };
    // The rule reloads what it can while a rollout is held. It is that rollout which a reviewer should see.
    let reloads_too = difference.frozen.is_some() && !std::mem::take(&mut difference.reloadable).is_empty();
    let facts = Facts {
        settings: &policy.settings,
        terminating: false,
        difference: &difference,
        pending: Some(&pending),
        fault,
        standing: if new.workload.kind.is_some() { Standing::Current } else { Standing::Unrollable },
        paused: new.workload.object.value["spec"]["paused"] == true,
        inherited_live_checksum: false,
        last_rollout: None,
        streak: 1,
        tried: None,
    };
    let decision = rule::decide(&facts, now);
    match decision {
        Decision::Nothing => {}
        Decision::Roll => entry.outcome = Outcome::Restart,
        Decision::Reload => entry.outcome = Outcome::Reload,
        Decision::Hold(Hold::Report, _) => entry.outcome = Outcome::Report,
        Decision::Hold(reason, until) => hold(entry, reason, until),
    }
    let Action::Reload(reload) = &policy.settings.action else { return };
    entry.notes.extend(difference.frozen.map(|frozen| format!("{} cannot be reloaded in place", which_keys(frozen))));
    let reloads_meanwhile = reloads_too && fault.is_none() && !policy.settings.suspend && entry.held.is_some();
    if decision == Decision::Reload {
        entry.notes.push(format!("by {reload}"));
    } else if reloads_meanwhile {
        entry.notes.push(format!("the other keys are reloaded meanwhile, by {reload}"));
    }
}

fn which_keys(frozen: Frozen) -> &'static str {
    match frozen {
        Frozen::Env => "a key that arrives by env",
        Frozen::SubPath => "a key that is mounted with subPath",
        Frozen::InitContainer => "a key that an init container reads",
        Frozen::Unseen => "a file that the sidecar cannot read",
    }
}

fn hold(entry: &mut Entry, reason: Hold, until: Option<Time>) {
    entry.outcome = Outcome::Held;
    entry.held = Hold::NAMED.iter().find(|(hold, _)| *hold == reason).map(|(_, name)| *name);
    entry.notes.extend(match (reason, until) {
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

/// A template less what is empty, which the API server drops, and less reroll's own marks, which an apply keeps.
fn essence(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, _)| !WRITTEN.contains(&name.as_str()));
            let kept = kept.map(|(name, value)| (name.clone(), essence(value))).filter(|(_, value)| !value.is_null());
            Some(kept.collect::<serde_json::Map<_, _>>()).filter(|fields| !fields.is_empty()).into()
        }
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.iter().map(essence).collect(),
        scalar => scalar.clone(),
    }
}
