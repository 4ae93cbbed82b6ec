//! Learns in a few seconds whether a component starts with given settings.
//!
//! Each component has its real pod, which only sleeps. A trial runs the pod's own command inside it, as its user and
//! with the environment that the kubelet would give it now. So no trial waits for a probe or a backoff.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::{fs::MetadataExt, process::CommandExt};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::super::manifest::{merge, reference};
use super::super::{Pod, api, ensure, http, items, text, until};
use super::manifests::{component, is_workload};
use super::{
    APPLICATIONSET, ARGOCD_CM, ARGOCD_SECRET, COMMIT_SERVER, CONTROLLER, DEX, Install, NOTIFICATIONS, PARAMS_CM,
    RBAC_CM, REDIS, REPO_SERVER, RealArgoCd, SERVER,
};

const SETTINGS: [&str; 4] = [ARGOCD_CM, PARAMS_CM, RBAC_CM, ARGOCD_SECRET];

/// A source such as `configmap/argocd-cm`, a key, and its value or `None` to remove it.
pub type Edit<'a> = (&'a str, &'a str, Option<&'a str>);

/// How a start ended. The text is the program's output.
#[derive(Debug)]
pub enum Start {
    Ready,
    Exited(String),
    /// It runs, but never answered at its pod's address.
    NeverReady(String),
}

impl Start {
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready)
    }
}

pub struct Trials {
    pub argo_cd: RealArgoCd,
    /// How long a program must stay up once it answers. Some settings are read only after that, in the background.
    pub linger: Duration,
    /// How long a program that does not exit has to answer.
    pub patience: Duration,
    /// Each component's real container.
    containers: BTreeMap<String, Value>,
    /// The four sources of settings, as they are once the server has written its keys.
    stock: Vec<Value>,
}

impl Trials {
    /// The full install, ready to try these components and the server.
    pub fn new(components: &[&'static str]) -> Self {
        let install = Install::full().without(CONTROLLER).without(REPO_SERVER).without_reroll();
        let mut argo_cd = components.iter().copied().fold(install, Install::with).prepare();
        let mut containers = BTreeMap::new();
        for workload in argo_cd.objects.iter_mut().filter(|it| is_workload(it) && component(it) != REDIS) {
            containers.insert(component(workload).to_owned(), put_to_sleep(workload));
        }
        argo_cd.apply_all(&argo_cd.objects);
        argo_cd.settle();

        let (linger, patience) = (Duration::from_secs(1), Duration::from_mins(1));
        let mut trials = Self { argo_cd, linger, patience, containers, stock: Vec::new() };
        let first = trials.start(SERVER);
        assert!(first.is_ready(), "the server does not start with upstream's settings: {first:?}");
        trials.stock = trials.settings();
        trials
    }

    /// Goes back to the stock settings, and then makes these edits.
    #[track_caller]
    pub fn set(&self, edits: &[Edit]) {
        for object in self.stock_with(edits) {
            api::send("PUT", &self.argo_cd.path(&reference(&object)), "application/json", Some(&object)).unwrap();
        }
    }

    /// The four sources of settings as `set` would make them.
    pub fn stock_with(&self, edits: &[Edit]) -> Vec<Value> {
        let mut objects = self.stock.clone();
        for (source, key, value) in edits {
            let encode = |value| if *source == ARGOCD_SECRET { BASE64_STANDARD.encode(value) } else { value };
            let object = objects.iter_mut().find(|object| reference(object) == *source).unwrap();
            merge(object, json!({"data": {*key: value.map(str::to_owned).map(encode)}}));
        }
        objects
    }

    /// The four sources of settings as they are now, as manifests for `reroll check`. A start may write to them.
    pub fn settings(&self) -> Vec<Value> {
        let as_manifest = |source| {
            let mut object = self.argo_cd.get(source);
            let kept = ["name", "namespace", "labels"];
            object["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
            object
        };
        SETTINGS.map(as_manifest).into()
    }

    /// The components that get this key of a ConfigMap as a variable.
    pub fn readers_of(&self, source: &str, key: &str) -> Vec<&str> {
        let reads = |container| variables(container).any(|(_, from, read)| from == source && read == key);
        self.containers.iter().filter(|(_, container)| reads(container)).map(|(name, _)| name.as_str()).collect()
    }

    /// Starts a component with the settings as they are now, and stops it again. Mounted files may be older.
    /// Different components can be tried at the same time.
    pub fn start(&self, component: &str) -> Start {
        self.start_and(component, || ())
    }

    /// If the component gets ready, it stays up while `meanwhile` runs.
    pub fn start_and(&self, component: &str, meanwhile: impl FnOnce()) -> Start {
        let (pod, container) = (self.argo_cd.pod(component), &self.containers[component]);
        let sleeper = pod.pid(text(&container["name"]));
        let log = tempfile::NamedTempFile::new().unwrap();
        let output = || String::from_utf8_lossy(&fs::read(&log).unwrap()).into_owned();
        let mut program = self.spawn(container, sleeper, log.as_file());

        let (began, mut answered) = (Instant::now(), None);
        let outcome = loop {
            if program.try_wait().unwrap().is_some() {
                return Start::Exited(output());
            }
            match answered {
                None if answers(component, &pod, sleeper) => answered = Some(Instant::now()),
                None if began.elapsed() > self.patience => break Start::NeverReady(output()),
                Some(time) if time.elapsed() > self.linger => break Start::Ready,
                _ => sleep(Duration::from_millis(100)),
            }
        };
        if outcome.is_ready() {
            meanwhile();
        }
        kill_process_group(Pid::from_child(&program), Signal::KILL).unwrap();
        program.wait().unwrap();
        until("the program is gone", || ensure(!answers(component, &pod, sleeper), "it still answers"));
        outcome
    }

    fn spawn(&self, container: &Value, sleeper: Pid, log: &File) -> Child {
        let pid = sleeper.as_raw_nonzero().to_string();
        let user = fs::metadata(format!("/proc/{pid}")).unwrap().uid().to_string();
        let mut command = Command::new("nsenter");
        command.args(["--target", &pid, "--mount", "--net", "--pid", "--uts", "--wd", "-S", &user, "-G", &user]);
        command.args(["/bin/env", "-i"]);
        command.args(self.environment(container, &pid).iter().map(|(name, value)| format!("{name}={value}")));
        command.args(items(&container["command"]).iter().chain(items(&container["args"])).map(text));
        command.stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap()).process_group(0).spawn().unwrap()
    }

    fn environment(&self, container: &Value, sleeper: &str) -> BTreeMap<String, String> {
        let at_start = fs::read_to_string(format!("/proc/{sleeper}/environ")).unwrap();
        let pairs = at_start.split('\0').filter_map(|pair| pair.split_once('='));
        let mut environment: BTreeMap<_, _> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        // repo-server would generate a key at each start.
        environment.insert("ARGOCD_GPG_ENABLED".into(), "false".into());

        let mut sources = BTreeMap::new();
        for (name, source, key) in variables(container) {
            let live = sources.entry(source).or_insert_with_key(|source| self.argo_cd.get(source));
            match live["data"][key].as_str() {
                Some(value) => environment.insert(name.to_owned(), value.to_owned()),
                None => environment.remove(name),
            };
        }
        environment
    }
}

/// Gives the container as it was.
fn put_to_sleep(workload: &mut Value) -> Value {
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["terminationGracePeriodSeconds"] = 0.into();
    let real = pod["containers"][0].clone();
    let asleep = json!({"command": ["sleep", "365d"], "args": null, "livenessProbe": null, "readinessProbe": null});
    merge(&mut pod["containers"][0], asleep);
    real
}

/// The name, source and key of each variable that comes from a ConfigMap.
fn variables(container: &Value) -> impl Iterator<Item = (&str, String, &str)> {
    items(&container["env"]).iter().filter_map(|variable| {
        let from = variable["valueFrom"].get("configMapKeyRef")?;
        Some((text(&variable["name"]), format!("configmap/{}", text(&from["name"])), text(&from["key"])))
    })
}

/// The component's own probe where it has one, and otherwise the last sign of its start-up.
fn answers(component: &str, pod: &Pod, sleeper: Pid) -> bool {
    let listens = |port| pod.address(port).is_ok_and(|address| http::connect(address).is_ok());
    match component {
        CONTROLLER => pod.http_get(8082, "/healthz").is_ok(),
        // Unless it is told to be insecure, it redirects to HTTPS.
        SERVER => pod.http_get(8080, "/healthz").err().is_none_or(|reply| reply.contains("307 Temporary Redirect")),
        REPO_SERVER => pod.http_get(8084, "/healthz").is_ok(),
        COMMIT_SERVER => pod.http_get(8087, "/healthz").is_ok(),
        APPLICATIONSET => pod.http_get(8080, "/metrics").is_ok(),
        NOTIFICATIONS => listens(9001),
        // It opens no port of its own. This is an established connection to port 443, which is the API server's.
        DEX => fs::read_to_string(format!("/proc/{}/net/tcp", sleeper.as_raw_nonzero())).unwrap().contains(":01BB 01 "),
        _ => panic!("{component} is not one of Argo CD's programs"),
    }
}
