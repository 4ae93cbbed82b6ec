//! The one reconcile: from the state of a workload's pods to its orders, its notices and its status.
//!
//! Each pod says what is due for it. All else happens once for the workload: it takes turns, waits for its dependents
//! and for room, paces its evictions, and gives each order. The controller passes all the pods. A sidecar passes its own.

use std::time::Duration;

use super::{
    assessment::{Assessment, Known, Stall},
    dependents::{RefreshNews, Refresher, SyncWait, Wait},
    evictor::{Candidate, EvictionFacts, Evictor, Replica},
    hold::{Held, Hold},
    input::{Observation, Wanted, WatchSubject},
    memory::{Memory, WorkloadMemory},
    notices,
    orders::{Acting, Dispatch, Sent},
    output::{Alarm, Command, Failure, Job, Order, Outcome, PodOutcome, Step},
    pod_state::PodState,
    rollback,
    rollouts::{Attempt, RolloutProgress},
    rule::{self, PodStanding, Queues},
    status::ConfigStatus,
    turns::{TurnContext, TurnTaker, TurnView},
    work::ReloadReceiver,
};
use crate::{
    model::{clock::Time, meta::Annotations, notice::Notice},
    policy::{
        action::{Action, Reload},
        annotations::LAST_CHANGE,
        form::Form,
        profile::LazyProfiles,
    },
    workload::Workload,
};

/// What only the controller knows, since it sees all pods and all workloads.
#[derive(Default)]
pub struct Overview<'a> {
    /// As many rollouts as the controller allows are under way, and none is this workload's.
    pub is_at_capacity: bool,
    /// Each pod, with the place of its state among those that are passed. A terminating pod has none.
    pub replicas: Vec<(Replica<'a>, Option<usize>)>,
    /// How many pods the owner wants, if it says.
    pub wanted_replicas: Option<u32>,
}

/// A pod of which all has been read, and what was found.
struct Assessed<'a> {
    /// Among the pods that were passed.
    place: usize,
    state: &'a PodState,
    known: Known<'a>,
    assessment: Assessment,
}

impl Assessed<'_> {
    fn admit(&mut self, queues: Queues) {
        let Assessment { due, work, .. } = &self.assessment;
        self.assessment.decision = rule::admit(due, queues, &self.known.in_force.policy.settings, work);
    }

    fn dispatch(&self) -> Dispatch<'_> {
        Dispatch { known: self.known, assessment: &self.assessment, stands_for_several: self.state.stands_for_several }
    }

    /// The highest speaks for the workload on its Leases: one that needs a rollout, or else one that shows it failing.
    fn rank(&self) -> [bool; 5] {
        let Assessment { due, stall, standing, pending, .. } = &self.assessment;
        let is_current = *standing == PodStanding::Current;
        let is_failing = stall.is_some() || (is_current && self.known.pod.is_crashing());
        [due.roll, due.was_undone(), is_failing, is_current, pending.is_some()]
    }
}

pub struct WorkloadReconciler {
    pub memory: WorkloadMemory,
    pub turns: TurnTaker,
    pub evictor: Evictor,
    /// The annotations of a Job that has just been created, until the controller has recorded them.
    pub started_job: Option<Annotations>,
    acting: Acting,
    progress: RolloutProgress,
    refresher: Refresher,
    sync_wait: SyncWait,
    /// What happened once since the last step. The next step begins with it.
    news: Step,
}

impl WorkloadReconciler {
    /// `progress_deadline` is how long the rollout of a StatefulSet or DaemonSet may stand still.
    pub fn new(memory: WorkloadMemory, salt: &str, progress_deadline: Duration) -> Self {
        Self {
            memory,
            turns: TurnTaker::default(),
            evictor: Evictor::default(),
            started_job: None,
            acting: Acting::new(salt),
            progress: RolloutProgress::new(progress_deadline),
            refresher: Refresher::default(),
            sync_wait: SyncWait::default(),
            news: Step::default(),
        }
    }

    /// What is not about the workload as a whole goes to each of the `pods`.
    pub fn observe(&mut self, pods: &mut [&mut PodState], observation: Observation, now: Time) {
        match observation {
            Observation::Lease(name, lease) => self.turns.observe_lease(name, lease, now),
            Observation::Holder { selector, is_ready } => self.turns.observe_holder(&selector, is_ready, now),
            Observation::Trouble(WatchSubject::Lease(name), trouble) => self.turns.fail(name, trouble),
            // The holder counts as not Ready meanwhile, and the watch of this pod reports a Role that lacks the right.
            Observation::Trouble(WatchSubject::Holder, _) => {}
            Observation::Refresh(news) => self.note_refresh(pods, news, now),
            Observation::Activity(activity) => self.sync_wait.hear(activity),
            observation => {
                for (observation, pod) in std::iter::repeat_n(observation, pods.len()).zip(&mut *pods) {
                    pod.observe(observation, now);
                }
                self.follow(pods);
            }
        }
    }

    /// Brings what it follows into line with the settings, and notes if the template shows that its patch has landed.
    fn follow(&mut self, pods: &[&mut PodState]) {
        let Some((in_force, chain)) = pods.iter().find_map(|pod| Some((pod.in_force()?, &pod.owner_chain))) else {
            return;
        };
        self.turns.follow(&in_force.policy, chain.followed());
        let stamped = chain.workload().and_then(|workload| workload.template().metadata.annotations.get(LAST_CHANGE));
        let landed = self.memory.attempt.take_if(|ours| stamped == Some(&ours.last_change));
        self.news.notices.extend(landed.as_ref().map(notices::rolled));
    }

    fn note_refresh(&mut self, pods: &[&mut PodState], news: RefreshNews, now: Time) {
        if let Some((pod, dependents)) =
            pods.iter().find_map(|pod| Some((pod, pod.in_force()?.policy.dependents.as_ref()?)))
        {
            let notices = notices::refresh_news(&news, &dependents.source, &pod.sources.authors(), &pod.names());
            self.news.notices.extend(notices);
        }
        self.refresher.hear(news, &mut self.memory.ledger, now);
    }

    /// Takes the outcome of an order that a step gave.
    pub fn finish(&mut self, pods: &mut [&mut PodState], job: &Job, outcome: Outcome, now: Time) {
        match job {
            Job::WriteLease(lease) => return self.turns.finish(lease, outcome, &self.acting, now),
            Job::Evict(pod) if !self.acting.is_in_flight(job) => return self.evictor.finish(pod, outcome, now),
            _ => {}
        }
        let names = pods.first().map(|pod| pod.names()).unwrap_or_default();
        let told = |acting: &Acting| acting.setback(job).and_then(|setback| notices::command_failed(setback, &names));
        let told_before = told(&self.acting);
        let Some(sent) = self.acting.finish(job, &outcome, now) else { return };
        let repeated = told(&self.acting).filter(|notice| told_before.is_some_and(|before| before.id == notice.id));
        if outcome.as_ref().is_err_and(|failure| *failure != Failure::Outdated) {
            self.news.failed_again.extend(repeated.map(|notice| notice.reason));
        }

        match (&sent.command, outcome, pods) {
            (Command::Roll(patch), Ok(_), pods) => {
                self.started_job = patch.job.as_ref().map(|_| patch.annotations());
                for pod in pods {
                    pod.note_rollout(sent.at, patch.checksum.clone());
                }
                self.news.notices.extend(self.memory.attempt.take().as_ref().map(notices::rolled));
            }
            (Command::Revert(reversal), Ok(_), _) => self.news.notices.push(notices::reverted(&sent, reversal)),
            (Command::Evict { pod, .. }, Ok(_), _) => self.news.notices.push(notices::failed_pod_evicted(&sent, pod)),
            // Only a sidecar acts inside a pod, and it has just the one.
            (Command::Reload(receiver, reload), outcome, [pod]) => {
                if outcome.is_ok() {
                    self.tell_of_a_reload(pod, &sent, receiver, reload);
                }
                pod.note_reload(&sent, receiver, reload, outcome, now);
            }
            (Command::Locate(process), Ok(reach), [pod]) => pod.reach.note_look(process, reach),
            _ => {}
        }
    }

    fn tell_of_a_reload(&mut self, pod: &PodState, sent: &Sent, receiver: &ReloadReceiver, reload: &Reload) {
        let has_siblings = pod.owner_chain.workload().is_some_and(|workload| workload.replicas() > 1);
        if let Some(access) = self.turns.missing_access().filter(|_| has_siblings) {
            self.news.notices.push(notices::without_turns(access));
        }
        let in_turn = pod.owner_chain.pod.as_ref().filter(|_| has_siblings && self.turns.paces_reloads());
        self.news.notices.push(notices::reloaded(sent, receiver, reload, in_turn.map(|pod| &*pod.metadata.name)));
    }

    /// Decides on all that has been observed by `now`.
    pub fn reconcile(&mut self, pods: &mut [&mut PodState], overview: &Overview<'_>, now: Time) -> Step {
        self.follow(pods);
        self.refresher.wanted = None;
        let (mut step, mut alarm) = (std::mem::take(&mut self.news), Alarm::new(now));
        let assessments: Vec<_> = pods.iter_mut().map(|pod| pod.assess(&mut self.acting, &mut alarm)).collect();
        let look = self.process_to_locate(pods, &assessments, &mut alarm);

        let mut assessed = Vec::new();
        for (place, (state, assessment)) in pods.iter().zip(assessments).enumerate() {
            if let Some((known, assessment)) = state.known(now).zip(assessment) {
                assessed.push(Assessed { place, state, known, assessment });
            }
        }
        for pod in &mut assessed {
            pod.assessment.stall = self.stall(pod, &mut alarm);
        }
        let all: Vec<_> = assessed.iter().map(|pod| (pod.known, &pod.assessment)).collect();
        if let Some((place, revert)) = rollback::consider(&all) {
            assessed[place].assessment.revert = Some(revert);
        }
        self.pass_the_queues(&mut assessed, overview, &mut step, &mut alarm);
        step.orders.extend(self.give_orders(&assessed, look, &mut alarm));
        step.notices.extend(self.notices(pods, &assessed, &mut alarm));

        step.pods.resize_with(pods.len(), PodOutcome::default);
        for Assessed { place, mut assessment, .. } in assessed {
            // Only a try shows whether that Job has ended, so the tries go on.
            assessment
                .decision
                .holds
                .extend(self.acting.waits_for_a_running_job().then(|| Hold::RunningJob.open_ended()));
            assessment.decision.holds.iter().filter_map(|held| held.until).for_each(|until| alarm.wake_by(until));
            step.pods[place].assessment = Some(assessment);
        }
        for (pod, outcome) in pods.iter_mut().zip(&mut step.pods) {
            let refresh = outcome.assessment.as_ref().and_then(|assessment| assessment.refresh.as_ref());
            let unrefreshed_since = refresh.filter(|refresh| refresh.is_on_its_way()).map(|refresh| refresh.since);
            outcome.stale_since = pod.memory.pending.as_ref().map(|pending| pending.since).or(unrefreshed_since);
            step.notices.splice(..0, pod.news.drain(..));
            pod.forget_deleted_sources(now);
        }
        step.wake = alarm.wake;
        step
    }

    fn process_to_locate(
        &self,
        pods: &mut [&mut PodState],
        assessments: &[Option<Assessment>],
        alarm: &mut Alarm,
    ) -> Option<String> {
        let ([pod], [Some(assessment)], false) = (pods, assessments, self.acting.is_in_flight(&Job::Locate)) else {
            return None;
        };
        let signal = Job::Reload(ReloadReceiver::Default);
        let retry = Some(self.acting.tries(&signal)).filter(|_| self.acting.is_due(&signal, Duration::ZERO, alarm));
        pod.process_to_locate(assessment, retry)
    }

    fn stall(&mut self, Assessed { state, known, assessment, .. }: &Assessed<'_>, alarm: &mut Alarm) -> Option<Stall> {
        let is_being_evicted = assessment.self_eviction.is_some()
            && self.acting.setback(&Job::Evict(known.pod.metadata.name.clone())).is_none();
        // A signal that ends the program is no crash, and a reload that breaks it fails the pod's turn.
        let has_reloaded = state.memory.baseline.last_reload().is_some();
        let mut stall = self.progress.check(*known, assessment, alarm);
        stall.take_if(|stall| is_being_evicted || (*stall == Stall::Crashing && has_reloaded));
        stall
    }

    /// Asks each queue in turn about what the ones before it have let through, and leaves each pod with its decision.
    fn pass_the_queues(
        &mut self,
        pods: &mut [Assessed<'_>],
        overview: &Overview<'_>,
        step: &mut Step,
        alarm: &mut Alarm,
    ) {
        let mut queues =
            Queues { capacity: overview.is_at_capacity.then(|| Hold::Capacity.open_ended()), ..Queues::default() };
        let Some(lead) = pods.iter_mut().max_by_key(|pod| pod.rank()) else {
            // Nobody waits, so nothing needs to be polled.
            self.sync_wait = SyncWait::default();
            return self.turns.end_the_inquiry();
        };
        let (acting, progress) = (&self.acting, &self.progress);
        let from = TurnContext { known: lead.known, acting, progress, is_evicting: self.evictor.is_busy };
        let hold_of = |view: Option<&TurnView>| view.and_then(|view| view.hold).map(Hold::open_ended);

        let (group_turns, write) = self.turns.step_group(from, &lead.assessment, alarm).unzip();
        step.orders.extend(write.flatten());
        queues.group = hold_of(group_turns.as_ref());
        // The cap comes after the dependents, whose wait must run meanwhile.
        lead.admit(Queues { capacity: None, ..queues });

        let (reload_turns, write) = self.turns.step_reloads(from, &lead.assessment, alarm).unzip();
        step.orders.extend(write.flatten());
        queues.reloads = hold_of(reload_turns.as_ref());
        lead.assessment.reload_turns = reload_turns;

        let refresh = self.refresher.step(lead.known, &lead.assessment, &mut self.memory.ledger, alarm);
        let policy = &lead.known.in_force.policy;
        if policy.dependents.is_some() {
            let is_refreshing = refresh.as_ref().is_some_and(|refresh| !refresh.is_failing);
            let wait = Wait { is_refreshing, sync_timeout: policy.settings.sync_timeout };
            queues.dependents =
                self.sync_wait.step(&lead.assessment.decision, wait, &mut self.memory.ready_since, alarm.now);
        } else {
            self.sync_wait = SyncWait::default();
        }

        for pod in &mut *pods {
            (pod.assessment.group_turns, pod.assessment.refresh) = (group_turns.clone(), refresh.clone());
            pod.admit(queues);
        }
        queues.evictions = self.evict(pods, overview, step, alarm);
        for pod in pods.iter_mut().filter(|_| queues.evictions.is_some()) {
            pod.admit(queues);
        }
    }

    /// Orders the evictions that are due, and returns why the other stale pods wait.
    fn evict(
        &mut self,
        pods: &[Assessed<'_>],
        overview: &Overview<'_>,
        step: &mut Step,
        alarm: &mut Alarm,
    ) -> Option<Held> {
        let Some(evicting) = pods.iter().find(|pod| pod.known.in_force.policy.settings.action == Action::Evict) else {
            self.evictor = Evictor::default();
            return None;
        };
        let permit = pods.iter().find_map(|pod| pod.dispatch().eviction());
        let candidates = overview.replicas.iter().map(|(replica, place)| {
            let assessment = pods.iter().find(|pod| Some(pod.place) == *place).map(|pod| &pod.assessment);
            let is_stale = assessment.is_some_and(|it| it.work.rollout.is_some());
            Candidate { pod: *replica, is_stale, is_due: assessment.is_some_and(|it| it.decision.roll) }
        });
        let facts = EvictionFacts {
            pods: candidates.collect(),
            permit: permit.as_ref(),
            replicas: overview.wanted_replicas,
            settings: &evicting.known.in_force.policy.settings,
            deadline: self.progress.deadline,
            names: evicting.state.names(),
        };
        let was_busy = self.evictor.is_busy;
        let plan = self.evictor.step(&facts, alarm);
        // The group's turn goes by that.
        if was_busy != self.evictor.is_busy {
            alarm.wake_by(alarm.now);
        }
        step.notices.extend(plan.notices);
        let preconditions = permit.map(|permit| permit.preconditions).unwrap_or_default();
        let order = |command| Order { command, preconditions: preconditions.clone(), spares: Vec::new() };
        step.orders.extend(plan.commands.into_iter().map(order));
        plan.hold
    }

    /// A job that several pods want is done once, for the first of them. `look` is a process that must be found first.
    fn give_orders(&mut self, pods: &[Assessed<'_>], look: Option<String>, alarm: &mut Alarm) -> Vec<Order> {
        // Which containers need a rollout depends on where the signal arrives, so nothing is done before that is known.
        let Some(first) = pods.first().filter(|_| !self.acting.is_in_flight(&Job::Locate)) else { return Vec::new() };
        if let Some(command) = look.map(Command::Locate) {
            self.acting.send(first.dispatch().sent(command.clone()));
            return vec![Order { command, preconditions: Vec::new(), spares: Vec::new() }];
        }
        let wanted: Vec<Vec<Job>> = pods.iter().map(|pod| pod.dispatch().wanted_jobs(alarm)).collect();
        self.acting.want(&wanted.concat(), alarm.now);
        let mut orders = Vec::new();
        for (pod, jobs) in pods.iter().zip(&wanted) {
            for order in jobs.iter().filter_map(|job| pod.dispatch().order(job, &mut self.acting, alarm)) {
                if let Command::Roll(patch) = &order.command {
                    let message = notices::rollout_message(&pod.assessment.work, patch.job.is_some());
                    self.memory.attempt = Some(Attempt { last_change: patch.last_change.clone(), message });
                }
                orders.push(order);
            }
        }
        orders
    }

    /// The notices that hold now. Pods that agree give the same ones.
    fn notices(&self, pods: &[&mut PodState], assessed: &[Assessed<'_>], alarm: &mut Alarm) -> Vec<Notice> {
        let mut notices = Vec::new();
        for (place, pod) in pods.iter().enumerate() {
            let assessment = assessed.iter().find(|pod| pod.place == place).map(|pod| &pod.assessment);
            notices.extend(pod.notices(assessment, alarm));
        }
        let Some(names) = &pods.first().map(|pod| pod.names()) else { return notices };
        let troubles = self.turns.watch_health.troubles();
        notices.extend(troubles.filter_map(|(subject, trouble)| notices::trouble(subject, trouble, names)));
        let Some(Assessed { assessment, .. }) = assessed.iter().max_by_key(|pod| pod.rank()) else { return notices };
        // A reload that fails in the pod's turn halts the others, and that notice says it all.
        let has_a_turn = assessment.reload_turns.as_ref().is_some_and(|view| view.own.is_some());
        let setbacks = self.acting.setbacks().filter(|setback| !has_a_turn || setback.programs_refusal().is_none());
        notices.extend(setbacks.filter_map(|setback| notices::command_failed(setback, names)));
        notices.extend(notices::about_the_dependents(assessment, self.sync_wait.activity.as_ref(), names));
        notices
    }

    /// What must be observed now: `for_the_pods`, and what the workload as a whole needs.
    pub fn wanted(&self, for_the_pods: Wanted) -> Wanted {
        Wanted {
            refresh: self.refresher.wanted.clone(),
            activity: self.sync_wait.is_wanted,
            leases: self.turns.leases(),
            holder: self.turns.silent_holder(),
            ..for_the_pods
        }
    }

    pub fn has_orders_in_flight(&self) -> bool {
        self.acting.has_any_in_flight()
    }

    /// Whether its patch is on its way, or has landed and `workload` is still the one from before.
    pub fn is_patching(&self, workload: Option<&Workload>) -> bool {
        self.acting.is_in_flight(&Job::Roll) || workload.is_some_and(|workload| self.acting.has_patched(workload))
    }

    /// How the pod at that `place` stands after the latest `step`.
    pub fn status(&self, pod: &PodState, step: &Step, place: usize) -> ConfigStatus {
        let outcome = step.pods.get(place);
        let assessment = outcome.and_then(|outcome| outcome.assessment.as_ref());
        let held = assessment.and_then(Assessment::held);
        let is_halted = |view: &Option<TurnView>| view.as_ref().map(|view| view.failed.is_some());
        ConfigStatus {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            is_assessed: assessment.is_some(),
            stale_since: outcome.and_then(|outcome| outcome.stale_since),
            hold: held.map(|held| held.hold),
            held_until: held.and_then(|held| held.until),
            fault: assessment.and_then(Assessment::config_fault),
            doubt: assessment.and_then(|assessment| assessment.work.doubt.clone()),
            stall: assessment.and_then(|assessment| assessment.stall),
            rollout_failed: step.rollout_has_failed(),
            failed_tries: self.acting.failed_tries(),
            last_reload: pod.memory.baseline.last_reload(),
            reloads_halted: assessment.and_then(|assessment| is_halted(&assessment.reload_turns)),
            group_halted: assessment.and_then(|assessment| is_halted(&assessment.group_turns)),
            objects: pod.objects(assessment.is_some()),
        }
    }
}

/// The reconciler of a workload of which one pod is seen: the sidecar's own, or the one that `plan` makes up.
pub struct SidecarReconciler {
    pub pod: PodState,
    pub workload: WorkloadReconciler,
}

impl SidecarReconciler {
    pub fn new(memory: Memory, profiles: &'static LazyProfiles, form: Form, progress_deadline: Duration) -> Self {
        let workload =
            WorkloadReconciler::new(memory.of_the_workload.clone(), &memory.baseline.salt, progress_deadline);
        Self { pod: PodState::new(memory, profiles, form), workload }
    }

    pub fn observe(&mut self, observation: Observation, now: Time) {
        self.workload.observe(&mut [&mut self.pod], observation, now);
    }

    pub fn finish(&mut self, job: &Job, outcome: Outcome, now: Time) {
        self.workload.finish(&mut [&mut self.pod], job, outcome, now);
    }

    /// After it, the pod's memory has all that must be stored.
    pub fn step(&mut self, now: Time) -> Step {
        let step = self.workload.reconcile(&mut [&mut self.pod], &Overview::default(), now);
        self.pod.memory.of_the_workload.clone_from(&self.workload.memory);
        step
    }

    pub fn wanted(&self) -> Wanted {
        self.workload.wanted(self.pod.wanted())
    }

    pub fn status(&self, step: &Step) -> ConfigStatus {
        self.workload.status(&self.pod, step, 0)
    }
}
