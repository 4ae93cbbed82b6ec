//! One Secret that 1,000 Deployments share is rotated, with a cap on rollouts and without.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::{
    Options, audit,
    contender::{Contender, Controller, have_served},
    crowd::mark_as_running,
    harness::{App, Pod, Spec, Value, api, ensure, items, json, next_second, secret, text, until, until_within},
    in_parallel,
    table::{Line, Outcome},
};

const PATIENCE: Duration = Duration::from_mins(15);

fn create(app: &App, workloads: usize) {
    app.apply(&secret("shared", &json!({"password": "first"})));
    next_second();
    in_parallel(&(0..workloads).collect::<Vec<_>>(), 4, |number| {
        let (name, mut workload) = (format!("app-{number}"), app.workload.clone());
        workload["metadata"]["name"] = name.as_str().into();
        workload["spec"]["selector"]["matchLabels"]["app"] = name.as_str().into();
        let template = &mut workload["spec"]["template"];
        template["metadata"]["labels"]["app"] = name.as_str().into();
        template["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "shared"}}]);
        api::post(&app.path("deployment"), &workload);
    });
    run_the_pods(app, 1);
}

/// Stands in for the kubelet, until every Deployment is rolled out at that generation.
fn run_the_pods(app: &App, generation: usize) {
    let pending = format!("{}?fieldSelector=status.phase%3DPending&resourceVersion=0", app.path("pod"));
    until_within(PATIENCE, "every Deployment is rolled out", || {
        let pods: Vec<Pod> = items(&api::try_get(&pending)?["items"]).iter().cloned().map(Pod).collect();
        in_parallel(&pods, 4, |pod| mark_as_running(app, pod));
        ensure(pods.is_empty(), "pods were pending")?;
        let is_done = |it: &&Value| {
            let counts = ["replicas", "updatedReplicas", "availableReplicas"].map(|count| &it["status"][count]);
            it["status"]["observedGeneration"].as_u64() >= Some(generation as u64) && counts.iter().all(|it| **it == 1)
        };
        let all = api::try_get(&format!("{}?resourceVersion=0", app.path("deployment")))?;
        let left = items(&all["items"]).iter().filter(|it| !is_done(it)).count();
        ensure(left == 0, format!("{left} are not"))
    });
}

fn rotate(app: &App, bystander: &App, workloads: usize, round: usize, flags: &[&str]) -> Line {
    let controller = Controller::start_with(Contender::RerollController, false, flags);
    until("it serves every workload", || {
        let served = controller.app.pod().metrics()?.sum("reroll_controller_workloads");
        ensure(served == Some((workloads + 1) as f64), format!("{served:?}"))
    });
    controller.wait_until_caught_up();
    let rotated = Timestamp::now();
    app.apply(&secret("shared", &json!({"password": format!("round-{round}")})));
    audit::next_write(&controller.app, &app.name, rotated);
    let edited = Timestamp::now();
    bystander.set("a", &format!("round-{round}"));
    run_the_pods(app, round + 1);
    controller.wait_until_caught_up();
    let waited = audit::next_write(&controller.app, &bystander.name, edited).duration_since(edited).as_secs_f64();

    let requests = audit::requests_since(&controller.app, rotated);
    let (mut each_second, mut patches, mut last) = (BTreeMap::new(), BTreeMap::new(), rotated);
    for request in &requests {
        let time = audit::time(request, "requestReceivedTimestamp");
        *each_second.entry(time.as_second()).or_insert(0) += 1;
        if audit::writes_a_workload(request)
            && audit::succeeded(request)
            && request["objectRef"]["namespace"] == app.name
        {
            *patches.entry(text(&request["objectRef"]["name"])).or_insert(0) += 1;
            last = last.max(time);
        }
    }
    let once = patches.values().filter(|count| **count == 1).count();
    let said = format!(
        "{once} of {workloads} rolled once, the last after {:.0} s; {} requests, at most {} in a second; {:.0} MiB at the \
         peak; an edit in another namespace was patched after {waited:.2} s",
        last.duration_since(rotated).as_secs_f64(),
        requests.len(),
        each_second.values().max().unwrap(),
        controller.process().memory().peak,
    );
    let figure = flags.first().map_or("With no cap".into(), |flag| format!("With `{flag}`"));
    Line::new(&figure, "each rolls once", said, Some(once == workloads))
}

pub fn measure(options: &Options) -> Outcome {
    let workloads = options.size(1000, 20);
    let spec = Spec::shaped("deployment").unannotated().without_sidecar().pod(json!({"schedulerName": "none"}));
    let app = spec.annotate("reroll/auto", "true").annotate("reroll/min-interval", "0s").prepare();
    have_served(&app);
    create(&app, workloads);
    let bystander = Contender::RerollController.deploy(Spec::new());
    let caps: [&[&str]; 2] = [&[], &["--max-rollouts=50"]];
    let lines = (1..).zip(caps).map(|(round, flags)| rotate(&app, &bystander, workloads, round, flags)).collect();
    let method = "Each Deployment has one pod with no node, which the row marks as Ready, and the default debounce. The \
                  real controller manager rolls them. The other namespace's edit has no debounce, and comes right after \
                  the first patch. Counts are the audit log's, from the rotation until all is at rest.";
    Outcome { lines, method: method.into() }
}
