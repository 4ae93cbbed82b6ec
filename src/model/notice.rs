//! What reroll tells its users, as data. A notice becomes a log line and an Event.

use crate::model::{
    digest::{Digest, Hasher},
    wording,
};

/// The annotation on an Event that carries [`Notice::hold`].
pub const HOLD_ANNOTATION: &str = "reroll/hold";

/// The API server's limit for an Event's note.
pub const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Watching,
    RolloutTriggered,
    RolloutReverted,
    PodEvicted,
    Reloaded,
    Refreshed,
    ChangeDeferred,
    ChangeDetected,
    SourceMissing,
    AccessDenied,
    AnnotationInvalid,
    ConfigInvalid,
    ConfigSuspect,
    RolloutBlocked,
    RolloutFailed,
    RestartLoop,
    ReloadFailed,
    RefreshFailed,
    SettingsRestored,
    RolledBack,
    PinFailed,
    SidecarFault,
}

impl Reason {
    pub const WARNINGS: [Self; 14] = [
        Self::SourceMissing,
        Self::AccessDenied,
        Self::AnnotationInvalid,
        Self::ConfigInvalid,
        Self::ConfigSuspect,
        Self::RolloutBlocked,
        Self::RolloutFailed,
        Self::RestartLoop,
        Self::ReloadFailed,
        Self::RefreshFailed,
        Self::SettingsRestored,
        Self::RolledBack,
        Self::PinFailed,
        Self::SidecarFault,
    ];

    /// Whether it tells of something that reroll has done.
    pub fn is_an_outcome(self) -> bool {
        matches!(
            self,
            Self::RolloutTriggered | Self::RolloutReverted | Self::PodEvicted | Self::Reloaded | Self::Refreshed
        )
    }

    pub fn is_warning(self) -> bool {
        Self::WARNINGS.contains(&self)
    }

    pub fn name(self) -> String {
        format!("{self:?}")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub reason: Reason,
    /// The same in every replica that sees the same occurrence, so that they make one Event between them.
    pub id: Digest,
    pub message: String,
    /// If it explains a hold: that hold's name, as in the metric `reroll_held`.
    pub hold: Option<&'static str>,
}

impl Notice {
    pub fn new(reason: Reason, occurrence: impl AsRef<[u8]>, message: &str) -> Self {
        let mut message = message.replace(char::is_control, " ");
        if message.len() > MAX_MESSAGE_BYTES {
            // The cause comes first and the cure last, so the middle gives way.
            message = format!("{} … {}", wording::head(&message, 600), wording::tail(&message, 400));
        }
        Self { reason, id: Hasher::default().add(reason.name()).add(occurrence).finish(), message, hold: None }
    }

    /// For a message that itself tells one occurrence from the next.
    pub fn once(reason: Reason, message: &str) -> Self {
        Self::new(reason, message, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_keeps_its_cause_and_its_cure_on_one_line() {
        let message = Notice::once(Reason::Watching, &format!("cause\n{}cure", "répété ".repeat(2000))).message;
        assert!(message.len() <= MAX_MESSAGE_BYTES, "{message}");
        let mut words: Vec<&str> = message.split(' ').collect();
        words.dedup();
        assert_eq!(words, ["cause", "répété", "…", "répété", "cure"]);
    }

    #[test]
    fn a_word_that_cannot_fit_is_left_out_whole() {
        let message = Notice::once(Reason::Watching, &format!("cause {} cure", "é".repeat(2000))).message;
        assert_eq!(message, "cause … cure");
    }
}
