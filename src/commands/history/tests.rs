//! Histories that are slow or hard to bring about in a cluster. Times are in minutes from the start of an hour.

use serde_json::{Value, json};

use super::{
    RolloutHistory, render,
    revisions::{
        RevisionCause::{self, Created, Reroll, Restart, Rollback, Template, Unknown},
        StoredRevision, StoredWorkload,
    },
};
use crate::workload::WorkloadKind::{self, Deployment, StatefulSet};

fn at(minute: u32) -> String {
    format!("2026-01-01T00:{minute:02}:00Z")
}

fn rerolled(minute: u32) -> Value {
    let change = json!({"time": at(minute), "keys": ["configmap/c:a"]});
    json!({"metadata": {"annotations": {"reroll/last-change": change.to_string()}}})
}

fn running(container: &Value) -> Value {
    json!({"spec": {"containers": [container]}})
}

/// Reads as a ReplicaSet and as a ControllerRevision.
fn revision(number: u64, created: u32, template: &Value) -> Value {
    json!({
        "metadata": {
            "uid": number.to_string(),
            "creationTimestamp": at(created),
            "annotations": {"deployment.kubernetes.io/revision": number.to_string()},
            "ownerReferences": [{"uid": "ours", "controller": true}],
        },
        "spec": {"template": template},
        "revision": number,
        "data": {"spec": {"template": template}},
    })
}

fn annotated(mut revision: Value, name: &str, value: &str) -> Value {
    revision["metadata"]["annotations"][name] = value.into();
    revision
}

fn written(mut revision: Value, minute: u32) -> Value {
    revision["metadata"]["managedFields"] = json!([{"time": at(minute)}, {"time": at(59), "subresource": "status"}]);
    revision
}

/// The workload is created in minute 10, with one setting.
fn history(kind: WorkloadKind, revisions: &[Value]) -> RolloutHistory {
    let metadata = json!({"uid": "ours", "creationTimestamp": at(10), "annotations": {"reroll/auto": "true"}});
    let workload = StoredWorkload::read(kind, &json!({"metadata": metadata})).unwrap();
    let revisions: Vec<_> = revisions.iter().filter_map(|json| StoredRevision::read(&workload, json)).collect();
    RolloutHistory::new(&workload, &revisions)
}

fn causes(history: &RolloutHistory) -> Vec<(Option<u64>, RevisionCause)> {
    history.rollouts.iter().map(|entry| (entry.revision, entry.explanation.cause)).collect()
}

#[test]
fn an_inherited_or_copied_last_change_is_not_put_down_to_reroll() {
    let templates = [rerolled(5), rerolled(11), rerolled(11), rerolled(13), rerolled(11), rerolled(7), json!({})];
    let revisions: Vec<_> = (1..).zip(&templates).map(|(n, template)| revision(n.into(), 9 + n, template)).collect();
    let found: Vec<_> = causes(&history(Deployment, &revisions)).into_iter().map(|(_, cause)| cause).collect();
    assert_eq!(found, [Created, Reroll, Template, Reroll, Template, Template, Template]);
}

#[test]
fn without_the_revision_before_only_the_time_can_suggest_a_cause() {
    let mut restarted = rerolled(20);
    restarted["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"] = at(30).into();
    for (created, expected, words) in
        [(20, Reroll, "probably reroll"), (30, Restart, "probably kubectl"), (40, Unknown, "unknown: the revision")]
    {
        let history = history(Deployment, &[revision(7, created, &restarted)]);
        assert_eq!((causes(&history), history.forgotten), (vec![(Some(7), expected)], 6));
        assert!(render(&history).contains(words), "{}", render(&history));
    }
}

#[test]
fn a_replica_set_that_was_used_again_has_a_limit_for_its_time() {
    let again = annotated(revision(3, 10, &json!({})), "deployment.kubernetes.io/revision-history", "1");
    let revisions = [written(again, 25), revision(2, 20, &rerolled(20)), revision(4, 30, &rerolled(30))];
    let history = history(Deployment, &revisions);
    assert_eq!(causes(&history), [(Some(1), Created), (Some(2), Reroll), (Some(3), Rollback), (Some(4), Reroll)]);
    assert!(render(&history).contains("by 2026-01-01T00:25:00Z  back to the template of revision 1"));
    let can_undo_to: Vec<_> = history.rollouts.iter().map(|entry| entry.undo.is_some()).collect();
    assert_eq!(can_undo_to, [false, true, true, false]);
}

#[test]
fn the_lost_number_of_a_controller_revision_is_given_only_if_it_is_certain() {
    let there_and_back = |first, second| {
        let revisions =
            [written(revision(first, 10, &json!({})), 30), written(revision(second, 20, &rerolled(20)), 40)];
        causes(&history(StatefulSet, &revisions))
    };
    assert_eq!(there_and_back(3, 4), [(Some(1), Created), (Some(2), Reroll), (Some(3), Rollback), (Some(4), Rollback)]);
    assert_eq!(there_and_back(5, 6), [(None, Unknown), (None, Reroll), (Some(5), Rollback), (Some(6), Rollback)]);
}

#[test]
fn a_rollback_shows_without_managed_fields_and_an_adoption_is_not_one() {
    let bare = [revision(3, 10, &json!({})), revision(2, 20, &rerolled(20))];
    assert_eq!(causes(&history(StatefulSet, &bare)), [(Some(1), Created), (Some(2), Reroll), (Some(3), Rollback)]);
    let adopted = [written(revision(1, 1, &json!({})), 10), written(revision(2, 5, &rerolled(5)), 10)];
    assert_eq!(causes(&history(StatefulSet, &adopted)), [(Some(1), Created), (Some(2), Reroll)]);
}

#[test]
fn no_value_that_may_be_secret_is_shown_and_no_text_controls_the_terminal() {
    let container = |image, value| json!({"name": "app", "image": image, "env": [{"name": "A", "value": value}]});
    let first = annotated(revision(1, 10, &running(&container("one", "x"))), "reroll/url", "http://[::1]/?t=hunter2");
    let first = annotated(first, "kubernetes.io/change-cause", "first\x1b[2J\nline");
    let mut template = running(&container("two", "hunter2"));
    template["metadata"] = json!({"annotations": {"note": "hunter2"}});
    let recorded = "kubectl set env deployment/app A=hunter2 --record=true";
    let history =
        history(Deployment, &[first, annotated(revision(2, 20, &template), "kubernetes.io/change-cause", recorded)]);
    let text = render(&history);
    for words in [
        "change-cause: first [2J line",
        "changed: env of app, image of app to two, annotation note",
        "change-cause: kubectl set env deployment/app …",
        "bring back reroll/url\n",
    ] {
        assert!(text.contains(words), "{text}");
    }
    assert!(!format!("{text}{}", json!(history)).contains("hunter2"));
}

#[test]
fn an_undo_restores_a_templates_settings_on_any_kind_unless_the_workload_overrides_them() {
    let template = json!({"metadata": {"annotations": {"reroll/auto": "false", "reroll/suspend": "true"}}});
    let history = history(StatefulSet, &[revision(1, 10, &template), revision(2, 20, &json!({}))]);
    let expected = json!([{"setting": "reroll/suspend", "effect": "restores", "value": "true"}]);
    assert_eq!(json!(history.rollouts[0].undo), expected);
}

#[test]
fn revisions_of_others_and_revisions_with_wrong_numbers_do_no_harm() {
    let mut foreign = revision(1, 10, &json!({}));
    foreign["metadata"]["ownerReferences"][0]["uid"] = "theirs".into();
    let unnumbered = annotated(revision(2, 10, &json!({})), "deployment.kubernetes.io/revision", "two");
    assert!(render(&history(Deployment, &[foreign, unnumbered])).starts_with("The workload has no revision yet."));
    let extreme = [u64::MAX, u64::MAX, 0].map(|number| written(revision(number, 10, &json!(7)), 20));
    assert_eq!(history(StatefulSet, &extreme).rollouts.len(), 6);
}
