//! The admission policy, tried with the tokens that a sidecar would hold. No pod has to run.

use crate::harness::{App, Spec, Value, api, json, text, until};

const REFUSED: &str = "may set only reroll's annotations";
const MERGE: &str = "application/merge-patch+json";

/// The account `app`, as one of its pods.
pub struct Holder(kube::Client);

impl Holder {
    pub fn with_token(token: &str) -> Self {
        let mut config = api::config();
        config.auth_info = kube::config::AuthInfo { token: Some(token.to_owned().into()), ..Default::default() };
        Self(api::client(config))
    }

    /// A dry run passes admission like any request, and leaves the object as it was for the next try.
    fn send(&self, path: &str, content_type: &str, change: &Value) -> Result<(), String> {
        let request = http::Request::patch(format!("{path}?fieldManager=reroll&dryRun=All"));
        let request = request.header("content-type", content_type).body(change.to_string().into_bytes()).unwrap();
        api::RUNTIME.block_on(self.0.request_text(request)).map(drop).map_err(|error| error.to_string())
    }

    /// Waits, since the API server learns of new Roles and policies with a delay.
    #[track_caller]
    pub fn expect_allowed(&self, path: &str, change: &Value) {
        let content_type = if change.is_array() { "application/json-patch+json" } else { MERGE };
        until(&format!("{change} is allowed"), || self.send(path, content_type, change));
    }

    #[track_caller]
    pub fn expect_refused(&self, path: &str, change: &Value) {
        until(&format!("the policy refuses {change}"), || match self.send(path, MERGE, change) {
            Err(error) if error.contains(REFUSED) => Ok(()),
            other => Err(format!("{other:?}")),
        });
    }
}

fn template(patch: &Value) -> Value {
    json!({"spec": {"template": patch}})
}

pub fn other_account() -> Value {
    template(&json!({"spec": {"serviceAccountName": "stronger"}}))
}

pub fn checksum() -> Value {
    template(&json!({"metadata": {"annotations": {"reroll/checksum": "v1:0", "reroll/last-change": "{}"}}}))
}

fn changes_to_metadata() -> [Value; 6] {
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "0"});
    [
        json!({"labels": {"more": "1"}}),
        json!({"annotations": {"reroll/watch": "secret/other"}}),
        json!({"annotations": {"kept": null}}),
        json!({"annotations": null}),
        json!({"finalizers": ["example.com/for-ever"]}),
        json!({"ownerReferences": [owner]}),
    ]
    .map(|metadata| json!({"metadata": metadata}))
}

/// A workload whose pods fit no node.
fn guarded(spec: Spec) -> App {
    let unplaceable = json!({"nodeSelector": {"no": "node"}});
    let app = spec.annotate("kept", "1").pod(unplaceable).inject_flag("--admission-policy").prepare();
    app.install();
    app
}

fn grant(app: &App, verb: &str, resource: &str) {
    app.kubectl(&["create", "role", "more", &format!("--verb={verb}"), &format!("--resource={resource}")], &[]);
    app.kubectl(&["create", "rolebinding", "more", "--role=more", &format!("--serviceaccount={}:app", app.name)], &[]);
}

/// Without this right, `OwnerReferencesPermissionEnforcement` refuses a new owner before the policy is asked.
fn let_it_set_owners(app: &App) {
    grant(app, "delete", "pods,deployments,statefulsets,daemonsets");
}

in_shapes!(only_our_two_annotations_can_be_patched: deployment, statefulset, daemonset);
fn only_our_two_annotations_can_be_patched(spec: Spec) {
    let app = guarded(spec);
    let_it_set_owners(&app);
    let (holder, path) = (Holder::with_token(&app.token()), app.path(&app.reference()));
    let image = json!({"spec": {"containers": [{"name": "app", "image": "other"}]}});
    let changes_to_the_spec = [
        other_account(),
        template(&image),
        template(&json!({"spec": {"nodeSelector": null}})),
        template(&json!({"metadata": {"labels": {"more": "1"}}})),
        template(&json!({"metadata": {"annotations": {"reroll/checksum": "v1:0", "reroll/suspend": "true"}}})),
        json!({"spec": {"minReadySeconds": 9}}),
        json!({"metadata": {"annotations": {"reroll/checksum": "v1:0"}}}),
    ];
    for patch in changes_to_the_spec.iter().chain(&changes_to_metadata()) {
        holder.expect_refused(&path, patch);
    }
    app.patch_spec(&json!({"template": {"metadata": {"annotations": null}}}));
    let ours = &checksum()["spec"]["template"]["metadata"]["annotations"];
    holder.expect_allowed(&path, &json!([{"op": "add", "path": "/spec/template/metadata/annotations", "value": ours}]));

    app.patch_spec(&json!({"template": {"metadata": {"annotations": {"theirs": "1", "reroll/checksum": "v1:1"}}}}));
    holder.expect_allowed(&path, &checksum());
    holder.expect_refused(&path, &template(&json!({"metadata": {"annotations": {"theirs": null}}})));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn fast_sync_can_touch_one_annotation_on_its_own_pod_alone() {
    let template = json!({"template": {"metadata": {"annotations": {"kept": "1"}}}});
    let app =
        guarded(Spec::shaped("deployment_volume").annotate("reroll/fast-sync", "true").replicas(2).workload(template));
    let_it_set_owners(&app);
    let [own, other] = until("there are two pods", || <[_; 2]>::try_from(app.pods()).map_err(|_| String::new()));
    let bound = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": own.name()}}});
    let holder = Holder::with_token(text(&api::post(&app.path("serviceaccount/app/token"), &bound)["status"]["token"]));
    let [own, other] = [own, other].map(|pod| app.path(&format!("pod/{}", pod.name())));
    let sync = json!({"metadata": {"annotations": {"reroll/sync": "1"}}});

    holder.expect_refused(&other, &sync);
    Holder::with_token(&app.token()).expect_refused(&own, &sync);
    holder.expect_refused(&own, &json!({"spec": {"activeDeadlineSeconds": 1}}));
    for patch in &changes_to_metadata() {
        holder.expect_refused(&own, patch);
    }
    holder.expect_allowed(&own, &sync);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_account_keeps_the_wider_rights_that_it_has_from_elsewhere() {
    for verb in ["patch", "update"] {
        let app = guarded(Spec::new());
        let (holder, path) = (Holder::with_token(&app.token()), app.path("deployment/app"));
        holder.expect_refused(&path, &other_account());
        grant(&app, verb, "deployments");
        holder.expect_allowed(&path, &other_account());
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_shared_account_is_limited_only_on_the_workloads_that_reroll_gave_it() {
    let app = guarded(Spec::new());
    app.kubectl(&["create", "deployment", "theirs", "--image=busybox:test", "--replicas=0"], &[]);
    grant(&app, "patch", "deployments");
    let by_name =
        json!({"apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": ["theirs"], "verbs": ["patch"]});
    app.patch("role/more", &json!({"rules": [by_name]}));
    let holder = Holder::with_token(&app.token());
    holder.expect_refused(&app.path("deployment/app"), &other_account());
    holder.expect_allowed(&app.path("deployment/theirs"), &other_account());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn without_the_policy_the_grant_can_change_the_service_account() {
    let app = Spec::new().replicas(0).inject_flag("--admission-policy=false").prepare();
    app.install();
    Holder::with_token(&app.token()).expect_allowed(&app.path("deployment/app"), &other_account());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_api_server_finds_no_fault_in_the_expressions() {
    let app = guarded(Spec::new());
    let policy = format!("validatingadmissionpolicy/{}.app-reroll", app.name);
    let status = until("the policy is checked", || {
        let status = app.get(&policy)["status"].take();
        if status["observedGeneration"] == 1 { Ok(status) } else { Err(status.to_string()) }
    });
    assert_eq!(status["typeChecking"]["expressionWarnings"], Value::Null);
}

in_shapes!(a_real_sidecar_rolls_under_the_policy: deployment_env, daemonset_env);
fn a_real_sidecar_rolls_under_the_policy(spec: Spec) {
    let app = spec.inject_flag("--admission-policy").deploy();
    Holder::with_token(&app.token()).expect_refused(&app.path(&app.reference()), &other_account());
    app.set("a", "2");
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_real_sidecar_syncs_fast_under_the_policy() {
    let spec = Spec::shaped("deployment_volume").signalled().annotate("reroll/fast-sync", "true");
    let app = spec.inject_flag("--admission-policy").deploy();
    let path = app.path(&format!("pod/{}", app.pod().name()));
    Holder::with_token(&app.token()).expect_refused(&path, &json!({"metadata": {"labels": {"more": "1"}}}));
    // The kubelet's own sync can bring an edit before the sidecar asks for one.
    let is_synced_on_request = |value: &str| {
        app.set("a", value);
        app.expect_running(value);
        api::get(&path)["metadata"]["annotations"]["reroll/sync"].is_string()
    };
    assert!(["2", "3", "4"].into_iter().any(is_synced_on_request));
}
