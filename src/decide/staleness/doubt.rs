//! The rule for a container that read its config while the sidecar was not looking.
//!
//! All that the source then tells is when it was last edited. Anything ambiguous counts as a change.

use std::time::Duration;

use super::consumer::{Consumer, PodView, SourceView};
use crate::{decide::baseline::timeline::TimelineGap, model::clock::MAX_SKEW};

/// A first reading up to this long after a container's start comes from a sidecar that simply started second.
const SHORT_GAP: Duration = Duration::from_secs(15);

/// The gap in which the consumer may have missed a change.
pub fn missed_change<'a>(pod: PodView<'_>, source: SourceView<'a>, consumer: &Consumer<'_>) -> Option<&'a TimelineGap> {
    if consumer.is_exact || consumer.files.as_ref().is_some_and(|files| files.is_sure) {
        return None;
    }
    doubtful_gap(pod, source, consumer).filter(|_| takes_relevant_keys(pod, source, consumer))
}

/// A gap in which the source may have been edited, unseen, after the consumer read it. One that asks for a restart wins.
pub fn doubtful_gap<'a>(pod: PodView<'_>, source: SourceView<'a>, consumer: &Consumer<'_>) -> Option<&'a TimelineGap> {
    let gaps = source.timeline.gaps_in(consumer.read.span);
    gaps.filter(|gap| casts_doubt(gap, pod, source, consumer)).min_by_key(|gap| gap.is_unserved)
}

/// Also counts keys that the source lacks now, since one may have been removed unseen.
fn takes_relevant_keys(pod: PodView<'_>, source: SourceView<'_>, consumer: &Consumer<'_>) -> bool {
    match consumer.by.and_then(|by| by.keys.as_ref()) {
        Some(keys) => keys.keys().any(|key| source.watched.is_relevant(key, source.marks)),
        None => source.watched.patterns(source.marks).any(|pattern| pod.takes(consumer, source, &pattern)),
    }
}

fn casts_doubt(gap: &TimelineGap, pod: PodView<'_>, source: SourceView<'_>, consumer: &Consumer<'_>) -> bool {
    let read_by = consumer.read.span.to;
    if gap.forgotten {
        return true;
    }
    if source.source.is_path() {
        return gap.edited.is_some_and(|written| written >= read_by);
    }
    let was_edited = was_edited_since_the_read(gap, pod, consumer);
    if !gap.is_first() {
        return was_edited;
    }

    // Before the sidecar's first look, the checksum on the pod is further evidence.
    let inherited = pod.baseline.inherited.filter(|inherited| gap.span.to <= inherited.compared);
    let checksum_matches = inherited.and_then(|inherited| inherited.matches);
    let first_look_was_late_by = gap.span.to.since(read_by);
    if pod.was_held_through(gap, consumer.container, consumer.read) {
        false
    } else if first_look_was_late_by <= SHORT_GAP {
        was_edited && checksum_matches != Some(true)
    } else {
        was_edited || checksum_matches == Some(false)
    }
}

fn was_edited_since_the_read(gap: &TimelineGap, pod: PodView<'_>, consumer: &Consumer<'_>) -> bool {
    let Some(edited) = gap.edited else { return false };
    // Both of these times are by the API server's clock, so they compare exactly.
    if edited <= pod.pod.created() {
        return false;
    }
    // A container does not start without a source that it needs, so it got the one that was created for it.
    let needs_the_source = consumer.by.is_some_and(|by| !by.optional);
    if gap.created && needs_the_source && edited < consumer.read.span.to {
        return false;
    }
    edited + TimelineGap::ROUNDING + MAX_SKEW > consumer.read.span.from
}
