//! The container and its volumes; running again; removal.

use super::*;

fn variable(sidecar: &Value, name: &str) -> Value {
    let found = sidecar["env"].as_array().unwrap().iter().find(|variable| variable["name"] == name);
    found.map_or(Value::Null, |variable| variable["value"].clone())
}

#[test]
fn the_sidecar_goes_ahead_of_other_init_containers_and_mounts_what_it_watches() {
    let injected = inject(&with_pod(auto(), &json!({"initContainers": [{"name": "migrate"}]})), &[]);
    assert_eq!(names(&injected.pod()["initContainers"]), ["reroll", "migrate"]);
    let sidecar = injected.sidecar();
    assert_eq!((&sidecar["restartPolicy"], &sidecar["args"]), (&json!("Always"), &json!(["run"])));
    assert_eq!(sidecar["volumeMounts"][2], json!({"name": "files", "mountPath": "/sources/files", "readOnly": true}));
    assert_eq!(injected.warnings, "");
}

#[test]
fn only_the_sidecar_gets_a_token() {
    let workload = with_pod(auto(), &json!({"automountServiceAccountToken": false}));
    let injected = inject(&workload, &[]);
    assert!(names(&injected.sidecar()["volumeMounts"]).contains(&"reroll-token"));
    assert_eq!(injected.pod()["automountServiceAccountToken"], false);
    assert_eq!(injected.pod()["containers"], workload["spec"]["template"]["spec"]["containers"]);
}

#[test]
fn a_second_run_without_flags_keeps_every_choice() {
    let flags = ["--image=mine:1", "--sidecar=plain", "--admission-policy", "--metrics-port=9", "--log-format=json"];
    let first = inject(&auto(), &flags);
    assert_eq!(first.again(&[]).text, first.text);
    assert_eq!(first.again(&flags).text, first.text);
}

#[test]
fn a_users_own_env_and_resources_on_the_sidecar_stay() {
    let mut objects = inject(&auto(), &[]).objects();
    let sidecar = &mut objects[GENERATED.len()]["spec"]["template"]["spec"]["initContainers"][0];
    sidecar["resources"] = json!({"limits": {"memory": "64Mi"}});
    sidecar["env"].as_array_mut().unwrap().push(json!({"name": "TZ", "value": "UTC"}));
    let mut expected = sidecar.clone();
    expected["image"] = "new:2".into();
    assert_eq!(inject_text(&to_yaml(&objects), &["--image", "new:2"]).sidecar(), expected);
}

#[test]
fn a_changed_setting_updates_the_mounts_and_the_role() {
    let narrowed = inject(&auto(), &[]).text.replace("reroll/auto: \"true\"", "reroll/watch: secret/creds");
    assert_eq!(inject_text(&narrowed, &[]).text, inject(&deployment(&[("reroll/watch", "secret/creds")]), &[]).text);
}

#[test]
fn remove_gives_back_the_input() {
    for flags in [&[][..], &["--sidecar=plain"], &["--admission-policy"]] {
        assert_eq!(inject(&auto(), flags).again(&["--remove"]).objects(), [auto()]);
    }
}

#[test]
fn a_workload_that_lost_its_annotations_loses_the_sidecar() {
    let injected = inject_text(&inject(&auto(), &[]).text.replace("reroll/auto", "other/auto"), &[]);
    assert_eq!(injected.objects(), [deployment(&[("other/auto", "true")])]);
    assert_says(&injected.warnings, "so it was removed");
}

#[test]
fn the_plain_form_comes_last_and_has_no_hook() {
    let plain = inject(&auto(), &[]).again(&["--sidecar", "plain"]);
    let pod = plain.pod();
    assert_eq!((names(&pod["containers"]), pod.get("initContainers")), (vec!["app", "reroll"], None));
    assert_eq!((pod["containers"][1].get("lifecycle"), pod["containers"][1].get("restartPolicy")), (None, None));
    assert_eq!(plain.again(&["--sidecar", "native"]).objects(), inject(&auto(), &[]).objects());
}

#[test]
fn the_metrics_port_gives_way_to_the_applications() {
    let mut workload = auto();
    workload["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 9736}]);
    let sidecar = inject(&workload, &[]).sidecar();
    assert_eq!(sidecar["ports"][0]["containerPort"], 9737);
    assert_eq!(variable(&sidecar, "REROLL_METRICS_PORT"), "9737");
    assert_says(&refusal(&workload, &["--metrics-port", "9736"]), "declares port 9736");
}

#[test]
fn on_the_hosts_network_metrics_are_off_unless_asked_for() {
    let workload = with_pod(auto(), &json!({"hostNetwork": true}));
    let injected = inject(&workload, &[]);
    assert_eq!(injected.sidecar().get("ports"), None);
    assert_eq!(variable(&injected.sidecar(), "REROLL_METRICS_PORT"), "0");
    assert_says(&injected.warnings, "metrics are off");
    assert_eq!(injected.again(&["--metrics-port", "9100"]).sidecar()["ports"][0]["containerPort"], 9100);
}

#[test]
fn a_volume_that_has_one_of_our_names_is_not_taken_over() {
    let clashing = to_yaml(&[auto()]).replace("- name: files", "- name: reroll-state");
    assert_says(&refusal_of_text(&clashing, &[]), "needs the volume name reroll-state");
}

#[test]
fn the_profile_finds_argo_cds_components_and_nothing_else() {
    let component = |name: &str, part_of: &str, component: &str| {
        let mut workload = deployment(&[]);
        let labels = json!({"app.kubernetes.io/part-of": part_of, "app.kubernetes.io/component": component});
        workload["metadata"] = json!({"name": name, "labels": labels});
        with_pod(workload, &json!({"serviceAccountName": name}))
    };
    let others = [component("redis", "argocd", "redis"), component("prometheus", "monitoring", "server")];
    let input = [&others[..], &[component("server", "argocd", "server")]].concat();
    let injected = inject_text(&to_yaml(&input), &["--profile", "argocd"]);
    assert_eq!(injected.objects()[..2], others);
    assert_eq!(injected.kinds()[2..8], GENERATED);
    assert_eq!(injected.objects()[8]["metadata"]["annotations"]["reroll/profile"], "argocd");
    assert_eq!(injected.again(&["--remove"]).objects(), input);
    assert_says(&refusal_of_text(&to_yaml(&others), &["--profile", "argocd"]), "matches no workload");
}
