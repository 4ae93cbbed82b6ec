//! Memory and pace while thousands of Argo CD Applications are refreshed.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    Options,
    harness::{Applications, Spec, Value, config_map, ensure, json, text, until_within},
    load::{GOAL, judge},
    process::Process,
    table::{Line, Outcome},
};

const RESOURCES_EACH: usize = 50;

pub fn measure(options: &Options) -> Outcome {
    let count = options.size(5000, 100);
    let mut argocd_cm = config_map("argocd-cm", &json!({}));
    argocd_cm["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "argocd"});
    let spec = Spec::shaped("deployment").unannotated().annotate("reroll/profile", "argocd-application-controller");
    let app = spec.source(argocd_cm).deploy();
    let applications = Applications::in_namespace(&app.name);
    let status = Applications::status("Widget", RESOURCES_EACH);
    let names: Vec<String> = (0..count).map(|number| format!("application-{number}")).collect();
    crate::in_parallel(&names, 4, |name| applications.create(name, &status));

    let sidecar = Process::of(&app.pod(), "reroll");
    // This key concerns every Application, and needs no restart.
    app.patch("configmap/argocd-cm", &json!({"data": {"resource.sensitive.mask.annotations": "token"}}));
    until_within(Duration::from_mins(10), "the refresh ends", || {
        ensure(!app.events("Refreshed").is_empty(), "not yet")
    });
    app.expect_one_event("Refreshed", &[&format!("{count} Applications")]);
    let peak = sidecar.memory().peak;
    let (limit, met) = judge(&app, peak);
    let pace = describe_the_pace(&app.requests());
    applications.delete_all();
    Outcome {
        lines: vec![Line::new(
            &format!("Peak while {count} Applications are refreshed"),
            GOAL,
            format!("{peak:.1} MiB; {limit}; {pace}"),
            met,
        )],
        method: format!(
            "VmHWM since the sidecar's start. Each Application lists {RESOURCES_EACH} resources, and no controller \
             answers. The patches are counted in the API server's audit log."
        ),
    }
}

fn describe_the_pace(requests: &[Value]) -> String {
    let is_refresh = |entry: &&Value| entry["verb"] == "patch" && entry["objectRef"]["resource"] == "applications";
    let second = |entry: &Value| text(&entry["requestReceivedTimestamp"]).parse::<Timestamp>().unwrap().as_second();
    let seconds: Vec<i64> = requests.iter().filter(is_refresh).map(second).collect();
    let most = seconds.chunk_by(PartialEq::eq).map(<[i64]>::len).max().unwrap();
    format!("{} patches in {} s, at most {most} in one second", seconds.len(), seconds[seconds.len() - 1] - seconds[0])
}
