//! An Argo CD that syncs its own install, sidecars included, from Git.

use crate::harness::{
    Folder, Value, json,
    real_argocd::{ARGOCD_CM, CONTROLLER, HEALTH, Install, REPO_SERVER, SERVER, health_check},
    text,
};

/// Keeps a sync running until the folder has a file `go`.
fn hook_that_waits_for(folder: &Folder) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "hook", "annotations": {"argocd.argoproj.io/hook": "PostSync"}},
        "spec": {
            "restartPolicy": "Never",
            "dnsPolicy": "Default",
            "containers": [{
                "name": "wait",
                "image": "busybox:test",
                "command": ["sh", "-c", "until [ -e /signal/go ]; do sleep 0.2; done"],
                "volumeMounts": [{"name": "signal", "mountPath": "/signal"}],
            }],
            "volumes": [folder.volume("signal")],
        },
    })
}

fn set_in_argocd_cm(objects: &mut [Value], key: &str, value: &str) {
    let argocd_cm = objects.iter_mut().find(|object| object["metadata"]["name"] == "argocd-cm").unwrap();
    argocd_cm["data"][key] = value.into();
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_a_change_to_its_own_argocd_cm_is_synced_takes_effect_and_restarts_it_once() {
    let argo_cd = Install::full().without_periodic_refresh().set(ARGOCD_CM, HEALTH, &health_check("Healthy")).start();
    let mut in_git = argo_cd.objects.clone();
    argo_cd.repository.commit_objects("argocd", &in_git);
    let policy = json!({"automated": {"selfHeal": true}, "syncOptions": ["ServerSideApply=true"]});
    let itself = argo_cd.application("argocd", json!({"spec": {"syncPolicy": policy}}));
    itself.expect_synced();
    let widgets = argo_cd.widget_application("widgets");
    argo_cd.expect_restarts(CONTROLLER, 0);

    // The refresh stands for Git's webhook.
    let push = |objects: &[Value]| {
        let revision = argo_cd.repository.commit_objects("argocd", objects);
        itself.refresh();
        itself.expect("it syncs the commit by itself", |live| {
            live["status"]["operationState"]["syncResult"]["revision"] == *revision
        });
    };

    let signal = Folder::new();
    set_in_argocd_cm(&mut in_git, HEALTH, &health_check("Degraded"));
    push(&[in_git.as_slice(), &[hook_that_waits_for(&signal)]].concat());
    argo_cd.expect_event("ChangeDeferred", &["sync"]);
    assert_eq!((itself.operation().as_str(), argo_cd.restarts(CONTROLLER)), ("Running", 0));
    signal.write("go", "");
    let last_sync = itself.expect_synced()["status"]["operationState"].take();

    widgets.expect_health("Degraded");
    argo_cd.expect_restarts(CONTROLLER, 1);
    widgets.expect_health_in_tree("Degraded");

    // The new controller finds no drift in the checksum on its own StatefulSet, so self-heal has nothing to do.
    itself.refresh();
    itself.expect_synced();
    itself.wait_until_left_alone();
    assert_eq!(itself.expect_synced()["status"]["operationState"]["startedAt"], last_sync["startedAt"]);

    set_in_argocd_cm(&mut in_git, "ui.bannercontent", "Synced after the restart");
    push(&in_git);
    itself.expect_synced();
    assert_eq!(text(&argo_cd.get(ARGOCD_CM)["data"]["ui.bannercontent"]), "Synced after the restart");
    for (component, restarts) in [(CONTROLLER, 1), (SERVER, 0), (REPO_SERVER, 0)] {
        argo_cd.expect_restarts(component, restarts);
    }
}
