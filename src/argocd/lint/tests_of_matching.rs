//! Targets, filters and JSON pointers that can never match, and their neighbours that can.

use proptest::prelude::*;
use serde_json::json;

use super::tests::lint;
use crate::model::finding::{Finding, Severity};

const OLDER: &str = "resource.customizations";

fn split_key(customization: &str, target: &str, value: &str) -> Vec<Finding> {
    lint(&format!("{OLDER}.{customization}.{target}"), value)
}

fn older_key(target: &str, field: &str, value: &str) -> Vec<Finding> {
    lint(OLDER, &json!({target: {field: value}}).to_string())
}

fn pointer(target: &str, pointer: &str) -> Vec<Finding> {
    split_key("ignoreDifferences", target, &json!({"jsonPointers": [pointer]}).to_string())
}

/// Asserts that there is one warning, and that its cause or its fix has `words`.
#[track_caller]
pub fn assert_warns(findings: &[Finding], words: &str) {
    let [finding] = findings else { panic!("expected one warning with {words:?}: {findings:#?}") };
    assert_eq!(finding.severity, Severity::Warning, "{finding:#?}");
    assert!(finding.cause.contains(words) || finding.fix.contains(words), "expected {words:?}: {finding:#?}");
}

#[test]
fn a_target_that_no_resource_has_is_warned_of_with_the_one_that_was_meant() {
    for (target, meant) in [
        ("StatefulSet", "apps_StatefulSet"),
        ("Rollout", "argoproj.io_Rollout"),
        ("apps_CronJob", "batch_CronJob"),
        ("apps_Service", "Service"),
        ("core_Service", "Service"),
        ("v1_Service", "Service"),
        ("extensions_Ingress", "networking.k8s.io_Ingress"),
        ("networking_Ingress", "networking.k8s.io_Ingress"),
        ("rbac.k8s.io_Role", "rbac.authorization.k8s.io_Role"),
        ("apps.v1_Deployment", "apps_Deployment"),
        ("v1.apps_Deployment", "apps_Deployment"),
        ("argoproj.io.v1alpha1_Rollout", "argoproj.io_Rollout"),
        ("Apps_Deployment", "apps_Deployment"),
        ("apps_Statefulset", "apps_StatefulSet"),
        ("apps_Deploymnet", "apps_Deployment"),
        ("networking.k8s.io_networkpolicies", "networking.k8s.io_NetworkPolicy"),
        ("argoproj.io_Applications", "argoproj.io_Application"),
        ("Endpoint", "Endpoints"),
        ("example.com.Runner", "example.com_Runner"),
        ("All", "all"),
    ] {
        assert_warns(&split_key("health", target, ""), &format!("write {meant:?}"));
    }
    for target in ["Certificate", "apps_all", "apps_", "Example.com_Runner", "example.com.v1beta1_Runner"] {
        assert_warns(&split_key("health", target, ""), "");
    }
}

#[test]
fn a_target_that_a_cluster_can_have_gives_no_finding() {
    for target in [
        "all",
        "Service",
        "apps_StatefulSet",
        "events.k8s.io_Event",
        "serving.knative.dev_Service",
        "apps.kruise.io_StatefulSet",
        "gateway.networking.k8s.io_Gateway",
        "autoscaling.k8s.io_VerticalPodAutoscaler",
        "networking.k8s.io_KindOfTheFuture",
        "app.k8s.io_Application",
        "argoproj.io_EventSource",
        "v1.edp.epam.com_Jenkins",
        "acid.zalan.do_postgresql",
    ] {
        assert_eq!(split_key("health", target, ""), [], "{target}");
    }
}

#[test]
fn a_custom_kind_in_lower_case_is_only_noted() {
    assert_eq!(split_key("health", "cert-manager.io_certificates", "")[0].severity, Severity::Note);
}

#[test]
fn the_older_key_has_its_own_way_to_write_a_target() {
    for (target, words) in [
        ("Deployment", "write \"apps/Deployment\""),
        ("apps_Deployment", "write \"apps/Deployment\""),
        ("apps/v1/Deployment", "write \"apps/Deployment\""),
        ("all", "write \"*/*\""),
        ("apps/v1/*", "API version"),
    ] {
        assert_warns(&older_key(target, "health.lua", ""), words);
    }
    assert_eq!(lint(OLDER, "Pod: {}\nJob: {}")[0].line, Some(2));
}

#[test]
fn a_wildcard_counts_only_where_argo_cd_follows_it() {
    for target in ["*/*", "*.example.com/*", "apps/*", "*/Bucket", "example.com/{A,B}"] {
        assert_eq!(older_key(target, "health.lua", ""), [], "{target}");
        assert_eq!(older_key(target, "ignoreDifferences", "jsonPointers: [/a]"), [], "{target}");
        assert_warns(&older_key(target, "actions", ""), "no wildcard");
    }
    assert_warns(&split_key("actions", "all", ""), "no wildcard");
    assert_warns(&split_key("knownTypeFields", "all", ""), "no wildcard");
}

#[test]
fn field_managers_count_only_under_the_names_that_argo_cd_looks_up() {
    let managers = "managedFieldsManagers: [kube-controller-manager]";
    for target in ["all", "apps_Deployment", "_Service"] {
        assert_eq!(split_key("ignoreDifferences", target, managers), [], "{target}");
    }
    assert_warns(&split_key("ignoreDifferences", "Service", managers), "\"_Service\"");
    assert_warns(&older_key("apps/*", "ignoreDifferences", managers), "no wildcard");
    assert_warns(&split_key("ignoreResourceUpdates", "all", managers), "not read");
    assert_warns(&split_key("health", "_Service", ""), "write \"Service\"");
}

#[test]
fn a_pointer_that_leads_nowhere_is_warned_of() {
    for (text, words) in [
        ("/metadata/annotations/example.com/owner", "\"example.com~1owner\""),
        ("/spec/template/metadata/labels/team/name", "\"team~1name\""),
        ("/spec/template/spec/containers/0/resources/limits/nvidia.com/gpu", "\"nvidia.com~1gpu\""),
        ("/metadata/annotations/example.com~owner", "escape"),
        ("/metadata/annotations/example.com\\/owner", "escape"),
        ("/metadata/annotations/example.com%2Fowner", "escape"),
        ("/spec/template/spec/containers/*/image", "wildcard"),
        ("/spec/template/spec/containers[0]/image", "brackets"),
        ("/spec/template/spec/containers/web/image", "without an index"),
        ("/spec/replicas/", "empty step"),
        ("/spec.replicas", "dots"),
        ("/Spec/replicas", "write /spec"),
        ("/spec/replicas, /spec/paused", "comma"),
    ] {
        assert_warns(&pointer("apps_Deployment", text), words);
    }
}

#[test]
fn a_pointer_that_can_lead_to_a_field_gives_no_finding() {
    for (target, text) in [
        ("all", "/metadata/annotations/example.com~1owner"),
        ("all", "/metadata/labels"),
        ("Secret", "/data/.dockerconfigjson"),
        ("apps_Deployment", "/spec/template/spec/containers/-1/env"),
        ("apps_Deployment", "/metadata/labels/env"),
        ("example.com_Runner", "/spec/containers/web/a~0b"),
        ("example.com_Runner", "/spec/nodeSelector/matchLabels/zone"),
        ("apiextensions.k8s.io_CustomResourceDefinition", "/spec/versions/0/schema/x/properties/ports/type"),
    ] {
        assert_eq!(pointer(target, text), [], "{text}");
    }
}

#[test]
fn a_part_of_a_filter_that_matches_nothing_is_warned_of() {
    for key in ["resource.exclusions", "resource.inclusions"] {
        for (item, words) in [
            ("{apiGroups: [apps/v1], kinds: [Deployment]}", "API version"),
            ("{apiGroups: [core], kinds: [Pod]}", "has no name"),
            ("{apiGroups: [''], kinds: [Pod, Deployment]}", "the group \"apps\""),
            ("{apiGroups: [batch], kinds: [cronjobs]}", "write \"CronJob\""),
            ("{apiGroups: ['*'], kinds: [secrets]}", "write \"Secret\""),
            ("{kinds: ['Cilium*']}", "wildcard"),
            ("{kinds: ['Pod,Secret']}", "one kind in each"),
            ("{clusters: [in-cluster]}", "URL"),
        ] {
            assert_warns(&lint(key, &format!("- {item}")), words);
        }
    }
}

#[test]
fn a_kind_in_a_filter_needs_only_one_of_the_groups() {
    for item in [
        "{apiGroups: ['', discovery.k8s.io], kinds: [Endpoints, EndpointSlice]}",
        "{apiGroups: [extensions, networking.k8s.io], kinds: [Ingress]}",
        "{apiGroups: [apps, '*.example.com'], kinds: [Runner, Endpoint], clusters: ['*.local', 'https://a']}",
        "{apiGroups: [cilium.io], kinds: ['*']}",
    ] {
        assert_eq!(lint("resource.exclusions", &format!("- {item}")), [], "{item}");
    }
}

proptest! {
    #[test]
    fn no_name_or_pointer_gives_an_error(text in r"([/~*._é\[ ]|v1|apps|Pod|metadata|labels|env|0){0,8}") {
        let filter = json!([{"apiGroups": [text], "kinds": [text], "clusters": [text]}]).to_string();
        let findings = [older_key(&text, "health.lua", ""), pointer("Pod", &text), lint("resource.exclusions", &filter)];
        prop_assert!(findings.iter().flatten().all(|finding| finding.severity != Severity::Error));
    }
}
