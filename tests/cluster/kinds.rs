//! Less common forms of DaemonSets and StatefulSets.

use crate::harness::{Spec, json};

in_both_forms!(a_daemonset_with_a_very_long_name_is_rolled);
fn a_daemonset_with_a_very_long_name_is_rolled() {
    // Kubernetes cuts a name to 223 characters when it names the workload's revisions.
    let app = Spec::shaped("daemonset_env").named(&"long".repeat(58)).deploy();
    app.set("a", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_both_forms!(a_partition_is_counted_from_the_first_ordinal);
fn a_partition_is_counted_from_the_first_ordinal() {
    let partition = |from| json!({"updateStrategy": {"rollingUpdate": {"partition": from}}});
    let app = Spec::shaped("statefulset_env").replicas(2).workload(json!({"ordinals": {"start": 5}})).deploy();
    app.patch_spec(&partition(1));
    app.settle();
    app.set("a", "2");
    app.expect_one_event("RolloutBlocked", &["partition", "kubectl"]);
    app.patch_spec(&partition(0));
    app.expect_rollouts(1);
    app.expect_running("2");
}
