//! Shows on a terminal what is being waited for.

use std::{
    env,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use super::tracker::Obstacle;
use crate::commands::cluster::printable;

const ERASE_LINE: &str = "\r\x1b[K";
/// A line that wraps cannot be erased, so the terminal is told to cut it off.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// One line on standard error, which is redrawn and at the end erased. A pipe or a file gets nothing.
pub struct Progress {
    is_terminal: bool,
    is_drawn: bool,
}

impl Progress {
    pub fn new() -> Self {
        let is_terminal = io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { is_terminal, is_drawn: false }
    }

    pub fn show(&mut self, obstacles: &[Obstacle], elapsed: Duration) {
        let Some(first) = obstacles.first().filter(|_| self.is_terminal) else { return };
        let more = if obstacles.len() > 1 { format!(" for {} workloads", obstacles.len()) } else { String::new() };
        let line = printable(&format!("Waiting{more} ({}s): {first}", elapsed.as_secs()));
        write(&format!("{ERASE_LINE}{WRAP_OFF}{line}{WRAP_ON}"));
        self.is_drawn = true;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_drawn {
            write(ERASE_LINE);
        }
    }
}

/// The wait goes on even if the terminal is gone.
fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
