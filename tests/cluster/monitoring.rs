//! The alerts and the dashboard of manifests/monitoring, in a real Prometheus that scrapes real sidecars.
//! For the controller, promtool runs the alerts on the series of its real metrics page.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;

use jiff::Timestamp;
use regex::Regex;

use crate::harness::{
    App, Controller, Folder, Namespace, Pod, Spec, Value, config_map, ensure, items, json, programs, text, until,
};

const ALERTS: &str = include_str!("../../manifests/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../../manifests/monitoring/dashboard.json");
const POD_MONITOR: &str = include_str!("../../manifests/monitoring/pod-monitor.yaml");

/// Debian builds Prometheus without Kubernetes discovery. So the test lists the pods in a file, with the labels that
/// discovery would give them. From there on, the rules of pod-monitor.yaml apply.
struct Prometheus {
    app: App,
    folder: Folder,
}

impl Prometheus {
    fn start() -> Self {
        let endpoint = programs::from_yaml(POD_MONITOR)[0]["spec"]["podMetricsEndpoints"][0].to_string();
        let endpoint = endpoint.replace("sourceLabels", "source_labels").replace("targetLabel", "target_label");
        let job = json!({
            "job_name": "reroll",
            "file_sd_configs": [{"files": ["/data/targets.json"], "refresh_interval": "1s"}],
            "relabel_configs": serde_json::from_str::<Value>(&endpoint).unwrap()["relabelings"],
        });
        let global = json!({"scrape_interval": "2s", "evaluation_interval": "2s"});
        let folder = Folder::new();
        folder.write("rules", &programs::from_yaml(ALERTS)[0]["spec"].to_string());
        folder
            .write("config", &json!({"global": global, "rule_files": ["rules"], "scrape_configs": [job]}).to_string());
        // The long lookback lets a query ask what would hold later, if nothing changed.
        let command =
            ["prometheus", "--config.file=/data/config", "--storage.tsdb.path=/tmp", "--query.lookback-delta=1h"];
        let container =
            json!({"image": "prometheus:test", "command": command, "resources": {"requests": {"cpu": "100m"}}});
        let app =
            Spec::shaped("deployment").unannotated().without_sidecar().folder(&folder).container(container).prepare();
        app.install();
        Self { app, folder }
    }

    fn discover(&self, apps: &[&App]) {
        let targets: Vec<Value> = apps.iter().flat_map(|app| app.pods()).filter_map(|pod| target(&pod)).collect();
        self.folder.replace("targets.json", &json!(targets).to_string());
    }

    fn get(&self, path: &str) -> Result<Value, String> {
        let reply = self.app.pod().http_get(9090, &format!("/api/v1/{path}"))?;
        Ok(serde_json::from_str::<Value>(&reply).unwrap()["data"].take())
    }

    /// Each series' value, by its label values in the order of their names. No series at all is an error.
    fn query(&self, query: &str, seconds_from_now: i64) -> Result<BTreeMap<String, f64>, String> {
        let mut path = format!("query?time={}&query=", Timestamp::now().as_second() + seconds_from_now);
        query.bytes().for_each(|byte| write!(path, "%{byte:02x}").unwrap());
        let data = self.get(&path)?;
        ensure(!items(&data["result"]).is_empty(), format!("{query} gives no data"))?;
        let sample = |series: &Value| (label_values(&series["metric"]), text(&series["value"][1]).parse().unwrap());
        Ok(items(&data["result"]).iter().map(sample).collect())
    }
}

fn target(pod: &Pod) -> Option<Value> {
    let metadata = &pod.0["metadata"];
    let labels = json!({
        "namespace": metadata["namespace"],
        "pod": pod.name(),
        "__meta_kubernetes_pod_name": pod.name(),
        "__meta_kubernetes_pod_controller_kind": text(&metadata["ownerReferences"][0]["kind"]),
        "__meta_kubernetes_pod_controller_name": text(&metadata["ownerReferences"][0]["name"]),
        "__meta_kubernetes_pod_label_pod_template_hash": text(&metadata["labels"]["pod-template-hash"]),
    });
    Some(json!({"targets": [pod.address(pod.metrics_port()).ok()?], "labels": labels}))
}

/// Leaves out the namespace and the pod, whose names are random.
fn label_values(labels: &Value) -> String {
    let known = ["alertname", "lease", "reason", "version", "workload"];
    known.iter().filter_map(|name| labels[name].as_str()).collect::<Vec<_>>().join(" ")
}

/// Each panel's query by its title, as Grafana would send it.
fn panels(namespaces: &str) -> BTreeMap<String, String> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let mut queries = BTreeMap::new();
    for panel in items(&dashboard["panels"]) {
        let [target] = items(&panel["targets"]) else { panic!("this test expects one query in {panel}") };
        let query = text(&target["expr"]).replace("$namespace", namespaces).replace("$__rate_interval", "10m");
        assert!(queries.insert(text(&panel["title"]).to_owned(), query).is_none(), "a title is used twice");
    }
    queries
}

/// Each metric in a query, alone and with each value that it is filtered by. A mistake after `or` or `unless`, or in
/// one of several reasons, would not show in the query's own result.
fn selectors(query: &str) -> Vec<String> {
    let metric = Regex::new(r"(reroll_\w+)(\{[^}]*\})?").unwrap();
    let matcher = Regex::new(r#"(\w+)=~?"([^"]*)""#).unwrap();
    let mut selectors = Vec::new();
    for found in metric.captures_iter(query) {
        selectors.push(found[1].to_owned());
        for label in matcher.captures_iter(&found[0]) {
            selectors.extend(label[2].split('|').map(|value| format!(r#"{}{{{}=~"{value}"}}"#, &found[1], &label[1])));
        }
    }
    selectors
}

fn ready_unless_broken(spec: Spec, value: &str) -> Spec {
    let command = ["sh", "-c", &format!("[ \"{value}\" != broken ]")];
    spec.container(json!({"readinessProbe": {"exec": {"command": command}, "periodSeconds": 2, "failureThreshold": 1}}))
}

/// Two replicas that reload in turns. One that has loaded `a=broken` is not Ready.
fn reloading() -> Spec {
    let program = "trap 'cat /config/a >/tmp/a' HUP; trap exit TERM; sleep 2147483647 & while :; do wait; done";
    ready_unless_broken(Spec::shaped("deployment_volume"), "$(cat /tmp/a)")
        .container(json!({"command": ["ash", "-c", program]}))
        .signalled()
        .replicas(2)
        .annotate("reroll/fast-sync", "true")
        .annotate("reroll/max-parallel", "1")
}

/// Its pod seems to come from the last of many quick rollouts, so the next change is held for a long time.
fn looping() -> Spec {
    let change = json!({"time": Timestamp::now().to_string(), "streak": 20}).to_string();
    let annotations = json!({"reroll/checksum": "earlier", "reroll/last-change": change});
    Spec::new().workload(json!({"template": {"metadata": {"annotations": annotations}}}))
}

/// Adds a second Deployment to the group and the namespace of `first`. It watches key `b`, which `first` does not.
fn add_to_group(first: &App) {
    let mut second = first.workload.clone();
    second["metadata"]["name"] = "second".into();
    second["metadata"]["annotations"]["reroll/watch"] = "config: b".into();
    second["spec"]["selector"]["matchLabels"]["app"] = "second".into();
    second["spec"]["template"]["metadata"]["labels"]["app"] = "second".into();
    first.apply_all(&programs::inject(&[second], &[]));
    until("both are ready", || {
        let ready = first.pods().iter().filter(|pod| pod.is_ready() && pod.start_is_past()).count();
        ensure(ready == 2, format!("{ready} are"))
    });
}

fn install(spec: Spec, name: &str) -> App {
    let app = spec.named(name).prepare();
    app.install();
    app
}

/// Brings about one incident for each alert. The workloads must live as long as Prometheus is asked about them.
fn cause_incidents(prometheus: &Prometheus) -> [App; 5] {
    let looping = install(looping(), "looping");
    let validated = Spec::shaped("daemonset_env").source(config_map("config", &json!({"a.json": "{}"})));
    let invalid = install(validated.auto().annotate("reroll/validate", "config: a.json"), "invalid");
    let breakable = |shape| ready_unless_broken(Spec::shaped(shape), "$a");
    let failing = install(breakable("statefulset_env").sidecar_env("REROLL_PROGRESS_DEADLINE", "10s"), "failing");
    let grouped = breakable("deployment_env").annotate("reroll/watch", "config: a").annotate("reroll/group", "all");
    let first = install(grouped, "first");
    let reloading = install(reloading(), "re-loading");

    for (app, key) in [(&looping, "a"), (&invalid, "a.json"), (&failing, "a")] {
        app.settle();
        app.set(key, "broken");
    }
    first.settle();
    add_to_group(&first);
    first.patch_spec(&json!({"progressDeadlineSeconds": 10}));
    first.set("a", "broken");
    first.wait_for_rollouts(1);
    first.set("b", "2");

    // A counter shows an increase only if it was scraped before.
    reloading.settle();
    prometheus.discover(&[&reloading]);
    until("both replicas are scraped", || {
        ensure(prometheus.query("count(reroll_reloads_total)", 0)?[""] > 1.0, "only one is")
    });
    reloading.set("a", "broken");
    [looping, invalid, failing, first, reloading]
}

/// The rules run on their own here. Most are still pending, since they wait some minutes before they fire.
fn check_alerts(prometheus: &Prometheus) -> Result<(), String> {
    let alerts = prometheus.get("alerts")?;
    let mut active: Vec<String> = items(&alerts["alerts"]).iter().map(|alert| label_values(&alert["labels"])).collect();
    active.sort();
    let expected = [
        "RerollConfigInvalid daemonset/invalid",
        "RerollGroupHalted deployment/first",
        "RerollReloadHalted deployment/re-loading",
        "RerollRestartLoop deployment/looping",
        "RerollRolloutFailed statefulset/failing",
    ];
    ensure(active == expected, format!("the alerts are {active:?}"))?;
    for alert in items(&alerts["alerts"]) {
        let place = format!("{} in {}", text(&alert["labels"]["workload"]), text(&alert["labels"]["namespace"]));
        assert!(text(&alert["annotations"]["summary"]).contains(&place), "{alert}");
    }
    Ok(())
}

fn check_values(prometheus: &Prometheus, namespaces: &str, expected: &[(&str, &[(&str, u32)])]) -> Result<(), String> {
    let panels = panels(namespaces);
    for (title, series) in expected {
        let found = prometheus.query(&panels[*title], 0)?;
        let series: BTreeMap<_, _> =
            series.iter().map(|(name, value)| ((*name).to_owned(), f64::from(*value))).collect();
        ensure(found == series, format!("{title} shows {found:?}"))?;
    }
    Ok(())
}

const OVERVIEW: [(&str, &[(&str, u32)]); 10] = [
    ("Pods", &[("", 8)]),
    ("Failed rollouts", &[("", 2)]),
    ("Halted reloads", &[("", 1)]),
    ("Halted by a group", &[("", 1)]),
    ("Invalid configs", &[("", 1)]),
    ("Silent watches", &[("", 0)]),
    ("Failed rollouts by workload", &[("deployment/first", 1), ("statefulset/failing", 1)]),
    (
        "Failed turns",
        &[("group deployment/first", 1), ("group deployment/second", 1), ("reloads deployment/re-loading", 1)],
    ),
    ("Versions", &[(env!("CARGO_PKG_VERSION"), 8)]),
    (
        "Held changes",
        &[
            ("config_invalid daemonset/invalid", 1),
            ("group_halted deployment/second", 1),
            ("halted deployment/re-loading", 1),
            ("old_template deployment/first", 1),
            ("restart_loop deployment/looping", 1),
        ],
    ),
];

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn each_incident_gives_one_alert_and_every_query_of_the_dashboard_has_data() {
    let start = Timestamp::now().as_duration().as_secs_f64();
    let prometheus = Prometheus::start();
    let apps = cause_incidents(&prometheus);
    let [_, invalid, failing, ..] = &apps;
    let everywhere = panels(".+");
    until("Prometheus shows every incident", || {
        prometheus.discover(&apps.each_ref());
        check_alerts(&prometheus)?;
        check_values(&prometheus, ".+", &OVERVIEW)?;
        everywhere.values().try_for_each(|query| prometheus.query(query, 0).map(drop))
    });
    assert!(!failing.pod().is_ready(), "the only pod that reports this failure is not Ready");

    let one_namespace: [(_, &[_]); 3] =
        [("Pods", &[("", 1)]), ("Stale Pods", &[("", 1)]), ("Halted reloads", &[("", 0)])];
    check_values(&prometheus, &invalid.name, &one_namespace).unwrap();
    let longest = prometheus.query(&everywhere["Longest stale"], 0).unwrap()[""];
    let last_reload = prometheus.query(&everywhere["Last reload"], 0).unwrap()["deployment/re-loading"] / 1000.0;
    let now = Timestamp::now().as_duration().as_secs_f64();
    assert!((1.0..now - start).contains(&longest) && (start..now).contains(&last_reload), "{longest} {last_reload}");

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let variable = text(&dashboard["templating"]["list"][1]["query"]);
    let (metric, label) = variable.trim_start_matches("label_values(").trim_end_matches(')').split_once(", ").unwrap();
    assert_eq!(items(&prometheus.get(&format!("label/{label}/values?match[]={metric}")).unwrap()).len(), apps.len());

    let rules = programs::from_yaml(ALERTS)[0]["spec"]["groups"][0]["rules"].take();
    for rule in items(&rules).iter().filter(|rule| rule["alert"] != "RerollNoLeader") {
        // These two need more time than a test has.
        let is_slow = ["RerollStaleTooLong", "RerollWatchSilent"].contains(&text(&rule["alert"]));
        prometheus.query(text(&rule["expr"]), if is_slow { 20 * 60 } else { 0 }).unwrap();
    }
    let queries = items(&rules).iter().map(|rule| text(&rule["expr"])).chain(everywhere.values().map(String::as_str));
    for selector in queries.flat_map(selectors).filter(|selector| !selector.contains("reroll_controller_")) {
        prometheus.query(&selector, 0).unwrap();
    }
}

/// Input for promtool, whose clock starts at zero. Each page of the controller's metrics lasts for its number of minutes.
fn as_input_series(pages: &[(&str, u32)]) -> Vec<Value> {
    let (mut all, mut minute) = (BTreeMap::<&str, Vec<String>>::new(), 0);
    for (page, minutes) in pages {
        let samples: BTreeMap<_, _> =
            page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' ')).collect();
        for series in samples.keys() {
            all.entry(series).or_insert_with(|| vec!["_".to_owned(); minute as usize]);
        }
        for (series, values) in &mut all {
            values.extend((minute..minute + minutes).map(|minute| match samples.get(series) {
                None => "stale".to_owned(),
                Some(_) if series.starts_with("reroll_stale_since_seconds") => "1".to_owned(),
                Some(time) if series.contains("last_contact") && *time != "0" => (minute * 60).to_string(),
                Some(value) => (*value).to_owned(),
            }));
        }
        minute += minutes;
    }
    all.iter().map(|(series, values)| json!({"series": series, "values": values.join(" ")})).collect()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_controller_pages_for_a_rollout_that_stands_still_and_for_no_leader_and_for_nothing_else() {
    let home = Namespace::new();
    let controller = Controller::at(&home.name);
    controller.install(json!({"admissionPolicy": false, "maxRollouts": 1, "permissions": {"argoRollouts": false}}));
    let rolling = install(Spec::new().served_by(&controller).replicas(2), "rolling");
    let waiting = install(Spec::new().served_by(&controller), "waiting");
    let (old_pods, waiting_pods) = (rolling.settle(), waiting.settle());
    // The new pod is not available for this long, so the old ones stay.
    rolling.patch_spec(&json!({"minReadySeconds": 300}));
    rolling.set("a", "2");
    old_pods[0].expect_hold("old_template");
    waiting.set("a", "2");
    waiting_pods[0].expect_hold("capacity");

    let page_with_stale_pods = |count: u32| {
        until("the stale pods are counted", || {
            let page = controller.page("/metrics")?;
            let labels = format!(r#"namespace="{}",workload="deployment/rolling""#, rolling.name);
            ensure(page.contains(&format!("reroll_controller_stale_pods{{{labels}}} {count}\n")), &page).map(|()| page)
        })
    };
    let before = page_with_stale_pods(2);
    rolling.scale(1);
    let after = page_with_stale_pods(1);

    let paged = |minute: u32, alerts: &[&str]| {
        let samples: Vec<Value> = alerts.iter().map(|labels| json!({"labels": labels, "value": 1})).collect();
        let query = r#"count by (alertname, workload) (max_over_time(ALERTS{alertstate="firing"}[2h]))"#;
        json!({"expr": query, "eval_time": format!("{minute}m"), "exp_samples": samples})
    };
    let stuck = r#"{alertname="RerollStaleTooLong", workload="deployment/rolling"}"#;
    let test = json!({
        "interval": "1m",
        "input_series": as_input_series(&[(&before, 10), (&after, 20), ("", 10)]),
        "promql_expr_test": [paged(23, &[]), paged(29, &[stuck]), paged(39, &[stuck, r#"{alertname="RerollNoLeader"}"#])],
    });
    let folder = Folder::new();
    folder.write("rules", &programs::from_yaml(ALERTS)[0]["spec"].to_string());
    folder.write("test", &json!({"rule_files": ["rules"], "tests": [test]}).to_string());
    let report =
        programs::stdout(Command::new("promtool").args(["test", "rules", "test"]).current_dir(folder.path()), "");
    assert!(report.contains("SUCCESS"), "{report}");
}
