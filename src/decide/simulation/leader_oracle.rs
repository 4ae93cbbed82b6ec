//! The controller's promise, checked against what really happened.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use super::{
    blind_spots::BlindSpot,
    kubelet::Run,
    oracle::{Ending, Justified, Kind, Violation, outdated, restores, violation},
    pod::Pod,
    scenario::{Input, RELEVANT_KEYS, SourceId},
    server::{Revisions, Server, Template},
    time::seconds,
};
use crate::{
    decide::output::Reversal,
    model::clock::{MAX_SKEW, Time},
};

/// A node's clock can be off, the controller allows for that once more, and times are whole seconds.
const DATING_ERROR: Duration = seconds(2 * MAX_SKEW.as_secs() + 4);
/// The controller cannot see files, and they follow their source late.
const VOLUME_LAG: Duration = seconds(120);

/// Which writes to the sources some leader was told of.
#[derive(Default)]
pub struct Heard {
    writes: BTreeMap<SourceId, BTreeMap<usize, Telling>>,
    pub has_had_a_new_leader: bool,
}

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
        let writes = self.writes.entry(source).or_default();
        if !is_watched {
            writes.retain(|_, telling| telling.is_stored);
        }
        writes.entry(write).or_insert(Telling { at, is_dated: is_watched, is_stored: false });
    }

    pub fn note_stored(&mut self, source: SourceId) {
        self.writes.entry(source).or_default().values_mut().for_each(|telling| telling.is_stored = true);
    }

    /// Its record was lost.
    pub fn forget(&mut self, source: SourceId) {
        self.writes.remove(&source);
    }

    pub fn revisions(&self) -> Revisions {
        self.writes.iter().filter_map(|(source, writes)| Some((*source, *writes.last_key_value()?.0))).collect()
    }

    fn of(&self, source: SourceId) -> impl Iterator<Item = (usize, Telling)> {
        self.writes.get(&source).into_iter().flatten().map(|(write, telling)| (*write, *telling))
    }
}

pub fn check_a_patch(server: &Server) -> Result<(), Violation> {
    let what = "the leader patched".to_owned();
    if server.workload().is_suspended { Err(Violation { kind: Kind::ActedWhileSuspended, what }) } else { Ok(()) }
}

/// A revert must give the very template that a pod has, or it would restart every pod. Returns that template.
pub fn check_a_revert(
    reversal: &Reversal,
    has_a_pod: impl Fn(u64) -> bool,
    server: &Server,
) -> Result<Rc<Template>, Violation> {
    check_a_patch(server)?;
    let mut templates = server.workloads.iter().map(|write| &write.state.template);
    let restored = templates.find(|template| has_a_pod(template.id) && restores(reversal, template, server));
    let what = "the leader reverted to a template that no pod has".to_owned();
    restored.cloned().ok_or(Violation { kind: Kind::Needless, what })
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
        // A new leader has only whole seconds, unless the last one lived to record the order.
        let came_after_the_birth =
            latest >= if heard.has_had_a_new_leader { pod.created.whole_second() } else { pod.created };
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
            let Some(blind_spot) = value.sources.iter().find_map(|it| blind_spot(*it, pod, run, heard, server)) else {
                let what = format!("runs {} with {:?}, and {live:?} is live", app.name, run.config);
                return violation(Kind::Missed, pod, &what);
            };
            ending = ending.max(Ending::Excused(blind_spot));
        }
    }
    Ok(ending)
}

/// The blind spot in docs/controller.md that explains why the run has an outdated value from the source, if one does.
fn blind_spot(source: SourceId, pod: &Pod, run: &Run, heard: &Heard, server: &Server) -> Option<BlindSpot> {
    let (writes, (first_known, _)) = (&server.sources[&source], heard.of(source).next()?);
    let was_live_for_the_pod = |write: usize| {
        writes[write].at <= run.started && writes.get(write + 1).is_some_and(|next| next.at >= pod.created)
    };
    let is_unknown = |write: usize| heard.of(source).all(|(told, _)| told != write);
    if (first_known..writes.len()).any(|write| is_unknown(write) && was_live_for_the_pod(write)) {
        return Some(BlindSpot::NeverSeen);
    }
    // Of the time before the first known state, the source shows only when a key was last written.
    let (first, got) = (&writes[first_known].state, (0..first_known).rfind(|write| was_live_for_the_pod(*write))?);
    if writes[got + 1..=first_known].iter().all(|write| write.state.is_removal) {
        return Some(BlindSpot::UnseenRemoval);
    }
    let is_as_created = first.data.is_some() && first.edited == first.created;
    (is_as_created && first.created <= run.started + DATING_ERROR).then_some(BlindSpot::RecreatedAfterTheStart)
}
