//! The other tests rely on these properties of the harness.

use crate::harness::{
    json,
    real_argocd::{
        APPLICATIONSET, ARGOCD_CM, COMMIT_SERVER, CONTROLLER, DEX, HEALTH, Install, NOTIFICATIONS, PARAMS_CM, REDIS,
        REPO_SERVER, SERVER, Start, Trials, health_check,
    },
};

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_a_namespaced_install_works_on_after_redis_and_repo_server_are_replaced() {
    let argo_cd = Install::namespaced().set(ARGOCD_CM, HEALTH, &health_check("Degraded")).start();
    argo_cd.widget_application("before").expect_health_in_tree("Degraded");
    for component in [REDIS, REPO_SERVER] {
        argo_cd.delete(&format!("pod/{}", argo_cd.pod(component).name()));
    }
    argo_cd.settle();
    argo_cd.widget_application("after").expect_health_in_tree("Degraded");
    assert_eq!(argo_cd.rollouts(), 0, "a first install restarts nothing");
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_a_second_shard_syncs_an_application_of_another_namespace() {
    let argo_cd = Install::core().without_reroll().shards(2).with_other_namespace().start();
    let (namespace, server) = (&argo_cd.other_namespace.as_ref().unwrap().name, argo_cd.cluster_of_shard(1));
    let elsewhere = json!({"metadata": {"namespace": namespace}, "spec": {"destination": {"server": server}}});
    let application = argo_cd.widget_application_with("far", elsewhere);
    application.expect_health_in_tree("");

    let has_synced = |shard: usize| {
        let log = argo_cd.pods_of(CONTROLLER)[shard].logs("argocd-application-controller").unwrap();
        log.lines().any(|line| line.contains(&application.name) && line.contains("Initiated automated sync"))
    };
    assert_eq!([has_synced(0), has_synced(1)], [false, true]);
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_a_trial_tells_a_start_from_an_exit() {
    let components = [CONTROLLER, SERVER, REPO_SERVER, APPLICATIONSET, NOTIFICATIONS, DEX, COMMIT_SERVER];
    let prefixes = [
        "controller",
        "server",
        "reposerver",
        "applicationsetcontroller",
        "notificationscontroller",
        "dexserver",
        "commitserver",
    ];
    let trials = Trials::new(&components);
    for (component, prefix) in components.into_iter().zip(prefixes) {
        trials.set(&[(PARAMS_CM, &format!("{prefix}.log.level"), Some("verbose"))]);
        let start = trials.start(component);
        assert!(matches!(&start, Start::Exited(log) if log.contains("verbose")), "{component}: {start:?}");

        trials.set(&[]);
        let start = trials.start(component);
        assert!(start.is_ready(), "{component}: {start:?}");
    }
}
