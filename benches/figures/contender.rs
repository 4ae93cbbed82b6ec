//! Who is measured, and how each is set up.

use std::{
    fmt, fs,
    path::Path,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    Options, audit,
    harness::{App, Namespace, Spec, Value, api, ensure, http, items, json, programs, secret, text, until},
    process::Process,
};

/// On the workloads that Wave's webhook may see, so that it costs the others nothing.
const WAVE_LABEL: &str = "bench/wave";
/// On the namespaces that reroll's controller serves. It would otherwise act on the peers' annotations too.
const SERVED_LABEL: &str = "bench/served";
const WAVE_WEBHOOK_PORT: u16 = 9443;

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Reroll,
    /// reroll in its other form.
    RerollController,
    Reloader,
    Wave,
    ConfigmapReload,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reroll => "reroll",
            Self::RerollController => "reroll's controller",
            Self::Reloader => "Reloader",
            Self::Wave => "Wave",
            Self::ConfigmapReload => "configmap-reload",
        })
    }
}

impl Contender {
    pub fn binary(self, options: &Options) -> Option<&Path> {
        match self {
            Self::Reroll | Self::RerollController => None,
            Self::Reloader => options.reloader.as_deref(),
            Self::Wave => options.wave.as_deref(),
            Self::ConfigmapReload => options.configmap_reload.as_deref(),
        }
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Self::Reroll | Self::RerollController)
    }

    /// As `scripts/bench` loads it.
    pub fn image(self) -> String {
        if self.is_ours() { programs::image() } else { format!("{}:bench", self.to_string().to_lowercase()) }
    }

    pub fn settings(self) -> &'static str {
        match self {
            Self::Reroll => "as `reroll inject` writes it.",
            Self::RerollController => "one replica, with a namespace selector that keeps it from the peers' workloads.",
            Self::Reloader => {
                "one pod for the cluster, with its default strategy, which skips unchanged content, \
                 `--ignored-workload-types=jobs,cronjobs`, which saves it requests, and `auto` on the workload. In the \
                 scenarios also a `pause-period` as long as reroll's debounce, and `--reload-on-create=true`, which \
                 catches a recreated source but can cost a restart at an install. `--reload-on-delete` is off, as it \
                 would restart pods whose required source is gone."
            }
            Self::Wave => {
                "one pod for the cluster, with its default rate limit, which these runs stay under. Its webhook is on \
                 in the scenarios, where it saves restarts, and off elsewhere, where it would only cost time."
            }
            Self::ConfigmapReload => "a sidecar with `-volume-dir` and `-webhook-url`, and otherwise its defaults.",
        }
    }

    /// Has the contender follow what the pod consumes. A burst of edits gets `patience`, where there is such a setting.
    pub fn follow(self, spec: Spec, patience: Duration) -> App {
        let (spec, period) = (spec.unannotated(), format!("{}s", patience.as_secs()));
        let spec = match self {
            Self::Reroll | Self::RerollController => spec
                .annotate("reroll/auto", "true")
                .annotate("reroll/debounce", &period)
                .annotate("reroll/min-interval", "0s"),
            Self::Reloader if patience.is_zero() => spec.annotate("reloader.stakater.com/auto", "true"),
            Self::Reloader => spec
                .annotate("reloader.stakater.com/auto", "true")
                .annotate("deployment.reloader.stakater.com/pause-period", &period),
            Self::Wave => spec.annotate("wave.pusher.com/update-on-config-change", "true"),
            Self::ConfigmapReload => panic!("{self} rolls nothing"),
        };
        let mut app = if self == Self::Reroll { spec } else { spec.without_sidecar() }.prepare();
        app.workload["metadata"]["labels"] = json!({WAVE_LABEL: (self == Self::Wave).to_string()});
        if self == Self::RerollController {
            have_served(&app);
        }
        app
    }

    /// The annotation that names a whole ConfigMap.
    pub fn naming_annotation(self) -> &'static str {
        match self {
            Self::Reroll | Self::RerollController => "reroll/watch",
            Self::Reloader => "configmap.reloader.stakater.com/reload",
            Self::Wave => "wave.pusher.com/extra-configmaps",
            Self::ConfigmapReload => panic!("{self} reads no annotations"),
        }
    }

    /// Installs an application, and waits until an edit would be acted on.
    pub fn deploy(self, spec: Spec) -> App {
        let app = self.follow(spec, Duration::ZERO);
        app.install();
        if self == Self::Wave {
            let is_stamped = || app.live()["spec"]["template"].to_string().contains("wave.pusher.com/config-hash");
            until("Wave has stamped its first hash", || ensure(is_stamped(), "it has not"));
        }
        self.wait_until_ready(&app);
        app
    }

    pub fn wait_until_ready(self, app: &App) {
        if self == Self::Reroll {
            app.settle()
        } else {
            app.ready()
        };
    }
}

/// Brings the namespace into the scope of reroll's controller.
pub fn have_served(namespace: &Namespace) {
    namespace.patch(&format!("namespace/{}", namespace.name), &json!({"metadata": {"labels": {SERVED_LABEL: "true"}}}));
}

/// Gives its service account every right, as the peers' roles are not at hand.
pub fn make_it_an_admin(app: &Namespace) {
    app.apply(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": app.name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "app", "namespace": app.name}],
    }));
}

/// A contender that runs once in a cluster.
pub struct Controller {
    pub contender: Contender,
    pub app: App,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tuning {
    /// Without what would only cost it time or memory.
    Lean,
    /// With what helps it to restart the right pods.
    Thorough,
}

impl Controller {
    pub fn start_all(options: &Options, tuning: Tuning) -> Vec<Self> {
        Self::field(options).into_iter().map(|it| Self::start(it, tuning == Tuning::Thorough)).collect()
    }

    /// The peers that were given, and then reroll's own.
    pub fn field(options: &Options) -> Vec<Contender> {
        let given = [Contender::Reloader, Contender::Wave].into_iter().filter(|peer| peer.binary(options).is_some());
        given.chain([Contender::RerollController]).collect()
    }

    pub fn start(contender: Contender, thorough: bool) -> Self {
        Self::start_with(contender, thorough, &[])
    }

    pub fn start_with(contender: Contender, thorough: bool, flags: &[&str]) -> Self {
        let webhook = thorough && contender == Contender::Wave;
        let arguments = match contender {
            Contender::Reloader => {
                json!(["--ignored-workload-types=jobs,cronjobs", format!("--reload-on-create={thorough}")])
            }
            Contender::RerollController => json!(["controller", format!("--namespace-selector={SERVED_LABEL}")]),
            _ => json!([format!("--enable-webhooks={webhook}")]),
        };
        let arguments: Vec<_> = items(&arguments).iter().map(text).chain(flags.iter().copied()).collect();
        let container = json!({"image": contender.image(), "command": null, "args": arguments});
        let spec = Spec::shaped("deployment").unannotated().without_sidecar().container(container);
        let app = if webhook { serving_on_the_node(spec) } else { spec }.prepare();
        make_it_an_admin(&app);
        app.install();
        app.ready();
        wait_until_watching(&app);
        if webhook {
            let address = format!("{}:{WAVE_WEBHOOK_PORT}", api::NODE_IP).parse().unwrap();
            until("Wave's webhook listens", || http::connect(address).map_err(|error| error.to_string()));
            app.apply(&wave_webhook(&app.name));
        }
        Self { contender, app }
    }

    /// Scenarios run side by side, and a queue of their events must not count against the controller.
    pub fn wait_until_caught_up(&self) {
        until("the controller has worked off its queue", || {
            let a_second_ago = jiff::Timestamp::now() - Duration::from_secs(1);
            ensure(audit::requests_since(&self.app, a_second_ago).is_empty(), "it is still making requests")
        });
    }

    pub fn process(&self) -> Process {
        Process::of(&self.app.pod(), "app")
    }
}

impl Drop for Controller {
    /// reroll's records are ConfigMaps, which the peers of a later row would cache.
    fn drop(&mut self) {
        if self.contender == Contender::RerollController && !std::thread::panicking() {
            self.app.scale(0);
            until("the controller has stopped", || ensure(self.app.get("pod")["items"] == json!([]), "it has not"));
            self.app.delete("configmap");
        }
    }
}

fn wait_until_watching(controller: &Namespace) {
    until("the controller watches ConfigMaps and Secrets", || {
        let requests = controller.requests();
        let watches =
            |resource| requests.iter().any(|it| it["verb"] == "watch" && it["objectRef"]["resource"] == resource);
        ensure(watches("configmaps") && watches("secrets"), "it does not")
    });
}

/// The test cluster has no Services. On the node's address, its throwaway serving certificate fits the webhook too.
fn serving_on_the_node(spec: Spec) -> Spec {
    let read = |name| fs::read_to_string(api::cluster_dir().join(name)).unwrap();
    spec.pod(json!({"hostNetwork": true}))
        .source(secret("tls", &json!({"tls.crt": read("api.crt"), "tls.key": read("api.key")})))
        .mount("/tmp/k8s-webhook-server/serving-certs", &json!({"name": "tls", "secret": {"secretName": "tls"}}))
}

fn wave_webhook(name: &str) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [{
            "name": "wave.bench.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "objectSelector": {"matchLabels": {WAVE_LABEL: "true"}},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]}],
            "clientConfig": {
                "url": format!("https://{}:{WAVE_WEBHOOK_PORT}/mutate-apps-v1-deployment", api::NODE_IP),
                "caBundle": BASE64_STANDARD.encode(fs::read(api::cluster_dir().join("ca.crt")).unwrap()),
            },
        }],
    })
}

/// Adds configmap-reload to a pod that mounts the volume `config`.
pub fn with_configmap_reload(spec: Spec, url: &str) -> Spec {
    spec.unannotated().without_sidecar().pod(json!({"containers": [{
        "name": "peer",
        "image": Contender::ConfigmapReload.image(),
        "args": ["-volume-dir=/config", format!("-webhook-url={url}")],
        "volumeMounts": [{"name": "config", "mountPath": "/config"}],
    }]}))
}

/// The barrier that works for any contender: rolled out, and neither written nor paused for `quiet`.
pub fn wait_until_quiet(app: &App, quiet: Duration) {
    let mut last = (String::new(), Instant::now());
    until("the workload is left alone", || {
        let live = app.live();
        let state = text(&live["metadata"]["resourceVersion"]).to_owned();
        if state != last.0 || live["spec"]["paused"] == true {
            last = (state, Instant::now());
        }
        let (status, wanted) = (&live["status"], live["spec"]["replicas"].as_u64());
        let is_complete = |count| status[count].as_u64().or(Some(0)) == wanted;
        ensure(["replicas", "updatedReplicas", "readyReplicas"].into_iter().all(is_complete), status.to_string())?;
        ensure(last.1.elapsed() >= quiet, "it was just written")
    });
}
