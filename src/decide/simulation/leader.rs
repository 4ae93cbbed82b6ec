//! The controller: the real fleet, in a loop like the real one's. It can be killed, each of its watches can lag, and
//! its records can be slow to write or get lost.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;

use super::{
    effects::Counts,
    faults::Fault,
    leader_oracle::{self, Heard},
    objects::{self, Manifest},
    oracle::Violation,
    pod::Pod,
    scenario::SourceId,
    server::{Identity, Server, Written},
    time::{TICK, one_of},
};
use crate::{
    argocd::profile::PROFILES,
    decide::{
        fleet::{
            Fleet, FleetSettings, ObjectKind, WorkloadKey,
            records::{Checkpoint, Record, Shard, ShardContent},
            source_cache::{Arrived, SourceContent},
        },
        in_force::WrittenSettings,
        output::{Command, Failure, Order, Outcome, Precondition},
    },
    model::{clock::Time, pod::Condition},
    policy::{audience::Audience, containers::Reach, form::ScopeRules},
    workload::{Origin, Revision, WorkloadKind},
};

const NAMESPACE: &str = "shop";
const LONGEST_LAG: Duration = Duration::from_secs(4);

pub struct World<'a> {
    pub server: &'a mut Server,
    pub manifest: &'a Manifest,
    pub pods: &'a [&'a Pod],
    pub counts: &'a mut Counts,
}

pub struct Leader {
    pub heard: Heard,
    /// `None` while no replica leads.
    term: Option<Term>,
    /// The next leader, if it follows the cluster while it waits.
    standby: Option<Term>,
    has_a_standby: bool,
    next_term: Time,
    installed: Time,
    checkpoint: Checkpoint,
    stored: BTreeMap<Shard, String>,
    /// Until then, no write of a record gets through.
    store_is_back: Time,
    /// When each template last had a pod.
    last_pod: BTreeMap<u64, Time>,
    /// For the watches of pods, of workloads and of sources: by how much each lags, and until when.
    lags: [(Duration, Time); 3],
}

/// One leader's time.
struct Term {
    fleet: Fleet,
    /// For each object, the first write that it has not been told of.
    pods: BTreeMap<String, usize>,
    workload: usize,
    sources: BTreeMap<SourceId, usize>,
    /// Given in the last tick, and carried out in this one.
    orders: Vec<(WorkloadKey, Order)>,
}

/// The indexes of the writes that a watch delivers now.
fn due<T>(writes: &[Written<T>], next: &mut usize, lag: Duration, now: Time) -> std::ops::Range<usize> {
    let first = *next;
    *next += writes[first..].iter().take_while(|write| write.at + lag <= now).count();
    first..*next
}

impl Leader {
    pub fn new(server: &Server) -> Self {
        let (now, lags) = (server.now, [(Duration::ZERO, server.now); 3]);
        Self {
            heard: Heard::default(),
            term: None,
            standby: None,
            has_a_standby: false,
            next_term: now,
            installed: now - Duration::from_mins(1),
            checkpoint: Checkpoint::default(),
            store_is_back: now,
            last_pod: BTreeMap::new(),
            stored: BTreeMap::new(),
            lags,
        }
    }

    pub fn disturb(&mut self, server: &Server, rng: &mut Rng) {
        let kind = rng.u8(..8);
        if (0..4).contains(&kind) {
            let downtime = one_of(rng, &[250, 2000, 15_000, 15_000, 60_000, 240_000]);
            server.note(format_args!("the leader is killed, and the next leads in {downtime:?}"));
            (self.term, self.next_term) = (None, server.now + downtime);
            self.heard.has_had_a_new_leader = true;
            self.has_a_standby = kind % 2 == 1 || downtime == Duration::from_secs(15);
            if kind == 0 {
                for (shard, content) in self.stored.extract_if(.., |_, _| rng.bool()) {
                    server.note(format_args!("shard {shard} is deleted"));
                    sources_in(&serde_json::from_str(&content).unwrap()).for_each(|source| self.heard.forget(source));
                }
            }
        } else if kind == 4 {
            let duration = TICK * rng.u32(4..180);
            server.note(format_args!("no record can be written for {duration:?}"));
            self.store_is_back = server.now + duration;
        } else {
            let (watch, lag, duration) = (rng.usize(..3), TICK * rng.u32(1..16), TICK * rng.u32(4..180));
            server.note(format_args!("watch {watch} lags by {lag:?} for {duration:?}"));
            self.lags[watch] = (lag, server.now + duration);
        }
    }

    pub fn wake(&self) -> Option<Time> {
        self.term.as_ref()?.fleet.next_alarm()
    }

    pub fn is_idle(&self, server: &Server) -> bool {
        let is_told_all = |term: &Term| term.orders.is_empty() && term.workload == server.workloads.len();
        self.term.as_ref().is_some_and(is_told_all)
            && self.store_is_back < server.now
            && self.lags.iter().all(|(_, until)| *until < server.now)
    }

    pub fn tick(&mut self, world: &mut World<'_>, fault: Fault) -> Result<(), Violation> {
        let now = world.server.now;
        let is_listing = self.term.is_none();
        if is_listing && self.has_a_standby {
            let mut standby = self.standby.take().unwrap_or_else(|| self.start_a_replica(world));
            standby.watch_the_workload(world, Duration::ZERO);
            standby.watch_the_pods(world, Duration::ZERO, false, fault);
            self.standby = Some(standby);
        }
        let Some(mut term) = self.term.take().or_else(|| (now >= self.next_term).then(|| self.begin(world, fault)))
        else {
            return Ok(());
        };
        self.last_pod.extend(world.pods.iter().map(|pod| (pod.template.id, now)));
        for shard in term.fleet.shards.unsaved().collect::<Vec<_>>() {
            self.store(shard, &mut term.fleet, now);
        }
        self.checkpoint = term.fleet.shards.checkpoint();
        for (key, order) in std::mem::take(&mut term.orders) {
            let outcome = self.perform(&order, world)?;
            world.server.note(format_args!("the leader: {:?} gives {outcome:?}", order.command.job()));
            term.fleet.finish(&key, &order.command.job(), outcome, now);
        }

        let [pods, workload, sources] =
            self.lags.map(|(lag, until)| if now < until && !is_listing { lag } else { Duration::ZERO });
        term.watch_the_workload(world, workload);
        for (id, next) in &mut term.sources {
            for write in due(&world.server.sources[id], next, sources, now) {
                self.heard.note(
                    *id,
                    write,
                    true,
                    tell_of_a_source(&mut term.fleet, *id, write, true, world.server),
                    now,
                );
            }
        }
        term.watch_the_pods(world, pods, is_listing, fault);
        self.decide(&mut term, world)?;
        self.term = Some(term);
        Ok(())
    }

    fn start_a_replica(&self, world: &World<'_>) -> Term {
        let server = &*world.server;
        let settings = FleetSettings {
            salt: "salt".into(),
            profiles: &PROFILES,
            scope: ScopeRules::default(),
            progress_deadline: Duration::from_mins(10),
            max_rollouts: None,
            installed: self.installed,
        };
        Term {
            fleet: Fleet::standby(settings, None),
            pods: world.pods.iter().map(|pod| (pod.name.clone(), pod.states.len() - 1)).collect(),
            workload: server.workloads.len() - 1,
            sources: BTreeMap::new(),
            orders: Vec::new(),
        }
    }

    fn begin(&mut self, world: &World<'_>, fault: Fault) -> Term {
        let server = &*world.server;
        let standby = self.standby.take().filter(|_| self.has_a_standby);
        let mut term = standby.unwrap_or_else(|| self.start_a_replica(world));
        let mut checkpoint = self.checkpoint.clone();
        if fault == Fault::LostRecordsGoUnnoticed {
            checkpoint.shards.clear();
        }
        term.fleet.take_over(checkpoint, server.now);
        for content in self.stored.values().filter(|_| fault != Fault::RecordsAreIgnored) {
            term.fleet.restore(serde_json::from_str(content).unwrap(), server.now);
        }
        term.sources = server.sources.iter().map(|(id, writes)| (*id, writes.len())).collect();
        term
    }

    fn store(&mut self, shard: Shard, fleet: &mut Fleet, now: Time) {
        let Some(change) = fleet.shards.unsaved_change(shard).filter(|_| now >= self.store_is_back) else { return };
        let content = fleet.content(shard);
        self.stored.insert(shard, serde_json::to_string(&content).unwrap());
        fleet.shards.note_stored(shard, change);
        sources_in(&content).for_each(|source| self.heard.note_stored(source));
    }

    fn decide(&mut self, term: &mut Term, world: &mut World<'_>) -> Result<(), Violation> {
        let now = world.server.now;
        loop {
            let unread = term.fleet.next_unread();
            for source in &unread {
                let id = SourceId::by_name(&source.name);
                let write = world.server.live_revision(id);
                self.heard.note(
                    id,
                    write,
                    false,
                    tell_of_a_source(&mut term.fleet, id, write, false, world.server),
                    now,
                );
            }
            if !unread.is_empty() {
                continue;
            }
            let Some(key) = term.fleet.next(|_| true, now) else {
                term.fleet.note_survey(true, now);
                return Ok(());
            };
            let result = term.fleet.reconcile(&key, now).unwrap_or_default();
            for shard in &result.store_first {
                self.store(*shard, &mut term.fleet, now);
            }
            for order in result.orders {
                if matches!(order.command, Command::Roll(_)) {
                    leader_oracle::check_a_rollout(world.pods, &self.heard, world.server, &mut world.counts.justified)?;
                }
                term.orders.push((key.clone(), order));
            }
        }
    }

    fn perform(&self, order: &Order, world: &mut World<'_>) -> Result<Outcome, Violation> {
        if !order.preconditions.iter().all(|precondition| is_met(precondition, world)) {
            world.counts.unconfirmed += 1;
            return Ok(Err(Failure::Outdated));
        }
        let server = &mut *world.server;
        match &order.command {
            Command::Roll(patch) if server.passes_the_tests(&patch.name, &patch.uid, patch.generation) => {
                leader_oracle::check_a_patch(server)?;
                server.stamp(patch, self.heard.revisions());
                world.counts.rollouts += 1;
            }
            Command::Revert(it) if server.passes_the_tests(&it.workload.name, &it.uid, it.generation) => {
                // A watch that lags can still show a pod that is gone.
                let has_a_pod = |id| self.last_pod.get(&id).is_some_and(|last| *last + LONGEST_LAG >= server.now);
                let template = leader_oracle::check_a_revert(it, has_a_pod, server)?;
                server.set_template(template);
                world.counts.reverts += 1;
            }
            Command::Roll(_) | Command::Revert(_) => return Ok(Err(Failure::Outdated)),
            other => panic!("the controller ordered {other:?}"),
        }
        let reply_is_lost = server.next_number().is_multiple_of(8);
        Ok(if reply_is_lost { Err(Failure::Unanswered("the reply was lost".into(), None)) } else { Ok(Reach::Unknown) })
    }
}

fn sources_in(content: &ShardContent) -> impl Iterator<Item = SourceId> {
    content.records.iter().filter_map(|record| match record {
        Record::Source { name, .. } => Some(SourceId::by_name(&name.name)),
        Record::Workload { .. } => None,
    })
}

fn is_met(precondition: &Precondition, World { server, manifest, pods, .. }: &World<'_>) -> bool {
    match precondition {
        Precondition::Settings(name, digest) => server
            .workload_named(&name.name)
            .is_some_and(|it| WrittenSettings::of(&manifest.workload(it)).digest() == *digest),
        Precondition::Version(source, version) => {
            server.sources[&SourceId::by_name(&source.name)].last().unwrap().version.to_string() == *version
        }
        Precondition::Controller { pod, uid } => {
            let pod = pods.iter().find(|it| it.name == *pod);
            pod.and_then(|pod| objects::controller_of(pod, pod.state(), server)).is_some_and(|owner| owner.uid == *uid)
        }
        other => panic!("a workload without turns expects {other:?}"),
    }
}

/// Returns whether the fleet took it.
fn tell_of_a_source(fleet: &mut Fleet, id: SourceId, write: usize, is_watched: bool, server: &Server) -> bool {
    let write = &server.sources[&id][write];
    let digest = |_: &_| Some(objects::source(write, None));
    let content = write.state.data.as_ref().map(|data| SourceContent {
        audience: Audience::default(),
        keys: data.len(),
        digest: &digest,
    });
    let as_of = if is_watched { write.version } else { server.next_number() };
    fleet.observe_source(&id.source().in_namespace(NAMESPACE), &Arrived { as_of, is_watched, content }, server.now)
}

impl Term {
    fn watch_the_workload(&mut self, World { server, manifest, .. }: &World<'_>, lag: Duration) {
        let kind = server.scenario.kind;
        for write in &server.workloads[due(&server.workloads, &mut self.workload, lag, server.now)] {
            let Identity { name, uid } = &write.state.identity;
            if write.state.exists {
                let mut workload = manifest.workload(&write.state);
                workload.metadata.namespace = Some(NAMESPACE.into());
                self.fleet.observe_workload(kind, workload, server.now);
            } else {
                self.fleet.forget(ObjectKind::Workload(kind), NAMESPACE, name, &uid.to_string());
            }
            for (id, name) in server.origins.iter().filter(|_| kind != WorkloadKind::StatefulSet) {
                let mut templates = server.workloads.iter().map(|write| &write.state.template);
                let image = templates.find(|template| template.id == *id).unwrap().image;
                let (digest, unstamped) = (objects::template_digest(*id), objects::template_digest(image));
                let mut origin = Origin::default();
                (origin.metadata.name, origin.metadata.uid) = (name.clone(), id.to_string());
                origin.metadata.namespace = Some(NAMESPACE.into());
                origin
                    .metadata
                    .owner_references
                    .extend(write.state.exists.then(|| objects::owner(kind.kind(), &write.state.identity)));
                (origin.spec.replicas, origin.spec.template) =
                    (1, Some(Revision { digest, unstamped, ..Revision::default() }));
                let its_kind = kind.revision_kind();
                self.fleet.observe_origin(its_kind, &origin);
            }
        }
    }

    fn watch_the_pods(
        &mut self,
        World { server, manifest, pods, .. }: &World<'_>,
        lag: Duration,
        is_listing: bool,
        fault: Fault,
    ) {
        for (name, _) in self.pods.extract_if(.., |name, _| pods.iter().all(|pod| pod.name != *name)) {
            self.fleet.forget(ObjectKind::Pod, NAMESPACE, &name, &name);
        }
        for pod in *pods {
            for write in &pod.states[due(&pod.states, self.pods.entry(pod.name.clone()).or_default(), lag, server.now)]
            {
                let mut object = manifest.pod(pod, write, server);
                (object.metadata.uid, object.metadata.namespace) = (pod.name.clone(), Some(NAMESPACE.into()));
                if fault == Fault::BirthIsEarly {
                    object.metadata.creation_timestamp = Some(pod.created - Duration::from_mins(1));
                }
                // The scheduler binds it at once.
                if fault != Fault::BirthIsLate {
                    object.status.conditions.push(Condition { kind: "PodScheduled".into(), ..Condition::ready() });
                }
                self.fleet.observe_pod(object, !is_listing && fault != Fault::BirthIsEarly, server.now);
            }
        }
    }
}
