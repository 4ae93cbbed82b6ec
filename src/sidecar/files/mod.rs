//! Follows mounted volumes and paths through `notify`, with a slow poll behind it.

mod read;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::{sync::Notify, time::timeout};

use self::read::Error;
use crate::k8s::observer::Reporter;
use crate::{
    decide::input::{Live, Observation, Subject, Trouble, WantedFiles},
    model::{
        clock::Time,
        source::{Source, SourceKind},
    },
};

/// For file systems that send no events, such as NFS and some FUSE drivers.
const POLL: Duration = Duration::from_secs(15);
/// When the node has run out of inotify instances or watches.
const POLL_WITHOUT_EVENTS: Duration = Duration::from_secs(2);
/// Lets a writer finish: a write in place truncates first.
const QUIET: Duration = Duration::from_millis(40);
const MAX_QUIETS: usize = 25;
const MAX_TORN: u32 = 10;

struct Place {
    wanted: WantedFiles,
    version: Option<String>,
    /// Readings in a row during which it changed.
    torn: u32,
}

pub async fn follow(reporter: Reporter, wanted: Vec<WantedFiles>) {
    let mut places: Vec<Place> = wanted.into_iter().map(|wanted| Place { wanted, version: None, torn: 0 }).collect();
    let stirred = Arc::new(Notify::new());
    let (mut watcher, mut was_stirred) = (None, true);
    loop {
        let wake = Arc::clone(&stirred);
        // Off the loop's thread, since a file system can be slow or hang.
        let look = tokio::task::spawn_blocking(move || {
            // Made anew after events, as the folders may be new ones, and before the reading, so that none is lost.
            if was_stirred || watcher.is_none() {
                watcher =
                    watch(&places, Arc::clone(&wake)).map_err(|error| tracing::debug!("polling files: {error}")).ok();
            }
            let observations: Vec<_> = places.iter_mut().filter_map(|place| place.read(was_stirred, &wake)).collect();
            (places, watcher, observations)
        });
        let observations;
        (places, watcher, observations) = match look.await {
            Ok(looked) => looked,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_) => return,
        };
        for observation in observations {
            reporter.report(observation).await;
        }
        was_stirred =
            timeout(if watcher.is_some() { POLL } else { POLL_WITHOUT_EVENTS }, stirred.notified()).await.is_ok();
        for _ in 0..if was_stirred { MAX_QUIETS } else { 0 } {
            if timeout(QUIET, stirred.notified()).await.is_err() {
                break;
            }
        }
    }
}

impl Place {
    /// `None` if there is nothing new. After an event the files are read in any case, as timestamps are coarse.
    fn read(&mut self, was_stirred: bool, again: &Notify) -> Option<Observation> {
        let WantedFiles { path, volume, watched } = &self.wanted;
        let source = Source::new(SourceKind::Path, path);
        let sighting = match read::list(Path::new(path), watched) {
            Ok(listing) if !was_stirred && self.version.as_ref() == Some(&listing.version) => return None,
            listing => listing.and_then(|listing| listing.digest(&watched.yaml)),
        };
        self.torn = if matches!(sighting, Err(Error::Changed)) { self.torn.saturating_add(1) } else { 0 };
        match sighting {
            Ok(mut sighting) => {
                sighting.blind_since = self.version.replace(sighting.version.clone()).is_none().then_some(Time::EPOCH);
                if let Some(volume) = volume {
                    return Some(Observation::Volume(volume.clone(), sighting));
                }
                // Files that are moved into place can be far older than the change.
                sighting.edited = sighting.edited.filter(|_| sighting.blind_since.is_some());
                Some(Observation::Source(source, Live { sighting, ..Live::default() }))
            }
            Err(Error::Changed) if self.torn <= MAX_TORN => {
                again.notify_one();
                None
            }
            Err(error) => {
                self.version = None;
                tracing::debug!("cannot read {path}: {error}");
                let subject = volume.clone().map_or(Subject::Source(source), Subject::Volume);
                Some(Observation::Trouble(subject, Trouble::Unreadable(error.to_string())))
            }
        }
    }
}

fn watch(places: &[Place], stirred: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let mut folders = Vec::new();
    let mut routes: Vec<PathBuf> = Vec::new();
    for WantedFiles { path, volume, .. } in places.iter().map(|place| &place.wanted) {
        let path = PathBuf::from(path);
        if volume.is_some() {
            folders.push((path, RecursiveMode::NonRecursive));
            continue;
        }
        for route in path.canonicalize().ok().filter(|real| *real != path).into_iter().chain([path]) {
            // Any step of the way may appear, or be swapped for another.
            folders.extend(route.ancestors().skip(1).map(|above| (above.to_owned(), RecursiveMode::NonRecursive)));
            folders.push((route.clone(), RecursiveMode::Recursive));
            routes.push(route);
        }
    }
    let concerns_us = move |path: &PathBuf| {
        path.ends_with("..data") || routes.iter().any(|route| path.starts_with(route) || route.starts_with(path))
    };
    let handler = move |event: notify::Result<notify::Event>| {
        if event.map_or(true, |event| event.need_rescan() || event.paths.iter().any(&concerns_us)) {
            stirred.notify_one();
        }
    };
    // Our own reading opens and closes files, so those events are left out.
    let mut watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(EventKindMask::CORE))?;
    for (folder, mode) in folders.iter().filter(|(folder, _)| folder.is_dir()) {
        match watcher.watch(folder, *mode) {
            Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => return Err(error),
            // A folder that is closed to us, or already gone, is left to the poll.
            _ => {}
        }
    }
    Ok(watcher)
}
