//! The advice on a rollout whose new pod crashes.

use super::{
    failing::{NOW, live, unready, waiting, workload},
    *,
};
use crate::{
    commands::status::{advice::PastTemplate, rollout::LiveRollout},
    workload::WorkloadKind::{DaemonSet, Deployment, StatefulSet},
};

/// Revisions are numbered from 1, and named after their number. reroll has marked each but the first.
fn templates(images: &[&str]) -> Vec<PastTemplate> {
    let read = |(index, image): (usize, &&str)| {
        let mut template = json!({"$patch": "replace", "spec": {"containers": [{"image": image}]}});
        if index > 0 {
            template["metadata"]["annotations"] = json!({"reroll/checksum": index.to_string()});
        }
        let metadata =
            json!({"name": format!("app-{}", index + 1), "ownerReferences": [{"uid": "u", "controller": true}]});
        let revision = json!({"metadata": metadata, "revision": index + 1, "data": {"spec": {"template": template}}});
        let workload = |uid: &str| serde_json::from_value(json!({"metadata": {"uid": uid}})).unwrap();
        assert!(PastTemplate::read(&revision, &workload("another")).is_none());
        PastTemplate::read(&revision, &workload("u")).unwrap()
    };
    images.iter().enumerate().map(read).collect()
}

/// `working` is the revision of an old pod that is still Ready.
fn advice(kind: WorkloadKind, images: &[&str], working: Option<&str>) -> String {
    advice_for(&workload(kind, 1), images, working)
}

fn advice_for(workload: &Value, images: &[&str], working: Option<&str>) -> String {
    let mut pods = vec![pod(unready("new", NOW - 60, waiting("CrashLoopBackOff")))];
    if let Some(revision) = working {
        let mut old = unready(revision, 1, json!({}));
        old["status"]["conditions"][0]["status"] = "True".into();
        pods.push(pod(old));
    }
    let (workload, templates) = (live(workload), templates(images));
    let rollout = LiveRollout {
        workload: &workload,
        pods: &pods,
        events: &[],
        templates: &templates,
        is_reported_stalled: false,
        now: at(NOW),
    };
    rollout.failures()[0].advice.join("\n")
}

#[test]
fn a_bad_config_is_never_answered_with_an_undo() {
    for kind in WorkloadKind::BUILT_IN {
        for working in [None, Some("1")] {
            let advice = advice(kind, &["same", "same"], working);
            assert!(advice.contains("fix or revert") && !advice.contains("undo"), "{advice}");
            assert_eq!(advice.contains("leave the old pods alone"), working.is_some(), "{advice}");
            assert_eq!(advice.contains("delete pod new"), kind == StatefulSet, "{advice}");
        }
    }
}

#[test]
fn an_undo_goes_back_to_the_template_that_works_and_comes_with_its_trap() {
    let of_deployment = advice(Deployment, &["good", "bad", "bad"], Some("1"));
    assert!(of_deployment.contains("kubectl -n ns rollout undo deployment/app --to-revision=1\n"), "{of_deployment}");
    assert!(of_deployment.contains("erases reroll/ settings. See which: reroll history -n ns deployment/app"));
    let of_daemon_set = advice(DaemonSet, &["older", "good", "bad"], None);
    assert!(of_daemon_set.contains("--to-revision=2") && !of_daemon_set.contains("settings"), "{of_daemon_set}");
}

#[test]
fn no_undo_is_offered_without_a_revision_to_go_back_to() {
    for images in [&[][..], &["first"]] {
        assert!(!advice(Deployment, images, None).contains("undo"));
    }
}

#[test]
fn what_would_hold_the_fix_is_named() {
    let mut held = workload(Deployment, 1);
    held["spec"]["paused"] = true.into();
    held["metadata"]["annotations"]["reroll/suspend"] = "true".into();
    let advice = advice_for(&held, &["good", "bad"], None);
    assert!(advice.split_once("rollout resume").is_some_and(|(_, later)| later.contains("rollout undo")), "{advice}");
    assert!(advice.contains("Remove reroll/suspend"), "{advice}");
}
