//! The controller's promise, checked against what really happened.

use std::{collections::BTreeMap, time::Duration};

use super::{
    blind_spots::BlindSpot,
    kubelet::Run,
    oracle::{Ending, Justified, Kind, Violation, outdated, violation},
    pod::Pod,
    scenario::{Input, RELEVANT_KEYS, SourceId},
    server::{Revisions, Server},
    time::seconds,
};
use crate::model::clock::{MAX_SKEW, Time};

/// A node's clock can be off, the controller allows for that once more, and times are whole seconds.
const DATING_ERROR: Duration = seconds(2 * MAX_SKEW.as_secs() + 4);
/// The controller cannot see files, and they follow their source late.
const VOLUME_LAG: Duration = seconds(120);

/// Which writes to the sources some leader was told of.
#[derive(Default)]
pub struct Heard(BTreeMap<SourceId, BTreeMap<usize, Telling>>);

#[derive(Clone, Copy)]
struct Telling {
    at: Time,
    /// A watch delivered it, and that leader lived to store it.
    is_dated: bool,
    is_stored: bool,
}

impl Heard {
    pub fn note(&mut self, source: SourceId, write: usize, is_watched: bool, was_taken: bool, at: Time) {
        if !was_taken {
            return;
        }
        let writes = self.0.entry(source).or_default();
        if !is_watched {
            writes.retain(|_, telling| telling.is_stored);
        }
        writes.entry(write).or_insert(Telling { at, is_dated: is_watched, is_stored: false });
    }

    pub fn note_stored(&mut self, source: SourceId) {
        self.0.entry(source).or_default().values_mut().for_each(|telling| telling.is_stored = true);
    }

    pub fn revisions(&self) -> Revisions {
        self.0.iter().filter_map(|(source, writes)| Some((*source, *writes.last_key_value()?.0))).collect()
    }

    fn of(&self, source: SourceId) -> impl Iterator<Item = (usize, Telling)> {
        self.0.get(&source).into_iter().flatten().map(|(write, telling)| (*write, *telling))
    }
}

pub fn check_a_patch(server: &Server) -> Result<(), Violation> {
    let what = "the leader patched".to_owned();
    if server.workload().is_suspended { Err(Violation { kind: Kind::ActedWhileSuspended, what }) } else { Ok(()) }
}

/// Some container must lack what the leader was last told, or else the leader cannot be sure.
pub fn check_a_rollout(
    pods: &[&Pod],
    heard: &Heard,
    server: &Server,
    justified: &mut Justified,
) -> Result<(), Violation> {
    let (revisions, mut has_changed, mut is_unsure) = (heard.revisions(), false, false);
    for pod in pods {
        // A watch that lags can still show a run that has just ended.
        let may_be_shown = |run: &&Run| run.finished.is_none_or(|end| server.now < end + seconds(6));
        for app in &server.scenario.apps {
            let believed = app.config(|input| server.data(input.source(), *revisions.get(&input.source())?));
            for run in
                pod.kubelet.runs.iter().filter(|run| run.container == app.name && (app.is_init || may_be_shown(run)))
            {
                has_changed |= !outdated(&run.config, &believed).is_empty();
                is_unsure |= app.inputs.iter().any(|input| is_in_doubt(*input, run, pod, heard, server));
            }
        }
    }
    justified.by_a_change += u64::from(has_changed);
    justified.by_doubt += u64::from(is_unsure && !has_changed);
    let what = "the leader ordered a rollout for nothing".to_owned();
    if has_changed || is_unsure { Ok(()) } else { Err(Violation { kind: Kind::Needless, what }) }
}

/// Whether an edit that counts cannot be put in order with the run's start.
fn is_in_doubt(input: Input, run: &Run, pod: &Pod, heard: &Heard, server: &Server) -> bool {
    let (source, reach) = (input.source(), if input.is_mounted() { VOLUME_LAG } else { Duration::ZERO });
    let relevant = |write| server.data(source, write).map(|data| RELEVANT_KEYS.map(|key| data.get(key)));
    let mut before: Option<usize> = None;
    heard.of(source).any(|(write, telling)| {
        let writes = &server.sources[&source];
        let previous = before.replace(write);
        let counts = previous.is_none_or(|previous| relevant(previous) != relevant(write));
        let earliest =
            if telling.is_dated { writes[write].at } else { previous.map_or(Time::EPOCH, |it| writes[it].at) };
        let is_undated = writes[previous.map_or(write, |it| it + 1)..=write].iter().any(|it| it.state.is_removal);
        let latest = if is_undated && previous.is_some() { telling.at } else { writes[write].at };
        let came_after_the_birth = latest >= pod.created;
        counts
            && came_after_the_birth
            && telling.at + reach + DATING_ERROR >= run.waited_since
            && earliest <= run.started + DATING_ERROR
    })
}

/// Once all is quiet, every container runs the live config.
pub fn check_the_end(pod: &Pod, heard: &Heard, server: &Server) -> Result<Ending, Violation> {
    let mut ending = Ending::Live;
    for app in &server.scenario.apps {
        let run = pod.kubelet.latest_run(app.name).unwrap();
        let live = app.config(|input| server.live_data(input.source()));
        for value in outdated(&run.config, &live) {
            if !value.sources.iter().any(|source| had_an_unseen_state(*source, pod, run, heard, server)) {
                return violation(
                    Kind::Missed,
                    pod,
                    &format!("runs {} with {:?}, and {live:?} is live", app.name, run.config),
                );
            }
            ending = Ending::Excused(BlindSpot::NeverSeen);
        }
    }
    Ok(ending)
}

/// Whether a state that no leader has seen was live between the pod's creation and the run's start.
fn had_an_unseen_state(source: SourceId, pod: &Pod, run: &Run, heard: &Heard, server: &Server) -> bool {
    let writes = server.sources[&source].array_windows().enumerate();
    let mut concerned = writes.filter(|(_, [state, next])| state.at <= run.started && next.at >= pod.created);
    concerned.any(|(write, _)| heard.of(source).all(|(told, _)| told != write))
}
