//! A Deployment with many replicas. Their sidecars are plain processes, since one machine cannot hold that many pods.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
};

use jiff::Timestamp;

use crate::{
    Options,
    harness::{App, Folder, Namespace, Pod, Spec, Value, api, ensure, json, next_second, until},
};

pub const METHOD: &str = "One `reroll run` process for each pod of a Deployment whose pods have no node and a status \
    written for them, under the generated Role and with no debounce";

pub struct Crowd {
    sidecars: Vec<Sidecar>,
    _folder: Folder,
    pub app: App,
}

impl Crowd {
    /// Returns once every sidecar is watching.
    pub fn start(options: &Options, spec: Spec, count: u32) -> Self {
        let app = spec
            .replicas(count)
            .annotate("reroll/debounce", "0s")
            .pod(json!({"schedulerName": "none"}))
            .workload(json!({"strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}}))
            .prepare();
        app.install();
        let pods = until("every pod exists", || {
            Some(app.pods()).filter(|it| it.len() == count as usize).ok_or("not yet".into())
        });
        let folder = Folder::new();
        folder.write("kubeconfig", &kubeconfig(&app).to_string());
        let sidecars: Vec<Sidecar> = pods.iter().map(|pod| Sidecar::start(options, &app, pod, folder.path())).collect();
        for pod in &pods {
            until("the sidecar has its baseline", || {
                ensure(folder.path().join(pod.name()).join("ready").exists(), pod.name())
            });
            mark_as_running(&app, pod);
        }
        until("the Deployment is available", || ensure(app.live()["status"]["readyReplicas"] == count, "it is not"));
        // An edit must be clearly later than the last start, which is known only to the second.
        next_second();
        next_second();

        Self { sidecars, _folder: folder, app }
    }

    pub fn assert_all_run(&mut self) {
        assert!(self.sidecars.iter_mut().all(|it| it.0.try_wait().unwrap().is_none()), "a sidecar has ended");
    }
}

struct Sidecar(Child);

impl Sidecar {
    fn start(options: &Options, app: &App, pod: &Pod, folder: &Path) -> Self {
        let state = folder.join(pod.name());
        fs::create_dir(&state).unwrap();
        let mut command = Command::new(options.binary());
        command.args(["run", "--pod", pod.name(), "--namespace", &app.name, "--metrics-port", "0", "--state-dir"]);
        command.arg(state).env("KUBECONFIG", folder.join("kubeconfig")).stdout(Stdio::null()).stderr(Stdio::null());
        Self(command.spawn().unwrap())
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub fn kubeconfig(app: &Namespace) -> Value {
    let server = format!("https://{}", api::NODE_IP);
    json!({
        "clusters": [{"name": "it", "cluster": {"server": server, "certificate-authority": api::cluster_dir().join("ca.crt")}}],
        "users": [{"name": "it", "user": {"token": app.token()}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    })
}

/// As a kubelet would. Being Ready also keeps the Deployment from removing the pod once the rollout has begun.
pub fn mark_as_running(app: &App, pod: &Pod) {
    let state = json!({"running": {"startedAt": format!("{:.0}", Timestamp::now())}});
    let container = json!({"name": "app", "image": "busybox:test", "imageID": "", "ready": true, "restartCount": 0, "state": state});
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]});
    app.patch(&format!("pod/{}/status", pod.name()), &json!({"status": status}));
}
