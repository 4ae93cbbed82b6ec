//! One pod, as it was when it was read, and the processes in it.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::manifest::{items, text};
use super::{Controller, api, ensure, http, until};

const METRICS_PORT: u16 = 9736;

#[derive(Clone)]
pub struct Pod(pub Value);

impl Pod {
    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    pub fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    fn path(&self) -> String {
        api::path(text(&self.0["metadata"]["namespace"]), &format!("pod/{}", self.name()))
    }

    #[track_caller]
    pub fn refreshed(&self) -> Self {
        Self(api::get(&self.path()))
    }

    pub fn is_ready(&self) -> bool {
        items(&self.0["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
    }

    fn statuses(&self) -> impl Iterator<Item = &Value> {
        items(&self.0["status"]["initContainerStatuses"]).iter().chain(items(&self.0["status"]["containerStatuses"]))
    }

    pub fn status(&self, container: &str) -> &Value {
        self.statuses().find(|status| status["name"] == container).unwrap_or(&Value::Null)
    }

    pub fn restarts(&self, container: &str) -> u64 {
        self.status(container)["restartCount"].as_u64().unwrap()
    }

    /// In Unix seconds, if the container is running.
    pub fn started_at(&self, container: &str) -> Option<i64> {
        Some(text(&self.status(container)["state"]["running"]["startedAt"]).parse::<Timestamp>().ok()?.as_second())
    }

    /// Whether an edit made now is clearly later than every container's start.
    pub fn start_is_past(&self) -> bool {
        let now = Timestamp::now().as_second();
        self.statuses().filter_map(|status| self.started_at(text(&status["name"]))).all(|start| now > start + 1)
    }

    pub fn logs(&self, container: &str) -> Result<String, String> {
        api::send("GET", &format!("{}/log?container={container}", self.path()), "text/plain", None)
    }

    /// What the default application read for key `a`: at its start, then at each SIGHUP.
    pub fn readings(&self) -> Result<Vec<String>, String> {
        self.readings_of("app")
    }

    pub fn readings_of(&self, container: &str) -> Result<Vec<String>, String> {
        Ok(self.logs(container)?.lines().filter_map(|line| line.strip_prefix("a=")).map(str::to_owned).collect())
    }

    /// Waits until these are all that the container has read.
    #[track_caller]
    pub fn expect_readings(&self, container: &str, expected: &[&str]) {
        until(&format!("{container} has read {expected:?}"), || {
            let readings = self.readings_of(container)?;
            ensure(readings == expected, format!("it has read {readings:?}"))
        });
    }

    pub fn address(&self, port: u16) -> Result<SocketAddr, String> {
        format!("{}:{port}", text(&self.0["status"]["podIP"])).parse().map_err(|_| "the pod has no address".into())
    }

    pub fn http_get(&self, port: u16, path: &str) -> Result<String, String> {
        http::get(self.address(port)?, path)
    }

    pub fn metrics_port(&self) -> u16 {
        let containers = items(&self.0["spec"]["initContainers"]).iter().chain(items(&self.0["spec"]["containers"]));
        let setting = containers.flat_map(|it| items(&it["env"])).find(|it| it["name"] == "REROLL_METRICS_PORT");
        setting.and_then(|it| text(&it["value"]).parse().ok()).unwrap_or(METRICS_PORT)
    }

    /// The controller that serves it, if it has no sidecar.
    fn controller(&self) -> Option<Controller> {
        Controller::serving(text(&self.0["metadata"]["namespace"])).filter(|_| self.status("reroll").is_null())
    }

    /// What reroll has logged, in either form.
    pub fn reroll_log(&self) -> Result<String, String> {
        self.controller().map_or_else(|| self.logs("reroll"), |controller| controller.log())
    }

    pub fn reroll_restarts(&self) -> u64 {
        let of_the_leader = |controller: Controller| controller.leader().unwrap().restarts("controller");
        self.controller().map_or_else(|| self.refreshed().restarts("reroll"), of_the_leader)
    }

    /// What its sidecar or the controller says of it.
    pub fn config_status(&self) -> Result<Value, String> {
        let page = match self.controller() {
            Some(controller) => {
                controller.page(&format!("/pods/{}/{}", text(&self.0["metadata"]["namespace"]), self.name()))
            }
            None => self.http_get(self.metrics_port(), "/status"),
        };
        page?.parse().map_err(|error| format!("its status is no JSON: {error}"))
    }

    /// Each watched object, with the last resourceVersion that has been judged.
    pub fn judged(&self) -> Result<BTreeMap<String, u64>, String> {
        Ok(judged_in(&self.config_status()?))
    }

    /// Its sidecar's metrics. Or else the controller's, without those of other namespaces.
    pub fn metrics(&self) -> Result<Metrics, String> {
        let Some(controller) = self.controller() else {
            return self.http_get(self.metrics_port(), "/metrics").map(|page| Metrics::parse(&page));
        };
        let (mut metrics, own) = (controller.metrics()?, format!("namespace={}", self.0["metadata"]["namespace"]));
        metrics.0.retain(|series, _| !series.contains("namespace=") || series.contains(&own));
        // A workload has series only while something is amiss in it.
        metrics
            .0
            .extend(["reroll_stale", "reroll_rollout_failed", "reroll_turn_failed"].map(|it| (it.to_owned(), 0.0)));
        Ok(metrics)
    }

    /// Waits until a metric, summed over its labels, passes `test`.
    #[track_caller]
    pub fn expect_metric(&self, name: &str, test: impl Fn(f64) -> bool) {
        until(&format!("{name} is as expected"), || {
            let value = self.metrics()?.sum(name).ok_or("it is missing")?;
            ensure(test(value), format!("it is {value}"))
        });
    }

    /// Waits until reroll gives this reason for holding a change.
    #[track_caller]
    pub fn expect_hold(&self, hold: &str) {
        until(&format!("{} is held by {hold}", self.name()), || {
            let status = self.config_status()?;
            ensure(status["hold"] == hold, status.to_string())
        });
    }

    /// The container's main process, as the tests see it.
    #[track_caller]
    pub fn pid(&self, container: &str) -> Pid {
        let id = text(&self.status(container)["containerID"]).trim_start_matches("containerd://");
        let file = format!("/run/containerd/io.containerd.runtime.v2.task/k8s.io/{id}/init.pid");
        Pid::from_raw(fs::read_to_string(file).unwrap().trim().parse().unwrap()).unwrap()
    }

    /// Stops a container while `meanwhile` runs, so that it then meets all that has happened at once.
    #[track_caller]
    pub fn pause(&self, container: &str, meanwhile: impl FnOnce()) {
        let pid = self.pid(container);
        kill_process(pid, Signal::STOP).unwrap();
        meanwhile();
        kill_process(pid, Signal::CONT).unwrap();
    }

    /// Kills a container and waits for its successor. `meanwhile` runs when it can no longer react.
    #[track_caller]
    pub fn crash(&self, container: &str, meanwhile: impl FnOnce()) {
        let before = self.refreshed();
        let pid = before.pid(container);
        kill_process(pid, Signal::STOP).unwrap();
        meanwhile();
        kill_process(pid, Signal::KILL).unwrap();
        until(&format!("{container} is back"), || match api::try_get(&self.path()).map(Self) {
            Ok(now) if now.uid() == self.uid() => {
                let is_back =
                    now.restarts(container) > before.restarts(container) && now.started_at(container).is_some();
                ensure(is_back, now.status(container).to_string())
            }
            Err(error) if !error.starts_with("404") => Err(error),
            _ => Ok(()), // It came back and has rolled the pod already.
        });
    }

    pub fn baseline_file(&self) -> PathBuf {
        let volumes = api::cluster_dir().join("kubelet/pods").join(self.uid()).join("volumes");
        volumes.join("kubernetes.io~empty-dir/reroll-state/baseline.json")
    }

    /// Spares a test the minute or so that the kubelet takes to refresh mounted files.
    pub fn refresh_volumes(&self) {
        let touch = json!({"metadata": {"annotations": {"test/touched": Timestamp::now().to_string()}}});
        api::try_patch(&self.path(), &touch).unwrap();
    }

    /// Has the kubelet refresh the mounted files until the container's `/config/a` holds `value`.
    #[track_caller]
    pub fn refresh_volumes_until(&self, container: &str, value: &str) {
        let file = format!("/proc/{}/root/config/a", self.pid(container).as_raw_nonzero());
        until(&format!("{container} has a file with a={value}"), || {
            self.refresh_volumes();
            let content = fs::read_to_string(&file).map_err(|error| error.to_string())?;
            ensure(content == value, format!("it holds {content}"))
        });
    }

    pub(super) fn dump(&self) {
        let (created, deleted) = (&self.0["metadata"]["creationTimestamp"], &self.0["metadata"]["deletionTimestamp"]);
        eprintln!("--- pod {}: ready {}, created {created}, deleted {deleted}", self.name(), self.is_ready());
        for status in self.statuses() {
            let container = text(&status["name"]);
            eprintln!("- {container}: {} restarts, {}", status["restartCount"], status["state"]);
            let logs = self.logs(container).unwrap_or_else(|error| error);
            logs.lines().skip(logs.lines().count().saturating_sub(40)).for_each(|line| eprintln!("  {line}"));
        }
        if let Ok(status) = self.config_status() {
            eprintln!("- status: {status}");
        }
    }
}

pub fn judged_in(status: &Value) -> BTreeMap<String, u64> {
    let objects = status["objects"].as_object().into_iter().flatten();
    objects.filter_map(|(name, object)| Some((name.clone(), object["version"].as_u64()?))).collect()
}

/// Samples by series, such as `reroll_held{reason="window"}`.
pub struct Metrics(pub BTreeMap<String, f64>);

impl Metrics {
    fn parse(page: &str) -> Self {
        let samples = page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        Self(samples.filter_map(|(series, value)| Some((series.to_owned(), value.parse().ok()?))).collect())
    }

    pub fn sum(&self, name: &str) -> Option<f64> {
        let samples = self.0.iter().filter(|(series, _)| series.split('{').next() == Some(name));
        samples.map(|(_, value)| *value).reduce(|sum, value| sum + value)
    }
}
