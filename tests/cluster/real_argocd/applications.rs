//! Applications that get the sidecar from what `inject -o` printed, with no plugin in Argo CD.

use std::process::Command;

use crate::harness::{Namespace, ensure, json, programs, real_argocd::Install, until};

fn additions(manifests: &str, format: &str) -> String {
    let mut inject = Command::new(programs::REROLL);
    programs::stdout(inject.args(["inject", "--image", &programs::image(), "-o", format]), manifests)
}

#[track_caller]
fn expect_greeting(namespace: &Namespace, greeting: &str) {
    until(&format!("the only pod says {greeting}"), || match namespace.pods().as_slice() {
        [pod] => ensure(pod.start_is_past() && pod.logs("app")?.trim() == greeting, "it does not"),
        pods => Err(format!("there are {} pods", pods.len())),
    });
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_an_application_gets_the_sidecar_from_patches_or_a_component_and_stays_synced() {
    let argo_cd = Install::core().without_reroll().without_periodic_refresh().start();
    let manifests = include_str!("../../../manifests/example/app.yaml").replace("busybox:1", "busybox:test");
    let resources = additions(&manifests, "resources");
    argo_cd.repository.commit(&[
        ("base/kustomization.yaml", "resources: [app.yaml]"),
        ("base/app.yaml", &manifests),
        ("component/kustomization.yaml", "resources: [../base]\ncomponents: [reroll]"),
        ("component/reroll/kustomization.yaml", &additions(&manifests, "component")),
        ("component/reroll/resources.yaml", &resources),
        ("patches/kustomization.yaml", "resources: [../base, reroll.yaml]"),
        ("patches/reroll.yaml", &resources),
    ]);
    let patches = programs::from_yaml(&additions(&manifests, "patches")).remove(0);
    let routes = [("component", json!({})), ("patches", json!({"kustomize": patches}))].map(|(folder, source)| {
        let namespace = Namespace::new();
        let spec = json!({
            "source": source,
            "destination": {"namespace": namespace.name},
            "syncPolicy": {"automated": {"selfHeal": true}},
        });
        (argo_cd.application(folder, json!({"spec": spec})), namespace)
    });
    for (application, namespace) in &routes {
        application.expect_synced();
        expect_greeting(namespace, "hello");
    }

    argo_cd.repository.commit(&[("base/app.yaml", &manifests.replace("greeting: hello", "greeting: again"))]);
    for (application, namespace) in &routes {
        application.refresh();
        expect_greeting(namespace, "again");
        // Self-heal finds no drift in the annotations that the rollout wrote.
        application.refresh();
        application.expect_synced();
        let template = &namespace.get("deployment/app")["spec"]["template"];
        assert!(template["metadata"]["annotations"]["reroll/checksum"].is_string());
        assert_eq!(namespace.rollouts(), 1);
    }
}
