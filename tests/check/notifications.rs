//! argocd-notifications-cm, and the annotations that subscribe to it. `assert_causes` fails if "canary" is printed.

use serde_json::{Value, json};

use crate::{assert_causes, codes, findings};

/// A ConfigMap that works, with these keys on top.
fn config_map(keys: &Value) -> Value {
    let mut data = json!({
        "service.slack": "token: canary",
        "service.webhook.ci": "url: https://ci.example",
        "template.done": "message: done\nwebhook: {ci: {method: POST}}",
        "trigger.on-done": "- {when: true, send: [done]}",
        "subscriptions": "- {recipients: ['slack:ops', ci], triggers: [on-done]}",
    });
    data.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    json!({"kind": "ConfigMap", "metadata": {"name": "argocd-notifications-cm", "namespace": "argocd"}, "data": data})
}

#[test]
fn an_undefined_trigger_an_undefined_template_and_a_broken_service_are_warnings() {
    let input = include_str!("../data/argo-cd-17773.yaml");
    assert_eq!(findings(input), ["13 warning subscriptions", "16 warning trigger.on-done", "18 warning service.slack"]);
    assert_eq!(codes(input), [0, 1]);
}

#[test]
fn what_keeps_a_notification_from_being_sent_is_a_warning() {
    for (key, value, cause) in [
        ("context", "- a", "the value must be a mapping"),
        ("service.slack", "token: \"canary", "invalid YAML"),
        ("service.slack", "token: *canary", "invalid YAML"),
        ("service.slack", "canary", "the value must be a mapping"),
        ("service.slak", "token: canary", "unknown type of service \"slak\""),
        ("service.webhook.ci.example", "url: canary", "the name of the service has a dot"),
        ("services.email", "password: canary", "unknown key"),
        ("template.done", "message: {{.app.metadata.name}} is done", "invalid YAML"),
        ("template.done", "mesage: done", "unknown field \"mesage\""),
        ("trigger.on-done", "when: true", "the value must be a list"),
        ("trigger.on-done", "- send: [done]", "the condition has no when"),
        ("trigger.on-done", "- {when: true, send: done}", "send must be a list"),
        ("defaultTriggers", "[on-dome]", "the trigger \"on-dome\" is not defined"),
        ("defaultTriggers.email", "[on-done]", "the service \"email\" is not defined"),
        ("subscriptions", "- {recipients: ['webhook:canary'], triggers: [on-done]}", "the service \"webhook\" is not"),
        ("subscriptions", "- recipients: [ci]", "the subscription names no trigger"),
        ("subscriptions", "- triggers: [on-done]", "the subscription has no recipients"),
    ] {
        assert_causes(&config_map(&json!({key: value})).to_string(), &[&format!("warning {key}: {cause}")]);
    }
}

#[test]
fn default_triggers_and_the_old_format_pass() {
    for keys in [
        json!({}),
        json!({"subscriptions": "- recipients: [ci]", "defaultTriggers": "[on-done]", "context": "port: 80"}),
        json!({"defaultTriggers": "[on-old]", "config.yaml": "triggers: [{name: on-old}]"}),
    ] {
        assert_causes(&config_map(&keys).to_string(), &[]);
    }
}

#[test]
fn a_config_map_does_not_see_the_templates_of_another_namespace() {
    let mut other = config_map(&json!({"template.theirs": "message: a"}));
    other["metadata"]["namespace"] = "team".into();
    let own = config_map(&json!({"trigger.on-done": "- {when: true, send: [theirs]}"}));
    assert_causes(&format!("{own}\n{other}"), &["warning trigger.on-done: the template \"theirs\" is not defined"]);
}

#[test]
fn a_reference_needs_its_key_if_the_secret_is_in_the_input() {
    let with = |token: &str, kind: &str, data: Value| {
        let secret = json!({"kind": kind, "metadata": {"name": "argocd-notifications-secret"}, "data": data});
        format!("{}\n{secret}", config_map(&json!({"service.slack": format!("token: {token}")})))
    };
    let keys = || json!({"slack-token": "YQ==", "slack.token": "YQ=="});
    let cause = "service.slack: a reference names a key that the Secret argocd-notifications-secret lacks";
    for token in ["$canary", "Bearer $canary", "$slack.token"] {
        assert_causes(&with(token, "Secret", keys()), &[&format!("warning {cause}")]);
    }
    for token in ["$slack-token # or $other", "pa$$word"] {
        assert_causes(&with(token, "Secret", keys()), &[]);
    }
    assert_causes(&with("$canary", "Secret", json!({})), &[&format!("note {cause}")]);
    assert_causes(&with("$canary", "SealedSecret", keys()), &[]);
}

#[test]
fn a_subscription_in_an_annotation_needs_its_trigger_and_its_service() {
    let subscribed = |name: &str, value: &str, namespace: &str| {
        let annotations = json!({format!("notifications.argoproj.io/{name}"): value});
        let metadata = json!({"name": "web", "namespace": namespace, "annotations": annotations});
        let config_map = config_map(&json!({"defaultTriggers.ci": "[on-done]"}));
        format!("{config_map}\n{}", json!({"kind": "Application", "metadata": metadata}))
    };
    let list = |trigger: &str| format!("- {{trigger: [{trigger}], destinations: [{{service: ci, recipients: [a]}}]}}");
    for (name, value, cause) in [
        ("subscribe.on-dome.slack", "canary", "the trigger \"on-dome\" is not defined"),
        ("subscribe.on-done.webhook", "canary", "the service \"webhook\" is not defined"),
        ("subscribe.slack", "canary", "the subscription names no trigger"),
        ("subscriptions", &list("on-dome"), "the trigger \"on-dome\" is not defined"),
        ("subscriptions", "- destinations: [{service: ci}]", "the destination has no recipients"),
    ] {
        let expected = format!("warning notifications.argoproj.io/{name}: {cause}");
        assert_causes(&subscribed(name, value, "argocd"), &[&expected]);
        assert_causes(&subscribed(name, value, "of-another-install"), &[]);
    }
    for (name, value) in [("subscribe.on-done.slack", "a"), ("subscribe.ci", ""), ("subscriptions", &list("on-done"))] {
        assert_causes(&subscribed(name, value, "argocd"), &[]);
    }
}
