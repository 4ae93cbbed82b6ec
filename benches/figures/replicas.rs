//! Many replicas see one change.

use std::{thread::sleep, time::Duration};

use jiff::Timestamp;

use crate::{
    Options, audit,
    crowd::{self, Crowd},
    harness::Spec,
    table::{Line, Outcome},
};

/// Longer than the last replica waits for the others.
const AFTERMATH: Duration = Duration::from_secs(10);

pub fn measure(options: &Options) -> Outcome {
    let count = options.size(200, 20);
    let mut crowd = Crowd::start(options, Spec::new(), count);
    let app = &crowd.app;
    let sent = Timestamp::now();
    app.set("a", "2");
    let taken = audit::next_write(app, &app.name, sent).duration_since(sent);
    app.expect_event("RolloutTriggered", &[]);
    sleep(AFTERMATH);

    let requests = audit::requests_since(app, sent);
    crowd.assert_all_run();
    let writes = requests.iter().filter(|it| audit::writes_a_workload(it) && audit::succeeded(it)).count();
    let refused = requests.iter().filter(|it| !audit::succeeded(it)).count();
    let events = requests.iter().filter(|it| it["objectRef"]["resource"] == "events" && audit::succeeded(it)).count();
    let said = format!(
        "writes {writes}, Events {events}, refused {refused}; {} requests in all, written after {} ms",
        requests.len(),
        taken.as_millis()
    );
    let met = writes == 1 && events == 1 && refused <= 10;
    Outcome {
        lines: vec![Line::new(
            &format!("{count} replicas see one change"),
            "1 write, 1 Event, at most 10 refused",
            said,
            Some(met),
        )],
        method: format!(
            "{}; counts are the audit log's, from the edit until {AFTERMATH:?} after the Event, and any request that \
             failed counts as refused.",
            crowd::METHOD
        ),
    }
}
