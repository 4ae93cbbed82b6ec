//! Whether a sidecar was told enough to be sure of what a container read.
//!
//! One that is unsure must assume a change. Only one that is sure can be blamed for acting for nothing.

use std::time::Duration;

use super::{
    kubelet::Run,
    pod::Pod,
    scenario::Input,
    server::Server,
    time::{Period, TICK, seconds},
    told::{Readings, Told},
};
use crate::model::clock::{MAX_SKEW, Time};

/// The kubelet's cache may be 2 s behind, and a pod's status gives whole seconds.
const BEFORE_A_PREPARATION: Duration = seconds(3);
/// An edit that the sidecar did not see is dated by another clock, which may be off in the other direction.
const DATING_ERROR: Duration = seconds(2 * MAX_SKEW.as_secs() + 2);
/// A first look up to this long after a start is that of a sidecar that simply started second.
pub const SHORT_GAP: Duration = seconds(15);

/// One run of a container, as far as the sidecar has been told of it.
#[derive(Clone, Copy)]
pub struct Witness<'a> {
    pub run: &'a Run,
    /// When a pod status first showed the run to the sidecar.
    pub shown: Time,
    pub pod: &'a Pod,
    pub told: &'a Told,
    pub server: &'a Server,
}

impl Witness<'_> {
    pub fn is_sure_of(self, input: Input) -> bool {
        let (source, read) = (input.source(), self.read_time(input));
        let readings = if input.is_mounted() { &self.told.volumes } else { &self.told.sources };
        let Some(readings) = readings.get(&source) else { return false };
        let mut untold_writes = self.server.sources[&source].iter().skip(readings.revision + 1);

        let is_blurred = (input.is_reloadable() && self.run.has_failed_a_reload)
            || readings.deliveries.values().any(|delivery| delivery.overlaps(read))
            || readings.gaps.iter().any(|gap| Period { from: gap.from - DATING_ERROR, ..*gap }.overlaps(read))
            || (!input.is_mounted() && untold_writes.any(|write| write.at < read.to))
            || (self.looked_too_late(readings, read) && self.has_reason_to_doubt(input, readings));
        !is_blurred
    }

    /// When the container read the input, as exactly as the sidecar can tell.
    pub fn read_time(self, input: Input) -> Period {
        let run = self.run;
        let from = match run.last_reload {
            Some(reload) if input.is_reloadable() => {
                let to = if input == Input::Api { reload + MAX_SKEW + seconds(1) } else { reload };
                return Period { from: reload - TICK * 2, to: to + TICK };
            }
            _ if input.is_reloadable() => run.started - seconds(1),
            // In the second of the start, a preparation could be that of the next container.
            _ if self.told.preparations.contains(&run.prepared) && run.started >= run.prepared + seconds(1) => {
                run.prepared - BEFORE_A_PREPARATION
            }
            _ => run.waited_since - BEFORE_A_PREPARATION,
        };
        // Only the API server's writes can be put in order with a status that came in the same tick.
        Period { from, to: if input.is_mounted() { self.shown + TICK } else { self.shown } }
    }

    fn looked_too_late(self, readings: &Readings, read: Period) -> bool {
        let held_until = self.told.hook_ends.min(self.run.prepared);
        let was_held = self.server.scenario.has_native_sidecar && readings.first_look <= held_until;
        readings.first_look > read.from && !was_held
    }

    /// After a start that it missed, the sidecar has only the time of the last edit and the pod's checksum to go by.
    fn has_reason_to_doubt(self, input: Input, readings: &Readings) -> bool {
        let was_edited = self.server.sources[&input.source()].iter().any(|write| write.at >= self.pod.created);
        let is_long_after = readings.first_look + seconds(1) > self.run.started + SHORT_GAP;
        was_edited || (is_long_after && self.pod.template.stamp.is_some())
    }
}
