//! `inject` as a KRM function, by itself and under the real kustomize.

use super::{tools::Kustomization, *};

const FUNCTION: &str = "\
apiVersion: reroll/v1
kind: Inject
metadata:
  name: reroll
  annotations:
    config.kubernetes.io/function: |
      exec: {path: reroll, args: [inject]}
spec:
  image: mine:1
";

const RENAMING: &str = "\
namespace: shop
namePrefix: prod-
resources: [input.yaml]
configMapGenerator: [{name: files, literals: [a=1]}]
secretGenerator: [{name: creds, literals: [password=sesame]}]
";

fn resource_list(items: &[Value], config: &Value) -> Value {
    json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items, "functionConfig": config})
}

fn with_spec(spec: &Value) -> Value {
    json!({"apiVersion": "reroll/v1", "kind": "Inject", "metadata": {"name": "reroll"}, "spec": spec})
}

fn with_function(kustomization: &str, workload: &Value) -> Kustomization {
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app"}});
    Kustomization::of(&[
        ("kustomization.yaml", &format!("{kustomization}transformers: [reroll.yaml]\n")),
        ("input.yaml", &to_yaml(&[account, workload.clone()])),
        ("reroll.yaml", FUNCTION),
    ])
}

#[test]
fn the_function_config_stands_for_flags_and_overrides_them() {
    let flags =
        ["--image=mine:1", "--workload=app", "--annotate=reroll/debounce=1s", "--metrics-port=0", "--admission-policy"];
    let expected = json!(inject(&deployment(&[]), &flags).objects());
    let spec = json!({
        "image": "mine:1", "workload": ["app"], "annotate": {"reroll/debounce": "1s"}, "metricsPort": 0,
        "admissionPolicy": true, "remove": false,
    });
    let answer = inject(&resource_list(&[deployment(&[])], &with_spec(&spec)), &["--image=other"]).objects();
    assert_eq!((answer.len(), &answer[0]["kind"], &answer[0]["items"]), (1, &json!("ResourceList"), &expected));

    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"image": "mine:1"}});
    assert_eq!(inject(&resource_list(&[deployment(&[])], &config_map), &flags[1..]).objects()[0]["items"], expected);
}

#[test]
fn a_warning_is_a_result() {
    let shared_account = with_pod(auto(), &json!({"serviceAccountName": null}));
    let injected = inject(&resource_list(&[shared_account], &with_spec(&json!({"image": "mine:1"}))), &[]);
    let result = &injected.objects()[0]["results"][0];
    assert_eq!(result["severity"], "warning");
    assert_says(result["message"].as_str().unwrap(), "from the service account default");
}

#[test]
fn an_error_is_a_result_and_leaves_the_items_as_they_were() {
    let mut no_items = resource_list(&[], &Value::Null);
    no_items["items"] = "none".into();
    let configured = |spec: Value| resource_list(&[auto()], &with_spec(&spec));
    for (list, cause) in [
        (resource_list(&[deployment(&[("reroll/auto", "maybe")])], &Value::Null), "deployment/app: reroll/auto"),
        (configured(json!({"imag": "a"})), "did you mean \"image\""),
        (configured(json!({"metricsPort": "high"})), "invalid value 'high' for '--metrics-port"),
        (configured(json!({"image": null})), "image must be a string"),
        (configured(json!({"output": "patches"})), "do not set the output format"),
        (configured(json!(["image"])), "spec must be a mapping"),
        (resource_list(&[auto()], &json!({"kind": "Inject", "image": "a"})), "put the settings under spec"),
        (no_items, "must be a list"),
    ] {
        let output = programs::run(Command::new(REROLL).arg("inject"), &list.to_string());
        assert_eq!(output.status.code(), Some(1), "{cause}");
        assert_says(&String::from_utf8_lossy(&output.stderr), cause);
        let answer = from_yaml(&String::from_utf8_lossy(&output.stdout)).remove(0);
        assert_eq!((&answer["items"], &answer["results"][0]["severity"]), (&list["items"], &json!("error")));
        assert_says(answer["results"][0]["message"].as_str().unwrap(), cause);
    }
}

#[test]
#[ignore = "needs kustomize: run scripts/test"]
fn the_role_follows_a_prefix_and_generated_names() {
    let built = programs::stdout(&mut with_function(RENAMING, &auto()).build(), "");
    let built = Injected { text: built, warnings: String::new() };
    let rules = built.rules();
    assert!(
        rules[0].starts_with("configmaps [prod-files-") && rules[1].starts_with("secrets [prod-creds-"),
        "{rules:?}"
    );
    assert_eq!(rules[2], "deployments [prod-app]: get list watch");
    assert_eq!(rules[6], "deployments [prod-app]: patch reroll-annotations-only");
    assert_eq!(built.object("ClusterRole")["metadata"]["name"], "shop.prod-app-reroll");
    assert_eq!(built.sidecar()["image"], "mine:1");

    // A run on the final names finds nothing to correct.
    assert_eq!(built.again(&[]).rules(), rules);
    let binding = built.objects().into_iter().find(|object| object["kind"] == "RoleBinding").unwrap();
    assert_eq!(binding["metadata"]["namespace"], "shop");
    assert_eq!(
        (&binding["roleRef"]["name"], names(&binding["subjects"])),
        (&json!("prod-app-reroll"), vec!["prod-app"])
    );
}

#[test]
#[ignore = "needs kustomize: run scripts/test"]
fn a_name_that_kustomize_would_get_wrong_fails_the_build() {
    let watching = deployment(&[("reroll/watch", "files")]);
    let mut namesakes = auto();
    namesakes["spec"]["template"]["spec"]["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]["name"] =
        "files".into();
    let unhashed = format!("{RENAMING}generatorOptions: {{disableNameSuffixHash: true}}\n");
    for (kustomization, workload, cause) in [
        (RENAMING, &watching, "set disableNameSuffixHash on its generator and write configmap/prod-files"),
        (RENAMING, &deployment(&[("configmap.reloader.stakater.com/reload", "files")]), "renames configmap/files"),
        (&unhashed, &watching, "write configmap/prod-files"),
        (&RENAMING.replace("name: files", "name: app"), &auto(), "its Role names deployments/prod-app"),
        (&RENAMING.replace("name: creds", "name: files"), &namesakes, "its Role names configmaps/files"),
    ] {
        let output = programs::run(&mut with_function(kustomization, workload).build(), "");
        assert!(!output.status.success(), "{cause}");
        assert_says(&String::from_utf8_lossy(&output.stderr), cause);
    }
    let same_names = unhashed.replace("name: creds", "name: files");
    let built = programs::stdout(&mut with_function(&same_names, &namesakes).build(), "");
    let rules = Injected { text: built, warnings: String::new() }.rules();
    assert_eq!(rules[..2], ["configmaps [prod-files]: get list watch", "secrets [prod-files]: get list watch"]);
}
