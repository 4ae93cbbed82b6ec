//! How a change is described.

use crate::{
    decide::work::{Authors, Changes, RolloutCause, Work},
    model::{last_change::LastChange, wording},
    policy::{annotations::CONTAINERS, uses::Frozen},
};

const MAX_ITEMS: usize = 10;
/// In bytes.
const ROOM_FOR_CHANGES: usize = 560;
const ROOM_FOR_MANAGERS: usize = 80;

/// The first few of `items`, and a count of the rest.
fn first_few(mut items: impl Iterator<Item = String>) -> Vec<String> {
    let mut shown: Vec<String> = items.by_ref().take(MAX_ITEMS).collect();
    let more = if shown.len() == MAX_ITEMS { items.count() } else { 0 };
    if more > 0 {
        shown.push(format!("{more} more"));
    }
    shown
}

/// The `keys` of `reroll/last-change`.
pub fn keys(changes: &Changes) -> Vec<String> {
    first_few(changes.iter().flat_map(|(source, keys)| {
        let unsure = keys.is_empty().then(|| source.to_string());
        keys.iter().map(move |key| format!("{source}:{key}")).chain(unsure)
    }))
}

/// Such as " (written by helm)", or nothing if no manager is known.
pub fn written_by(managers: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = wording::list(managers, ", ", ROOM_FOR_MANAGERS);
    if names.is_empty() { names } else { format!(" (written by {names})") }
}

/// It leaves room in a notice for what is done about the change.
pub fn describe(changes: &Changes, authors: &Authors) -> String {
    let room_for_keys = ROOM_FOR_CHANGES / changes.len().max(1) / 2;
    let each = changes.iter().map(|(source, keys)| {
        if keys.is_empty() {
            format!("{source} may have changed since the pod started")
        } else {
            let by = written_by(authors.get(source).map(|writers| writers.of(keys.iter())).unwrap_or_default());
            format!("{source} changed: {}{by}", wording::list(keys.iter(), ", ", room_for_keys))
        }
    });
    wording::list(each, "; ", ROOM_FOR_CHANGES)
}

/// The message of `RolloutTriggered`.
pub fn rollout(work: &Work) -> String {
    let why = match &work.rollout {
        None | Some(RolloutCause::Chosen) => String::new(),
        Some(RolloutCause::Frozen(Frozen::Unseen)) => {
            ", since the sidecar cannot read the mounted file, and so cannot tell when to reload it".to_owned()
        }
        Some(RolloutCause::Frozen(Frozen::Unconfirmed)) => format!(
            ", since nothing shows which container the reload reaches. To avoid that, declare the URL's port in that \
             container's ports, or give each container its action in {CONTAINERS}"
        ),
        Some(RolloutCause::Frozen(frozen)) => format!(", since {frozen} cannot be reloaded in place"),
        Some(RolloutCause::OutOfReach(container)) => format!(
            ", since the reload does not reach the container {container}. To avoid that, give it an action in {CONTAINERS}"
        ),
    };
    format!("{}. Rolling the pods{why}.", describe(&work.changes, &work.authors))
}

/// Such as "change to configmap/app:port".
pub fn of_a_rollout(rollout: Option<&LastChange>) -> String {
    match rollout.filter(|rollout| !rollout.keys.is_empty()) {
        Some(rollout) => format!("change to {}", wording::list(&rollout.keys, ", ", ROOM_FOR_CHANGES)),
        None => "change".to_owned(),
    }
}

/// Describes the revert of the edit that a rollout was for.
pub fn revert(rollout: Option<&LastChange>) -> String {
    format!("The {} was reverted", of_a_rollout(rollout))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::source::Source;

    #[test]
    fn many_long_keys_are_counted_and_leave_room_for_the_advice() {
        let keys: Vec<String> =
            (0..50).map(|n| format!("resource.customizations.health.example.com_Kind{n:02}")).collect();
        let keys: BTreeSet<&str> = keys.iter().map(String::as_str).collect();
        for sources in 1..40 {
            let changes = (0..sources).map(|n| (Source::config_map(format!("c{n}")), keys.clone().into())).collect();
            let text = describe(&changes, &Authors::new());
            assert!(text.len() < 600 && text.contains("_Kind00, ") && text.ends_with(" more"), "{text}");
        }
    }
}
