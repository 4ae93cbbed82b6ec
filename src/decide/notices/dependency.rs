//! The notice about a restart that waits for a server to get the new password.

use std::time::Duration;

use super::names::Names;
use crate::{
    decide::{alarm::Alarm, dependency::Awaited},
    model::{clock::Time, notice::Reason},
    policy::dependency::Dependency,
};

/// A list of pods that has not come by then is failing.
const LIST_OVERDUE: Duration = Duration::from_secs(30);

/// `since` is when the hold began.
pub fn advice(
    Dependency { title, .. }: &Dependency,
    awaited: &Awaited,
    names: &Names,
    since: Time,
    alarm: &mut Alarm,
) -> Option<(Reason, String)> {
    let Names { workload, kubectl, .. } = names;
    let by_hand = format!("If {title} has it already, restart by hand: {kubectl} rollout restart {workload}");
    let Awaited::Behind { workloads, restart_themselves } = awaited else {
        let advice = format!("Held, since the pods of {title} cannot be listed to see if they have the new password.");
        return alarm.is_due(since + LIST_OVERDUE).then(|| (Reason::RolloutBlocked, format!("{advice} {by_hand}")));
    };
    let restart = |name: &String| {
        let verb = if name.starts_with("pod/") { "delete" } else { "rollout restart" };
        format!("{kubectl} {verb} {name}")
    };
    let commands = workloads.iter().take(3).map(restart).collect::<Vec<_>>().join("; ");
    let (reason, what_to_do) = if *restart_themselves {
        (Reason::ChangeDeferred, "Its own sidecar should restart it. If not")
    } else {
        (Reason::RolloutBlocked, "To go on")
    };
    let advice = format!("Held until {title} has restarted with the new password. {what_to_do}: {commands}. {by_hand}");
    Some((reason, advice))
}
