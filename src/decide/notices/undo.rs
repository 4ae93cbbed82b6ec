//! The notice about settings that came or went with an undo.

use super::names::Names;
use crate::{
    decide::undo::UndoneSettings,
    model::{
        notice::{Notice, Reason},
        wording,
    },
    policy::annotations::SUSPEND,
};

/// In bytes.
const ROOM_FOR_NAMES: usize = 160;

pub fn settings(undone: &UndoneSettings, Names { workload, kubectl, .. }: &Names) -> Notice {
    let kinds = [("brought back", &undone.returned), ("erased", &undone.erased), ("changed", &undone.changed)];
    let mut effects = Vec::new();
    for (verb, names) in kinds.into_iter().filter(|(_, names)| !names.is_empty()) {
        effects.push(format!("{verb} {}", wording::list(names, ", ", ROOM_FOR_NAMES)));
    }
    let mut message = vec![format!(
        "{workload} went back to an earlier pod template, as with kubectl rollout undo. That also {}.",
        effects.join("; ")
    )];
    if undone.returned.iter().chain(&undone.changed).any(|name| name == SUSPEND) {
        message.push(format!("While {SUSPEND} is true, every change is held."));
    }
    if !undone.erased.is_empty() || !undone.changed.is_empty() {
        message.push("If that was not meant, apply your manifest again.".to_owned());
    }
    if !undone.returned.is_empty() {
        let removals: Vec<String> = undone.returned.iter().map(|name| format!("{name}-")).collect();
        message.push(format!("To remove what came back: {kubectl} annotate {workload} {}", removals.join(" ")));
    }
    Notice::new(Reason::SettingsRestored, undone.generation.to_string(), &message.join(" "))
}
