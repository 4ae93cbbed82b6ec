//! The gate as `plan` and `check` show it: which settings hold which of Argo CD's components.
#![cfg(test)]

mod common;
#[path = "common/start_up_cases.rs"]
#[allow(dead_code, reason = "the cluster tests use the rest")]
mod start_up_cases;

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use common::reroll;
use serde::Deserialize;
use serde_json::{Value, json};
use start_up_cases::{COMPONENTS, Case, cases};

const ARGOCD_CM: &str = "configmap/argocd-cm";
const PARAMS: &str = "configmap/argocd-cmd-params-cm";
const RBAC: &str = "configmap/argocd-rbac-cm";
const SECRET: &str = "secret/argocd-secret";
const NOBODY: [&str; 0] = [];

/// The key, the component and the variable of each parameter that arrives by env.
fn parameters() -> impl Iterator<Item = [&'static str; 3]> {
    let lines = include_str!("../src/argocd/lint/params/table.txt").lines().filter(|line| !line.starts_with('#'));
    let rows = lines.map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.map(|row| [row[0], row[1], row[4]]).filter(|[.., variable]| *variable != "-")
}

fn variable(name: &str, config_map: &str, key: &str) -> Value {
    json!({"name": name, "valueFrom": {"configMapKeyRef": {"name": config_map, "key": key, "optional": true}}})
}

/// All seven components, each named after its label. They all also take a key of the ConfigMap `other`.
#[derive(Clone)]
struct Install(Vec<Value>);

impl Install {
    fn new() -> Self {
        let mut install = Self(Vec::new());
        for (_, component) in COMPONENTS {
            let own = parameters().filter(|row| row[1] == component);
            let env = own.map(|[key, _, name]| variable(name, "argocd-cmd-params-cm", key));
            let env: Vec<Value> = env.chain([variable("OTHER", "other", "key")]).collect();
            let labels = json!({"app.kubernetes.io/component": component});
            install.0.push(json!({
                "apiVersion": "apps/v1", "kind": "Deployment",
                "metadata": {"name": component, "labels": labels, "annotations": {"reroll/profile": "argocd"}},
                "spec": {"template": {"spec": {"containers": [{"name": "main", "image": "argocd:latest", "env": env}]}}},
            }));
        }
        for source in [ARGOCD_CM, PARAMS, RBAC] {
            install.source(source);
        }
        install.set(SECRET, "server.secretkey", Some("key"));
        install
    }

    fn source(&mut self, source: &str) -> &mut Value {
        let (kind, name) = source.split_once('/').unwrap();
        if !self.0.iter().any(|object| object["metadata"]["name"] == name) {
            let metadata = json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
            let kind = if kind == "secret" { "Secret" } else { "ConfigMap" };
            self.0.push(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {}}));
        }
        self.named(name)
    }

    fn named(&mut self, name: &str) -> &mut Value {
        self.0.iter_mut().find(|object| object["metadata"]["name"] == name).unwrap()
    }

    fn container(&mut self, component: &str) -> &mut Value {
        &mut self.named(component)["spec"]["template"]["spec"]["containers"][0]
    }

    fn set(&mut self, source: &str, key: &str, value: Option<&str>) {
        let data = self.source(source)["data"].as_object_mut().unwrap();
        match value {
            Some(value) if source.starts_with("secret/") => {
                data.insert(key.into(), BASE64_STANDARD.encode(value).into())
            }
            Some(value) => data.insert(key.into(), value.into()),
            None => data.remove(key),
        };
    }

    fn with(&self, source: &str, key: &str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.set(source, key, Some(value));
        changed
    }

    fn with_case(&self, case: &Case) -> Self {
        let mut changed = self.clone();
        for (source, key, value) in case.edits() {
            changed.set(source, key, value);
        }
        if case.unlabelled {
            changed.source(ARGOCD_CM)["metadata"]["labels"] = json!({});
        }
        changed
    }

    fn without(&self, name: &str) -> Self {
        Self(self.0.iter().filter(|object| object["metadata"]["name"] != name).cloned().collect())
    }

    fn text(&self) -> String {
        json!({"apiVersion": "v1", "kind": "List", "items": self.0}).to_string()
    }

    /// The components that are held, when the change comes with another that restarts all of them.
    fn held_by(&self, new: &Self) -> Vec<&'static str> {
        let [old, new] = [(self, "1"), (new, "2")].map(|(it, value)| it.with("configmap/other", "key", value).text());
        let plan = plan(&old, &new);
        let outcome = |component: &str| {
            let mut entries = plan["workloads"].as_array().unwrap().iter();
            let outcome = &entries.find(|it| it["workload"] == format!("deployment/{component}")).unwrap()["outcome"];
            assert!(outcome == "held" || outcome == "restart", "{plan}");
            outcome.clone()
        };
        COMPONENTS.iter().map(|(_, label)| *label).filter(|label| outcome(label) == "held").collect()
    }

    /// The findings about Argo CD's settings.
    fn check(&self) -> Vec<Value> {
        let mut found = findings(&self.text());
        found.retain(|finding| finding["key"] != "reroll/profile");
        found
    }
}

fn plan(old: &str, new: &str) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, old).unwrap();
    let run = reroll(&["plan", "--format=json", file.path().to_str().unwrap(), "-"], new);
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"))
}

fn findings(input: &str) -> Vec<Value> {
    let run = reroll(&["check", "--format=json", "-"], input);
    let output: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    output["findings"].as_array().unwrap().clone()
}

/// Each finding as `severity key`.
fn brief(findings: &[Value]) -> Vec<String> {
    findings.iter().map(|found| format!("{} {}", found["severity"], found["key"]).replace('"', "")).collect()
}

#[test]
fn plan_holds_exactly_the_components_that_would_not_start() {
    let old = Install::new();
    for case in cases() {
        assert_eq!(old.held_by(&old.with_case(&case)), case.stopped(), "{}", case.title());
    }
}

#[test]
fn check_gives_an_error_exactly_where_a_component_would_not_start() {
    for case in cases() {
        // The server writes this key, so a manifest rightly lacks it.
        let is_usual = case.edits().contains(&(SECRET, "server.secretkey", None));
        let found = Install::new().with_case(&case).check();
        let has_error = found.iter().any(|finding| finding["severity"] == "error");
        assert_eq!(has_error, !case.stopped().is_empty() && !is_usual, "{}: {found:#?}", case.title());
    }
}

#[test]
fn the_reported_cases_are_found_and_hold_the_server() {
    let policy = include_str!("data/argo-cd-2992.yaml");
    let level = include_str!("data/argo-helm-3223.yaml");
    for (new, old, line) in [
        (policy, policy.replace("auditors role", "auditors, role").replace("level: debug", "level: info"), 11),
        (level, level.replace(r#"'"warn"'"#, "info"), 15),
    ] {
        let errors: Vec<Value> = findings(new).into_iter().filter(|found| found["severity"] == "error").collect();
        assert_eq!(errors.iter().map(|found| &found["line"]).collect::<Vec<_>>(), [line]);
        assert_eq!(plan(&old, new)["workloads"][0]["held"], "config_invalid");
        assert_eq!(plan(new, &old)["workloads"][0]["outcome"], "restart");
    }
}

#[test]
fn a_parameter_that_the_pod_overrides_or_does_not_take_holds_nothing() {
    let changes: [fn(&mut Value); 3] = [
        |container| container["args"] = json!(["--redis-compress", "none"]),
        |container| {
            container["env"].as_array_mut().unwrap().push(json!({"name": "REDIS_COMPRESSION", "value": "none"}));
        },
        |container| container["env"].as_array_mut().unwrap().retain(|it| it["name"] != "REDIS_COMPRESSION"),
    ];
    for change in changes {
        let mut old = Install::new();
        change(old.container("server"));
        let broken = |install: &Install| install.with(PARAMS, "redis.compression", "zip");
        assert_eq!(old.held_by(&broken(&old)), ["application-controller", "repo-server"]);
        assert_eq!(brief(&broken(&old).check()), ["error redis.compression"]);

        change(old.container("application-controller"));
        change(old.container("repo-server"));
        assert_eq!(brief(&broken(&old).check()), ["warning redis.compression"]);
    }
}

#[test]
fn a_flag_that_mends_a_combination_lifts_its_error() {
    let mut old = Install::new();
    old.container("applicationset-controller")["args"] = json!(["--enable-scm-providers=false"]);
    old.container("server")["args"] = json!(["--tlsminversion=1.3"]);
    let new = old.with(PARAMS, "applicationsetcontroller.namespaces", "a").with(PARAMS, "server.tls.ciphers", "x");
    assert_eq!(old.held_by(&new), NOBODY);
}

#[test]
fn what_an_older_version_accepts_holds_only_newer_ones() {
    for (image, expected) in [("argocd:v3.4.4", &NOBODY[..]), ("argocd:v3.5.1", &["repo-server"])] {
        let mut old = Install::new();
        old.container("repo-server")["image"] = image.into();
        assert_eq!(old.held_by(&old.with(PARAMS, "reposerver.disable.tls", "true")), expected);
    }
}

#[test]
fn an_error_that_the_pods_run_with_holds_nothing_but_another_in_the_same_key_does() {
    let old = Install::new().with(RBAC, "policy.csv", "g, a").with(PARAMS, "controller.log.level", "verbose");
    assert_eq!(old.held_by(&old.with(RBAC, "policy.csv", "# moved\ng, a")), NOBODY);
    assert_eq!(old.held_by(&old.with(RBAC, "policy.csv", "g, a\ng, b")), ["server"]);
}

#[test]
fn an_old_mistake_holds_once_another_source_makes_the_server_read_it() {
    let old = Install::new().with(SECRET, "accounts.bo.passwordMtime", "soon");
    assert_eq!(old.held_by(&old.with(ARGOCD_CM, "accounts.bo", "login")), ["server"]);
}

#[test]
fn a_missing_source_holds_only_those_that_cannot_start_without_it() {
    let old = Install::new();
    assert_eq!(old.held_by(&old.without("argocd-rbac-cm").without("argocd-cmd-params-cm")), NOBODY);
    assert_eq!(old.held_by(&old.without("argocd-cm")), ["application-controller", "server", "dex-server"]);
    assert_eq!(old.without("argocd-rbac-cm").held_by(&old.with(RBAC, "scopes", "a")), ["server"]);
}

#[test]
fn a_source_that_is_only_checked_restarts_nothing() {
    let old = Install::new();
    let new = old.with(RBAC, "policy.csv", "g, a, role:b").with(SECRET, "admin.tokens", "[]");
    assert_eq!(plan(&old.text(), &new.text())["unaffected"], 7);
}

#[test]
fn errors_for_one_component_do_not_crowd_out_those_for_another() {
    let old = Install::new();
    let new = old.with(ARGOCD_CM, "resource.exclusions", &"- a\n".repeat(500)).with(ARGOCD_CM, "url", "https://a b");
    assert_eq!(old.held_by(&new), ["application-controller", "server"]);
}

#[test]
fn a_role_grants_only_the_sources_that_can_stop_its_component() {
    let injected = reroll(&["inject"], Install::new().text()).stdout;
    let objects = documents(&injected);
    let granted = |name: &str| -> Vec<&str> {
        let grants = |component: &&str| {
            let is_role = |it: &&Value| it["kind"] == "Role" && it["metadata"]["name"] == format!("{component}-reroll");
            objects.iter().find(is_role).unwrap()["rules"].to_string().contains(&format!("\"{name}\""))
        };
        COMPONENTS.iter().map(|(_, label)| *label).filter(grants).collect()
    };
    assert_eq!(granted("argocd-rbac-cm"), ["server"]);
    assert_eq!(granted("argocd-server-tls"), ["server", "dex-server"]);
    assert_eq!(granted("argocd-cm"), ["application-controller", "server", "dex-server"]);
    assert!(!granted("argocd-secret").iter().any(|it| ["repo-server", "commit-server"].contains(it)));
}

/// With lists flattened.
fn documents(yaml: &str) -> Vec<Value> {
    let all = serde_yaml::Deserializer::from_str(yaml).map(|document| Value::deserialize(document).unwrap());
    all.flat_map(|it| it["items"].as_array().cloned().unwrap_or_else(|| vec![it.clone()])).collect()
}

#[test]
fn a_secret_is_read_from_both_fields_and_is_never_quoted() {
    let keys = ["admin.tokens", "accounts.bo.passwordMtime", "tls.crt", "tls.key"];
    let old = Install::new().with(ARGOCD_CM, "accounts.bo", "login");
    let encoded = keys.iter().fold(old.clone(), |install, key| install.with(SECRET, key, "canary"));
    let mut plain = old.with(SECRET, "admin.tokens", "[]");
    plain.source(SECRET)["stringData"] = keys.map(|key| (key, "canary")).into_iter().collect();
    for new in [encoded, plain] {
        let found = new.check();
        assert_eq!(brief(&found), ["error accounts.bo.passwordMtime", "error admin.tokens", "error tls.crt"]);
        let said = format!("{found:?} {}", plan(&old.text(), &new.text()));
        assert!(said.contains("has a new error") && !said.contains("canary") && !said.contains("Y2FuYXJ5"), "{said}");
    }
}

#[test]
fn a_parameter_of_the_wrong_type_gets_a_warning_that_the_default_applies() {
    let severities = |key, values: &[&str]| -> Vec<usize> {
        let count = |value: &&str| {
            let found = Install::new().with(PARAMS, key, value).check();
            assert!(found.iter().all(|it| it["severity"] == "warning" && it["effect"].to_string().contains("default")));
            found.len()
        };
        values.iter().map(count).collect()
    };
    assert_eq!(severities("server.insecure", &["yes", "1", "TRUE", ""]), [1, 1, 0, 0]);
    assert_eq!(severities("controller.status.processors", &["1e+06", "-1", "20 ", "+20"]), [1, 1, 1, 0]);
    assert_eq!(
        severities("controller.app.state.cache.expiration", &["60", "1d", "1h 2m", "1.5h3ms", "0"]),
        [1, 1, 1, 0, 0]
    );
    assert_eq!(severities("reposerver.repo.cache.expiration", &["1.5d", "7d"]), [1, 0]);
    assert_eq!(severities("otlp.sample.ratio", &["50%", "2", ".5"]), [1, 1, 0]);
    assert_eq!(severities("otlp.headers", &["a=b==", "a=1,a=2", "a=1, b=2"]), [1, 1, 0]);
    assert_eq!(severities("controller.sharding.algorithm", &["roundrobin", "round-robin"]), [1, 0]);
    for key in ["server.metrics.listen.address", "reposerver.metrics.listen.address"] {
        assert_eq!(severities(key, &["127.0.0.1", "0.0.0.0"]), [1, 0]);
    }
}

#[test]
fn the_charts_values_are_checked_as_it_renders_them() {
    for (values, expected) in [
        ("configs: {params: {controller.log.level: verbose}}", &["error controller.log.level"][..]),
        ("configs: {params: {server.insecure: true, server.tls.minversion: 1.3, redis.db: 1}}", &[]),
        ("configs: {params: {server.tls.minversion: 1.0}}", &["error server.tls.minversion"]),
        ("{global: {logging: {level: verbose}}, repoServer: {}}", &["error level"]),
        ("{global: {domain: 'a.example:x'}, repoServer: {}}", &["error domain"]),
        ("{dex: {logLevel: verbose}, repoServer: {}}", &["error logLevel"]),
        ("{dex: {logLevel: info}, configs: {params: {dexserver.log.level: verbose}}}", &[]),
        ("configs: {cm: {resource.customizations.ignoreResourceUpdates.all: null}}", &[]),
        (
            "configs: {cm: {resource.customizations.ignoreResourceUpdates.Pod: null}}",
            &["error resource.customizations.ignoreResourceUpdates.Pod"],
        ),
        ("configs: {params: {application.namespaces: [a, b]}}", &["warning application.namespaces"]),
        ("configs: {params: {server.basehref: null}}", &["warning server.basehref"]),
        ("configs: {params: {server.k8s.client.qps: 100}}", &["warning server.k8s.client.qps"]),
        ("configs: {params: {server.k8s.client.qps: 0.4}}", &["warning server.k8s.client.qps"; 2]),
        (
            "{configs: {params: {server.k8s.client.qps: 0.4}}, server: {env: [{valueFrom: {configMapKeyRef: {key: server.k8s.client.qps}}}]}}",
            &["error server.k8s.client.qps"],
        ),
        ("configs: {params: {server.dex.server.strict.tls: true}}", &["note server.dex.server.strict.tls"]),
        ("configs: {cm: {repositories: '[]'}}", &["warning repositories"]),
        ("{configs: {cm: {repositories: '[]'}}, global: {image: {tag: v2.14.5}}}", &[]),
        ("configs: {rbac: {policy.csv: 'p, a, applications, get, *, Deny'}}", &["warning policy.csv"]),
        ("configs: {rbac: {policy.csv: 'p, a, application, get, *, deny'}}", &["warning policy.csv"]),
        ("configs: {rbac: {policy.csv: 'p, a, application*, get, *, deny'}}", &[]),
        ("configs: {params: {redis.db: 1000000}}", &["warning redis.db"]),
        ("configs: {params: {create: false, server.log.level: x}}", &["note create"]),
        ("{configs: {cm: {}}, global: {logging: {level: verbose}}}", &["error level"]),
        (
            "{configs: {params: {server.log.level: x}}, server: {extraArgs: [--loglevel=info]}}",
            &["warning server.log.level"],
        ),
        ("configs: {params: {reposerver.disable.tls: true}}", &["warning reposerver.disable.tls"]),
        ("configs: {rbac: {policy.csv: 'g, a role:b'}}", &["error policy.csv"]),
        ("configs: {rbac: {create: true, scopes: [groups]}}", &["error scopes"]),
        ("configs: {secret: {extra: {admin.tokens: x}}}", &["error admin.tokens"]),
        ("configs: {secret: {extra: {tls.crt: x, tls.key: x}}}", &["warning tls.crt"]),
    ] {
        assert_eq!(brief(&findings(values)), expected, "{values}");
    }
}

#[test]
fn values_are_found_in_every_form_of_an_application_and_only_for_this_chart() {
    let application = |spec: &str| findings(&format!("kind: Application\nmetadata: {{name: a}}\nspec:\n{spec}"));
    let as_text =
        "  source:\n    chart: argo-cd\n    helm:\n      values: |\n        ---\n        dex:\n          logLevel: x\n";
    let found = application(as_text);
    assert_eq!((brief(&found), &found[0]["line"]), (vec!["error logLevel".to_owned()], &json!(10)));

    let values = "helm: {valuesObject: {configs: {rbac: {scopes: a}}}}";
    assert_eq!(
        brief(&application(&format!("  sources: [{{ref: a}}, {{chart: argo-cd, {values}}}]"))),
        ["error scopes"]
    );
    assert_eq!(brief(&application(&format!("  source: {{chart: argo-cd, {values}}}"))), ["error scopes"]);
    let other = application(&format!("  source: {{chart: other, {values}}}"));
    assert!(other.len() == 1 && other[0]["effect"] == "nothing was checked", "{other:?}");
}

#[test]
fn a_value_that_a_tool_replaces_on_the_way_is_no_error() {
    let release = "{kind: HelmRelease, spec: {values: {configs: {params: {server.log.level: '${LEVEL}'}}}}}";
    assert_eq!(brief(&findings(release)), ["note server.log.level"]);
    let with = |source, key, value| brief(&Install::new().with(source, key, value).check());
    assert_eq!(with(ARGOCD_CM, "url", "<path:kv/argo#url>"), ["note url"]);
    assert_eq!(with(SECRET, "admin.tokens", "ENC[AES256_GCM,data:a]"), ["note admin.tokens"]);
    assert_eq!(with(PARAMS, "server.log.level", "${LEVEL}"), ["error server.log.level"]);
}

#[test]
fn check_reads_every_file_of_a_mounted_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("..data")).unwrap();
    std::fs::write(folder.path().join("a.yaml"), "configs: {rbac: {scopes: a}}").unwrap();
    std::fs::write(folder.path().join("b.yml"), "configs: {params: {redis.compression: a}}").unwrap();
    std::fs::write(folder.path().join("README"), "[").unwrap();
    let run = reroll(&["check", folder.path().to_str().unwrap()], "");
    assert!(run.code == Some(1) && run.stdout.contains(": 2 errors"), "{run:?}");
    let empty = reroll(&["check", folder.path().join("..data").to_str().unwrap()], "configs: {cm: {}}");
    assert!(empty.code == Some(2) && empty.stderr.contains("no files"), "{empty:?}");
}

#[test]
#[ignore = "reads ../shared"]
fn shared_the_table_of_parameters_has_each_variable_of_the_stock_installs() {
    let table: BTreeSet<[&str; 3]> = parameters().collect();
    for name in ["namespace-install.yaml", "chart-rendered.yaml"] {
        let text = std::fs::read_to_string(format!("{}/../shared/argocd/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut count = 0;
        for object in documents(&text) {
            let env = object["spec"]["template"]["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
            for variable in env.filter(|it| it["valueFrom"]["configMapKeyRef"]["name"] == "argocd-cmd-params-cm") {
                let component = &object["metadata"]["labels"]["app.kubernetes.io/component"];
                let row = [&variable["valueFrom"]["configMapKeyRef"]["key"], component, &variable["name"]];
                assert!(table.contains(&row.map(|it| it.as_str().unwrap())), "{name}: {row:?}");
                count += 1;
            }
        }
        assert!(count > 150, "{name} has only {count}");
    }
}
