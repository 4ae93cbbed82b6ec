//! The keys that the running program takes in by itself.

use std::collections::BTreeSet;

use crate::{
    decide::{
        baseline::{Baseline, pick_up::PickUp, span::ReadTime},
        sources::KnownSources,
    },
    model::source::Source,
    policy::{Policy, action::Action, dependents::Dependents, keys::Keys},
};

/// The keys of `source` that need no restart under `reroll/action: refresh`.
pub fn picked_up<'a>(policy: &'a Policy, sources: &KnownSources, source: &Source) -> Option<&'a Keys> {
    let dependents = relied_on(policy).filter(|dependents| dependents.source == *source)?;
    is_picking_up(dependents, sources).then_some(&dependents.picked_up)
}

/// The same keys once the program has stopped taking them in, and when it last did.
pub fn last_picked_up<'a>(policy: &'a Policy, baseline: &Baseline, source: &Source) -> Option<(&'a Keys, ReadTime)> {
    let dependents = relied_on(policy).filter(|dependents| dependents.source == *source)?;
    Some((&dependents.picked_up, baseline.pick_up.last_read()?))
}

/// Records in the baseline whether the program takes them in now.
pub fn note_pick_up(policy: &Policy, sources: &KnownSources, baseline: &mut Baseline) {
    let Some(dependents) = relied_on(policy) else { return };
    let condition = &dependents.picked_up_if;
    if is_picking_up(dependents, sources) {
        baseline.pick_up = PickUp::Ongoing;
    } else if let Some(timeline) = baseline.sources.get(&condition.source) {
        baseline.pick_up.end(timeline.last_change_of(&BTreeSet::from([condition.key.as_str()]).into()));
    }
}

fn relied_on(policy: &Policy) -> Option<&Dependents> {
    policy.dependents.as_ref().filter(|_| policy.settings.action == Action::Refresh)
}

fn is_picking_up(dependents: &Dependents, sources: &KnownSources) -> bool {
    let condition = &dependents.picked_up_if;
    let keys = sources.get(&condition.source).and_then(|live| live.sighting.keys.as_ref());
    keys.is_some_and(|keys| keys.get(&condition.key).is_some())
}
