//! Who may do what after a plain `reroll inject`.

use std::process::Output;

use crate::{
    admission::{Holder, checksum, other_account},
    harness::{App, Namespace, Spec, Value, admission, ensure, items, json, programs, secret, text, until},
};

/// Applies nothing but the sources. The workload has no namespace, and a name that no other test has.
fn uninjected(spec: Spec) -> App {
    let mut app = spec.named(&format!("app-{:x}", fastrand::u32(..))).without_sidecar().prepare();
    app.workload["metadata"].as_object_mut().unwrap().remove("namespace");
    app.apply_all(&app.sources);
    app
}

/// Runs `inject`, and has kubectl apply all of its output. Returns that output, and kubectl's.
fn install(workload: &Value, namespace: &Namespace, flags: &[&str], kubectl_flag: &str) -> (Vec<Value>, Output) {
    let flags: Vec<String> = flags.iter().map(ToString::to_string).collect();
    let objects = programs::inject(std::slice::from_ref(workload), &flags);
    for object in &objects {
        namespace.clean_up_later(object);
    }
    let applied = programs::run(
        &mut namespace.kubectl_command(&["apply", kubectl_flag, "-f", "-"]),
        &programs::to_yaml(&objects),
    );
    (objects, applied)
}

#[track_caller]
fn expect_only_restarts(namespace: &Namespace, workload: &str) {
    let (holder, path) = (Holder::with_token(&namespace.token()), namespace.path(workload));
    holder.expect_refused(&path, &other_account());
    holder.expect_allowed(&path, &checksum());
}

fn leaves_the_default_account_and_returns(side: &str) {
    let spec = Spec::new().pod(json!({"serviceAccountName": null})).source(secret("db", &json!({"password": "1"})));
    let app = uninjected(spec.annotate("reroll/watch", "config: a; secret/db"));
    assert!(install(&app.workload, &app, &[], side).1.status.success());
    let pod = app.settle().remove(0);
    let own_account = text(&pod.0["spec"]["serviceAccountName"]);
    for (verb, object) in [("get", "secret/db"), ("list", "pods"), ("patch", &app.reference())] {
        assert!(app.allows(own_account, verb, &[object]) && !app.allows("default", verb, &[object]), "{verb} {object}");
    }
    assert_eq!(items(&pod.0["spec"]["containers"][0]["volumeMounts"]), [Value::Null; 0]);
    app.set("a", "2");
    app.expect_rollouts(1);

    app.kubectl(&["apply", side, "-f", "-"], std::slice::from_ref(&app.workload));
    assert_eq!(app.live()["spec"]["template"]["spec"]["serviceAccountName"], Value::Null);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_default_account_gains_nothing_and_a_client_side_apply_returns_to_it() {
    leaves_the_default_account_and_returns("--server-side=false");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_default_account_gains_nothing_and_a_server_side_apply_returns_to_it() {
    leaves_the_default_account_and_returns("--server-side=true");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_application_with_the_token_can_only_restart_itself() {
    let spec = Spec::shaped("statefulset_env_volume").signalled().annotate("reroll/fast-sync", "true");
    let app = uninjected(spec);
    assert!(install(&app.workload, &app, &[], "--server-side=false").1.status.success());
    expect_only_restarts(&app, &app.reference());
    let own_pod = format!("pod/{}", app.pod().name());
    Holder::with_token(&app.token()).expect_refused(&app.path(&own_pod), &json!({"metadata": {"labels": {"a": "b"}}}));

    let may_evict = |pod: &str| app.allows("app", "create", &[pod, "--subresource=eviction"]);
    assert!(may_evict(&own_pod) && !may_evict("pod/other-0") && !app.allows("app", "delete", &[&own_pod]));
    let own_lease = format!("lease/reroll-{}", app.reference().replace('/', "-"));
    assert!(app.allows("app", "create", &[&own_lease]) && !app.allows("app", "create", &["lease/other"]));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_user_who_may_not_create_the_policy_grants_no_patch_and_is_told_the_way_on() {
    let app = uninjected(Spec::new());
    // The owner has every verb in the namespace, and so could create any Role there.
    for (user, role) in [("owner", "cluster-admin"), ("admin", "admin")] {
        app.kubectl(&["create", "rolebinding", user, "--user", user, "--clusterrole", role], &[]);
    }
    assert!(!install(&app.workload, &app, &[], "--as=owner").1.status.success());
    app.settle();
    assert!(!app.allows("app", "patch", &[&app.reference()]));
    app.set("a", "2");
    app.expect_event("AccessDenied", &["manifests/admission-policy", "--admission-policy=external"]);

    let external = || install(&app.workload, &app, &["--admission-policy=external"], "--as=admin").1.status.success();
    assert!(!external() && !app.allows("app", "patch", &[&app.reference()]));
    admission::use_the_shared_policy(&app);
    app.apply(&programs::from_yaml(include_str!("../../manifests/admission-policy/admins.yaml"))[0]);
    until("the admin may apply it", || ensure(external(), "it is refused"));
    expect_only_restarts(&app, &app.reference());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn removing_one_of_two_installs_of_a_manifest_never_widens_the_others_right() {
    let (app, other) = (uninjected(Spec::new().replicas(0)), Namespace::new());
    let install_twice_and_remove_one = |flags: [&[&str]; 2]| {
        assert!(install(&app.workload, &app, flags[0], "--server-side=false").1.status.success());
        let (objects, _) = install(&app.workload, &other, flags[1], "--server-side=false");
        expect_only_restarts(&other, &app.reference());
        other.kubectl(&["delete", "-f", "-"], &objects);
    };
    // With no namespace to tell them apart, they share the policy and the grant.
    install_twice_and_remove_one([&[], &[]]);
    until("the grant has gone", || ensure(!app.allows("app", "patch", &[&app.reference()]), "it is there"));

    install_twice_and_remove_one([&["-n", &app.name], &["-n", &other.name]]);
    expect_only_restarts(&app, &app.reference());
}
