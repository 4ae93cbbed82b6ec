//! What happens to a workload, and how many rollouts that calls for.

use std::{convert::identity, ops::RangeInclusive, thread::sleep, time::Duration};

use crate::{
    harness::{Spec, Value, config_map, ensure, json, until},
    scenarios::Trial,
};

pub struct Scenario {
    pub name: &'static str,
    pub rollouts: RangeInclusive<u64>,
    pub shape: fn(Spec) -> Spec,
    pub play: fn(&Trial),
}

const fn scenario(name: &'static str, rollouts: u64, play: fn(&Trial)) -> Scenario {
    Scenario { name, rollouts: rollouts..=rollouts, shape: identity, play }
}

/// Long enough for a tool to act, where the state is one that no barrier can wait in.
const A_WHILE: Duration = Duration::from_secs(5);

pub const SCENARIOS: [Scenario; 25] = [
    scenario("first install", 0, |it| it.install()),
    scenario("a key changed", 1, |it| edit(it, &json!({"data": {"a": "2"}}))),
    scenario("another key changed", 0, |it| edit(it, &json!({"data": {"other": "2"}}))),
    Scenario {
        shape: |spec| spec.replicas(3),
        ..scenario("ten edits in a second", 1, |it| {
            it.begin();
            for value in 2..=11 {
                it.set("a", &value.to_string());
                sleep(Duration::from_millis(80));
            }
        })
    },
    scenario("an empty key added", 1, |it| edit(it, &json!({"data": {"c": ""}}))),
    scenario("an optional key removed", 1, |it| edit(it, &json!({"data": {"b": null}}))),
    scenario("a label and an annotation changed", 0, |it| {
        edit(it, &json!({"metadata": {"labels": {"team": "x"}, "annotations": {"note": "x"}}}));
    }),
    Scenario {
        shape: |spec| spec.mount("/blob", &json!({"name": "blob", "configMap": {"name": "config"}})),
        ..scenario("binaryData changed", 1, |it| edit(it, &json!({"binaryData": {"blob": "AP8="}})))
    },
    Scenario {
        shape: |spec| spec.source(config_map("config", &json!({"a": "1;b=2"}))),
        ..scenario("text moved between keys", 1, |it| edit(it, &json!({"data": {"a": "1", "b": "2"}})))
    },
    scenario("a scale-up and a deleted pod", 0, |it| {
        it.begin();
        it.scale(2);
        it.delete(&format!("pod/{}", it.ready()[0].name()));
    }),
    scenario("an edit while scaled to zero", 0, |it| {
        it.begin();
        it.scale(0);
        it.ready();
        it.set("a", "2");
        it.rest();
        // A new template restarts nothing while there are no pods.
        it.forgive();
        it.scale(1);
    }),
    scenario("an edit undone at once", 0, |it| {
        edit(it, &json!({"data": {"a": "2"}}));
        sleep(Duration::from_millis(500));
        it.set("a", "1");
    }),
    scenario("config and template in one apply", 0, |it| {
        edit(it, &json!({"data": {"a": "2"}}));
        it.change_template(&json!({"labels": {"release": "2"}}));
    }),
    scenario("back to the template's checksum", 1, return_to_the_templates_checksum),
    scenario("the tool's annotations removed", 0, |it| {
        edit(it, &json!({"data": {"a": "2"}}));
        it.rest();
        it.forgive();
        // The label makes it a new template also for a tool that wrote no annotation.
        it.change_template(&json!({"annotations": null, "labels": {"release": "2"}}));
    }),
    scenario("the source recreated the same", 0, |it| recreate(it, "1")),
    scenario("the source recreated with other content", 1, |it| recreate(it, "2")),
    scenario("a required key missing for a while", 0, |it| {
        edit(it, &json!({"data": {"a": null}}));
        sleep(A_WHILE);
        it.set("a", "1");
    }),
    Scenario {
        shape: |spec| {
            let optional = json!({"envFrom": [{"configMapRef": {"name": "extra", "optional": true}}]});
            spec.source(config_map("extra", &json!({"x": "1"}))).container(optional)
        },
        ..scenario("an optional source deleted", 1, |it| {
            it.begin();
            it.delete("configmap/extra");
        })
    },
    scenario("the watch widened", 0, |it| {
        it.begin();
        it.annotate(it.contender.naming_annotation(), "config");
    }),
    scenario("the watch widened to a changed key", 1, |it| {
        edit(it, &json!({"data": {"other": "2"}}));
        it.rest();
        it.annotate(it.contender.naming_annotation(), "config");
    }),
    // Whether a rollout is needed depends on which edit the new pod got. What counts is that it ends with the last.
    Scenario { rollouts: 0..=1, ..scenario("edits while the only pod restarts", 0, edit_during_a_restart) },
    Scenario {
        rollouts: 0..=1,
        shape: with_a_slow_init_container,
        ..scenario("an edit during a slow init container", 0, |it| {
            it.install();
            until("the init container runs", || it.pod().started_at("slow").ok_or("it does not".into()));
            it.set("a", "2");
            it.gate.write("open", "");
        })
    },
    scenario("the source created after the pod", 0, |it| {
        it.apply_all(&it.rbac);
        it.apply(&it.workload);
        it.pod();
        sleep(A_WHILE);
        let has_run = it.pods().iter().any(|pod| pod.0["spec"]["nodeName"].is_string());
        it.apply_all(&it.sources);
        // Wave keeps the first pod from being scheduled, and replacing that one restarts nothing.
        if !has_run {
            it.rest();
            it.forgive();
        }
    }),
    scenario("an edit, and the only pod deleted", 0, |it| {
        edit(it, &json!({"data": {"a": "2"}}));
        it.delete("pod");
    }),
];

fn edit(trial: &Trial, patch: &Value) {
    trial.begin();
    trial.patch("configmap/config", patch);
}

fn recreate(trial: &Trial, value: &str) {
    trial.begin();
    trial.delete("configmap/config");
    sleep(A_WHILE);
    trial.apply(&config_map("config", &json!({"a": value, "b": "1", "other": "1"})));
}

/// With reroll the pod starts with 3 under the checksum of 2. A peer may stamp 3 instead, and is not marked down for it.
fn return_to_the_templates_checksum(trial: &Trial) {
    edit(trial, &json!({"data": {"a": "2"}}));
    trial.rest();
    trial.set("a", "3");
    trial.delete("pod");
    trial.rest();
    trial.forgive();
    trial.set("a", "2");
}

fn edit_during_a_restart(trial: &Trial) {
    trial.begin();
    let (first, mut value) = (trial.pod(), 1);
    trial.delete("pod");
    while value < 6 && !trial.pods().iter().any(|pod| pod.uid() != first.uid() && pod.is_ready()) {
        value += 1;
        trial.set("a", &value.to_string());
        sleep(Duration::from_millis(400));
    }
    until("there is a pod again", || ensure(!trial.pods().is_empty(), "there is none"));
}

fn with_a_slow_init_container(spec: Spec) -> Spec {
    spec.pod(json!({"initContainers": [{
        "name": "slow",
        "image": "busybox:test",
        "command": ["sh", "-c", "trap exit TERM; until [ -e /data/open ]; do sleep 1; done"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }]}))
}
