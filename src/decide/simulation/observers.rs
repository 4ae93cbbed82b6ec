//! The sidecar's observers. Like the real ones, they follow only what the reconciler asks for.

use std::{collections::BTreeMap, time::Duration};

use super::{
    kubelet::Files,
    network::{Object, Outage},
    objects::{self, Manifest},
    pod::Pod,
    scenario::SourceId,
    server::{Server, SimulatedWorkload, Written},
    time::seconds,
    told::{Readings, Told},
    watch::{self, News, Watch},
};
use crate::{
    decide::input::{Observation, Trouble, Wanted, WatchSubject},
    model::clock::Time,
};

/// How often an origin is read again, if the reconciler asks for that or the last try failed.
const POLL: Duration = seconds(5);

#[derive(Default)]
pub struct Observers {
    wanted: Wanted,
    pod: Watch,
    workload: Watch,
    /// When to read the origin next.
    origin_due: Option<Time>,
    sources: BTreeMap<SourceId, Watch>,
    /// With the files that were last reported.
    volumes: BTreeMap<SourceId, Option<Files>>,
    last_preparation: Option<Time>,
}

/// One tick's look at the cluster.
pub struct Look<'a> {
    pub server: &'a Server,
    pub manifest: &'a Manifest,
    pub pod: &'a Pod,
    pub told: &'a mut Told,
    pub observations: Vec<Observation>,
}

impl Observers {
    /// Stops what is no longer wanted, and starts what is missing.
    pub fn follow(&mut self, wanted: Wanted, now: Time) {
        if wanted.origin != self.wanted.origin {
            self.origin_due = wanted.origin.is_some().then_some(now);
        }
        if wanted.workload != self.wanted.workload {
            self.workload = Watch::default();
        }
        let sources = wanted.objects.keys().map(|source| SourceId::by_name(&source.name));
        self.sources = sources.map(|id| (id, self.sources.remove(&id).unwrap_or_default())).collect();
        if wanted.files != self.wanted.files {
            let volumes = wanted.files.iter().filter_map(|files| files.volume.as_deref());
            self.volumes = volumes.map(|name| (SourceId::by_name(name), None)).collect();
        }
        self.wanted = wanted;
    }

    /// Whether they have nothing left to report.
    pub fn are_idle(&self, pod: &Pod, server: &Server) -> bool {
        self.pod.has_delivered(&pod.states)
            && self.origin_due.is_none()
            && (self.wanted.workload.is_none() || self.workload.has_delivered(&server.workloads))
            && self.sources.iter().all(|(id, watch)| watch.has_delivered(&server.sources[id]))
            && self.volumes.iter().all(|(id, files)| files.as_ref() == pod.kubelet.volumes.get(id))
    }

    pub fn poll(&mut self, look: &mut Look<'_>) {
        if self.wanted.preparations {
            self.read_the_last_preparation(look);
        }
        self.watch_the_pod(look);
        self.read_the_origin(look);
        self.watch_the_workload(look);
        for (id, watch) in &mut self.sources {
            watch_a_source(*id, watch, look);
        }
        for (id, reported) in &mut self.volumes {
            watch_a_volume(*id, reported, look);
        }
    }

    fn read_the_last_preparation(&mut self, look: &mut Look<'_>) {
        let latest = look.pod.kubelet.last_preparation.filter(|_| look.server.scenario.shows_preparations);
        if let Some(time) = latest.filter(|_| latest != self.last_preparation) {
            self.last_preparation = latest;
            look.told.preparations.insert(time);
            look.observations.push(Observation::Prepared(look.pod.clock.shows(time)));
        }
    }

    fn watch_the_pod(&mut self, look: &mut Look<'_>) {
        let (pod, now) = (look.pod, look.server.now);
        let writes = match self.pod.poll(&pod.states, pod.network.outage(Object::Pod), now) {
            News::Nothing => return,
            News::Failed(trouble) => return look.observations.push(Observation::Trouble(WatchSubject::Pod, trouble)),
            News::Listed { write, .. } => &pod.states[write..],
            News::Watched(writes) => &pod.states[writes],
        };
        self.read_the_last_preparation(look);
        for write in writes {
            look.told.note_status(&write.state.runs, now);
            look.observations.push(Observation::Pod(Some(Box::new(look.manifest.pod(pod, write, look.server)))));
        }
    }

    fn read_the_origin(&mut self, look: &mut Look<'_>) {
        let now = look.server.now;
        let Some(wanted) = self.wanted.origin.as_ref().filter(|_| self.origin_due.is_some_and(|due| now >= due)) else {
            return;
        };
        if let Some(outage @ (Outage::Denied | Outage::Broken)) = look.pod.network.outage(Object::Origin) {
            self.origin_due = Some(now + POLL);
            look.observations.push(Observation::Trouble(WatchSubject::Origin, watch::trouble(outage)));
        } else {
            self.origin_due = wanted.repeat.then_some(now + POLL);
            look.observations.push(Observation::Origin(objects::origin(wanted, look.server)));
        }
    }

    fn watch_the_workload(&mut self, look: &mut Look<'_>) {
        let Some(name) = &self.wanted.workload else { return };
        let all = &look.server.workloads;
        let has_the_name = |write: &&Written<SimulatedWorkload>| write.state.identity.name == name.name;
        let writes: Vec<_> = match self.workload.poll(all, look.pod.network.outage(Object::Workload), look.server.now) {
            News::Nothing => return,
            News::Failed(trouble) => {
                return look.observations.push(Observation::Trouble(WatchSubject::Workload, trouble));
            }
            News::Listed { write, .. } => vec![&all[write]],
            News::Watched(writes) => all[writes].iter().filter(has_the_name).collect(),
        };
        for write in writes {
            let exists = write.state.exists && has_the_name(&write);
            look.told.is_orphan = !exists;
            let workload = exists.then(|| Box::new(look.manifest.workload(&write.state)));
            look.observations.push(Observation::Workload(name.clone(), workload));
        }
    }
}

fn watch_a_source(id: SourceId, watch: &mut Watch, look: &mut Look<'_>) {
    let (writes, now) = (&look.server.sources[&id], look.server.now);
    match watch.poll(writes, look.pod.network.outage(Object::Source(id)), now) {
        News::Nothing => {}
        News::Failed(trouble) => {
            if matches!(trouble, Trouble::Denied(_)) {
                look.told.denied.insert(id);
            }
            look.observations.push(Observation::Trouble(WatchSubject::Source(id.source()), trouble));
        }
        News::Listed { write, blind_since } => {
            look.told.denied.remove(&id);
            look.told.sources.entry(id).or_insert_with(|| Readings::new(write, now)).note_list(write, now);
            let blind_since = blind_since.map_or(Time::EPOCH, |time| look.pod.clock.shows(time));
            look.observations
                .push(Observation::Source(id.source(), objects::source(&writes[write], Some(blind_since))));
        }
        News::Watched(delivered) => {
            for write in delivered {
                look.told.sources.get_mut(&id).unwrap().note_delivery(write, writes[write].at, now);
                look.observations.push(Observation::Source(id.source(), objects::source(&writes[write], None)));
            }
        }
    }
    if watch.has_delivered(writes) && look.pod.network.outage(Object::Source(id)) != Some(Outage::Frozen) {
        look.told.sources.get_mut(&id).unwrap().in_touch = now;
    }
}

fn watch_a_volume(id: SourceId, reported: &mut Option<Files>, look: &mut Look<'_>) {
    let (files, now) = (look.pod.kubelet.volumes[&id], look.server.now);
    let readings = look.told.volumes.entry(id).or_insert_with(|| Readings::new(files.revision, now));
    if *reported != Some(files) {
        let is_first_look = reported.replace(files).is_none();
        if is_first_look {
            readings.note_list(files.revision, now);
        } else {
            readings.note_delivery(files.revision, files.written, now);
        }
        let sighting = objects::volume(id, files, is_first_look, look.pod, look.server);
        look.observations.push(Observation::Volume(id.name().into(), sighting));
    }
    readings.in_touch = now;
}
