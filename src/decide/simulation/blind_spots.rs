//! The changes that reroll is documented to miss, under "What it can miss" in docs/rule.md.
//!
//! The others on that list cannot happen here: no container starts in the second of its pod's creation, there are no
//! paths, and the kubelet's cache is never 2 s behind.

use super::{
    certainty::{SHORT_GAP, Witness},
    scenario::{Input, RELEVANT_KEYS},
    time::seconds,
};
use crate::model::clock::MAX_SKEW;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlindSpot {
    UnseenRemoval,
    RevertedToTheChecksum,
    RecreatedAfterTheStart,
    /// The container got a state that came and went while no controller was looking.
    NeverSeen,
}

/// The blind spot that explains why the container has an outdated value of `key` from this input, if one does.
pub fn find(witness: Witness<'_>, input: Input, key: &str) -> Option<BlindSpot> {
    if witness.is_sure_of(input) {
        None
    } else if was_removed_unseen(witness, input, key) {
        Some(BlindSpot::UnseenRemoval)
    } else if was_reverted_to_the_checksum(witness, input) {
        Some(BlindSpot::RevertedToTheChecksum)
    } else {
        was_recreated_after_the_start(witness, input).then_some(BlindSpot::RecreatedAfterTheStart)
    }
}

/// The key was removed while the sidecar was not looking. The API server records no time for that.
fn was_removed_unseen(witness: Witness<'_>, input: Input, key: &str) -> bool {
    let Witness { server, told, pod, .. } = witness;
    let source = input.source();
    let has_the_key = |revision| server.data(source, revision).is_some_and(|data| data.contains_key(key));
    let was_seen = |revision| {
        let delivery = told.sources.get(&source).and_then(|readings| readings.deliveries.get(&revision));
        delivery.is_some_and(|delivery| delivery.to <= delivery.from + seconds(4))
    };
    server.sources[&source].iter().enumerate().skip(1).any(|(revision, write)| {
        let removes_the_key = write.state.is_removal && has_the_key(revision - 1) && !has_the_key(revision);
        removes_the_key && write.at >= pod.created && !was_seen(revision)
    })
}

/// The sidecar missed the start by a moment, and then found just what the pod's checksum was made for.
fn was_reverted_to_the_checksum(witness: Witness<'_>, input: Input) -> bool {
    let Witness { server, told, pod, run, .. } = witness;
    let source = input.source();
    let (Some(readings), Some(stamp)) = (told.sources.get(&source), &pod.template.stamp) else { return false };
    // The checksum covers only the keys that some container takes.
    let is_taken = |key| server.scenario.inputs().any(|input| input.source() == source && input.takes(key));
    let relevant = |revision| {
        server.data(source, revision).map(|data| RELEVANT_KEYS.map(|key| data.get(key).filter(|_| is_taken(key))))
    };
    let was_missed_briefly =
        readings.first_look > run.prepared && readings.first_look <= run.started + SHORT_GAP + seconds(1);
    was_missed_briefly
        && stamp.made_for.get(&source).is_some_and(|made| relevant(*made) == relevant(readings.first_revision))
}

/// By the clocks, the new source could be the one that the container had to wait for.
fn was_recreated_after_the_start(witness: Witness<'_>, input: Input) -> bool {
    let Witness { server, told, run, .. } = witness;
    let source = input.source();
    let was_watched = |revision| told.sources.get(&source).is_some_and(|it| it.deliveries.contains_key(&revision));
    server.sources[&source].iter().enumerate().skip(1).any(|(revision, write)| {
        let is_creation = server.data(source, revision - 1).is_none();
        let is_near = run.prepared <= write.at && write.at <= run.started + MAX_SKEW + seconds(1);
        is_creation && is_near && !was_watched(revision)
    })
}
