//! One turn: gather the facts, apply the rule, and say what to do and to tell.

use std::time::Duration;

use super::{
    World,
    annotated::InForce,
    explain,
    input::Subject,
    memory::Pending,
    outcome::Command,
    rule::{Decision, Facts, Hold, Standing},
};
use crate::{
    decide::baseline::{
        Inherited,
        compare::{Comparison, Difference},
        timeline::Timeline,
    },
    model::{
        checksum::{self, CHECKSUM_PREFIX},
        clock::Time,
        digest::{Digest, Hasher},
        notice::{Notice, Reason},
        objects::pod::Pod,
        source::Source,
    },
    policy::{Policy, annotations::CHECKSUM, uses::Lack},
};

/// A change this soon after the pod's start may be the pod's own doing.
const SOON_AFTER_START: Duration = Duration::from_mins(2);
/// A pod created this soon after a rollout is taken to come from it.
pub(super) const ROLLOUT_LENGTH: Duration = Duration::from_mins(10);

#[derive(Debug, Default)]
pub struct Step {
    /// Whether the baseline is taken, so that the application may start.
    pub settled: bool,
    pub stale_since: Option<Time>,
    pub hold: Option<Hold>,
    pub command: Option<Command>,
    /// All that holds now. The same notice comes again at each step for as long as it does.
    pub notices: Vec<Notice>,
    /// A command failed as it had before, which counts but needs no second notice.
    pub failed_again: Option<Reason>,
    /// When to step again if nothing is observed before.
    pub wake: Option<Time>,
}

impl Step {
    pub(super) fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    /// Whether `time` has come. If not, the step asks to be taken again then.
    pub(super) fn is_due(&mut self, time: Time, now: Time) -> bool {
        if now < time {
            self.wake_by(time);
        }
        now >= time
    }
}

impl World {
    pub fn step(&mut self, now: Time) -> Step {
        let mut step = Step { notices: std::mem::take(&mut self.news), ..Step::default() };
        step.notices.extend(
            self.troubles
                .iter()
                .filter_map(|(subject, trouble)| explain::trouble(subject, trouble, &self.workload_name())),
        );
        // Taken out for the turn, so that the memory can change beside them.
        match (self.pod.take(), self.in_force.take()) {
            (Some(pod), Some(in_force)) => {
                self.judge(&pod, &in_force, &mut step, now);
                (self.pod, self.in_force) = (Some(pod), Some(in_force));
            }
            incomplete => (self.pod, self.in_force) = incomplete,
        }
        self.forget_deleted(now);
        step.stale_since = self.memory.pending.as_ref().map(|pending| pending.since);
        step
    }

    fn judge(&mut self, pod: &Pod, in_force: &InForce, step: &mut Step, now: Time) {
        let policy = &in_force.policy;
        let standing = self.standing(pod);
        let terminating = pod.metadata.deletion_timestamp.is_some();
        step.notices.extend(explain::annotations(in_force, self.memory.good_settings.is_some()));
        step.settled = self.is_settled(pod, policy);
        if !step.settled {
            return;
        }
        let (checksum, fingerprint) = self.digest_live(policy);
        let inherited =
            pod.metadata.annotations.get(CHECKSUM).filter(|inherited| inherited.starts_with(CHECKSUM_PREFIX));
        if self.live.len() == policy.sources.len() {
            // Sources that match a pattern turn up one by one, so no first checksum is complete.
            let matches = inherited
                .filter(|_| policy.patterns.is_empty() && in_force.errors.is_empty())
                .map(|sum| *sum == checksum);
            self.memory.baseline.inherited.get_or_insert(Inherited { compared: now, matches });
        }
        self.vouch(pod, step, now);
        let difference = self.compare(pod, policy);
        self.track_pending(&difference, &checksum, fingerprint, policy.settings.debounce, now);
        let mut findings = Vec::new();
        let fault = self.fault(in_force, &difference, &mut findings, now);
        // An old pod's sources may have been removed on purpose, along with its template.
        if !terminating && standing != Standing::Old {
            step.notices.push(explain::watching(policy));
            step.notices.append(&mut findings);
        }
        let facts = Facts {
            settings: &policy.settings,
            terminating,
            difference: &difference,
            pending: self.memory.pending.as_ref(),
            fault,
            standing,
            paused: self.seen.as_ref().is_some_and(|seen| seen.workload.spec.paused),
            inherited_live_checksum: inherited == Some(&checksum),
            last_rollout: self.memory.last_rollout,
            streak: self.streak(pod),
            tried: self.memory.tried.as_ref().filter(|tried| tried.checksum == checksum),
        };
        let (decision, streak) = ((self.rule)(&facts, now), facts.streak);
        if let Decision::Hold(hold, until) = decision {
            step.hold = Some(hold);
            if let Some(until) = until {
                step.wake_by(until);
            }
            self.explain_hold(hold, until, &facts, pod, step, now);
        }
        self.act_on(&Verdict { decision, difference: &difference, streak, pod, policy }, step, now);
        if !terminating {
            self.watch_progress(pod, standing, step, now);
        }
    }

    /// Records that the latest start was observed, so that a later restart of the sidecar casts no doubt on it.
    fn vouch(&mut self, pod: &Pod, step: &mut Step, now: Time) {
        let baseline = &mut self.memory.baseline;
        let Some(time) = baseline.last_read(pod).filter(|time| step.is_due(*time, now)) else { return };
        let observed = |source: &Source| {
            self.live.contains_key(source) && !self.troubles.contains_key(&Subject::Source(source.clone()))
        };
        let sources = baseline.sources.iter_mut().filter(|(source, _)| observed(source)).map(|(_, timeline)| timeline);
        let volumes = baseline.volumes.iter_mut().filter(|(volume, _)| self.readable_volumes.contains(*volume));
        sources.chain(volumes.map(|(_, timeline)| timeline)).for_each(|timeline| timeline.vouch(time));
    }

    fn digest_live(&self, policy: &Policy) -> (String, Digest) {
        let present = policy.sources.iter().filter_map(|(source, watched)| {
            let live = self.live.get(source)?;
            Some((
                source,
                live.uid.as_str(),
                live.sighting.keys.as_ref()?.digest(|key| watched.is_relevant(key, live.marks)),
            ))
        });
        let shares: Vec<_> = present.collect();
        let mut fingerprint = Hasher::default();
        for (source, _, digest) in &shares {
            fingerprint.add(source.to_string()).add(digest);
        }
        (checksum::checksum(shares), fingerprint.finish().keyed(&self.memory.baseline.salt))
    }

    fn compare(&self, pod: &Pod, policy: &Policy) -> Difference {
        let comparison = Comparison { baseline: &self.memory.baseline, policy, pod, readable: &self.readable_volumes };
        let mut difference = Difference::default();
        for (source, watched) in &policy.sources {
            if let Some(live) = self.live.get(source) {
                comparison.source(source, watched, live.marks, &mut difference);
            }
        }
        difference
    }

    fn track_pending(
        &mut self,
        difference: &Difference,
        checksum: &str,
        fingerprint: Digest,
        debounce: Duration,
        now: Time,
    ) {
        let before = self.memory.pending.take();
        if let Some(before) = before.as_ref().filter(|before| before.fingerprint != fingerprint) {
            // A new edit rolls as usual, unless it is the very one that another replica has already tried.
            self.memory.tried.take_if(|tried| tried.checksum != checksum || before.checksum == checksum);
        }
        if difference.changes.is_empty() {
            return;
        }
        if before.as_ref().is_some_and(|before| before.fingerprint == fingerprint) {
            self.memory.pending = before.map(|before| Pending { checksum: checksum.to_owned(), ..before });
            return;
        }
        let mut occurrence = Hasher::default();
        for live in difference.changes.keys().filter_map(|source| self.live.get(source)) {
            occurrence.add(&live.sighting.version);
        }
        self.acting.forget_failures();
        self.memory.pending = Some(Pending {
            since: before.as_ref().map_or(now, |before| before.since),
            burst: before.filter(|before| now < before.edited + debounce).map_or(now, |before| before.burst),
            edited: now,
            fingerprint,
            checksum: checksum.to_owned(),
            occurrence: occurrence.add(checksum).finish(),
        });
    }

    fn fault(
        &mut self,
        in_force: &InForce,
        difference: &Difference,
        notices: &mut Vec<Notice>,
        now: Time,
    ) -> Option<Hold> {
        let policy = &in_force.policy;
        let missing = self.check_missing(policy, notices);
        let gate = policy.gate.as_ref().and_then(|gate| self.check_gate(gate, notices, now));
        // While a watch is down, the change may have been undone, or the pod deleted.
        let mut judged = difference.changes.keys().cloned().map(Subject::Source).chain([Subject::Pod]);
        let unreachable = judged.any(|subject| self.is_out_of_touch(&subject, now));
        let invalid = in_force.unsafe_defaults.then_some(Hold::AnnotationInvalid);
        invalid.or(missing).or(gate).or(unreachable.then_some(Hold::Unreachable))
    }

    fn check_missing(&mut self, policy: &Policy, notices: &mut Vec<Notice>) -> Option<Hold> {
        let mut hold = None;
        let mut before = std::mem::take(&mut self.lacking_since);
        for (source, watched) in &policy.sources {
            let Some(live) = self.live.get(source) else { continue };
            let keys = live.sighting.keys.as_ref();
            let needed = policy.uses_of(source).find_map(|by| by.lacks(keys));
            let expected = (keys.is_none() && (watched.expected || source.is_path())).then_some(Lack::Source);
            if let Some(lack) = needed.or(expected) {
                let holds =
                    needed.is_some() || self.memory.baseline.sources.get(source).is_some_and(Timeline::ever_existed);
                let since = before.remove(source).unwrap_or_else(|| live.sighting.version.clone());
                notices.push(explain::missing(
                    source,
                    lack,
                    if lack == Lack::Source { &live.uid } else { &since },
                    holds,
                ));
                self.lacking_since.insert(source.clone(), since);
                hold = hold.or(holds.then_some(Hold::SourceMissing));
            }
        }
        hold
    }

    fn streak(&self, pod: &Pod) -> u32 {
        let started = pod.starts().map(|(_, started)| started).max().unwrap_or(pod.created());
        let soon = self.memory.pending.as_ref().is_some_and(|pending| pending.since <= started + SOON_AFTER_START);
        let previous = super::LastChange::of(&pod.metadata.annotations)
            .filter(|change| soon && pod.created() <= change.time + ROLLOUT_LENGTH);
        previous.map_or(1, |previous| previous.streak.saturating_add(1))
    }
}

/// A decision, with what it takes to carry it out.
pub(super) struct Verdict<'a> {
    pub decision: Decision,
    pub difference: &'a Difference,
    pub streak: u32,
    pub pod: &'a Pod,
    pub policy: &'a Policy,
}
