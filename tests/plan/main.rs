//! `reroll plan`, as a user runs it.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod forms;
mod producers;
#[path = "../cluster/harness/programs.rs"]
#[allow(dead_code, reason = "the cluster tests use the rest")]
mod programs;
mod pull_requests;

use std::process::{Command, Output};

use programs::{REROLL, to_yaml};
use serde_json::{Value, json};

/// A Deployment that mounts the ConfigMap `files`, and takes the key `password` of the Secret `creds` by env.
#[derive(Clone)]
struct Install {
    files: Value,
    creds: Value,
    workload: Value,
}

fn install(annotations: &Value) -> Install {
    let object = |kind, name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    let password = json!({"name": "P", "valueFrom": {"secretKeyRef": {"name": "creds", "key": "password"}}});
    let mut install = Install {
        files: object("ConfigMap", "files"),
        creds: object("Secret", "creds"),
        workload: json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "app", "annotations": annotations},
            "spec": {"template": {"spec": {
                "containers": [{"name": "app", "env": [password], "volumeMounts": [{"name": "v", "mountPath": "/v"}]}],
                "volumes": [{"name": "v", "configMap": {"name": "files"}}],
            }}},
        }),
    };
    install.files["data"] = json!({"a": "x: 1", "b": "1"});
    install.creds["stringData"] = json!({"password": "canary", "unused": "1"});
    install
}

fn auto_with(name: &str, value: &str) -> Install {
    install(&json!({"reroll/auto": "true", name: value}))
}

fn auto() -> Install {
    auto_with("other", "")
}

/// An Argo CD component, whose `files` is argocd-cm.
fn argo_cd(profile: &str) -> Install {
    let mut install = install(&json!({"reroll/profile": profile}));
    install.files["metadata"] = json!({"name": "argocd-cm", "labels": {"app.kubernetes.io/part-of": "argocd"}});
    install
}

fn run(old: &str, new: &str, flags: &[&str]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, old).unwrap();
    programs::run(Command::new(REROLL).arg("plan").arg(file.path()).arg("-").args(flags), new)
}

impl Install {
    fn raw(&self) -> String {
        to_yaml(&[self.files.clone(), self.creds.clone(), self.workload.clone()])
    }

    fn injected(&self) -> String {
        programs::stdout(Command::new(REROLL).arg("inject"), &self.raw())
    }

    fn plan_with(&self, flags: &[&str], change: impl FnOnce(&mut Self)) -> String {
        let mut new = self.clone();
        change(&mut new);
        let output = run(&self.injected(), &new.injected(), flags);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn plan(&self, change: impl FnOnce(&mut Self)) -> String {
        self.plan_with(&[], change)
    }

    /// The plan's first line.
    fn verdict(&self, change: impl FnOnce(&mut Self)) -> String {
        self.plan(change).lines().next().unwrap().trim_start_matches("deployment/app ").to_owned()
    }

    fn set(&mut self, key: &str, value: &str) {
        self.files["data"][key] = value.into();
    }

    fn new_password(&mut self) {
        self.creds["stringData"]["password"] = "second canary".into();
    }
}

const NOTHING: &str = "Workloads: 1 unaffected.";

#[test]
fn a_plan_names_the_keys_that_changed_and_no_value() {
    let change = |new: &mut Install| {
        new.files["data"] = json!({"a": "x: 2", "c": ""});
        new.new_password();
    };
    let expected = "deployment/app restarts\n  configmap/files: a, b, c\n  secret/creds: password\n\n\
                    Workloads: 1 restarted by reroll, 0 unaffected.\n";
    assert_eq!(auto().plan(change), expected);
    let keys = json!({"configmap/files": ["a", "b", "c"], "secret/creds": ["password"]});
    let entry = json!({"namespace": null, "workload": "deployment/app", "outcome": "restart", "held": null, "keys": keys, "refresh": null, "notes": []});
    let plan: Value = serde_json::from_str(&auto().plan_with(&["--format=json"], change)).unwrap();
    assert_eq!(plan, json!({"workloads": [entry], "unaffected": 0}));
}

#[test]
fn a_key_that_is_not_watched_restarts_nothing() {
    assert_eq!(auto().verdict(|new| new.creds["stringData"]["unused"] = "2".into()), NOTHING);
    assert_eq!(auto_with("reroll/ignore", "files: b").verdict(|new| new.set("b", "2")), NOTHING);
}

#[test]
fn the_same_bytes_in_another_field_are_no_change() {
    let encoded = |new: &mut Install| {
        (new.creds["stringData"], new.creds["data"]) = (Value::Null, json!({"password": "Y2Fu\nYXJ5\n"}));
        (new.files["data"], new.files["binaryData"]) = (json!({"a": "x: 1"}), json!({"b": "MQ=="}));
    };
    assert_eq!(auto().verdict(encoded), NOTHING);
    assert_eq!(auto().verdict(|new| new.creds["data"] = json!({"password": "b3RoZXI="})), NOTHING, "stringData wins");
}

#[test]
fn a_comment_counts_only_where_the_key_is_not_compared_as_yaml() {
    assert_eq!(auto_with("reroll/yaml", "files: a").verdict(|new| new.set("a", "{x: 1} # why")), NOTHING);
    assert_eq!(auto().verdict(|new| new.set("a", "{x: 1} # why")), "restarts");
}

#[test]
fn a_changed_template_restarts_anyway_and_an_empty_field_is_no_change() {
    let annotate = |annotations: Value| {
        auto_with("reroll/suspend", "true")
            .verdict(|new| new.workload["spec"]["template"]["metadata"]["annotations"] = annotations)
    };
    assert_eq!(annotate(json!({"checksum/cm": "2"})), "restarts anyway, since its pod template changed");
    assert_eq!(annotate(json!({})), NOTHING);
}

const RESTARTS_ANYWAY: &str = "deployment/app restarts anyway, since its pod template changed\n\n\
                               Workloads: 1 restarted anyway, 0 unaffected.\n";

#[test]
fn a_generated_name_restarts_anyway_with_no_guess_at_the_old_content() {
    for optional in [false, true] {
        let mut old = auto();
        old.workload["spec"]["template"]["spec"]["volumes"][0]["configMap"]["optional"] = optional.into();
        let plan = old.plan(|new| {
            new.files["metadata"]["name"] = "files-5k7c9".into();
            new.workload["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"] = "files-5k7c9".into();
        });
        assert_eq!(plan, RESTARTS_ANYWAY, "optional: {optional}");
    }
}

#[test]
fn suspend_and_pause_hold_a_restart() {
    assert_eq!(auto_with("reroll/suspend", "true").verdict(Install::new_password), "is held (suspended)");
    let mut paused = auto();
    paused.workload["spec"]["paused"] = true.into();
    assert_eq!(paused.verdict(Install::new_password), "is held (paused)");
}

#[test]
fn a_closed_window_holds_a_restart_and_says_until_when() {
    let at = |time| auto_with("reroll/window", "22:00-06:00 UTC").plan_with(&["--at", time], Install::new_password);
    assert!(at("2030-01-31T12:00:00Z").contains("next opens at 2030-01-31T22:00:00Z"));
    assert!(at("2030-01-31T23:00:00Z").starts_with("deployment/app restarts\n"));
}

#[test]
fn a_missing_source_or_key_holds_unless_it_is_optional() {
    assert_eq!(auto().verdict(|new| new.files = Value::Null), "is held (source_missing)");
    assert!(auto().plan(|new| new.creds["stringData"] = json!({})).contains("lacks the key password"));
    let mut optional = auto();
    optional.workload["spec"]["template"]["spec"]["volumes"][0]["configMap"]["optional"] = true.into();
    assert_eq!(optional.verdict(|new| new.files = Value::Null), "restarts");
    assert_eq!(
        argo_cd("argocd-application-controller").verdict(|new| {
            new.files = Value::Null;
            new.new_password();
        }),
        "is held (source_missing)"
    );
}

#[test]
fn a_source_that_neither_side_has_is_taken_to_be_managed_elsewhere() {
    let mut external = auto();
    external.creds = Value::Null;
    assert_eq!(external.verdict(|new| new.set("b", "2")), "restarts");
    assert!(external.plan(|new| new.creds = auto().creds).contains("its old content is unknown"));
}

#[test]
fn only_a_new_error_in_argocd_cm_holds_and_only_whom_it_stops() {
    let breaking = |key: &'static str| {
        move |new: &mut Install| {
            new.set(key, "connectors: none");
            new.new_password();
        }
    };
    let mut controller = argo_cd("argocd-application-controller");
    assert_eq!(controller.verdict(breaking("resource.exclusions")), "is held (config_invalid)");
    controller.set("url", "https://cd.example");
    assert_eq!(controller.verdict(breaking("dex.config")), "restarts");
    let server = Install { workload: argo_cd("argocd-server").workload, ..controller.clone() };
    assert_eq!(server.verdict(breaking("dex.config")), "is held (config_invalid)");
    controller.set("resource.exclusions", "- [");
    assert_eq!(controller.verdict(Install::new_password), "restarts");
}

#[test]
fn a_plan_says_which_applications_would_be_refreshed() {
    const HEALTH: &str = "resource.customizations.health.example.com_Widget";
    let mut controller = argo_cd("argocd-application-controller");
    controller.workload["spec"]["template"]["spec"] = json!({"containers": [{"name": "app"}]});
    controller.creds["metadata"]["name"] = "argocd-secret".into();
    let annotated = |name: &str, value: &str| {
        let mut install = controller.clone();
        install.workload["metadata"]["annotations"][name] = value.into();
        install
    };
    let edit = |new: &mut Install| new.set(HEALTH, "return {}");
    let refreshes = "refreshes Applications: those that manage example.com/Widget";

    let plan = controller.plan(edit);
    assert!(
        plan.starts_with(&format!("deployment/app restarts\n  configmap/argocd-cm: {HEALTH}\n  {refreshes}\n")),
        "{plan}"
    );
    assert!(!annotated("reroll/refresh", "false").plan(edit).contains("refresh"));
    assert!(annotated("reroll/suspend", "true").plan(edit).contains("once nothing holds the refresh"));

    let mut refreshing = annotated("reroll/action", "refresh");
    assert_eq!(refreshing.verdict(edit), "restarts", "a core install");
    refreshing.creds["stringData"]["server.secretkey"] = "key".into();
    assert_eq!(refreshing.verdict(edit), "refreshes Applications, and does not restart");

    let plan = controller.plan_with(&["--format", "json"], |new| new.set("kustomize.buildOptions", "--enable-helm"));
    let entry = &serde_json::from_str::<Value>(&plan).unwrap()["workloads"][0];
    assert_eq!(entry["outcome"], "refresh");
    assert_eq!(entry["refresh"]["applications"], "those that use Kustomize, with a hard refresh");
    assert_eq!(entry["refresh"]["keys"], json!(["kustomize.buildOptions"]));
}

#[test]
fn a_restart_into_a_broken_argocd_cm_that_reroll_cannot_hold_is_called_out() {
    let plan = argo_cd("argocd-application-controller").plan(|new| {
        new.set("resource.exclusions", "- [");
        new.workload["spec"]["template"]["metadata"] = json!({"annotations": {"checksum/cm": "2"}});
    });
    assert!(plan.contains("new error: resource.exclusions") && plan.contains("cannot hold this restart"), "{plan}");
}

#[test]
fn an_in_place_action_reloads_files_and_restarts_for_the_rest() {
    let mut http = install(&json!({"reroll/auto": "true", "reroll/action": "http", "reroll/url": "http://localhost/"}));
    assert_eq!(http.verdict(|new| new.set("b", "2")), "reloads in place");
    assert_eq!(http.verdict(Install::new_password), "restarts");
    http.workload["spec"]["template"]["spec"]["volumes"][0]["configMap"]["defaultMode"] = 0o400.into();
    assert!(http.plan(|new| new.set("b", "2")).contains("a file that the sidecar cannot read"));
}

#[test]
fn action_report_is_shown_as_such() {
    assert_eq!(auto_with("reroll/action", "report").verdict(Install::new_password), "only reports the change");
}

#[test]
fn reloaders_patterns_and_marks_count() {
    let by_pattern = install(&json!({"secret.reloader.stakater.com/reload": "cr.*"}));
    assert_eq!(by_pattern.verdict(Install::new_password), "restarts");
    let ignored = |new: &mut Install| {
        new.new_password();
        new.creds["metadata"]["annotations"] = json!({"reloader.stakater.com/ignore": "true"});
    };
    assert_eq!(by_pattern.verdict(ignored), NOTHING);
}

#[test]
fn a_source_counts_only_in_the_workloads_namespace() {
    let mut apart = auto();
    apart.workload["metadata"]["namespace"] = "here".into();
    apart.creds["metadata"]["namespace"] = "there".into();
    assert_eq!(apart.verdict(Install::new_password), NOTHING);
    assert_eq!(apart.verdict(|new| new.set("b", "2")), "in here restarts");
}

#[test]
fn a_mistyped_setting_leaves_the_old_ones_in_force_and_a_missing_sidecar_is_noted() {
    let mut new = auto_with("reroll/suspned", "false");
    new.new_password();
    let plan = String::from_utf8(run(&auto_with("reroll/suspend", "true").raw(), &new.raw(), &[]).stdout).unwrap();
    for part in ["is held (suspended)", "did you mean \"reroll/suspend\"", "no sidecar in these manifests"] {
        assert!(plan.contains(part), "{plan}");
    }
}

#[test]
fn suspend_holds_beside_a_broken_setting_as_it_does_in_the_sidecar() {
    let mut new = install(&json!({"reroll/auto": "true", "reroll/suspend": "true", "reroll/debounce": "1 s"}));
    new.new_password();
    let plan = String::from_utf8(run(&auto().raw(), &new.raw(), &[]).stdout).unwrap();
    assert!(plan.starts_with("deployment/app is held (suspended)"), "{plan}");
}

#[test]
fn a_reload_serves_only_the_container_that_it_reaches() {
    let plan = |containers: &str| {
        let settings =
            json!({"reroll/action": "http", "reroll/url": "http://localhost:1", "reroll/containers": containers});
        let mut install = install(&settings);
        install.workload["metadata"]["annotations"]["reroll/watch"] = "files".into();
        let pod = &mut install.workload["spec"]["template"]["spec"];
        pod["containers"].as_array_mut().unwrap().push(json!({"name": "web", "ports": [{"containerPort": 1}]}));
        install.plan(|new| new.set("b", "2"))
    };
    let out_of_reach = plan("");
    assert!(out_of_reach.starts_with("deployment/app restarts"), "{out_of_reach}");
    assert!(out_of_reach.contains("does not reach the container app"), "{out_of_reach}");
    let own = plan("app: {action: http, url: 'http://localhost:2/r', method: PUT}");
    assert!(
        own.contains("reloads in place") && own.contains("PUT to http://localhost:2/r in the container app"),
        "{own}"
    );
    assert!(!own.contains("localhost:1"), "{own}");
}

#[test]
fn a_key_that_a_later_variable_overrides_restarts_nothing() {
    let mut install = auto();
    let variables = install.workload.pointer_mut("/spec/template/spec/containers/0/env").unwrap();
    variables.as_array_mut().unwrap().push(json!({"name": "P", "value": "fixed"}));
    assert_eq!(install.verdict(Install::new_password), NOTHING);
}

#[test]
fn a_key_under_a_file_key_ref_stays_watched_only_if_that_is_optional() {
    let verdict = |optional: Value| {
        let mut install = auto();
        let file_key = json!({"volumeName": "env", "path": "app.env", "key": "P", "optional": optional});
        let container = &mut install.workload["spec"]["template"]["spec"]["containers"][0];
        container["envFrom"] = json!([{"secretRef": {"name": "creds"}}]);
        container["env"] = json!([{"name": "password", "valueFrom": {"fileKeyRef": file_key}}]);
        install.verdict(Install::new_password)
    };
    assert_eq!([json!(true), json!(false), Value::Null].map(verdict), ["restarts", NOTHING, NOTHING]);
}

#[test]
fn new_and_removed_workloads_are_listed() {
    let plan = auto().plan(|new| new.workload["metadata"]["name"] = "next".into());
    assert_eq!(
        plan,
        "deployment/next is new\n\ndeployment/app is removed\n\nWorkloads: 1 new, 1 removed, 0 unaffected.\n"
    );
}

#[test]
fn bad_input_is_refused_with_its_line_and_without_its_value() {
    let refusal = |new: &str| {
        let output = run(&auto().raw(), new, &[]);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        String::from_utf8(output.stderr).unwrap()
    };
    let plain = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata:\n  key: my canary\n";
    assert_eq!(refusal(plain), "error: <stdin>:5: secret/s: data: key is not base64; plain text goes in stringData\n");
    assert!(refusal("kind: configmap\n").contains("write ConfigMap"));
    assert!(refusal("Error: the render failed\n").contains("NEW (-) holds no manifests"));
}

#[test]
#[ignore = "reads ../shared: run scripts/test"]
fn shared_plans_for_the_stock_installs_match_what_their_pods_do() {
    for file in ["namespace-install.yaml", "chart-rendered.yaml"] {
        let stock = std::fs::read_to_string(format!("{}/../shared/argocd/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let old = programs::inject(&programs::from_yaml(&stock), &["--profile=argocd".to_owned()]);
        let restarts = |source: &str, key: &str| {
            let mut new = old.clone();
            let is_it = |object: &&mut Value| object["kind"] == "ConfigMap" && object["metadata"]["name"] == source;
            new.iter_mut().find(is_it).unwrap()["data"][key] = "7m".into();
            let plan = String::from_utf8(run(&to_yaml(&old), &to_yaml(&new), &[]).stdout).unwrap();
            let lines = plan.lines().filter(|line| line.ends_with(" restarts"));
            lines.map(|line| line.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let controller = "statefulset/argocd-application-controller";
        assert_eq!(restarts("argocd-cm", "resource.customizations.health.Pod"), [controller]);
        assert_eq!(restarts("argocd-cm", "timeout.reconciliation"), ["deployment/argocd-repo-server", controller]);
        assert_eq!(restarts("argocd-cmd-params-cm", "server.insecure"), ["deployment/argocd-server"]);
        assert_eq!(restarts("argocd-cm", "accounts.alice"), [""; 0]);
    }
}

#[test]
fn a_change_that_takes_turns_is_planned_as_if_it_had_its_turn() {
    let plan = auto_with("reroll/group", "shop").plan(Install::new_password);
    assert!(plan.starts_with("deployment/app restarts") && plan.contains("in its turn in the group shop"), "{plan}");

    let reloaded = json!({
        "reroll/auto": "true", "reroll/action": "http", "reroll/url": "http://localhost/", "reroll/max-parallel": "25%",
    });
    let plan = install(&reloaded).plan(|new| new.set("b", "2"));
    assert!(plan.starts_with("deployment/app reloads") && plan.contains("25% of the replicas at a time"), "{plan}");
}

#[test]
fn plan_and_check_agree_on_a_key_that_no_longer_parses() {
    let mut old = auto_with("reroll/validate", "files: *.yaml; secret/creds: *.json");
    old.set("app.yaml", "x: 1\n");
    old.creds["stringData"]["db.json"] = "{}".into();
    let judged = |change: fn(&mut Install)| {
        let mut new = old.clone();
        change(&mut new);
        let checked = programs::run(Command::new(REROLL).args(["check", "-"]), &new.injected());
        (old.plan(change), checked.status.code(), String::from_utf8(checked.stdout).unwrap())
    };

    let (plan, code, _) = judged(|new| new.set("app.yaml", "x: 2\n"));
    assert!(plan.starts_with("deployment/app restarts") && code == Some(0), "{plan}");

    let (plan, code, check) = judged(|new| new.set("app.yaml", "x: 1\ny: 2\n  z: 3\n"));
    assert!(plan.contains("is held") && plan.contains("app.yaml, line 3: it is not valid YAML"), "{plan}");
    assert!(code == Some(1) && check.contains("app.yaml") && check.contains("not valid YAML"), "{check}");

    let mut always_broken = old.clone();
    always_broken.set("app.yaml", "[");
    assert_eq!(always_broken.verdict(Install::new_password), "restarts");

    let (plan, code, check) = judged(|new| {
        new.new_password();
        new.creds["stringData"]["db.json"] = "{canary".into();
    });
    assert!(plan.contains("is held") && plan.contains("db.json, line 1: it is not valid JSON"), "{plan}");
    assert!(code == Some(1) && !(plan + &check).contains("canary"), "{check}");
}
