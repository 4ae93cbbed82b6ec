//! What each container started with, and how that differs from what is live. No I/O.

pub mod compare;
pub mod timeline;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use self::timeline::{Sighting, Span, Timeline};
use crate::model::{clock::Time, objects::pod::Pod, source::Source};

/// The kubelet resolves `env` and binds `subPath` mounts while it creates a container, a little before the start.
const CREATION: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// Keys every stored digest, so that none is a plain hash of a value.
    pub salt: String,
    pub sources: BTreeMap<Source, Timeline>,
    /// The files that the kubelet put in each volume.
    pub volumes: BTreeMap<String, Timeline>,
    /// The last reload in place that succeeded.
    pub reloaded: Option<Span>,
    /// The reloads since then that failed, but may have reached the program.
    pub half_reloaded: Option<Span>,
    pub inherited: Option<Inherited>,
}

/// How the checksum on the pod compared with the first complete reading.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inherited {
    pub compared: Time,
    /// `None` if the pod had no checksum.
    pub matches: Option<bool>,
}

/// Start times come in whole seconds.
fn start_span(started: Time, earlier_by: Duration) -> Span {
    Span { from: started - earlier_by, to: started + Duration::from_secs(1) }
}

impl Baseline {
    pub fn record_source(&mut self, source: &Source, sighting: &Sighting, pod: Option<&Pod>, now: Time) {
        let (sighting, needed) = (self.salted(sighting), self.needed(pod));
        let timeline = self.sources.entry(source.clone()).or_default();
        // A path's history has only the files that were watched. Those that wider globs add are no change if they are old.
        let is_old = |written| !needed.is_empty() && needed.iter().all(|span| written < span.from);
        if source.is_path() && sighting.blind_since.is_some() && sighting.edited.is_some_and(is_old) {
            timeline.adopt_new_keys(sighting.keys.as_ref());
        }
        timeline.record(sighting, now);
        timeline.prune(&needed);
    }

    pub fn record_volume(&mut self, volume: &str, sighting: &Sighting, pod: Option<&Pod>, now: Time) {
        let (sighting, needed) = (self.salted(sighting), self.needed(pod));
        let timeline = self.volumes.entry(volume.to_owned()).or_default();
        timeline.record(sighting, now);
        timeline.prune(&needed);
    }

    /// The end of the latest time in which a container read its config.
    pub fn last_read(&self, pod: &Pod) -> Option<Time> {
        self.needed(Some(pod)).iter().map(|span| span.to).max()
    }

    fn salted(&self, sighting: &Sighting) -> Sighting {
        let keys = sighting.keys.as_ref().map(|keys| keys.keyed(&self.salt));
        Sighting { keys, version: sighting.version.clone(), ..*sighting }
    }

    fn needed(&self, pod: Option<&Pod>) -> Vec<Span> {
        pod.into_iter()
            .flat_map(Pod::starts)
            .map(|(_, started)| start_span(started, CREATION))
            .chain(self.reloaded)
            .chain(self.half_reloaded)
            .collect()
    }
}
