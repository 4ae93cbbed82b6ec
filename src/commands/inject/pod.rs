//! Puts the sidecar and its volumes into a pod spec, with warnings on what may not work, and removes them again.

use serde_json::{Value, json};

use super::{
    InjectTarget, Warnings,
    mounts::{Webhooks, add_token_mounts, find_token_files, mounts_of_paths},
    options::{InjectionRecord, Sharing, SidecarChoices, SidecarForm},
    permissions::restore_account,
    resources,
    sidecar::{DEFAULT_IMAGE, STATE_VOLUME, SidecarContainer, TOKEN_VOLUME, choose_metrics_port},
    user::{self, User, check_token_mode, signalled_containers},
};
use crate::{
    commands::{
        json::{self, JsonMap},
        workload::WorkloadManifest,
    },
    manifest::{Error, ManifestObject},
    model::{
        meta::LAST_APPLIED,
        pod::{Container, SIDECAR},
    },
    policy::{
        Policy,
        action::Action,
        annotations::{CHECKSUM, MAX_PARALLEL, PROFILE, SETTLE, WRITTEN},
    },
};

const SHARE_PROCESSES: &str = "shareProcessNamespace";

/// Chooses the sidecar's user, mounts and resources, and writes it into `value`. Returns the user.
/// `limit_ranges` are those of every namespace.
pub fn add_sidecar(
    value: &mut Value,
    target: &InjectTarget<'_>,
    limit_ranges: &[ManifestObject<'_>],
    choices: &SidecarChoices,
    mut record: InjectionRecord,
    warnings: &mut Warnings,
) -> Result<User, Error> {
    record.take_in(choices);
    let form = choices.form.unwrap_or(SidecarForm::current(target));
    let webhooks = Webhooks { target, form, mount_missing_paths: record.webhook_mounts };
    let tokens = find_token_files(target, webhooks)?;
    let user = user::choose_user(target, record.run_as, &tokens, warnings)?;
    for token in &tokens {
        check_token_mode(target, token, user, warnings)?;
    }
    check_can_run_sidecar(target, form)?;
    let mut shared_mounts = mounts_of_paths(target, webhooks, warnings)?;
    add_token_mounts(target, &tokens, &mut shared_mounts)?;
    let metrics_port = choose_metrics_port(target, choices.metrics_port, warnings)?;
    let resources = resources::fit(target, limit_ranges, form, &choices.resources, &mut record.resources, warnings)?;
    let sidecar = SidecarContainer { target, choices, form, user, record, metrics_port, resources, shared_mounts };
    if sidecar.chosen_image().is_none() {
        warnings.add_once(format!(
            "no image was given, so the sidecar uses {DEFAULT_IMAGE}. The pods cannot start on a node that does not \
             have it; pass --image, or set REROLL_IMAGE"
        ));
    }
    let sharing = write_sidecar(value, sidecar);
    warn_of_sharing(target, sharing, warnings);
    if form == SidecarForm::Mesh {
        warn_of_mesh_order(target, warnings);
    }
    warn_of_policy(target, warnings);
    warn_of_turns(target, warnings);
    Ok(user)
}

/// Returns what `inject` has done to the pod's `shareProcessNamespace`, in this run or an earlier one.
fn write_sidecar(value: &mut Value, mut sidecar: SidecarContainer<'_>) -> Sharing {
    let target = sidecar.target;
    let sends_signals = !signalled_containers(target).is_empty();
    sidecar.record.default_container =
        keep_default_container(value, target, sidecar.form, sidecar.record.default_container);
    json::map_at(value, &[target.workload.template_path, &["spec"]].concat(), |spec| {
        sidecar.record.sharing = share_processes(spec, sends_signals, sidecar.record.sharing);
        place_container(spec, &sidecar);
        json::list(spec, "volumes", |volumes| {
            json::set_named(volumes, STATE_VOLUME, Some(json!({"name": STATE_VOLUME, "emptyDir": {}})));
            json::set_named(volumes, TOKEN_VOLUME, target.policy.needs_api().then(token_volume));
        });
    });
    allow_eviction(value, &target.workload);
    // `kubectl apply` keeps what a manifest never had. But if it applied the stamp from this output, it would remove it
    // with the workload's own manifest later, and so restart the pods.
    if target.workload.annotations.get(LAST_APPLIED).is_some_and(|manifest| !manifest.contains(CHECKSUM)) {
        remove_the_stamp(value, &target.workload);
    }
    sidecar.record.sharing
}

pub fn remove_sidecar(value: &mut Value, workload: &WorkloadManifest<'_>, mut record: InjectionRecord) {
    if workload.spec.sidecar().is_none() {
        return;
    }
    json::map_at(value, &[workload.template_path, &["spec"]].concat(), |spec| {
        take_out(spec, "initContainers");
        take_out(spec, "containers");
        share_processes(spec, false, record.sharing);
        json::list(spec, "volumes", |volumes| {
            volumes.retain(|volume| volume["name"] != STATE_VOLUME && volume["name"] != TOKEN_VOLUME);
        });
    });
    restore_account(value, workload, &mut record);
    remove_safe_volume(value, workload);
    if record.default_container {
        set_default_container(value, workload, None);
    }
    remove_the_stamp(value, workload);
    if record.profile {
        remove_annotations(value, &[], &[PROFILE]);
    }
}

/// A live object has what the sidecar wrote.
fn remove_the_stamp(value: &mut Value, workload: &WorkloadManifest<'_>) {
    if WRITTEN.iter().any(|name| workload.template_annotations.contains_key(*name)) {
        remove_annotations(value, workload.template_path, &WRITTEN);
    }
}

fn remove_annotations(value: &mut Value, holder: &[&str], names: &[&str]) {
    for name in names {
        json::set_annotation(value, holder, name, None);
    }
}

fn check_can_run_sidecar(target: &InjectTarget<'_>, form: SidecarForm) -> Result<(), Error> {
    let (spec, workload) = (target.pod_spec(), &target.workload);
    let finishes = ["Job", "CronJob"].contains(&workload.object.kind)
        || matches!(spec["restartPolicy"].as_str(), Some("Never" | "OnFailure"));
    if form.is_ordinary_container() && finishes {
        let cause = "as an ordinary container, the sidecar would keep its pods from finishing; use --sidecar native";
        return Err(target.about_object(cause));
    }
    if spec["os"]["name"] == "windows" || spec["nodeSelector"]["kubernetes.io/os"] == "windows" {
        return Err(target.about_object("the sidecar runs only on Linux; remove the annotations from this workload"));
    }
    if spec["hostPID"] == true
        && let Some(signalled) = signalled_containers(target).first()
    {
        let cause = "with hostPID a signal could reach any process on the node; use http or rollout";
        return Err(target.about_setting(signalled.annotation, cause));
    }
    let containers = workload.spec.all_containers().filter(|container| container.name != SIDECAR);
    for mount in containers.flat_map(|container| &container.volume_mounts) {
        if [STATE_VOLUME, TOKEN_VOLUME].contains(&mount.name.as_str()) {
            let cause = format!("the sidecar needs the volume name {}; rename your volume", mount.name);
            return Err(target.about_pod_spec("volumes", cause));
        }
    }
    Ok(())
}

/// A native sidecar goes first, to take its baseline before anything reads the config.
/// A plain one goes last, so that `kubectl logs` and `exec` still default to the application.
fn place_container(spec: &mut JsonMap, sidecar: &SidecarContainer<'_>) {
    let container = sidecar.container();
    match sidecar.form {
        SidecarForm::Native => {
            take_out(spec, "containers");
            move_to(spec, "initContainers", 0, container);
        }
        SidecarForm::Plain => {
            take_out(spec, "initContainers");
            if SidecarForm::current(sidecar.target) == SidecarForm::Mesh {
                take_out(spec, "containers");
            }
            json::list(spec, "containers", |containers| json::set_named(containers, SIDECAR, Some(container)));
        }
        SidecarForm::Mesh => {
            take_out(spec, "initContainers");
            move_to(spec, "containers", mesh_position(sidecar.target), container);
        }
    }
}

fn move_to(spec: &mut JsonMap, list: &str, position: usize, sidecar: Value) {
    json::list(spec, list, |containers| {
        containers.retain(|container| container["name"] != SIDECAR);
        containers.insert(position.min(containers.len()), sidecar);
    });
}

fn take_out(spec: &mut JsonMap, list: &str) {
    json::list(spec, list, |containers| containers.retain(|container| container["name"] != SIDECAR));
}

/// Turns `shareProcessNamespace` on, or restores what it was before `inject`. Returns what to record for the next run.
fn share_processes(spec: &mut JsonMap, wanted: bool, before: Sharing) -> Sharing {
    let (setting, now) = match (wanted, before, spec.get(SHARE_PROCESSES).and_then(Value::as_bool)) {
        (true, _, Some(true)) | (false, Sharing::Untouched, _) => return before,
        (true, _, Some(false)) => (Some(true), Sharing::SwitchedOn),
        (true, _, None) => (Some(true), Sharing::Added),
        (false, Sharing::Added, _) => (None, Sharing::Untouched),
        (false, Sharing::SwitchedOn, _) => (Some(false), Sharing::Untouched),
    };
    json::set(spec, SHARE_PROCESSES, setting.map(Value::from));
    now
}

/// The sidecar always gets a token of its own: a ServiceAccount that is not in the input may switch automount off.
fn token_volume() -> Value {
    let namespace = json!({"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}});
    json!({
        "name": TOKEN_VOLUME,
        "projected": {
            "defaultMode": 0o644,
            "sources": [
                {"serviceAccountToken": {"path": "token", "expirationSeconds": 3600}},
                {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
                {"downwardAPI": {"items": [namespace]}},
            ],
        },
    })
}

/// Volume names joined by commas. The autoscaler does not trim them.
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// Tells Cluster Autoscaler that the sidecar's `emptyDir` is no reason to keep a node.
/// It adds the state volume to the user's own list, if there is one.
fn allow_eviction(value: &mut Value, workload: &WorkloadManifest<'_>) {
    let mut volumes = safe_volumes(workload);
    if !volumes.contains(&STATE_VOLUME) {
        volumes.push(STATE_VOLUME);
        set_safe_volumes(value, workload, &volumes);
    }
}

/// Takes the state volume off the list again.
fn remove_safe_volume(value: &mut Value, workload: &WorkloadManifest<'_>) {
    let mut volumes = safe_volumes(workload);
    if volumes.contains(&STATE_VOLUME) {
        volumes.retain(|volume| *volume != STATE_VOLUME);
        set_safe_volumes(value, workload, &volumes);
    }
}

fn safe_volumes<'a>(workload: &'a WorkloadManifest<'_>) -> Vec<&'a str> {
    let text = workload.template_annotations.get(SAFE_VOLUMES).filter(|text| !text.is_empty());
    text.map(|text| text.split(',').collect()).unwrap_or_default()
}

fn set_safe_volumes(value: &mut Value, workload: &WorkloadManifest<'_>, volumes: &[&str]) {
    let text = (!volumes.is_empty()).then(|| volumes.join(","));
    json::set_annotation(value, workload.template_path, SAFE_VOLUMES, text.as_deref());
}

const PROXIES: [&str; 2] = ["istio-proxy", "linkerd-proxy"];
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// The sidecar's place in a pod that reaches the API server only through a service mesh's proxy.
///
/// The kubelet starts a pod's ordinary containers in order, and waits for each one's `postStart` hook. So a sidecar
/// between the proxy and the application has the API from its start, and takes its baseline in time.
///
/// How many of the other ordinary containers start before the sidecar.
///
/// A webhook usually adds the proxy later, so the manifest has none. A sidecar that is in this form already stays where
/// it is, since the user may have put it behind a proxy of another name.
fn mesh_position(target: &InjectTarget<'_>) -> usize {
    let containers = &target.workload.spec.containers;
    let own = containers.iter().position(|container| container.name == SIDECAR);
    let own = own.filter(|_| SidecarForm::current(target) == SidecarForm::Mesh).unwrap_or(0);
    other_containers(target).iter().rposition(|container| is_a_proxy(container)).map_or(own, |proxy| own.max(proxy + 1))
}

fn warn_of_mesh_order(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    let others = other_containers(target);
    let before_the_proxy = &others[..others.iter().rposition(|container| is_a_proxy(container)).unwrap_or(0)];
    if let Some(early) = before_the_proxy.iter().find(|container| !is_a_proxy(container)) {
        let cause = format!(
            "the container {} starts before the mesh's proxy, so the sidecar cannot see what it starts with; \
             list the proxy first",
            early.name
        );
        warnings.add(target.about_pod_spec("containers", cause));
    }
}

/// `kubectl logs` and `exec` go to the first container, so this names the application if the sidecar takes its place.
/// Returns whether the annotation is now `inject`'s own. `was_ours` is what the last run returned.
fn keep_default_container(value: &mut Value, target: &InjectTarget<'_>, form: SidecarForm, was_ours: bool) -> bool {
    let workload = &target.workload;
    if !was_ours && workload.template_annotations.contains_key(DEFAULT_CONTAINER) {
        return false;
    }
    let displaced =
        other_containers(target).first().copied().filter(|_| form == SidecarForm::Mesh && mesh_position(target) == 0);
    if was_ours || displaced.is_some() {
        set_default_container(value, workload, displaced.map(|container| container.name.as_str()));
    }
    displaced.is_some()
}

fn set_default_container(value: &mut Value, workload: &WorkloadManifest<'_>, name: Option<&str>) {
    json::set_annotation(value, workload.template_path, DEFAULT_CONTAINER, name);
}

fn other_containers<'a>(target: &'a InjectTarget<'_>) -> Vec<&'a Container> {
    target.workload.spec.containers.iter().filter(|container| container.name != SIDECAR).collect()
}

fn is_a_proxy(container: &Container) -> bool {
    PROXIES.contains(&container.name.as_str())
}

/// A manifest does not show whether its image must be PID 1, so this is said whenever `inject` is the one that shares.
fn warn_of_sharing(target: &InjectTarget<'_>, sharing: Sharing, warnings: &mut Warnings) {
    if let Some(signalled) = signalled_containers(target).first().filter(|_| sharing != Sharing::Untouched) {
        let cause = "for a signal, inject sets shareProcessNamespace. The containers then see each other's processes, \
            and none is PID 1. An image that must be PID 1, such as one with s6-overlay or systemd, will exit; \
            use http or rollout for it. To silence this, set shareProcessNamespace: true yourself";
        warnings.add(target.about_setting(signalled.annotation, cause));
    }
}

fn warn_of_policy(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    let policy = &target.policy;
    if policy.watches_nothing() {
        warnings.add(target.about_object("the sidecar has nothing to watch; name a source in reroll/watch"));
    }
    let restart = policy.settings.misplaced_action(target.workload.running_kind());
    for problem in policy.reach_warning().into_iter().chain(restart) {
        warnings.add(target.workload.locate(&problem));
    }
    if target.workload.kind.is_none()
        && let Some(cause) = what_needs_a_rollout(policy)
    {
        warnings.add(target.about_object(format!("reroll cannot roll this kind, so {cause}")));
    }
}

/// The changes that only a rollout could deliver, and how to avoid that.
fn what_needs_a_rollout(policy: &Policy) -> Option<&'static str> {
    if policy.settings.action.rolls() && policy.settings.containers.is_empty() {
        return Some("a change is only reported in an Event; set reroll/action to signal or http to reload in place");
    }
    policy.watched_uses().find_map(|found| match policy.actions().of(&found.container) {
        Action::Rollout | Action::Reload(_) if found.frozen().is_some() => Some(
            "a change to a key that arrives by env, subPath or an init container is only reported in an Event; \
             mount the whole volume instead",
        ),
        Action::Rollout => Some(
            "a change for a container that no reload reaches is only reported in an Event; \
             give each container its action in reroll/containers",
        ),
        _ => None,
    })
}

/// Settings for taking turns that would not stop a bad config.
fn warn_of_turns(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    let settings = &target.policy.settings.turns;
    if target.workload.kind.is_none() {
        if let Some(problem) = settings.need_a_workload() {
            warnings.add(target.workload.locate(&problem));
        }
        return;
    }
    // A new pod is not Ready until its probe passes, so a rollout needs no quick probe. A reloaded pod already is.
    if target.policy.reload_order().is_none() {
        return;
    }
    match target.workload.spec.slowest_probe() {
        None if settings.max_parallel.is_some() => warnings.add(target.about_setting(
            MAX_PARALLEL,
            "no container has a readinessProbe, so a pod stays Ready with a wrong config, and only a refused reload or \
             a crash stops the other replicas; add a probe",
        )),
        Some(slowest) if slowest >= settings.settle => {
            let (slowest, settle) = (slowest.as_secs(), settings.settle.as_secs());
            let cause = format!(
                "a probe takes up to {slowest}s to fail, and the next replica reloads after {settle}s; \
                 remove this annotation, and the time follows from the probes"
            );
            warnings.add(target.about_setting(SETTLE, cause));
        }
        _ => {}
    }
}
