//! The notice that sums up a policy.

use crate::{
    model::{
        notice::{MAX_MESSAGE_BYTES, Notice, Reason},
        source::Source,
        wording,
    },
    policy::{
        Policy,
        annotations::{AUTO, WATCH},
    },
};

/// How many bytes one list of keys may take. With many sources the lists get shorter, and then only count the keys.
const ROOM_FOR_KEYS: [usize; 3] = [120, 40, 0];
const ROOM_FOR_SOURCES: usize = 560;
const ROOM_FOR_ACTIONS: usize = 300;

pub fn watching(policy: &Policy) -> Notice {
    if policy.watches_nothing() {
        return Notice::once(
            Reason::Watching,
            &format!("Watching nothing. Name sources in {WATCH}, or set {AUTO} to \"true\"."),
        );
    }
    let in_full = message(&sources(policy, usize::MAX).join("; "), &actions(policy).join("; "));
    let actions = wording::list(actions(policy), "; ", ROOM_FOR_ACTIONS);
    let mut summaries = ROOM_FOR_KEYS.into_iter().map(|room| message(&sources(policy, room).join("; "), &actions));
    let fitting = summaries.find(|summary| summary.len() + SEE_STATUS.len() <= MAX_MESSAGE_BYTES);
    let mut summary =
        fitting.unwrap_or_else(|| message(&wording::list(sources(policy, 0), "; ", ROOM_FOR_SOURCES), &actions));
    if summary != in_full {
        summary.push_str(SEE_STATUS);
    }
    // A change of what the summary leaves out gives a new notice too.
    Notice::new(Reason::Watching, in_full, &summary)
}

const SEE_STATUS: &str = " To see all of it, run reroll status.";

fn message(sources: &str, actions: &str) -> String {
    format!("Watching {sources}. Action: {actions}.")
}

fn sources(policy: &Policy, room_for_keys: usize) -> Vec<String> {
    let mut sources = Vec::new();
    for (source, watched) in &policy.sources {
        if !policy.patterns.iter().any(|pattern| pattern.matches(source)) {
            sources.push(format!("{source} ({})", watched.describe(room_for_keys)));
        }
    }
    sources.extend(policy.patterns.iter().map(|pattern| Source::new(pattern.kind, pattern.regex.as_str()).to_string()));
    sources
}

fn actions(policy: &Policy) -> Vec<String> {
    let own_actions = policy.settings.containers.iter().map(|(container, action)| format!("{action} for {container}"));
    std::iter::once(policy.settings.action.to_string()).chain(own_actions).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        argocd::profile::PROFILES,
        policy::{PolicyInput, read},
    };

    fn notice(settings: &Value, env: &[Value]) -> Notice {
        let input = PolicyInput {
            namespace: None,
            labels: &BTreeMap::new(),
            workload: &serde_json::from_value(settings.clone()).unwrap(),
            template: &BTreeMap::new(),
            spec: &serde_json::from_value(json!({"containers": [{"name": "app", "env": env}]})).unwrap(),
        };
        watching(&read(&input, &PROFILES).policy)
    }

    fn variable(source: &str, key: &str) -> Value {
        json!({"name": key, "valueFrom": {"configMapKeyRef": {"name": source, "key": key}}})
    }

    #[test]
    fn a_key_is_either_listed_or_left_out_and_an_exception_must_narrow_something() {
        let settings = json!({"reroll/watch": "a: x, y, app.*", "reroll/ignore": "a: y, app.log, other.*"});
        assert_eq!(notice(&settings, &[]).message, "Watching configmap/a (app.*, x except app.log). Action: rollout.");
    }

    #[test]
    fn the_many_keys_of_a_component_are_summed_up() {
        let params = (0..60).map(|n| variable("argocd-cmd-params-cm", &format!("controller.some.setting.{n:02}")));
        let env: Vec<Value> = params.chain([variable("argocd-cmd-params-cm", "controller.profile.enabled")]).collect();
        let message = notice(&json!({"reroll/profile": "argocd-application-controller"}), &env).message;
        assert!(message.contains("controller.some.setting.03, 56 more)"), "{message}");
        assert!(message.contains("more except resource.customizations.actions.*)"), "{message}");
        assert!(!message.contains("profile.enabled") && !message.contains('…'), "{message}");
    }

    #[test]
    fn any_number_of_sources_fits_and_a_key_that_is_left_out_still_counts() {
        let with = |count: usize, last_key: &str| {
            let entry = |n| format!("some-long-source-name-{n}: {}, {}, {last_key}", "a".repeat(60), "b".repeat(60));
            notice(&json!({"reroll/watch": (0..count).map(entry).collect::<Vec<_>>().join(";")}), &[])
        };
        for count in 1..=128 {
            let (one, other) = (with(count, "y"), with(count, "z"));
            assert!(one.message.ends_with(SEE_STATUS) && !one.message.contains('…'), "{}", one.message);
            assert_ne!(one.id, other.id);
        }
    }
}
