//! The cap on rollouts in progress.

use super::{Own, deploy_together};
use crate::harness::{Spec, ensure, json, until};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rollout_waits_for_a_free_place_even_across_a_restart() {
    let controller = Own::installed(json!({"maxRollouts": 1}));
    let [first, second] = [controller.spec(), controller.spec()].map(Spec::prepare);
    deploy_together(&[&first, &second]);
    // The new pod is not available for this long, so the old one stays.
    first.patch_spec(&json!({"minReadySeconds": 300}));
    first.set("a", "2");
    first.wait_for_rollouts(1);

    second.set("a", "2");
    second.expect_event("ChangeDeferred", &["--max-rollouts"]);
    controller.while_down(|| ());
    second.pod().expect_hold("capacity");
    until("one is in progress", || {
        ensure(controller.metrics()?.sum("reroll_controller_rollouts_in_progress") == Some(1.0), "it is not")
    });
    assert_eq!(second.rollouts(), 0);

    first.patch_spec(&json!({"minReadySeconds": 0}));
    second.expect_rollouts(1);
    first.expect_rollouts(1);
}
