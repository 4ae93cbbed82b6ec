//! How a change is described.

use crate::{
    decide::work::{Changes, RolloutCause, Work},
    policy::{annotations::CONTAINERS, uses::Frozen},
};

const MAX_ITEMS: usize = 10;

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

pub fn describe(changes: &Changes) -> String {
    let each = changes.iter().map(|(source, keys)| {
        if keys.is_empty() {
            format!("{source} may have changed since the pod started")
        } else {
            format!("{source} changed: {}", first_few(keys.iter().map(str::to_owned)).join(", "))
        }
    });
    first_few(each).join("; ")
}

/// The message of `RolloutTriggered`.
pub fn rollout(work: &Work) -> String {
    let why = match &work.rollout {
        None | Some(RolloutCause::Chosen) => String::new(),
        Some(RolloutCause::Frozen(Frozen::Unseen)) => {
            ", since the sidecar cannot read the mounted file, and so cannot tell when to reload it".to_owned()
        }
        Some(RolloutCause::Frozen(frozen)) => format!(", since {frozen} cannot be reloaded in place"),
        Some(RolloutCause::OutOfReach(container)) => format!(
            ", since the reload does not reach the container {container}. To avoid that, give it an action in {CONTAINERS}"
        ),
    };
    format!("{}. Rolling the pods{why}.", describe(&work.changes))
}
