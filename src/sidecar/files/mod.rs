//! Follows paths and mounted volumes through `notify`, with a slow poll behind it.
//!
//! An event marks work as due for each [`WatchedPath`] that it concerns. That path then lists its metadata, and digests
//! its files if a watched one may have changed.

mod filter;
mod inotify;
mod listing;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};

use self::{
    filter::Filter,
    inotify::{DueWork, InotifyWatches, PathEvents},
    listing::{FileCount, FileListing, ReadError, digest},
};
use crate::{
    decide::{
        baseline::timeline::Sighting,
        input::{Observation, ObservedSource, Trouble, WantedFiles, WatchSubject},
    },
    k8s::watch::Reporter,
    model::{
        clock::Time,
        source::{Source, SourceKind},
    },
    policy::gate::SyntaxCheck,
};

/// For file systems that send no events, such as NFS and some FUSE drivers.
const POLL: Duration = Duration::from_secs(15);
/// When the node has run out of inotify instances or watches.
const POLL_WITHOUT_EVENTS: Duration = Duration::from_secs(2);
/// Lets a writer finish: a write in place truncates first.
const QUIET: Duration = Duration::from_millis(40);
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(1);
/// After a round of work the reader rests this many times as long, so that a large, busy folder cannot take a whole core.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(1);

pub async fn follow(reporter: Reporter, wanted: Vec<WantedFiles>) {
    let work_is_due = Arc::new(Notify::new());
    let mut places = WatchedPaths::new(wanted, Arc::clone(&work_is_due));
    let mut next_poll = Instant::now();
    loop {
        let began = Instant::now();
        let is_poll = began >= next_poll;
        if is_poll {
            places.schedule_poll();
        }
        // Off the loop's thread, since a file system can be slow or hang.
        let round = tokio::task::spawn_blocking(move || (places.do_due_work(), places));
        let observations;
        (observations, places) = match round.await {
            Ok(done) => done,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_) => return,
        };
        let rest = (began.elapsed() * REST_FACTOR).min(LONGEST_REST);
        for observation in observations {
            reporter.report(observation).await;
        }
        let a_poll_from_now = Instant::now() + if places.get_events() { POLL } else { POLL_WITHOUT_EVENTS };
        next_poll = if is_poll { a_poll_from_now } else { next_poll.min(a_poll_from_now) };
        sleep(rest).await;
        if timeout_at(next_poll, work_is_due.notified()).await.is_ok() {
            wait_for_quiet(&work_is_due).await;
        }
    }
}

async fn wait_for_quiet(events: &Notify) {
    let deadline = Instant::now() + LONGEST_WAIT_FOR_QUIET;
    while Instant::now() < deadline && timeout(QUIET, events.notified()).await.is_ok() {}
}

/// Enough for about 2,000 watches, shared evenly between the paths. `notify` keeps several copies of each one's path.
const WATCH_BYTES: usize = 320 << 10;

struct WatchedPaths {
    all: Vec<WatchedPath>,
    watches: InotifyWatches,
    work_is_due: Arc<Notify>,
}

impl WatchedPaths {
    /// `work_is_due` is notified when [`Self::do_due_work`] should be called.
    fn new(wanted: Vec<WantedFiles>, work_is_due: Arc<Notify>) -> Self {
        let places: Vec<WatchedPath> =
            wanted.into_iter().enumerate().map(|(index, files)| WatchedPath::new(index, files)).collect();
        let inboxes = places.iter().map(|place| Arc::clone(&place.inbox)).collect();
        Self { all: places, watches: InotifyWatches::new(inboxes, Arc::clone(&work_is_due)), work_is_due }
    }

    /// Whether changes arrive as events, on file systems that send them.
    fn get_events(&self) -> bool {
        self.watches.are_complete()
    }

    /// Has the next [`Self::do_due_work`] look at every place, event or not.
    fn schedule_poll(&mut self) {
        self.watches.retry();
        for place in &self.all {
            place.inbox.add(DueWork::List);
        }
    }

    /// Blocks on the file system. Returns what is new.
    fn do_due_work(&mut self) -> Vec<Observation> {
        let mut observations = Vec::new();
        for index in 0..self.all.len() {
            let Some(work) = self.all[index].inbox.take() else { continue };
            let room = self.room_for(index);
            let place = &mut self.all[index];
            observations.extend(place.look(work, room, &mut self.watches));
            if place.needs_another_try() {
                place.inbox.add(DueWork::Read);
                self.work_is_due.notify_one();
            }
        }
        observations
    }

    /// Paths share one limit, and volumes another.
    fn room_for(&self, index: usize) -> Room {
        let is_volume = self.all[index].is_volume();
        let mut taken_by_others = FileCount::default();
        let mut sharers = 1;
        for (other_index, other) in self.all.iter().enumerate() {
            if other_index != index && other.is_volume() == is_volume {
                taken_by_others = taken_by_others.plus(other.size);
                sharers += 1;
            }
        }
        Room { taken_by_others, watch_bytes: WATCH_BYTES / sharers }
    }
}

/// How often in a row the files may change while they are read, before that is reported.
const MAX_INTERRUPTIONS: u32 = 10;
/// What a watch counts as, in bytes, on top of the length of its path.
const WATCH_OVERHEAD: usize = 128;

struct WatchedPath {
    /// Its position among all places.
    index: usize,
    source: Source,
    /// `None` if the path is itself a source.
    volume: Option<String>,
    inbox: Arc<PathEvents>,
    /// The size of the last reading. A failed one leaves it, since the baseline keeps the earlier digests.
    size: FileCount,
    /// Of the last reading. `None` before the first, and after a failure.
    version: Option<String>,
    interruptions: u32,
}

/// What a place may use of the limits that it shares with the others.
#[derive(Clone, Copy)]
struct Room {
    taken_by_others: FileCount,
    /// For watches below the path. The folders that it does not cover are left to the poll.
    watch_bytes: usize,
}

impl WatchedPath {
    fn new(index: usize, wanted: WantedFiles) -> Self {
        Self {
            index,
            source: Source::new(SourceKind::Path, &wanted.path),
            volume: wanted.volume,
            inbox: Arc::new(PathEvents::new(wanted.path.into(), Filter::new(wanted.watched))),
            size: FileCount::default(),
            version: None,
            interruptions: 0,
        }
    }

    fn is_volume(&self) -> bool {
        self.volume.is_some()
    }

    /// Whether the files changed during the last reading, so that another should follow at once.
    fn needs_another_try(&self) -> bool {
        (1..=MAX_INTERRUPTIONS).contains(&self.interruptions)
    }

    /// `None` if there is nothing new to report.
    fn look(&mut self, work: DueWork, room: Room, watches: &mut InotifyWatches) -> Option<Observation> {
        let mut syntax = SyntaxCheck::new(self.inbox.filter.validated());
        let sighting = match self.watch_and_list(room, watches) {
            Ok(listing) if work == DueWork::List && self.version.as_ref() == Some(&listing.version) => {
                self.interruptions = 0;
                return None;
            }
            Ok(listing) => self.read(listing, &mut syntax),
            Err(error) => Err(error),
        };
        let was_interrupted = matches!(sighting, Err(ReadError::Changed));
        self.interruptions = if was_interrupted { self.interruptions.saturating_add(1) } else { 0 };
        match sighting {
            Ok(sighting) => Some(self.observation_of(sighting, syntax)),
            Err(_) if self.needs_another_try() => None,
            Err(error) => Some(self.trouble_of(&error)),
        }
    }

    fn watch_and_list(&self, room: Room, watches: &mut InotifyWatches) -> Result<FileListing, ReadError> {
        let mut needed = self.watch_the_way(watches);
        let mut below = BTreeSet::new();
        // A volume changes only by a swap of its `..data` link.
        let mut bytes_left = if self.is_volume() { 0 } else { room.watch_bytes };
        let mut watch_if_there_is_room = |path: &Path| {
            if let Some(left) = bytes_left.checked_sub(WATCH_OVERHEAD + path.as_os_str().len()) {
                bytes_left = left;
                watches.watch(path);
                below.insert(path.to_owned());
            }
        };
        let listing =
            listing::list(&self.inbox.path, &self.inbox.filter, room.taken_by_others, &mut watch_if_there_is_room);
        needed.append(&mut below);
        watches.keep_only(self.index, needed);
        listing
    }

    /// Watches the path and the folders above it, from the top down, so that none can appear unnoticed meanwhile.
    fn watch_the_way(&self, watches: &mut InotifyWatches) -> BTreeSet<PathBuf> {
        let mut steps = BTreeSet::from([self.inbox.path.clone()]);
        if !self.is_volume() {
            steps.extend(self.inbox.path.ancestors().map(Path::to_owned));
            steps.extend(self.inbox.resolve().ancestors().skip(1).map(Path::to_owned));
        }
        for step in &steps {
            watches.watch(step);
        }
        steps
    }

    fn read(&mut self, listing: FileListing, syntax: &mut SyntaxCheck) -> Result<Sighting, ReadError> {
        let (size, version, edited) = (listing.size, listing.version.clone(), listing.written);
        let keys = digest(listing, self.inbox.filter.yaml(), syntax)?;
        let blind_since = self.version.is_none().then_some(Time::EPOCH);
        (self.size, self.version) = (size, Some(version.clone()));
        Ok(Sighting { keys, version, edited, blind_since, ..Sighting::default() })
    }

    fn observation_of(&self, mut sighting: Sighting, syntax: SyntaxCheck) -> Observation {
        if let Some(volume) = &self.volume {
            return Observation::Volume(volume.clone(), sighting);
        }
        // Files that are moved into place can be far older than the change. Their time is used only if no better is known.
        if sighting.blind_since.is_none() {
            sighting.edited = None;
        }
        Observation::Source(self.source.clone(), ObservedSource { sighting, syntax, ..ObservedSource::default() })
    }

    fn trouble_of(&mut self, error: &ReadError) -> Observation {
        self.version = None;
        tracing::debug!("cannot read {}: {error}", self.source);
        let unreadable = || Trouble::Unreadable(error.to_string());
        match (self.volume.clone(), error) {
            (Some(volume), ReadError::TooLarge(limit)) => {
                Observation::Trouble(WatchSubject::Volume(volume), Trouble::VolumeTooLarge(limit.to_string()))
            }
            (Some(volume), _) => Observation::Trouble(WatchSubject::Volume(volume), unreadable()),
            (None, _) => Observation::Trouble(WatchSubject::Source(self.source.clone()), unreadable()),
        }
    }
}
