//! reroll's promise, checked against what really happened.

use std::collections::BTreeSet;

use super::{
    blind_spots::{self, BlindSpot},
    certainty::Witness,
    objects,
    pod::Pod,
    scenario::{Action, App, Config, Input, MAIN_APP, Place, Scenario, SourceId},
    server::{Server, Template},
    told::Told,
};
use crate::decide::{
    output::{Command, Reversal},
    work::ReloadReceiver,
};

/// A broken promise.
#[derive(Debug)]
pub struct Violation {
    pub kind: Kind,
    pub what: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Missed,
    Needless,
    OldPodPatched,
    ReleasedPodPatched,
    ActedWhileSuspended,
    FreshWhileDenied,
    NeverQuiet,
}

/// How a pod can end without breaking the promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Live,
    /// It needs a rollout that the Role does not allow, and says so.
    ReportedStale,
    Excused(BlindSpot),
}

/// How many orders were let pass for each reason.
#[derive(Clone, Copy, Debug, Default)]
pub struct Justified {
    pub by_a_change: u64,
    pub by_doubt: u64,
}

/// One value that a program has, and should not have, or lacks.
pub struct Outdated {
    place: Place,
    key: &'static str,
    /// Where the value that it has came from, and where the one that it should have does.
    pub sources: Vec<SourceId>,
}

pub fn violation<T>(kind: Kind, pod: &Pod, what: &str) -> Result<T, Violation> {
    Err(Violation { kind, what: format!("{} {what}", pod.name) })
}

/// The container in which a reload arrives.
pub fn app_of<'a>(receiver: &ReloadReceiver, scenario: &'a Scenario) -> &'a App {
    let name = if let ReloadReceiver::Container(name) = receiver { name } else { MAIN_APP };
    scenario.app(name).unwrap()
}

/// For a patch that is about to land.
pub fn check_a_patch(pod: &Pod, server: &Server) -> Result<(), Violation> {
    if pod.state().is_released {
        violation(Kind::ReleasedPodPatched, pod, "patched a workload that had released it")
    } else if !pod.has_the_current_template(server) {
        violation(Kind::OldPodPatched, pod, "patched, and is not of the current template")
    } else if server.workload().is_suspended {
        violation(Kind::ActedWhileSuspended, pod, "patched")
    } else {
        Ok(())
    }
}

/// For a revert that is about to land. It must give the very template that the pod has, or it would restart every pod.
pub fn check_a_revert(reversal: &Reversal, pod: &Pod, server: &Server) -> Result<(), Violation> {
    if pod.state().is_released {
        violation(Kind::ReleasedPodPatched, pod, "reverted a workload that had released it")
    } else if !restores(reversal, &pod.template, server) {
        violation(Kind::Needless, pod, "reverted to a template that no pod has")
    } else if server.workload().is_suspended {
        violation(Kind::ActedWhileSuspended, pod, "reverted")
    } else {
        Ok(())
    }
}

/// Whether the workload has that `earlier` template after the revert.
pub fn restores(reversal: &Reversal, earlier: &Template, server: &Server) -> bool {
    let template = &server.workload().template;
    let mut stamp = objects::stamp(template);
    for (name, value) in &reversal.annotations {
        stamp.remove(*name);
        stamp.extend(value.clone().map(|value| ((*name).to_owned(), value)));
    }
    template.image == earlier.image && stamp == objects::stamp(earlier)
}

/// For a reload that is about to arrive.
pub fn check_a_reload(pod: &Pod, told: &Told, server: &Server) -> Result<(), Violation> {
    let workload = server.workload();
    // An orphan goes by its last settings until it learns of its new owner.
    let is_owned = workload.exists && !pod.state().is_released && !told.is_orphan;
    if is_owned && workload.is_suspended { violation(Kind::ActedWhileSuspended, pod, "reloaded") } else { Ok(()) }
}

/// By all that the sidecar has been told, the order must have something to deliver, or else it cannot be sure.
pub fn check_an_order(
    command: &Command,
    pod: &Pod,
    told: &Told,
    server: &Server,
    justified: &mut Justified,
) -> Result<(), Violation> {
    let scenario = &server.scenario;
    let knows_the_reach =
        scenario.default_action() != Action::Signal || scenario.shows_the_process || told.has_found_the_process;
    let is_meant_for = |app: &App, is_reloadable: bool| match command {
        Command::Reload(ReloadReceiver::Default, _) if !knows_the_reach => is_reloadable && !app.is_listed,
        Command::Reload(receiver, _) => is_reloadable && app.name == app_of(receiver, scenario).name,
        _ => !app.reloads(is_reloadable),
    };
    if matches!(command, Command::Locate(_) | Command::Sync(_) | Command::Revert(_)) {
        return Ok(());
    }

    let (mut has_changed, mut is_unsure) = (false, false);
    for (app, witness) in believed_runs(pod, told, server) {
        let outdated = outdated(&witness.run.config, &believed_config(app, told, server));
        has_changed |= outdated.iter().any(|value| is_meant_for(app, value.place.is_reloadable()));
        let mut inputs = app.inputs.iter().filter(|input| is_meant_for(app, input.is_reloadable()));
        is_unsure |= inputs.any(|input| !witness.is_sure_of(*input));
    }
    // Until it has found the process, the sidecar cannot tell which programs read the named source.
    is_unsure |= !knows_the_reach && scenario.uses(SourceId::Named) && matches!(command, Command::Reload(..));
    if has_changed {
        justified.by_a_change += 1;
    } else if is_unsure {
        justified.by_doubt += 1;
    } else {
        return violation(Kind::Needless, pod, &format!("ordered {command:?} for nothing"));
    }
    Ok(())
}

/// For a pod that reported stale until now. A denial must not make it forget a change that it was sure of.
pub fn check_a_report_of_fresh(pod: &Pod, told: &Told, server: &Server) -> Result<(), Violation> {
    for (app, witness) in believed_runs(pod, told, server) {
        let is_sure = witness.run.finished.is_none() && app.inputs.iter().all(|input| witness.is_sure_of(*input));
        let outdated = outdated(&witness.run.config, &believed_config(app, told, server));
        let mut sources = outdated.iter().flat_map(|value| &value.sources);
        if is_sure && sources.any(|source| told.denied.contains(source)) {
            return violation(Kind::FreshWhileDenied, pod, &format!("reports fresh, and {} is stale", app.name));
        }
    }
    Ok(())
}

/// Once all is quiet, every container runs the live config.
pub fn check_the_end(pod: &Pod, told: &Told, reports_stale: bool, server: &Server) -> Result<Ending, Violation> {
    let mut ending = Ending::Live;
    for app in &server.scenario.apps {
        let run = pod.kubelet.latest_run(app.name).unwrap();
        let index = pod.kubelet.runs.iter().rposition(|run| run.container == app.name).unwrap();
        let witness = Witness { run, shown: told.run_shown[index], pod, told, server };
        let live = app.config(|input| server.live_data(input.source()));
        for value in outdated(&run.config, &live) {
            let is_denied = !server.scenario.may_patch && !app.reloads(value.place.is_reloadable());
            if is_denied && reports_stale {
                ending = ending.max(Ending::ReportedStale);
                continue;
            }
            let mut inputs = app.inputs.iter().filter(|input| gives(**input, &value));
            let Some(blind_spot) = inputs.find_map(|input| blind_spots::find(witness, *input, value.key)) else {
                let what = format!("runs {} with {:?}, and {live:?} is live", app.name, run.config);
                return violation(Kind::Missed, pod, &what);
            };
            ending = ending.max(Ending::Excused(blind_spot));
        }
    }
    Ok(ending)
}

/// The runs that hold config, by the last pod status that the sidecar got.
fn believed_runs<'a>(pod: &'a Pod, told: &'a Told, server: &'a Server) -> impl Iterator<Item = (&'a App, Witness<'a>)> {
    told.runs.iter().enumerate().filter_map(move |(index, has_finished)| {
        let run = &pod.kubelet.runs[index];
        let app = server.scenario.app(run.container).filter(|app| app.is_init || !has_finished)?;
        Some((app, Witness { run, shown: told.run_shown[index], pod, told, server }))
    })
}

/// What the program would get from the sources as the sidecar last saw them.
fn believed_config(app: &App, told: &Told, server: &Server) -> Config {
    app.config(|input| server.data(input.source(), told.sources.get(&input.source())?.revision))
}

pub fn outdated(has: &Config, should_have: &Config) -> Vec<Outdated> {
    let slots: BTreeSet<_> = has.keys().chain(should_have.keys()).collect();
    let mut outdated = Vec::new();
    for slot in slots.into_iter().filter(|slot| has.get(slot) != should_have.get(slot)) {
        let sources = [has, should_have].iter().filter_map(|config| Some(config.get(slot)?.0)).collect();
        outdated.push(Outdated { place: slot.0, key: slot.1, sources });
    }
    outdated
}

fn gives(input: Input, value: &Outdated) -> bool {
    input.place() == value.place && value.sources.contains(&input.source())
}
