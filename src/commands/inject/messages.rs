//! Errors and warnings that point at a line of the input.

use std::fmt::Display;

/// What the user should know, though it does not stop the injection.
#[derive(Default)]
pub struct Warnings(Vec<String>);

impl Warnings {
    pub fn add(&mut self, message: impl Display) {
        self.0.push(format!("{message}"));
    }

    /// For what concerns the whole run, and would be the same for each workload.
    pub fn add_once(&mut self, message: String) {
        if !self.0.contains(&message) {
            self.0.push(message);
        }
    }

    pub fn into_messages(self) -> Vec<String> {
        self.0
    }
}
