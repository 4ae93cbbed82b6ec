//! Clusters of 50,000 and of 150,000 Pods. Each tool runs by itself, as a plain process.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::atomic::{AtomicBool, AtomicU16, Ordering},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::{
    Options, audit,
    contender::make_it_an_admin,
    crowd::kubeconfig,
    harness::{Folder, Namespace, Value, api, items, json, programs, until_within},
    large_cluster::{Original, PER_NAMESPACE, Paused, REPLICAS, place},
    process::Process,
    table::{Line, Outcome},
};

const PATIENCE: Duration = Duration::from_mins(10);
const GLANCE: Duration = Duration::from_millis(50);
/// For the changes of leader. Their rollouts never begin, so they are left out of the counts.
const EDITED: usize = 6;
const METHOD: &str = "The Deployments are in namespaces of 100. Each has Reloader's annotation, a ConfigMap of ten keys, a \
    ReplicaSet and five Pods with no node. One is made through the API, and the others are copies of it written to etcd, \
    while the cluster's controller manager and scheduler are paused. Each tool has a service account. A start is over \
    once the process has used under a tenth of a core for 2 s, and reroll has logged that it watches every workload. \
    For a change of leader, the leader gets the signal, a ConfigMap is edited at once, and the clock stops at the \
    patch, with no debounce. In the busy start, Pods are written 50 times a second, and the account gets the least share \
    of the API server's concurrency, with no queue. Each figure is one sample.";

struct Tool {
    child: Child,
    log: PathBuf,
    began: Instant,
    port: u16,
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    peak: f64,
}

impl Tool {
    fn cost_to_start(&self) -> Cost {
        let process = Process::with_id(self.child.id());
        sleep(Duration::from_secs(1));
        loop {
            let (before, elapsed) = (process.cpu_milliseconds(), self.began.elapsed());
            sleep(Duration::from_secs(2));
            if process.cpu_milliseconds() - before < 200.0 {
                return Cost {
                    seconds: elapsed.as_secs_f64(),
                    cpu_seconds: before / 1000.0,
                    peak: process.memory().peak,
                };
            }
            assert!(elapsed < PATIENCE, "it does not come to rest");
        }
    }

    /// The seconds from its start until reroll has logged that it watches this many workloads.
    fn seconds_to_serve(&self, workloads: usize) -> f64 {
        while fs::read_to_string(&self.log).unwrap().matches(r#"reason="Watching""#).count() < workloads {
            assert!(self.began.elapsed() < PATIENCE, "it does not serve {workloads} workloads");
            sleep(if workloads == 1 { GLANCE } else { GLANCE * 10 });
        }
        self.began.elapsed().as_secs_f64()
    }

    fn page(&self, path: &str) -> Result<String, String> {
        crate::harness::http::get(([127, 0, 0, 1], self.port).into(), path)
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

struct Cluster<'a> {
    options: &'a Options,
    home: Namespace,
    folder: Folder,
    workloads: usize,
}

impl Cluster<'_> {
    fn start(&self, program: &Path, arguments: &[&str]) -> Tool {
        static PORTS: AtomicU16 = AtomicU16::new(19_000);
        let port = PORTS.fetch_add(1, Ordering::Relaxed);
        let log = self.folder.path().join(format!("{port}.log"));
        let (mut command, output) = (Command::new(program), File::create(&log).unwrap());
        command.args(arguments).env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        if arguments[0] == "controller" {
            command.arg(format!("--metrics-port={port}"));
        }
        let child = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        Tool { child, log, began: Instant::now(), port }
    }

    fn replica(&self, flags: &[&str]) -> Tool {
        self.start(&self.options.binary(), &[&["controller", "--namespace", &self.home.name], flags].concat())
    }

    fn uninstall(&self) {
        for kind in ["configmap", "lease", "secret"] {
            self.home.delete(kind);
        }
    }

    fn line(&self, figure: &str, goal: &str, said: String, met: Option<bool>) -> Line {
        Line::new(&format!("{} Pods: {figure}", self.workloads * REPLICAS), goal, said, met)
    }

    fn measure(&self) -> Vec<Line> {
        let peers = [
            ("Reloader", &self.options.reloader, "--ignored-workload-types=jobs,cronjobs"),
            ("Wave", &self.options.wave, "--enable-webhooks=false"),
        ];
        let peers =
            peers.map(|(name, binary, flag)| Some((name, self.start(binary.as_ref()?, &[flag]).cost_to_start())));
        let beside =
            |say: fn(Cost) -> String| peers.iter().flatten().map(move |(name, it)| format!("{name} {}", say(*it)));
        let reloader = peers[0].map(|(_, cost)| cost);

        let leader = self.replica(&[]);
        let (first, all) = (leader.seconds_to_serve(1), leader.seconds_to_serve(self.workloads - EDITED));
        let own = leader.cost_to_start();
        let (memory, cpu) = (|it: Cost| format!("{:.0} MiB", it.peak), |it: Cost| format!("{:.1} s", it.cpu_seconds));
        let (is_small, is_quick) =
            reloader.map(|it| (own.peak <= it.peak / 3.0, own.cpu_seconds <= it.cpu_seconds * 5.0)).unzip();
        let served = format!("{first:.1} s, and all after {all:.0} s");
        let mut lines = vec![
            self.line("peak resident memory", "a third of Reloader's", memory(own), is_small).beside(beside(memory)),
            self.line("CPU to start", "5 times Reloader's", cpu(own), is_quick).beside(beside(cpu)),
            self.line("until the first namespace is served", "15 s", served, Some(first <= 15.0))
                .beside(beside(|it| format!("at rest after {:.0} s", it.seconds))),
        ];
        lines.extend(self.time_the_commands(&leader));
        lines.extend(self.change_the_leader(&leader));
        let records =
            items(&self.home.get("configmap")["items"]).iter().filter(|it| it["data"]["records"].is_string()).count();
        lines.push(self.line("ConfigMaps that it stores", "500", records.to_string(), Some(records <= 500)));
        self.uninstall();
        lines
    }

    fn time_the_commands(&self, leader: &Tool) -> [Line; 2] {
        // `status` finds the leader by this pod, and reaches it through the API server's proxy.
        let labels = json!({"app.kubernetes.io/name": "reroll", "app.kubernetes.io/component": "controller"});
        let container = json!({"name": "controller", "image": "none", "args": [format!("--metrics-port={}", leader.port)],
            "ports": [{"name": "metrics", "containerPort": leader.port}]});
        let spec = json!({"schedulerName": "none", "serviceAccountName": "app", "containers": [container]});
        api::post(&self.home.path("pod"), &json!({"metadata": {"name": "leader", "labels": labels}, "spec": spec}));
        self.home.patch("pod/leader/status", &json!({"status": {"phase": "Running", "podIP": api::NODE_IP}}));
        let lines = [("audit", "served"), ("status", "workloads")].map(|(command, field)| {
            let began = Instant::now();
            let output = programs::stdout(Command::new(self.options.binary()).args([command, "-A", "-o", "json"]), "");
            let (time, output): (_, Value) = (began.elapsed().as_secs_f64(), output.parse().unwrap());
            let reports = items(&output[field]);
            assert_eq!(reports.len(), self.workloads);
            let current = reports.iter().filter(|report| report["state"] == "current").count();
            assert!(command == "audit" || current >= self.workloads - EDITED, "only {current} are current");
            self.line(&format!("`{command} -A`"), "", format!("{time:.0} s"), None)
        });
        self.home.delete("pod/leader");
        lines
    }

    fn change_the_leader(&self, leader: &Tool) -> [Line; 2] {
        let (second, clean) = self.take_over(leader, "-TERM", &[], self.workloads - 1);
        let (_, crash) = self.take_over(&second, "-KILL", &[], self.workloads - 2);
        [clean, crash]
    }

    /// Gives the leader the signal, and edits the source of the workload with that number. Returns the next leader.
    fn take_over(&self, leader: &Tool, signal: &str, flags: &[&str], edited: usize) -> (Tool, Line) {
        let (how, goal) = if signal == "-KILL" { ("a crash", 20.0) } else { ("a clean stop", 5.0) };
        let standby = self.replica(flags);
        until_within(PATIENCE, "the standby is ready", || standby.page("/readyz"));
        let waiting = standby.cost_to_start();
        programs::stdout(Command::new("kill").args([signal, &leader.child.id().to_string()]), "");
        let stopped = standby.began.elapsed().as_secs_f64();
        let time = seconds_to_patch(edited);
        let (all, leading) = (standby.seconds_to_serve(self.workloads - EDITED) - stopped, standby.cost_to_start());
        let said = format!(
            "{time:.1} s, and all are served after {all:.0} s. The standby took {:.1} s of CPU and {:.0} MiB, and then had {:.0}",
            waiting.cpu_seconds, waiting.peak, leading.peak
        );
        let figure = format!("an edit at {how} of the leader, until its patch {}", flags.concat());
        (standby, self.line(figure.trim_end(), &format!("{goal} s"), said, Some(time <= goal)))
    }

    fn with_pinning(&self) -> [Line; 2] {
        let leader = self.replica(&["--pin"]);
        leader.seconds_to_serve(self.workloads - EDITED);
        let Cost { seconds, cpu_seconds, peak } = leader.cost_to_start();
        let copies: usize = self.lists_of_copies().map(|path| items(&api::get(&path)["items"]).len()).sum();
        let said = format!("{peak:.0} MiB, {cpu_seconds:.1} s of CPU, {copies} copies, at rest after {seconds:.0} s");
        let (_, takeover) = self.take_over(&leader, "-TERM", &["--pin"], self.workloads - 3);
        self.uninstall();
        [self.line("a first start with `--pin`", "", said, None), takeover]
    }

    fn lists_of_copies(&self) -> impl Iterator<Item = String> {
        let namespaces = (0..self.workloads).step_by(PER_NAMESPACE).map(|number| place(number).0);
        namespaces.map(|namespace| format!("{}?labelSelector=reroll/copy-for", api::path(&namespace, "configmap")))
    }

    fn start_in_a_busy_cluster(&self) -> Line {
        let group = "/apis/flowcontrol.apiserver.k8s.io/v1";
        let limited =
            json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
        let rule = json!({
            "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": self.home.name, "name": "app"}}],
            "resourceRules": [{"verbs": ["*"], "apiGroups": ["", "apps"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true}],
        });
        let throttling = [
            ("prioritylevelconfigurations", json!({"type": "Limited", "limited": limited})),
            (
                "flowschemas",
                json!({"matchingPrecedence": 100, "priorityLevelConfiguration": {"name": "tight"}, "rules": [rule]}),
            ),
        ];
        for (resource, spec) in &throttling {
            api::post(&format!("{group}/{resource}"), &json!({"metadata": {"name": "tight"}, "spec": spec}));
        }
        let (began, is_over) = (Timestamp::now(), AtomicBool::new(false));
        let time = thread::scope(|scope| {
            scope.spawn(|| self.write_pods_until(&is_over));
            let served = thread::scope(|inner| {
                inner.spawn(|| self.replica(&[]).seconds_to_serve(self.workloads - EDITED)).join()
            });
            is_over.store(true, Ordering::Relaxed);
            served.unwrap()
        });
        for (resource, _) in throttling {
            api::try_delete(&format!("{group}/{resource}/tight")).unwrap();
        }
        self.uninstall();
        let mut lists = audit::requests_since(&self.home, began);
        lists.retain(|it| it["verb"] == "list");
        let refused = lists.iter().filter(|it| it["responseStatus"]["code"] == 429).count();
        let said = format!("{time:.0} s. {refused} of its {} lists and pages got a 429", lists.len());
        self.line("a start under churn and throttling, until all are served", "", said, None)
    }

    fn write_pods_until(&self, is_over: &AtomicBool) {
        let (began, mut writes) = (Instant::now(), 0);
        while !is_over.load(Ordering::Relaxed) {
            let (namespace, name) = place(fastrand::usize(..self.workloads));
            let change = json!({"metadata": {"annotations": {"churn": writes.to_string()}}});
            api::try_patch(&api::path(&namespace, &format!("pod/{name}-one-0")), &change).unwrap();
            writes += 1;
            sleep((Duration::from_millis(20) * writes).saturating_sub(began.elapsed()));
        }
    }
}

fn seconds_to_patch(number: usize) -> f64 {
    let ((namespace, name), began) = (place(number), Instant::now());
    api::try_patch(&api::path(&namespace, &format!("configmap/{name}")), &json!({"data": {"KEY_0": "edited"}}))
        .unwrap();
    let is_patched = || api::get(&api::path(&namespace, &format!("deployment/{name}")))["metadata"]["generation"] != 1;
    while !is_patched() {
        assert!(began.elapsed() < PATIENCE, "the workload is not patched");
        sleep(GLANCE);
    }
    began.elapsed().as_secs_f64()
}

pub fn measure(options: &Options) -> Outcome {
    let (home, folder) = (Namespace::new(), Folder::new());
    make_it_an_admin(&home);
    folder.write("kubeconfig", &kubeconfig(&home).to_string());
    let _paused = Paused::new();
    let (original, mut cluster) =
        (Original::create(), Cluster { options, home, folder, workloads: options.size(10_000, 600) });
    original.copy_to(1..cluster.workloads);
    let mut lines = cluster.measure();
    lines.push(cluster.start_in_a_busy_cluster());
    lines.extend(cluster.with_pinning());
    for path in cluster.lists_of_copies() {
        api::send("DELETE", &path, "application/json", None).unwrap();
    }
    original.copy_to(cluster.workloads..cluster.workloads * 3);
    cluster.workloads *= 3;
    lines.extend(cluster.measure());
    lines.extend(cluster.with_pinning());
    Outcome { lines, method: METHOD.into() }
}
