//! One path or mounted volume, and what was last seen in it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    digest::digest,
    error::ReadError,
    filter::Filter,
    inbox::{DueWork, Inbox},
    limits::Size,
    listing::{self, Listing},
    watches::Watches,
};
use crate::{
    decide::{
        baseline::timeline::Sighting,
        input::{Observation, ObservedSource, Trouble, WantedFiles, WatchSubject},
    },
    model::{
        clock::Time,
        source::{Source, SourceKind},
    },
    policy::validate::SyntaxCheck,
};

/// How often in a row the files may change while they are read, before that is reported.
const MAX_INTERRUPTIONS: u32 = 10;
/// What a watch counts as, in bytes, on top of the length of its path.
const WATCH_OVERHEAD: usize = 128;

pub struct Place {
    /// Its position among all places.
    index: usize,
    source: Source,
    /// `None` if the path is itself a source.
    volume: Option<String>,
    pub inbox: Arc<Inbox>,
    /// The size of the last reading. A failed one leaves it, since the baseline keeps the earlier digests.
    pub size: Size,
    /// Of the last reading. `None` before the first, and after a failure.
    version: Option<String>,
    interruptions: u32,
}

/// What a place may use of the limits that it shares with the others.
#[derive(Clone, Copy)]
pub struct Room {
    pub taken_by_others: Size,
    /// For watches below the path. The folders that it does not cover are left to the poll.
    pub watch_bytes: usize,
}

impl Place {
    pub fn new(index: usize, wanted: WantedFiles) -> Self {
        Self {
            index,
            source: Source::new(SourceKind::Path, &wanted.path),
            volume: wanted.volume,
            inbox: Arc::new(Inbox::new(wanted.path.into(), Filter::new(wanted.watched))),
            size: Size::default(),
            version: None,
            interruptions: 0,
        }
    }

    pub fn is_volume(&self) -> bool {
        self.volume.is_some()
    }

    /// Whether the files changed during the last reading, so that another should follow at once.
    pub fn needs_another_try(&self) -> bool {
        (1..=MAX_INTERRUPTIONS).contains(&self.interruptions)
    }

    /// `None` if there is nothing new to report.
    pub fn look(&mut self, work: DueWork, room: Room, watches: &mut Watches) -> Option<Observation> {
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

    fn watch_and_list(&self, room: Room, watches: &mut Watches) -> Result<Listing, ReadError> {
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
    fn watch_the_way(&self, watches: &mut Watches) -> BTreeSet<PathBuf> {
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

    fn read(&mut self, listing: Listing, syntax: &mut SyntaxCheck) -> Result<Sighting, ReadError> {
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
