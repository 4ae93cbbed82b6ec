//! Releases that the real Helm installs through reroll's post-renderer.

use std::process::Command;

use crate::{
    admission::{Holder, other_account},
    harness::{
        Namespace, Value, api, ensure, items, json, programs, text,
        tools::{CHART, Helm},
        until,
    },
};

const QUICK: [&str; 2] = ["--annotate=reroll/debounce=1s", "--annotate=reroll/min-interval=0s"];

struct Releases {
    helm: Helm,
    namespace: Namespace,
}

impl Releases {
    fn new() -> Self {
        Self { helm: Helm::new(), namespace: Namespace::new() }
    }

    #[track_caller]
    fn run(&self, arguments: &[&str]) {
        self.in_namespace(self.helm.command(arguments));
    }

    #[track_caller]
    fn run_injecting(&self, arguments: &[&str], flags: &[&str]) {
        self.in_namespace(self.helm.injecting(arguments, &[flags, &QUICK].concat()));
    }

    #[track_caller]
    fn in_namespace(&self, mut helm: Command) {
        programs::stdout(helm.args(["--namespace", &self.namespace.name]), "");
    }

    /// Waits until the only pod has printed `a=value`, and checks how many rollouts reroll has started.
    #[track_caller]
    fn expect_running(&self, value: &str, rollouts: usize) {
        until(&format!("the only pod runs a={value}"), || match self.namespace.pods().as_slice() {
            [pod] => {
                let readings = pod.readings_of(text(&pod.0["spec"]["containers"][0]["name"]))?;
                ensure(pod.is_ready() && pod.start_is_past() && readings == [value], "it does not")
            }
            pods => Err(format!("there are {} pods", pods.len())),
        });
        self.namespace.wait_for_rollouts(rollouts);
        assert_eq!(self.namespace.rollouts(), rollouts);
    }

    fn pod_template(&self, deployment: &str) -> Value {
        self.namespace.get(&format!("deployment/{deployment}"))["spec"]["template"].take()
    }

    #[track_caller]
    fn expect_nothing_of_reroll_left(&self) {
        let left = self.namespace.kubectl(&["get", "role,rolebinding", "-l", "reroll/injected", "-o", "name"], &[]);
        assert_eq!(left, "");
        assert!(items(&self.namespace.get("deployment")["items"]).is_empty());
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_release_is_installed_upgraded_rolled_back_and_uninstalled() {
    let releases = Releases::new();
    let deploy = |values: &str| {
        releases.run_injecting(&["upgrade", "--install", "app", CHART, "--set", values], &["--selector=release=app"]);
    };
    deploy("a=1");
    releases.expect_running("1", 0);
    deploy("a=2");
    releases.expect_running("2", 1);

    // Helm applies the Deployment on the server side. That must not take reroll's annotations away, or conflict.
    let rolled = releases.pod_template("app");
    assert!(rolled["metadata"]["annotations"]["reroll/checksum"].is_string());
    deploy("a=2");
    assert_eq!(releases.pod_template("app"), rolled);

    releases.run(&["rollback", "app", "1"]);
    releases.expect_running("1", 2);

    releases.run(&["upgrade", "app", CHART]);
    assert!(releases.pod_template("app")["spec"]["initContainers"].is_null(), "Helm does not remember a post-renderer");
    releases.run(&["rollback", "app"]);
    assert_eq!(releases.pod_template("app")["spec"]["initContainers"][0]["name"], "reroll");

    releases.run(&["uninstall", "app"]);
    releases.expect_nothing_of_reroll_left();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_sidecar_of_a_pre_install_hook_has_its_role_while_the_hook_runs() {
    let releases = Releases::new();
    releases
        .run_injecting(&["install", "app", CHART, "--set=migrate=true,replicas=0"], &["--workload=job/app-migrate"]);
    let requests = releases.namespace.requests();
    let reads = requests.iter().filter(|request| request["objectRef"]["resource"] == "configmaps");
    let codes: Vec<&Value> = reads.map(|request| &request["responseStatus"]["code"]).collect();
    assert!(codes.contains(&&json!(200)) && !codes.contains(&&json!(403)), "{codes:?}");
    assert!(items(&releases.namespace.get("role")["items"]).is_empty(), "the Role is deleted with its hook");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn two_releases_of_one_name_each_have_their_own_admission_policy() {
    let (first, second) = (Releases::new(), Releases::new());
    let expect_limited = |namespace: &Namespace| {
        let token = api::post(&namespace.path("serviceaccount/app-account/token"), &json!({"spec": {}}));
        let holder = Holder::with_token(text(&token["status"]["token"]));
        holder.expect_refused(&namespace.path("deployment/app"), &other_account());
    };
    for releases in [&first, &second] {
        releases.run_injecting(&["install", "app", CHART, "--set=replicas=0"], &["--workload=app"]);
        expect_limited(&releases.namespace);
    }
    first.run(&["uninstall", "app"]);
    expect_limited(&second.namespace);
    second.run(&["uninstall", "app"]);
}

/// The chart's templates are upstream's. Its image is a stand-in from `scripts/test`, which prints the SSH config.
#[test]
#[ignore = "needs a cluster and the source of argo-helm: run scripts/test upstream_"]
fn upstream_a_third_party_chart_is_installed_upgraded_rolled_back_and_uninstalled() {
    const STAND_IN: &str = "--set=image.repository=image-updater,image.tag=test,image.pullPolicy=Never";
    const NOTHING_CLUSTER_WIDE: &str = "--set=crds.install=false,createClusterRoles=false";
    let source = std::env::var("ARGO_HELM_SOURCE").expect("ARGO_HELM_SOURCE names a checkout of argoproj/argo-helm");
    let chart = format!("{source}/charts/argocd-image-updater");
    let releases = Releases::new();
    let deploy = |ssh_config: &str, log_level: &str| {
        let values = format!(r"--set-string=config.sshConfig.config={ssh_config},config.log\.level={log_level}");
        let arguments = ["upgrade", "--install", "app", &chart, STAND_IN, NOTHING_CLUSTER_WIDE, &values];
        releases.run_injecting(&arguments, &["--selector=app.kubernetes.io/name=argocd-image-updater"]);
    };
    deploy("first", "info");
    releases.expect_running("first info", 0);

    // The chart has no checksum of the SSH config, so only reroll can deliver it.
    deploy("second", "info");
    releases.expect_running("second info", 1);
    releases.run(&["rollback", "app", "1"]);
    releases.expect_running("first info", 2);

    // It has one of the log level. Helm's own rollout delivers that, and reroll adds none.
    deploy("first", "debug");
    releases.expect_running("first debug", 2);

    releases.run(&["uninstall", "app"]);
    releases.expect_nothing_of_reroll_left();
}
