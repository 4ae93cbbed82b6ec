//! The values for Argo CD's Helm chart. The chart renders `initContainers` and `extraObjects` as templates.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    Injection, SAFE_VOLUMES, added, added_pod_annotations, assert_current, from_yaml, in_repository, name, read,
    stdout, to_yaml,
};

const IMAGE: &str = "{{ .Values.reroll.image }}";
const NAMESPACE: &str = r#"{{ include "argo-cd.namespace" . }}"#;
/// One Secret under the default values, and two under others.
const REDIS_SECRET: &str = r#"{{ get (include "argo-cd.redisPasswordSecretRef" . | fromYaml) "name" }}"#;
const SENTINEL_SECRET: &str =
    r#"{{ default (include "argo-cd.redis.fullname" .) .Values.externalRedis.existingSecret }}"#;

struct Component {
    label: &'static str,
    /// Its key in the values, which also names its helper templates.
    section: &'static str,
    volumes: &'static str,
    can_be_disabled: bool,
}

#[rustfmt::skip]
const COMPONENTS: [Component; 6] = [
    Component { label: "application-controller", section: "controller", volumes: "volumes", can_be_disabled: false },
    Component { label: "server", section: "server", volumes: "volumes", can_be_disabled: false },
    Component { label: "repo-server", section: "repoServer", volumes: "volumes", can_be_disabled: false },
    Component { label: "applicationset-controller", section: "applicationSet", volumes: "extraVolumes", can_be_disabled: false },
    Component { label: "notifications-controller", section: "notifications", volumes: "extraVolumes", can_be_disabled: true },
    Component { label: "dex-server", section: "dex", volumes: "volumes", can_be_disabled: true },
];

#[test]
#[ignore = "reads ../shared: run scripts/test"]
fn shared_the_values_for_the_chart_are_current() {
    let injection = Injection::of("chart-rendered.yaml", "argocd");
    assert_eq!(injection.workloads().count(), COMPONENTS.len());
    let mut values = json!({"reroll": {"image": "reroll:dev"}});
    let mut objects = vec![admission_policy(&injection)];
    for component in &COMPONENTS {
        let is_it =
            |workload: &&Value| workload["metadata"]["labels"]["app.kubernetes.io/component"] == component.label;
        let workload = injection.workloads().find(is_it).unwrap();
        let mut containers = added(workload, "initContainers");
        containers[0]["image"] = IMAGE.into();
        let annotations = format!("{}Annotations", workload["kind"].as_str().unwrap().to_lowercase());
        values[component.section] = json!({
            annotations: {"reroll/profile": workload["metadata"]["annotations"]["reroll/profile"]},
            "podAnnotations": added_pod_annotations(workload),
            "initContainers": containers,
            component.volumes: added(workload, "volumes"),
        });
        objects.push(rbac(&injection, workload, component));
    }
    values["extraObjects"] = objects.into();
    assert_current("argocd/helm/reroll.yaml", &to_yaml(&[values]));
}

#[test]
fn the_presync_hook_for_the_chart_is_current() {
    let mut job = from_yaml(&read("manifests/argocd/presync/job.yaml")).remove(0);
    job["metadata"]["namespace"] = NAMESPACE.into();
    job["spec"]["template"]["spec"]["containers"][0]["image"] = IMAGE.into();
    let annotations = json!({"argocd.argoproj.io/hook": "PreSync", "argocd.argoproj.io/sync-wave": "-1"});
    let metadata = json!({"name": "reroll-check", "namespace": NAMESPACE, "annotations": annotations});
    let next = to_yaml(&[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})]);
    let files = ["argocd-cm.yaml", "argocd-cmd-params-cm.yaml", "argocd-rbac-cm.yaml"].map(|file| {
        format!("  {file}: {{{{ include (print .Template.BasePath \"/argocd-configs/{file}\") . | quote }}}}\n")
    });
    let objects = [format!("{next}data:\n{}", files.concat()), to_yaml(&[job])];
    assert_current("argocd/helm/presync.yaml", &to_yaml(&[json!({"extraObjects": objects})]));
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_values_take_the_users_resources_and_join_the_volumes_that_the_autoscaler_may_lose() {
    let resources = json!({"limits": {"cpu": "250m", "memory": "32Mi"}});
    let own = json!({
        "reroll": {"resources": resources},
        "global": {"podAnnotations": {SAFE_VOLUMES: "tmp"}},
        "server": {"podAnnotations": {SAFE_VOLUMES: "plugins,tmp"}, "initContainers": [{"name": "own"}]},
    });
    let mut helm = Command::new("helm");
    helm.arg("template").arg(in_repository("manifests/argocd/helm")).args(["-f", "-"]);
    let values = from_yaml(&stdout(&mut helm, &own.to_string())).remove(0);
    assert_eq!(values["controller"]["podAnnotations"][SAFE_VOLUMES], "tmp,reroll-state");
    assert_eq!(values["server"]["podAnnotations"][SAFE_VOLUMES], "plugins,tmp,reroll-state");
    assert_eq!(values["server"]["initContainers"][0]["resources"], resources);
    assert_eq!(values["server"]["initContainers"][1], json!({"name": "own"}));
}

#[test]
fn no_manifest_for_argo_cd_pins_a_user() {
    let entries = walkdir::WalkDir::new(in_repository("manifests/argocd")).into_iter().map(Result::unwrap);
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(!text.contains("runAsUser"), "OpenShift would refuse {}", file.path().display());
    }
}

fn admission_policy(injection: &Injection) -> String {
    let name = format!("{NAMESPACE}.{{{{ .Release.Name }}}}-reroll");
    let mut objects = injection.generated("Validating");
    for object in &mut objects {
        object["metadata"]["name"] = name.as_str().into();
    }
    objects[1]["spec"]["policyName"] = name.into();
    to_yaml(&objects)
}

fn rbac(injection: &Injection, workload: &Value, component: &Component) -> String {
    let helper = |what: &str| format!(r#"{{{{ include "argo-cd.{}.{what}" . }}}}"#, component.section);
    let (stock, role_name) = (format!("{}-reroll", name(workload)), format!("{}-reroll", helper("fullname")));
    let mut objects = injection.rbac();
    objects.retain(|object| name(object).rsplit('.').next() == Some(&stock));
    for object in &mut objects {
        let is_cluster_wide_name = name(object) != stock;
        let new_name = if is_cluster_wide_name { format!("{NAMESPACE}.{role_name}") } else { role_name.clone() };
        object["metadata"]["name"] = new_name.as_str().into();
        if object["kind"] != "ClusterRole" {
            object["metadata"]["namespace"] = NAMESPACE.into();
        }
        if object["kind"] == "RoleBinding" {
            object["roleRef"]["name"] = new_name.into();
            object["subjects"][0]["name"] = helper("serviceAccountName").into();
        }
        let rules = object.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten();
        let own = ["deployments", "statefulsets", "pods/eviction"];
        for rule in rules.filter(|rule| own.iter().any(|resource| rule["resources"] == json!([resource]))) {
            for its_name in rule["resourceNames"].as_array_mut().unwrap() {
                *its_name = its_name.as_str().unwrap().replace(name(workload), &helper("fullname")).into();
            }
        }
    }
    for names in objects[0]["rules"].as_array_mut().unwrap().iter_mut().filter_map(|rule| rule.get_mut("resourceNames"))
    {
        let names = names.as_array_mut().unwrap();
        if let Some(index) = names.iter().position(|name| name == "argocd-redis") {
            names[index] = REDIS_SECRET.into();
            names.push(SENTINEL_SECRET.into());
        }
    }
    if component.can_be_disabled {
        format!("{{{{- if .Values.{}.enabled }}}}\n{}{{{{- end }}}}\n", component.section, to_yaml(&objects))
    } else {
        to_yaml(&objects)
    }
}
