//! The kubelet of one pod: it fills the volumes, starts the containers one at a time, and knows what each one read.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;

use super::{
    scenario::{App, Config, Data, Input, SourceId},
    server::Server,
    time::{one_of, seconds},
};
use crate::model::{clock::Time, pod::SIDECAR};

/// From the pod's creation until its volumes are mounted.
const SCHEDULING: Duration = Duration::from_millis(1500);
/// The longest time for which the hook of a native sidecar holds the containers after it.
pub const LONGEST_HOOK: Duration = seconds(8);
const LONGEST_VOLUME_LAG: Duration = seconds(55);

/// One run of a container.
#[derive(Clone)]
pub struct Run {
    pub container: &'static str,
    /// The end of the container's previous run, or else the time at which the kubelet took the pod on.
    pub waited_since: Time,
    /// When the kubelet resolved its `env` and bound its `subPath` mounts.
    pub prepared: Time,
    pub started: Time,
    pub finished: Option<Time>,
    /// What the program really runs with.
    pub config: Config,
    pub last_reload: Option<Time>,
    /// A reload has failed since then, so nobody else can know what the program has.
    pub has_failed_a_reload: bool,
}

/// What a volume holds.
#[derive(Clone, Copy, PartialEq)]
pub struct Files {
    pub revision: usize,
    pub written: Time,
}

pub struct Kubelet {
    rng: Rng,
    created: Time,
    /// When it took the pod on.
    pub admitted: Option<Time>,
    /// The containers in the order of their first start.
    order: Vec<&'static str>,
    /// Every run that has started.
    pub runs: Vec<Run>,
    /// The container that the runtime is creating. Its start lies ahead.
    creating: Option<Run>,
    restart_at: BTreeMap<&'static str, Time>,
    hook_until: Option<Time>,
    /// The cache of the sources is at least this recent.
    cache_time: Time,
    pub volumes: BTreeMap<SourceId, Files>,
    /// The time on the pod's `/etc/hosts`.
    pub last_preparation: Option<Time>,
}

impl Kubelet {
    pub fn new(server: &Server, rng: Rng) -> Self {
        let mut order: Vec<_> = server.scenario.apps.iter().map(|app| app.name).collect();
        if server.scenario.has_sidecar {
            order.insert(if server.scenario.has_native_sidecar { 0 } else { order.len() }, SIDECAR);
        }
        Self {
            rng,
            created: server.now,
            admitted: None,
            order,
            runs: Vec::new(),
            creating: None,
            restart_at: BTreeMap::new(),
            hook_until: None,
            cache_time: server.now,
            volumes: BTreeMap::new(),
            last_preparation: None,
        }
    }

    pub fn latest_run(&self, container: &str) -> Option<&Run> {
        self.runs.iter().rfind(|run| run.container == container)
    }

    pub fn is_running(&self, container: &str) -> bool {
        self.latest_run(container).is_some_and(|run| run.finished.is_none())
    }

    /// Whether every container runs or, if it is an init container, has done its work.
    pub fn is_ready(&self, server: &Server) -> bool {
        self.order.iter().all(|name| self.is_running(name) != is_init(server, name) && self.latest_run(name).is_some())
    }

    pub fn has_live_files(&self, server: &Server) -> bool {
        self.volumes.iter().all(|(source, files)| server.data(*source, files.revision) == server.live_data(*source))
    }

    /// Ends the container's run. It starts again after `backoff`.
    pub fn crash(&mut self, container: &'static str, backoff: Duration, now: Time) {
        if let Some(run) = self.runs.iter_mut().find(|run| run.container == container && run.finished.is_none()) {
            run.finished = Some(now);
            self.restart_at.insert(container, now + backoff);
        }
    }

    /// The sidecar has read the sources. The kubelet's own watches are taken to be no slower than that reading.
    pub fn end_the_hook(&mut self, now: Time) {
        if self.hook_until.take().is_some() {
            self.cache_time = now;
        }
    }

    /// Has a running program read its files and the API again. One that fails may have done so or not.
    pub fn reload(&mut self, app: &App, succeeds: bool, server: &Server) {
        let read = self.read_by_the_program(app, server);
        let Some(run) = self.runs.iter_mut().rfind(|run| run.container == app.name) else { return };
        if succeeds || self.rng.bool() {
            run.config.retain(|(place, _), _| !place.is_reloadable());
            run.config.extend(read);
        }
        run.has_failed_a_reload = !succeeds;
        if succeeds {
            run.last_reload = Some(server.now);
        }
    }

    /// Returns the run that starts in this tick, if one does.
    pub fn tick(&mut self, server: &Server) -> Option<&Run> {
        let now = server.now;
        if self.admitted.is_none() && !self.admit(server) {
            return None;
        }
        self.refresh_volumes(server, 60);
        if let Some(init) = self.runs.iter_mut().find(|run| run.finished.is_none() && is_init(server, run.container)) {
            init.finished = Some(now).filter(|_| now >= init.started + seconds(1));
            return None;
        }
        self.hook_until.take_if(|until| now >= *until);
        if self.creating.is_none() && self.hook_until.is_none() {
            self.creating = self.next_container(server).map(|container| self.prepare(container, server));
        }

        let mut run = self.creating.take_if(|run| now >= run.started)?;
        run.started = now;
        match server.scenario.app(run.container) {
            Some(app) => run.config.extend(self.read_by_the_program(app, server)),
            None => self.hook_until = server.scenario.has_native_sidecar.then_some(now + LONGEST_HOOK),
        }
        self.runs.push(run);
        self.runs.last()
    }

    /// No container starts before every volume is mounted.
    fn admit(&mut self, server: &Server) -> bool {
        let can_mount = || server.scenario.volumes().all(|source| server.live_data(source).is_some());
        if server.now >= self.created + SCHEDULING && can_mount() {
            let files = |source| Files { revision: server.live_revision(source), written: server.now };
            self.volumes = server.scenario.volumes().map(|source| (source, files(source))).collect();
            self.admitted = Some(server.now);
        }
        self.admitted.is_some()
    }

    /// Brings each outdated volume up to date, with a chance of one in `odds`. A deleted source leaves its files.
    fn refresh_volumes(&mut self, server: &Server, odds: u8) {
        for (source, files) in &mut self.volumes {
            let revision = server.live_revision(*source);
            if revision == files.revision {
                continue;
            }
            let is_overdue = server.now >= server.sources[source][revision].at + LONGEST_VOLUME_LAG;
            let is_outdated =
                server.live_data(*source).is_some_and(|live| Some(live) != server.data(*source, files.revision));
            if is_outdated && (is_overdue || self.rng.u8(..odds) == 0) {
                *files = Files { revision, written: server.now };
            }
        }
    }

    fn next_container(&self, server: &Server) -> Option<&'static str> {
        for name in self.order.iter().copied() {
            let is_done = is_init(server, name) && self.latest_run(name).is_some();
            if self.is_running(name) || is_done {
                continue;
            }
            if self.restart_at.get(name).is_none_or(|time| server.now >= *time) && has_its_sources(server, name) {
                return Some(name);
            }
            if is_init(server, name) {
                return None;
            }
        }
        None
    }

    fn prepare(&mut self, container: &'static str, server: &Server) -> Run {
        let now = server.now;
        self.refresh_volumes(server, 3);
        self.last_preparation = Some(now);
        self.cache_time = self.cache_time.max(now - one_of(&mut self.rng, &[0, 0, 500]));
        let data_of = |input: Input| match input {
            Input::Volume(_) | Input::Api => None,
            Input::SubPath(source) => self.files(source, server),
            Input::Env(source, _) | Input::EnvFrom(source) => {
                let cached = server.data_at(source, self.cache_time);
                // The kubelet tries again until its cache has a source that the container needs.
                if input.is_optional() { cached } else { cached.or(server.live_data(source)) }
            }
        };
        let config = server.scenario.app(container).map(|app| app.config(data_of)).unwrap_or_default();
        let previous_end = self.latest_run(container).and_then(|run| run.finished);
        Run {
            container,
            waited_since: previous_end.or(self.admitted).unwrap(),
            prepared: now,
            started: now + one_of(&mut self.rng, &[0, 0, 250, 250, 250, 500, 1000, 6000]),
            finished: None,
            config,
            last_reload: None,
            has_failed_a_reload: false,
        }
    }

    fn read_by_the_program(&self, app: &App, server: &Server) -> Config {
        app.config(|input| match input {
            Input::Volume(source) => self.files(source, server),
            Input::Api => server.live_data(input.source()),
            _ => None,
        })
    }

    fn files<'a>(&self, source: SourceId, server: &'a Server) -> Option<&'a Data> {
        server.data(source, self.volumes[&source].revision)
    }
}

fn is_init(server: &Server, container: &str) -> bool {
    server.scenario.app(container).is_some_and(|app| app.is_init)
}

fn has_its_sources(server: &Server, container: &str) -> bool {
    let mut inputs = server.scenario.app(container).into_iter().flat_map(|app| &app.inputs);
    inputs.all(|input| input.is_optional() || input.is_mounted() || server.live_data(input.source()).is_some())
}
