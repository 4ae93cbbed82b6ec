//! `status` for replicas and workloads that take turns.

use super::{
    expect, expect_giving_up,
    failing::crashing_on_fatal,
    nginx::{nginx, nginx_conf},
    status, wait,
};
use crate::harness::{App, Spec, config_map, ensure, json, programs, until};

fn pages(app: &App) -> Vec<String> {
    app.pods().iter().filter_map(|pod| pod.http_get(8080, "/").ok()).collect()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn waiting_gives_up_on_a_halted_reload_and_lasts_through_the_turns_of_its_fix() {
    let probe = json!({"httpGet": {"port": 8080, "path": "/reload"}, "periodSeconds": 1, "failureThreshold": 1});
    let spec = nginx(200).container(json!({"readinessProbe": probe})).replicas(2);
    let app = spec.annotate("reroll/max-parallel", "1").annotate("reroll/settle", "5s").deploy();

    app.set("b", &nginx_conf("bad", 500));
    expect_giving_up(&app, &["failed in its turn", "not Ready", "Fix or revert"]);
    // The wait may end on the failed pod's word, before the other has heard of it.
    until("status shows the halt", || {
        let (code, printed) = status(&["-n", &app.name]);
        ensure(code == 1 && printed.contains(": failing") && printed.contains("last reload  2"), printed)
    });
    assert_eq!(pages(&app).iter().filter(|page| page.contains("one")).count(), 1);

    app.set("b", &nginx_conf("two", 200));
    expect(wait(&app, &["-o", "table"]), 0, &["current  2/2", "s ago"]);
    assert_eq!(pages(&app).iter().filter(|page| page.contains("two")).count(), 2);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn waiting_gives_up_on_a_halted_group_but_not_while_the_failed_workload_gets_its_fix() {
    let spec = crashing_on_fatal(Spec::new()).annotate("reroll/group", "db").annotate("reroll/settle", "1s");
    let app = spec.annotate("reroll/watch", "config: a").deploy();
    let mut second = app.workload.clone();
    second["metadata"]["name"] = "second".into();
    second["metadata"]["annotations"]["reroll/watch"] = "other".into();
    second["spec"]["selector"]["matchLabels"]["app"] = "second".into();
    second["spec"]["template"]["metadata"]["labels"]["app"] = "second".into();
    second["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "other"}}]);
    app.apply(&config_map("other", &json!({"a": "1"})));
    app.apply_all(&programs::inject(&[second], &[]));
    expect(wait(&app, &[]), 0, &[]);

    app.set("a", "fatal");
    app.expect_event("RolloutTriggered", &[]);
    app.set_in("other", "a", "2");
    expect(wait(&app, &["deploy/second"]), 1, &["error: deployment/second in", "held (group_halted)"]);

    // The group stays halted for the whole debounce, which is longer than it takes to give up.
    app.annotate("reroll/debounce", "6s");
    app.set("a", "2");
    expect(wait(&app, &[]), 0, &["for configmap/other:a"]);
}
