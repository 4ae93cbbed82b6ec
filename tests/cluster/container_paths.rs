//! Watched paths in pods with several containers. A path counts for the containers that mount its volume.

use crate::harness::{APPLICATION, Folder, Spec, Value, json, next_second};

/// The container `app` reads `/data/a`. Every container runs as one user, whom the sidecar may signal.
fn watching(folder: &Folder) -> Spec {
    folder.write("a", "1");
    next_second();
    Spec::shaped("deployment")
        .pod(json!({"securityContext": {"runAsUser": 1000}}))
        .folder(folder)
        .annotate("reroll/watch", "/data; config")
        .container(json!({"env": [{"name": "FILE", "value": "/data/a"}]}))
}

fn container(name: &str, shell: &str, mounts: &Value) -> Value {
    let command = [shell, "-c", APPLICATION];
    json!({"containers": [{"name": name, "image": "busybox:test", "command": command, "volumeMounts": mounts}]})
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_container_that_has_the_volume_elsewhere_is_reloaded_and_one_without_it_causes_no_rollout() {
    let folder = Folder::new();
    let actions = "app: {action: signal, process: ash}\ntwin: {action: signal, process: ash}";
    let app = watching(&folder)
        .pod(container("twin", "ash", &json!([{"name": "data", "mountPath": "/config"}])))
        .pod(container("blind", "sh", &json!([])))
        .annotate("reroll/containers", actions)
        .deploy();
    folder.write("a", "2");
    for container in ["app", "twin"] {
        app.pod().expect_readings(container, &["1", "2"]);
    }
    app.expect_rollouts(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_container_that_mounts_the_path_read_only_and_is_not_reloaded_gets_a_rollout() {
    let folder = Folder::new();
    let mounts = json!([{"name": "data", "mountPath": "/config", "readOnly": true}]);
    let spec = watching(&folder).annotate("reroll/watch", "/data").signalled();
    let app = spec.pod(container("reader", "sh", &mounts)).prepare();
    app.install();
    app.ready();
    folder.write("a", "2");
    app.expect_one_event("RolloutTriggered", &["does not reach the container reader"]);
    app.ready()[0].expect_readings("reader", &["2"]);
}
