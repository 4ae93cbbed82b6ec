//! What some clusters ask of a pod, or add to it: users, autoscaling, meshes and webhooks.

use super::*;

const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const MESH: [&str; 1] = ["--sidecar=mesh"];

fn with_pod_annotations(mut workload: Value, annotations: &Value) -> Value {
    workload["spec"]["template"]["metadata"]["annotations"] = annotations.clone();
    workload
}

fn pod_annotation(injected: &Injected, name: &str) -> Value {
    injected.objects().pop().unwrap()["spec"]["template"]["metadata"]["annotations"][name].clone()
}

fn user(injected: &Injected) -> Value {
    injected.sidecar()["securityContext"]["runAsUser"].clone()
}

fn with_signal() -> Value {
    deployment(&[("reroll/watch", "files"), ("reroll/action", "signal"), ("reroll/process", "app")])
}

fn with_containers(names: &[&str]) -> Value {
    let containers: Vec<Value> = names.iter().map(|name| json!({"name": name, "image": name})).collect();
    with_pod(deployment(&[("reroll/watch", "files")]), &json!({"containers": containers}))
}

#[test]
fn a_forgotten_image_gives_one_warning_and_the_variable_supplies_one() {
    let mut other = auto();
    other["metadata"]["name"] = "other".into();
    let run = |variable: Option<&str>, flags: &[&str]| {
        let mut command = Command::new(REROLL);
        command.env_remove("REROLL_IMAGE").envs(variable.map(|image| ("REROLL_IMAGE", image)));
        let output = programs::run(command.arg("inject").args(flags), &to_yaml(&[auto(), other.clone()]));
        let [text, warnings] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let count = warnings.matches("pass --image, or set REROLL_IMAGE").count();
        (Injected { text, warnings }.sidecar()["image"].clone(), count)
    };
    assert_eq!(run(None, &[]), (json!("reroll:dev"), 1));
    assert_eq!(run(Some("mine:1"), &[]), (json!("mine:1"), 0));
    assert_eq!(run(Some("mine:1"), &["--image=mine:2"]), (json!("mine:2"), 0));
}

#[test]
fn no_user_is_pinned_unless_the_pods_own_is_root() {
    let as_user = |id: u32| with_pod(auto(), &json!({"securityContext": {"runAsUser": id}}));
    assert_eq!(user(&inject(&auto(), &[])), Value::Null);
    assert_eq!(user(&inject(&as_user(1000), &[])), Value::Null);
    assert_eq!(user(&inject(&as_user(0), &[])), 65532);
}

#[test]
fn a_second_run_drops_the_user_of_the_first_release_and_keeps_that_of_a_flag() {
    let mut released = inject(&auto(), &[]).objects();
    released[GENERATED.len()]["spec"]["template"]["spec"]["initContainers"][0]["securityContext"]["runAsUser"] =
        65532.into();
    assert_eq!(user(&inject_text(&to_yaml(&released), &[])), Value::Null);
    let chosen = inject(&auto(), &["--run-as-user=7", "--seccomp=false"]).again(&[]);
    assert_eq!((user(&chosen), chosen.sidecar()["securityContext"].get("seccompProfile")), (json!(7), None));
    assert_eq!(chosen.again(&["--run-as-user=auto", "--seccomp"]).objects(), inject(&auto(), &[]).objects());
}

#[test]
fn a_signal_needs_no_user_in_the_manifest_where_the_cluster_assigns_one() {
    assert_says(&refusal(&with_signal(), &[]), "pass --run-as-user assigned");
    assert_eq!(user(&inject(&with_signal(), &["--run-as-user=assigned"]).again(&[])), Value::Null);
    let own_user = with_pod(with_signal(), &json!({"securityContext": {"runAsUser": 5}}));
    assert_says(&refusal(&own_user, &["--run-as-user=6"]), "runs as user 5, not 6");
}

#[test]
fn sharing_the_process_namespace_gives_a_warning_unless_the_pod_shares_it_already() {
    let pod = |shares: bool| json!({"securityContext": {"runAsUser": 5}, "shareProcessNamespace": shares});
    assert_says(&inject(&with_pod(with_signal(), &pod(false)), &[]).again(&[]).warnings, "must be PID 1");
    assert_eq!(inject(&with_pod(with_signal(), &pod(true)), &[]).warnings, "");
}

#[test]
fn the_state_volume_joins_the_volumes_that_the_autoscaler_may_lose() {
    assert_eq!(pod_annotation(&inject(&auto(), &[]), SAFE_VOLUMES), "reroll-state");
    let listed = with_pod_annotations(auto(), &json!({SAFE_VOLUMES: "cache,tmp"}));
    let injected = inject(&listed, &[]).again(&[]);
    assert_eq!(pod_annotation(&injected, SAFE_VOLUMES), "cache,tmp,reroll-state");
    assert_eq!(injected.again(&["--remove"]).objects(), [listed]);
}

#[test]
fn the_mesh_form_holds_the_application_and_leaves_it_the_default_container() {
    let injected = inject(&auto(), &MESH);
    let pod = injected.pod();
    assert_eq!((names(&pod["containers"]), pod.get("initContainers")), (vec!["reroll", "app"], None));
    assert_eq!(pod["containers"][0]["lifecycle"], inject(&auto(), &[]).sidecar()["lifecycle"]);
    assert_eq!(pod_annotation(&injected, DEFAULT_CONTAINER), "app");
    assert_eq!(injected.again(&[]).text, injected.text);
    assert_eq!(injected.again(&["--remove"]).objects(), [auto()]);
    for form in ["--sidecar=native", "--sidecar=plain"] {
        assert_eq!(injected.again(&[form]).objects(), inject(&auto(), &[form]).objects());
        assert_eq!(inject(&auto(), &[form]).again(&MESH).objects(), injected.objects());
    }
}

#[test]
fn a_default_container_of_the_users_own_stays() {
    let workload = with_pod_annotations(with_containers(&["app", "web"]), &json!({DEFAULT_CONTAINER: "web"}));
    let injected = inject(&workload, &MESH);
    assert_eq!(pod_annotation(&injected, DEFAULT_CONTAINER), "web");
    assert_eq!(injected.again(&["--remove"]).objects(), [workload]);
}

#[test]
fn the_mesh_form_goes_behind_a_proxy_that_is_in_the_manifest() {
    let first = inject(&with_containers(&["linkerd-proxy", "app"]), &MESH);
    assert_eq!((names(&first.pod()["containers"]), &*first.warnings), (vec!["linkerd-proxy", "reroll", "app"], ""));
    let last = inject(&with_containers(&["app", "istio-proxy"]), &MESH);
    assert_eq!(names(&last.pod()["containers"]), ["app", "istio-proxy", "reroll"]);
    assert_says(&last.warnings, "the container app starts before the mesh's proxy");

    let mut moved = inject(&with_containers(&["envoy", "app"]), &MESH).objects();
    moved[GENERATED.len()]["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().swap(0, 1);
    assert_eq!(names(&inject_text(&to_yaml(&moved), &[]).pod()["containers"]), ["envoy", "reroll", "app"]);
}

#[test]
fn a_path_that_no_volume_holds_is_accepted_on_the_users_word() {
    let workload = deployment(&[("reroll/watch", "/injected/secrets")]);
    assert_says(&refusal(&workload, &[]), "pass --webhook-mounts");
    let injected = inject(&workload, &["--webhook-mounts"]);
    assert_eq!(injected.again(&[]).text, injected.text);
}

#[test]
fn vaults_annotations_show_which_paths_its_injector_mounts_in_the_sidecar() {
    let watching = |path: &str, setting: &str, value: &str| {
        let annotations =
            json!({"vault.hashicorp.com/agent-inject": "true", format!("vault.hashicorp.com/{setting}"): value});
        with_pod_annotations(deployment(&[("reroll/watch", path)]), &annotations)
    };
    assert_eq!(inject(&watching("/vault/secrets/db", "role", "app"), &[]).warnings, "");
    assert_eq!(inject(&watching("/own/db", "secret-volume-path-db", "/own"), &[]).warnings, "");
    assert_says(&refusal(&watching("/vault/secrets", "secret-volume-path", "/own"), &[]), "no volume holds");
    assert_says(&refusal(&watching("/vault/secrets", "agent-inject", "false"), &[]), "no volume holds");
    assert_says(&refusal(&watching("/vault/secrets", "agent-pre-populate", "false"), &[]), "use --sidecar plain");
    assert_says(&refusal(&watching("/vault/secrets", "agent-inject-containers", "app"), &MESH), "add reroll to");
}
