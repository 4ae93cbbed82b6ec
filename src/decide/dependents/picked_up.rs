//! The keys that the running program takes in by itself.

use crate::{
    decide::sources::KnownSources,
    model::source::Source,
    policy::{Policy, action::Action, keys::Keys},
};

/// The keys of `source` that need no restart under `reroll/action: refresh`.
pub fn picked_up<'a>(policy: &'a Policy, sources: &KnownSources, source: &Source) -> Option<&'a Keys> {
    let dependents = policy.dependents.as_ref().filter(|dependents| dependents.source == *source)?;
    let condition = &dependents.picked_up_if;
    let is_met = sources.get(&condition.source)?.sighting.keys.as_ref()?.get(&condition.key).is_some();
    (is_met && policy.settings.action == Action::Refresh).then_some(&dependents.picked_up)
}
