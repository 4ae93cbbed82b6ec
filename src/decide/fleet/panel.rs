//! The judges of one workload: which pods need one, and how their orders become one set of requests.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    evictor::{Candidate, Evictor, Situation},
    kept::{Keepsake, Kept},
    library::{Library, resolve},
    records::{Health, PodRecord, Shape},
    scene::Scene,
    terms::Verdict,
    witness::Witness,
};
use crate::{
    decide::{
        alarm::Alarm,
        input::Observation,
        outcome::{Expectation, Failure, Job, Order, Outcome},
        status::ConfigStatus,
    },
    model::{clock::Time, source::Source},
    policy::action::Action,
};

/// Pods that agree in all of this get the same verdict.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness<'a> {
    /// Equal shapes are one object.
    shape: *const Shape,
    health: Health,
    is_left_behind: bool,
    is_being_restarted: bool,
    /// The state of each source that it got, or else its own name, which makes it unlike any other.
    got: Result<Vec<usize>, &'a str>,
}

#[derive(Default)]
pub struct Panel {
    pub witnesses: Vec<Witness>,
    pub evictor: Evictor,
    /// Whether its judges have taken a step. Until then they know nothing that could not be told to others.
    pub has_sat: bool,
    /// How many witnesses it has had.
    appointed: u64,
    /// The pods whose judges have ordered each job. It is carried out once, for the first.
    in_flight: BTreeMap<Job, Vec<Box<str>>>,
}

fn likeness<'a>(pod: &'a PodRecord, scene: &Scene<'_>, sources: &[&Source], library: &Library) -> Likeness<'a> {
    let got = |source: &&Source| match library.shelves.get(&resolve(source, scene.id)) {
        Some(entry) if entry.is_followed && !pod.exposure.reads.is_empty() => entry.history.sole_state(&pod.exposure),
        _ => Some(0),
    };
    let workload = scene.workload.as_ref();
    Likeness {
        shape: Arc::as_ptr(&pod.shape),
        health: pod.health,
        is_left_behind: workload.is_some_and(|workload| workload.leaves_behind(&pod.name)),
        is_being_restarted: workload.is_some_and(|workload| workload.spec.restart_at > Some(pod.created)),
        got: sources.iter().map(got).collect::<Option<_>>().ok_or(&*pod.name),
    }
}

impl Panel {
    pub fn new(kept: &Kept, now: Time) -> Self {
        Self { evictor: Evictor::new(kept.evictions.as_deref().cloned(), now), ..Self::default() }
    }

    /// Gives each set of like pods one witness, and lets the others go. `sources` are those that the workload watches.
    pub fn staff(&mut self, scene: &Scene<'_>, sources: &[&Source], library: &Library, kept: &Kept, now: Time) {
        let mut alike: BTreeMap<Likeness<'_>, Vec<&PodRecord>> = BTreeMap::new();
        let mut oldest_first: Vec<&PodRecord> = scene.pods.iter().copied().filter(|pod| !pod.is_terminating).collect();
        oldest_first.sort_by_key(|pod| pod.created);
        for pod in oldest_first {
            alike.entry(likeness(pod, scene, sources, library)).or_default().push(pod);
        }
        let mut unserved: BTreeMap<&str, &[&PodRecord]> =
            alike.values().flat_map(|pods| pods.iter().map(|pod| (&*pod.uid, pods.as_slice()))).collect();
        for witness in &mut self.witnesses {
            let pods = unserved.get(&*witness.uid).copied().unwrap_or_default();
            for pod in pods {
                unserved.remove(&*pod.uid);
            }
            witness.stand_for(pods);
        }
        // By age and name, so that the same pods always get the same witnesses in the same order.
        let mut rest: Vec<&Vec<&PodRecord>> =
            alike.values().filter(|pods| unserved.contains_key(&*pods[0].uid)).collect();
        rest.sort_by_key(|pods| (pods[0].created, &pods[0].name));
        for pods in rest {
            self.appointed += 1;
            let revision = &pods[0].shape.revision;
            let sibling = self.witnesses.iter().find(|other| self.has_sat && other.revision == *revision);
            let mut witness =
                Witness::new(pods[0], self.appointed, sibling, kept.by_revision.get(revision).cloned(), scene.settings);
            witness.stand_for(pods);
            witness.tell_of_the_pod(scene.id, scene.inventory, now);
            self.witnesses.push(witness);
        }
        let has_ordered = |witness: &Witness| self.in_flight.values().flatten().any(|uid| *uid == witness.uid);
        self.witnesses.retain(|witness| !witness.members.is_empty() || witness.has_news || has_ordered(witness));
    }

    /// Has each judge take a step. Returns their verdicts, and the orders to carry out.
    pub fn sit(&mut self, scene: &Scene<'_>, alarm: &mut Alarm) -> (Vec<Verdict>, Vec<Order>) {
        self.has_sat = true;
        let (mut verdicts, mut orders) = (Vec::new(), Vec::new());
        for witness in &mut self.witnesses {
            witness.judge.overview.is_at_capacity = !scene.has_room;
            witness.judge.overview.is_evicting = self.evictor.is_busy;
            let mut step = witness.judge.step(alarm.now);
            witness.has_news = false;
            if witness.members.is_empty() {
                step.notices.retain(|notice| notice.reason.is_an_outcome());
                (step.assessment, step.stale_since, step.eviction) = (None, None, None);
                step.orders.clear();
            }
            for order in step.orders.drain(..) {
                let askers = self.in_flight.entry(order.command.job()).or_default();
                askers.push(witness.uid.clone());
                if askers.len() == 1 {
                    orders.push(with_fewer_reads(order, witness.members.len()));
                }
            }
            if let Some(wake) = step.wake {
                alarm.wake_by(wake);
            }
            verdicts.push(Verdict { pods: witness.members.clone(), step, status: ConfigStatus::default() });
        }
        orders.extend(self.evict(scene, &mut verdicts, alarm));
        for (verdict, witness) in verdicts.iter_mut().zip(&self.witnesses) {
            verdict.status = witness.status(&verdict.step, alarm.now);
        }
        (verdicts, orders)
    }

    fn evict(&mut self, scene: &Scene<'_>, verdicts: &mut [Verdict], alarm: &mut Alarm) -> Vec<Order> {
        let evicting = self.witnesses.iter().find_map(|witness| {
            let settings = &witness.judge.in_force()?.policy.settings;
            (settings.action == Action::Evict).then(|| (settings, witness.judge.names()))
        });
        let Some((settings, names)) = evicting else {
            // While the only pod is being replaced, no judge knows the settings.
            if self.witnesses.iter().any(|witness| witness.judge.in_force().is_some()) {
                self.evictor = Evictor::default();
            }
            return Vec::new();
        };
        let steps: BTreeMap<&str, _> =
            verdicts.iter().flat_map(|verdict| verdict.pods.iter().map(|pod| (&**pod, &verdict.step))).collect();
        let mut pods = Vec::new();
        for pod in &scene.pods {
            let step = steps.get(&*pod.name);
            let assessment = step.and_then(|step| step.assessment.as_ref());
            let is_stale = assessment.is_some_and(|assessment| assessment.work.rollout.is_some());
            pods.push(Candidate { pod, is_stale, is_due: step.is_some_and(|step| step.eviction.is_some()) });
        }
        let permit = verdicts.iter().find_map(|verdict| verdict.step.eviction.clone());
        let (replicas, deadline) = (scene.replicas(), scene.settings.progress_deadline);
        let was_busy = self.evictor.is_busy;
        let mut plan =
            self.evictor.step(&Situation { pods, permit: permit.as_ref(), replicas, settings, deadline, names }, alarm);
        if was_busy != self.evictor.is_busy {
            alarm.wake_by(alarm.now);
        }

        for step in verdicts.iter_mut().map(|verdict| &mut verdict.step) {
            step.notices.append(&mut plan.notices);
            if let (Some(assessment), Some(hold)) = (&mut step.assessment, plan.hold) {
                assessment.decision.hold_the_rollout(hold, settings, &assessment.work);
            }
        }
        let expects = permit.map(|permit| permit.expects).unwrap_or_default();
        plan.commands
            .into_iter()
            .map(|command| Order { command, expects: expects.clone(), spares: Vec::new() })
            .collect()
    }

    pub fn finish(&mut self, job: &Job, outcome: Outcome, now: Time) {
        if let Job::Evict(pod) = job
            && !self.in_flight.contains_key(job)
        {
            return self.evictor.finish(pod, outcome, now);
        }
        let for_the_others = outcome.clone().and(Err(Failure::Outdated));
        let outcomes = std::iter::once(outcome).chain(std::iter::repeat(for_the_others));
        for (uid, outcome) in self.in_flight.remove(job).into_iter().flatten().zip(outcomes) {
            if let Some(witness) = self.witnesses.iter_mut().find(|witness| witness.uid == uid) {
                witness.judge.finish(job, outcome, now);
                witness.has_news = true;
            }
        }
    }

    pub fn tell(&mut self, name: &str, observation: Observation, now: Time) {
        if let Some(witness) = self.witnesses.iter_mut().find(|witness| *witness.name == *name) {
            witness.judge.observe(observation, now);
        }
    }

    pub fn has_orders_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Whether a patch is on its way, or has landed and does not show yet.
    pub fn is_patching(&self) -> bool {
        self.in_flight.contains_key(&Job::Roll) || self.witnesses.iter().any(|witness| witness.judge.awaits_its_patch())
    }

    /// Puts in `kept` what its judges and its evictor must not forget.
    pub fn keep(&self, kept: &mut Kept) {
        let each = self.witnesses.iter().rev().map(|witness| (witness.revision.clone(), witness.keepsake()));
        kept.by_revision = each.filter(|(_, keepsake)| *keepsake != Keepsake::default()).collect();
        kept.evictions = self.evictor.round.clone().map(Box::new);
    }
}

/// A judge has its pod read again before a patch, in case the workload has just let go of it. If other pods are as stale,
/// the patch is needed either way.
fn with_fewer_reads(mut order: Order, like_pods: usize) -> Order {
    order.expects.retain(|expectation| like_pods < 2 || !matches!(expectation, Expectation::Controller { .. }));
    order
}
