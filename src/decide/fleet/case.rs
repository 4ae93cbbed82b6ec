//! One served workload. At rest it is a few names. While something is going on, it has a panel of judges.

use std::collections::BTreeMap;

use super::{
    capacity::CountedRollout,
    kept::{Kept, Shard},
    library::{Library, Lookup, resolve},
    panel::Panel,
    records::{Annotated, Subject},
    scene::Scene,
    terms::{CaseId, Ruling, Verdict},
    witness::Witness,
};
use crate::{
    decide::{
        alarm::Alarm,
        input::{Observation, Wanted, WantedObject},
        notices,
        outcome::Command,
    },
    model::{
        clock::Time,
        digest::Digest,
        notice::{Notice, Reason},
        source::Source,
    },
    policy::Policy,
};

/// A source can refer to Secrets, and those can bring in other pods' differences. Nothing goes deeper.
const MOST_BRIEFINGS: usize = 5;

#[derive(Default)]
pub struct Case {
    pub shard: Shard,
    pub kept: Kept,
    pub panel: Option<Box<Panel>>,
    /// The sources that it watches, as it names them, each with a digest of the ways in which it does.
    subscriptions: Box<[(Source, Digest)]>,
    /// The workload as it was last judged.
    judged: Option<Subject>,
    told: Box<[Digest]>,
    /// Set while a rollout that the controller began is in progress.
    rollout: Option<Box<CountedRollout>>,
}

impl Case {
    pub fn new(id: &CaseId, kept: Kept) -> Self {
        Self { shard: Shard::of_a_workload(id), rollout: kept.rollout.clone(), kept, ..Self::default() }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.subscriptions.iter().map(|(source, _)| source)
    }

    /// Whether this leader has judged it, with all its sources read.
    pub fn has_been_judged(&self) -> bool {
        self.judged.is_some()
    }

    /// Whether it takes a place under the cap on rollouts.
    pub fn is_rolling(&mut self, scene: &Scene<'_>, alarm: &mut Alarm) -> bool {
        let evicting =
            self.panel.as_ref().and_then(|panel| panel.evictor.moving_until(scene.settings.progress_deadline));
        let is_evicting = evicting.is_some_and(|until| !alarm.is_due(until));
        if !self.panel.as_ref().is_some_and(|panel| panel.is_patching()) {
            self.rollout.take_if(|rollout| !rollout.is_in_progress(scene, alarm));
        }
        self.kept.rollout = self.rollout.clone().filter(|_| scene.settings.max_rollouts.is_some());
        is_evicting || self.rollout.is_some()
    }

    pub fn judge(&mut self, scene: &Scene<'_>, library: &mut Library, alarm: &mut Alarm) -> Ruling {
        let mut panel = self.panel.take().unwrap_or_else(|| Box::new(Panel::new(&self.kept, alarm.now)));
        let mut ruling = Ruling { owner: scene.owner.clone(), ..Ruling::default() };
        ruling.is_waiting = !self.brief(&mut panel, scene, library, alarm.now);
        if !ruling.is_waiting {
            (ruling.verdicts, ruling.orders) = panel.sit(scene, alarm);
            ruling.notices = self.news(&panel, scene, &ruling.verdicts);
            ruling.failed_again =
                ruling.verdicts.iter().flat_map(|verdict| verdict.step.failed_again.clone()).collect();
            self.judged.clone_from(&scene.subject);
            if !panel.witnesses.is_empty() {
                panel.keep(&mut self.kept);
                self.kept.served.retain(|(source, _)| self.subscriptions.iter().any(|(its, _)| its == source));
            }
            self.keep_the_evidence(scene, library);
            if ruling.orders.iter().any(|order| matches!(order.command, Command::Roll(_))) {
                self.rollout = scene.workload.as_ref().map(|it| Box::new(CountedRollout::new(it, alarm.now)));
            }
            if alarm.wake.is_none() && is_at_rest(&panel, &ruling.verdicts) {
                return ruling;
            }
        } else if !panel.has_sat && !panel.evictor.is_busy {
            return ruling;
        }
        let errands = panel.witnesses.iter().map(|witness| (witness.name.clone(), witness.errands()));
        ruling.errands = errands.filter(|(_, errands)| *errands != Wanted::default()).collect();
        self.panel = Some(panel);
        ruling
    }

    /// Records what the watch has shown of each pod whose times leave open which state of a source it got.
    fn keep_the_evidence(&mut self, scene: &Scene<'_>, library: &Library) {
        let sources: Vec<_> = self.sources().filter_map(|it| library.shelves.get(&resolve(it, scene.id))).collect();
        let ambiguous =
            scene.pods.iter().filter(|pod| sources.iter().any(|it| it.history.is_ambiguous_for(&pod.exposure)));
        let alive = ambiguous.filter(|pod| !pod.is_terminating);
        self.kept.pods = alive.filter_map(|pod| Some((pod.uid.clone(), pod.evidence()?))).collect();
    }

    /// Brings the judges up to date. Returns whether every source has been read.
    ///
    /// Which pods are alike depends on the sources, and which sources are watched depends on the judges. So this repeats.
    fn brief(&mut self, panel: &mut Panel, scene: &Scene<'_>, library: &mut Library, now: Time) -> bool {
        for witness in &mut panel.witnesses {
            witness.tell_of_the_pod(scene.id, scene.inventory, now);
        }
        let mut wanted = Vec::new();
        for _ in 0..MOST_BRIEFINGS {
            panel.staff(scene, &self.sources().collect::<Vec<_>>(), library, &self.kept, now);
            for witness in &mut panel.witnesses {
                witness.tell_of_the_workload(self.judged.as_ref(), scene.subject.as_ref(), now);
                self.remind_of_matching_names(witness, now);
                let served_since = |source: &Source| self.kept.served_since(source).unwrap_or(scene.served_since);
                while witness.tell_of_the_sources(scene.id, library, served_since, now) {}
            }
            wanted = panel.witnesses.iter().flat_map(|witness| witness.judge.wanted().objects).collect();
            // A workload whose pods are all being replaced goes on watching what it did.
            if panel.witnesses.is_empty() || !self.subscribe(scene, &wanted, library, now) {
                break;
            }
            panel.witnesses.iter_mut().for_each(Witness::forget_the_sources);
        }
        !wanted.iter().any(|(source, object)| matches!(library.look_up(scene.id, source, object), Lookup::Unread))
    }

    /// A new judge would otherwise find the sources of Reloader's name patterns only after a list.
    fn remind_of_matching_names(&self, witness: &mut Witness, now: Time) {
        if witness.judge.memory.baseline.sources.is_empty() {
            for (source, _) in &self.kept.served {
                witness.judge.observe(Observation::Discovered(source.clone()), now);
            }
        }
    }

    /// Returns whether that differs from what it watched before.
    fn subscribe(
        &mut self,
        scene: &Scene<'_>,
        wanted: &[(Source, WantedObject)],
        library: &mut Library,
        now: Time,
    ) -> bool {
        let ways: BTreeMap<_, _> = wanted
            .iter()
            .map(|(source, object)| ((source.clone(), Digest::of(format!("{object:?}"))), object))
            .collect();
        if ways.keys().eq(&self.subscriptions) {
            return false;
        }
        self.unsubscribe(scene.id, library, now);
        for ((source, _), object) in &ways {
            library.subscribe(scene.id, source, object);
            if self.kept.served_since(source).is_none() {
                self.kept.served.reserve_exact(1);
                self.kept.served.push((source.clone(), scene.served_since));
            }
        }
        self.subscriptions = ways.into_keys().collect();
        true
    }

    pub fn unsubscribe(&self, id: &CaseId, library: &mut Library, now: Time) {
        self.sources().for_each(|source| library.unsubscribe(id, source, now));
    }

    /// The notices that the last look did not have.
    fn news(&mut self, panel: &Panel, scene: &Scene<'_>, verdicts: &[Verdict]) -> Vec<Notice> {
        let mut policies = panel.witnesses.iter().filter_map(|witness| Some(&witness.judge.in_force()?.policy));
        let is_idle = scene.annotated != Annotated::ForReroll && policies.all(Policy::watches_nothing);
        let is_stale = verdicts.iter().any(|verdict| verdict.status.stale_since.is_some());
        let unrecorded = (scene.is_unrecorded && is_stale).then(notices::unrecorded);
        let all = verdicts.iter().flat_map(|verdict| &verdict.step.notices).chain(&unrecorded);
        let (mut told, mut news) = (Vec::new(), Vec::new());
        for notice in all.filter(|notice| !is_idle || notice.reason != Reason::Watching) {
            if !told.contains(&notice.id) {
                told.push(notice.id);
                news.extend((!self.told.contains(&notice.id)).then(|| notice.clone()));
            }
        }
        self.told = told.into();
        news
    }
}

/// Whether new judges would know all that these do.
fn is_at_rest(panel: &Panel, verdicts: &[Verdict]) -> bool {
    let is_idle = |witness: &Witness| {
        let errands = Wanted { leases: [].into(), ..witness.errands() };
        errands == Wanted::default() && witness.judge.has_read_its_leases() && witness.judge.memory.ledger.is_none()
    };
    let is_settled = |Verdict { step, pods, .. }: &Verdict| {
        let Some(assessment) = &step.assessment else { return pods.is_empty() };
        let has_findings = assessment.gate.as_ref().is_some_and(|gate| !gate.findings.is_empty());
        let has_a_turn = assessment.group_turns.as_ref().is_some_and(|view| view.own.is_some());
        step.stale_since.is_none()
            && assessment.stall.is_none()
            && assessment.revert.is_none()
            && !has_findings
            && !has_a_turn
    };
    let is_acting = panel.has_orders_in_flight() || panel.is_patching() || panel.evictor.is_busy;
    !is_acting && panel.witnesses.iter().all(is_idle) && verdicts.iter().all(is_settled)
}
