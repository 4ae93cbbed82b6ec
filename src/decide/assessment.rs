//! From what is known of a pod to an [`Assessment`]: compare, date the change, and apply the rule.
//!
//! Commands, notices and `reroll plan` are all made from the assessment.

use serde::{Deserialize, Serialize};

use super::{
    baseline::{Baseline, Inherited},
    dependents::{last_picked_up, ledger::KeySet, note_pick_up, picked_up},
    hold::{Held, Hold},
    in_force::{Fallback, InForce, PolicyKeeper},
    input::{Trouble, WatchSubject},
    memory::{Memory, Pending},
    orders::Acting,
    output::{Failure, Job, Reversal},
    owner_chain::OwnerChain,
    preflight::{self, Awaited, GateResult, Missing},
    restart_loop::{Edit, PreviousRollout, Streak},
    rollouts,
    rule::{self, Decision, Facts, PodStanding, Rehearsed, RolloutFacts},
    sources::{self, KnownSources, LiveDigests, Rotation},
    staleness::{self, Difference, PodView, SourceView, Staleness},
    status::Doubt,
    turns::TurnView,
    work::{Delivery, DeliveryFacts, SeenReach, Work},
};
use crate::{
    model::{
        clock::Time,
        digest::{Digest, Hasher},
        pod::{ContainerStatus, Pod},
        source::Source,
        stamp::{CHECKSUM_PREFIX, LastChange},
    },
    policy::{action::Action, annotations::CHECKSUM, containers::Actions, peers, uses::Use, watched::References},
    workload::Workload,
};

/// All that is known of one pod, once each of its sources has been read or has failed to be.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub pod: &'a Pod,
    pub in_force: &'a InForce,
    pub actions: Actions<'a>,
    pub owner_chain: &'a OwnerChain,
    pub sources: &'a KnownSources,
    /// The pod has been Ready, perhaps while nobody was looking.
    pub was_ready: bool,
    pub now: Time,
}

impl<'a> Known<'a> {
    /// `None` while something has yet to be read.
    pub fn gather(
        owner_chain: &'a OwnerChain,
        sources: &'a KnownSources,
        policy: &'a PolicyKeeper,
        reach: &'a SeenReach,
        was_ready: bool,
        now: Time,
    ) -> Option<Self> {
        let (pod, in_force) = (owner_chain.pod.as_ref()?, policy.in_force()?);
        let actions = reach.actions(&in_force.policy);
        let is_all_read = sources::is_all_read(owner_chain, sources, pod, &in_force.policy);
        is_all_read.then_some(Self { pod, in_force, actions, owner_chain, sources, was_ready, now })
    }

    /// Also brings what `memory` holds of the pending change up to date.
    pub fn assess(self, missing: Vec<Missing>, memory: &mut Memory, acting: &mut Acting) -> Assessment {
        let policy = &self.in_force.policy;
        let live = self.sources.digest(policy);
        memory.note_assessment(self.now);
        self.compare_the_inherited_checksum(&live, &mut memory.baseline);
        note_pick_up(policy, self.sources, &mut memory.baseline);
        let work = self.find_work(&memory.baseline);
        if self.track_the_change(&work, &live, memory) {
            acting.forget_failures();
        }

        let streak = memory.pending.as_ref().and_then(|pending| self.streak(pending, &work)).unwrap_or_default();
        let tried = memory.tried.as_ref().filter(|tried| tried.checksum == live.checksum);
        let tried = tried.filter(|_| self.delivery() != Delivery::Eviction);
        let is_cached = |source: &&Source| {
            let is_direct = policy.uses_of(source).next().is_some() && !memory.baseline.pinned.contains_key(source);
            is_direct && memory.immutable.contains(source)
        };
        let mut assessment = Assessment {
            cached: work.changes.keys().filter(is_cached).cloned().collect(),
            standing: self.standing(acting, &live.checksum),
            awaited: self.awaited(&work, &memory.baseline),
            checksum: live.checksum.clone(),
            fingerprint: live.fingerprint.keyed(&memory.baseline.salt),
            work,
            pending: memory.pending.clone(),
            missing,
            gate: policy.gate.as_ref().map(|gate| GateResult::of(gate, self.sources, memory, self.pod, self.now)),
            due: Decision::default(),
            decision: Decision::default(),
            rehearsed: None,
            refresh: None,
            revert: None,
            stall: None,
            reload_turns: None,
            group_turns: None,
            self_eviction: None,
            streak,
            tries: tried.map_or(0, |tried| tried.count),
        };
        let is_terminating = self.pod.metadata.deletion_timestamp.is_some();
        if let Some(pending) = memory.pending.as_ref().filter(|_| !is_terminating) {
            let rollout = RolloutFacts {
                standing: assessment.standing,
                paused: self.owner_chain.workload().is_some_and(|workload| workload.spec.paused),
                is_flaggers: self.owner_chain.workload().and_then(Workload::flagger_canary).is_some(),
                is_aborted: self.is_aborted(),
                taken_back: self.sources.pins.hold_on(&assessment.work),
                is_down: self.sources.pins.keep_back(&assessment.work)
                    && self.pod.is_crashing()
                    && self.owner_chain.workload().is_some_and(|workload| workload.status.ready_replicas == 0),
                inherited_live_checksum: self.inherited_checksum() == Some(&live.checksum),
                awaited: assessment.awaited.as_ref(),
                last: memory.last_rollout,
                streak: assessment.streak.count,
                tried,
                is_being_replaced: self.is_being_replaced(acting, &assessment.work),
                is_failing: acting.is_failing(&Job::Roll),
            };
            let fault = self.fault(&assessment);
            let facts = Facts { settings: &policy.settings, work: &assessment.work, pending, fault, rollout };
            if self.owner_chain.form.is_a_dry_run() {
                let rehearsed = rule::rehearse(facts, self.now);
                (assessment.due.holds, assessment.rehearsed) = (vec![rehearsed.hold()], Some(rehearsed));
            } else {
                assessment.due = rule::due(&facts, self.now);
            }
        }
        assessment
    }

    /// `None` if the pod does not come from a rollout by reroll.
    fn streak(self, pending: &Pending, work: &Work) -> Option<Streak> {
        let LastChange { time, streak: count, earlier, .. } = rollouts::creator(self.pod)?;
        let checksum = self.inherited_checksum().map_or("", String::as_str);
        let previous = PreviousRollout { time, checksum, streak: Streak { count, earlier } };
        Some(Streak::after(previous, &self.edit(pending, work), self.in_force.policy.settings.min_interval))
    }

    pub fn edit(self, pending: &Pending, work: &Work) -> Edit {
        Edit {
            checksum: pending.checksum.clone(),
            first: pending.since,
            latest: pending.edited,
            managers: work.managers(),
            started: self.pod.last_start(),
        }
    }

    pub fn delivery(self) -> Delivery {
        Delivery::of(&self.in_force.policy.settings.action, self.owner_chain.workload())
    }

    fn standing(self, acting: &Acting, checksum: &str) -> PodStanding {
        let workload = self.owner_chain.workload();
        if workload.is_some_and(|workload| acting.has_patched(workload)) {
            return PodStanding::Unknown;
        }
        DeliveryFacts { pod: self.pod, workload, checksum, now: self.now }
            .standing(self.delivery(), self.owner_chain.standing())
    }

    /// A rollout that is stuck on one source must not keep the reloads for another, such as a certificate, from the pod.
    fn is_being_replaced(self, acting: &Acting, work: &Work) -> bool {
        let Some(workload) = self.owner_chain.workload() else { return false };
        let rollout = workload.change_after(&self.pod.metadata);
        let mut reloaded = work.reloads.values().flat_map(|reload| reload.changes.keys());
        let has_rolled =
            acting.has_patched(workload) || rollout.is_some_and(|it| reloaded.any(|source| it.may_be_for(source)));
        has_rolled && !workload.leaves_behind(&self.pod.metadata.name)
    }

    /// Whether this is a stable pod of a Rollout whose canary was aborted.
    fn is_aborted(self) -> bool {
        let is_aborted = self.owner_chain.workload().is_some_and(|workload| workload.status.abort);
        is_aborted && self.delivery() == Delivery::Template && self.owner_chain.standing() == PodStanding::Old
    }

    /// A sidecar that may not list pods cannot tell, and holds nothing.
    fn awaited(self, work: &Work, baseline: &Baseline) -> Option<Awaited> {
        let source = &self.in_force.policy.dependency.as_ref()?.source;
        if matches!(self.sources.watch_health.trouble(&WatchSubject::Dependency), Some(Trouble::Denied(_))) {
            return None;
        }
        let pods = self.sources.dependency_pods.as_deref();
        preflight::awaited_dependency(pods, baseline.sources.get(source)?, work.changes.get(source)?)
    }

    fn inherited_checksum(&self) -> Option<&String> {
        self.pod.metadata.annotations.get(CHECKSUM).filter(|checksum| checksum.starts_with(CHECKSUM_PREFIX))
    }

    /// Notes once, at the first complete reading, whether the pod was started for the config that is live.
    fn compare_the_inherited_checksum(self, live: &LiveDigests, baseline: &mut Baseline) {
        let InForce { policy, errors, .. } = self.in_force;
        let mut listed = policy.sources.iter().filter(|(_, watched)| !watched.rules.is_empty());
        if baseline.inherited.is_some() || listed.any(|(source, _)| self.sources.get(source).is_none()) {
            return;
        }
        // Sources that match a pattern turn up one by one, so no first checksum is complete.
        let is_comparable = policy.patterns.is_empty() && errors.is_empty();
        let matches = match self.inherited_checksum().filter(|_| is_comparable) {
            Some(inherited) if *inherited == live.checksum => Some(true),
            Some(inherited) if !self.may_differ_by_references(inherited) => Some(false),
            _ => None,
        };
        baseline.inherited = Some(Inherited { compared: self.now, matches });
    }

    /// 0.1.0 left references out of the checksum, and so does a sidecar that cannot read their Secrets.
    fn may_differ_by_references(self, checksum: &str) -> bool {
        let mut policy = self.in_force.policy.clone();
        let mut referred = policy.sources.iter().filter(|(_, watched)| watched.is_only_referred_to);
        let is_all_read = referred.all(|(source, _)| self.sources.get(source).is_some());
        policy.follow(&References::new());
        !is_all_read || self.sources.digest(&policy).checksum == checksum
    }

    fn find_work(self, baseline: &Baseline) -> Work {
        let policy = &self.in_force.policy;
        let readable_volumes = &self.owner_chain.readable_volumes;
        let pod = PodView { pod: self.pod, policy, actions: self.actions, baseline, readable_volumes };
        let mut work = Work { authors: self.sources.authors(), ..Work::default() };
        for (source, watched) in &policy.sources {
            let Some(timeline) = baseline.sources.get(source) else { continue };
            let marks = baseline.marks.get(source).copied().unwrap_or_default();
            let last_picked_up = last_picked_up(policy, baseline, source);
            let view = SourceView { source, timeline, marks, watched, last_picked_up };
            let mut staleness = staleness::compare(pod, view);
            if let Some(keys) = picked_up(policy, self.sources, source) {
                staleness.spare_keys_read_live(keys);
            }
            staleness.unserved_edit.take_if(|edited| peers::have_delivered(*edited, self.pod));
            if !baseline.pinned.contains_key(source) {
                self.leave_to_the_kubelet(&mut staleness);
            }
            if self.sources.is_up_to_date(source, self.now) {
                work.add(source, &staleness, self.actions);
            } else if !staleness.differences.is_empty() {
                work.unconfirmed.insert(source.clone());
            }
        }
        for Rotation { class, unserved, .. } in
            self.sources.rotations.iter().filter(|it| policy.stores.contains(&it.class))
        {
            let stale = policy
                .main_containers
                .iter()
                .filter(|it| unserved.is_none() && *self.actions.of(it) != Action::Nothing);
            let differences = stale.map(|container| Difference { container, key: None, frozen: None }).collect();
            work.add(class, &Staleness { differences, unserved_edit: *unserved, ..Staleness::default() }, self.actions);
        }
        work.doubt = work.doubt.or_else(|| self.doubt_about_the_cache());
        work
    }

    /// Files that the sidecar can read show what the pod got. Nothing else does.
    fn doubt_about_the_cache(self) -> Option<Doubt> {
        let is_unseen =
            |by: &Use| by.mounted().is_none_or(|it| !self.owner_chain.readable_volumes.contains(&it.volume));
        let mut cached = rollouts::creator(self.pod)?.cached.into_iter();
        let source = cached.find(|source| self.in_force.policy.uses_of(source).any(is_unseen))?;
        Some(Doubt::KubeletCache { source })
    }

    /// A container in a long back-off gets its fix sooner from a new pod. But the kubelet brings it in the end, so the
    /// container asks for no reload, and for no rollout that would replace a Ready pod only for its sake.
    fn leave_to_the_kubelet(self, staleness: &mut Staleness<'_>) {
        let workload = self.owner_chain.workload();
        let costs_no_ready_pod = self.delivery() == Delivery::Eviction
            || workload.is_some_and(|workload| workload.status.ready_replicas == 0 || workload.old_pods() > 0);
        for ContainerStatus { name, .. } in self.pod.containers_in_back_off() {
            let action = self.actions.of(name);
            let is_for_a_rollout =
                |it: &Difference<'_>| action.rolls() || (action.reload().is_some() && it.frozen.is_some());
            staleness.differences.retain(|it| it.container != name || (costs_no_ready_pod && is_for_a_rollout(it)));
            staleness.lagging.remove(name.as_str());
        }
    }

    /// Returns whether there has been a new edit that the pod has not got.
    fn track_the_change(self, work: &Work, live: &LiveDigests, memory: &mut Memory) -> bool {
        let fingerprint = live.fingerprint.keyed(&memory.baseline.salt);
        let before = memory.pending.take();
        let is_new = before.as_ref().is_none_or(|before| before.fingerprint != fingerprint);
        if let Some(before) = before.as_ref().filter(|_| is_new) {
            // A new edit rolls as usual, unless it is the very one that another replica has already tried.
            memory.tried.take_if(|tried| tried.checksum != live.checksum || before.checksum == live.checksum);
        }
        if work.is_empty() {
            if before.is_some() {
                memory.baseline.caught_up = Some(self.now);
            }
            return false;
        }
        let mut occurrence = Hasher::default();
        for changed in work.changes.keys().filter_map(|source| self.sources.get(source)) {
            occurrence.add(&changed.sighting.version);
        }
        let (checksum, occurrence) = (live.checksum.clone(), occurrence.add(&live.checksum).finish());
        let edit = Pending { checksum, occurrence, ..Pending::at(self.now, fingerprint) };
        let settings = &self.in_force.policy.settings;
        let hooks = work.changes.keys().filter_map(|source| self.sources.release_began(source, self.pod));
        let pending = memory.pending.insert(edit.following(before, settings.debounce));
        pending.note_release(hooks.max().map(|created| created.min(pending.edited)), settings.release_timeout);
        is_new
    }

    /// Why the program should not be made to act on `source` now. Faults in other sources do not count.
    pub fn fault_in(self, source: &Source, assessment: &Assessment) -> Option<Hold> {
        if self.in_force.fallback == Fallback::Hold {
            return Some(Hold::AnnotationInvalid);
        }
        let gate = assessment.gate.as_ref().and_then(|result| result.hold_for(source));
        gate.or(self.owner_chain.is_out_of_touch(self.now).then_some(Hold::Unreachable))
    }

    /// The gravest reason for which nothing may be done at all.
    pub fn fault(self, assessment: &Assessment) -> Option<Hold> {
        if self.in_force.fallback == Fallback::Hold {
            return Some(Hold::AnnotationInvalid);
        }
        assessment.config_fault().or(self.owner_chain.is_out_of_touch(self.now).then_some(Hold::Unreachable))
    }
}

/// What one step concluded about a pod.
#[derive(Debug)]
pub struct Assessment {
    pub standing: PodStanding,
    /// Of the live config.
    pub checksum: String,
    /// Like the checksum, but it covers paths too, and only this pod can make it.
    pub fingerprint: Digest,
    pub work: Work,
    /// `None` if the pod is not stale.
    pub pending: Option<Pending>,
    pub missing: Vec<Missing>,
    /// The changed sources that were immutable, so that the kubelet may give a new pod their old content.
    pub cached: Vec<Source>,
    /// `None` if the policy has no gate.
    pub gate: Option<GateResult>,
    /// Set if a rollout must wait for the policy's dependency.
    pub awaited: Option<Awaited>,
    /// What would be done now if the pod had to wait for no other.
    pub due: Decision,
    /// The part of that which the workload's queues let through.
    pub decision: Decision,
    /// In a dry run, what would be due.
    pub rehearsed: Option<Rehearsed>,
    /// The place that a rollout now would have in a run of quick ones.
    pub streak: Streak,
    /// How many rollouts for this same change have left the pod in place.
    pub tries: u32,
    /// `None` if the dependents have been refreshed for the live config, or there are none.
    pub refresh: Option<OwedRefresh>,
    /// Set if the rollout that would replace this pod should be taken back.
    pub revert: Option<Revert>,
    pub stall: Option<Stall>,
    /// When to evict this pod, since its StatefulSet will not replace it.
    pub self_eviction: Option<Time>,
    /// `None` if the replicas take no turns to reload.
    pub reload_turns: Option<TurnView>,
    /// `None` without `reroll/group`.
    pub group_turns: Option<TurnView>,
}

impl Assessment {
    /// Why a new pod could not start on the live config, or why that is not known.
    pub fn config_fault(&self) -> Option<Hold> {
        let is_missing = self.missing.iter().any(|missing| missing.holds);
        is_missing.then_some(Hold::SourceMissing).or_else(|| self.gate.as_ref()?.hold())
    }

    /// The most important reason for which the pod's change waits.
    pub fn held(&self) -> Option<Held> {
        if self.pending.is_some() {
            return self.decision.holds.first().copied();
        }
        let refresh = self.refresh.as_ref().filter(|refresh| refresh.is_on_its_way())?;
        Some(refresh.hold.unwrap_or(Hold::Refreshing).open_ended())
    }
}

/// Why a rollout does not go on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stall {
    /// The workload replaces a pod only when someone deletes it.
    OnDelete,
    /// The pod is below this partition.
    Partition(u32),
    /// A StatefulSet replaces no pod while this one is not Ready.
    UnreadyPod,
    /// No pod has been updated or become Ready for too long.
    NoProgress,
    /// The rollout created this pod, and it keeps crashing.
    Crashing,
}

/// The patch that takes a rollout back.
#[derive(Debug)]
pub struct Revert {
    pub reversal: Reversal,
    /// When the debounce is over and the window is open.
    pub due: Time,
}

/// A refresh of the dependents that has not been finished.
#[derive(Clone, Debug)]
pub struct OwedRefresh {
    pub since: Time,
    pub source: Source,
    /// The changed keys for which it has not begun.
    pub keys: KeySet,
    /// Why it may not run now.
    pub hold: Option<Hold>,
    pub is_failing: bool,
    /// Set if people should hear of it.
    pub failure: Option<Failure>,
}

impl OwedRefresh {
    /// Whether it ends by itself if nothing holds it. Without the permission it never does, and that has its own Event.
    pub fn is_on_its_way(&self) -> bool {
        !matches!(self.failure, Some(Failure::Denied(_)))
    }
}
