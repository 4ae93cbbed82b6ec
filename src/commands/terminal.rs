//! How the commands that read a cluster print: tables, and a line of progress.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

/// Removes control characters. Others write the Events, annotations and metrics, and must not control the terminal.
pub fn printable(line: &str) -> String {
    line.replace(char::is_control, " ")
}

/// Each row becomes one line, with its cells under those of the first.
pub fn table<Row: AsRef<[String]>>(rows: &[Row]) -> String {
    let mut widths: Vec<usize> = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.as_ref().len()), 0);
        for (width, cell) in widths.iter_mut().zip(row.as_ref()) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &Row| {
        let padded = |(cell, width): (&String, &usize)| printable(cell) + &" ".repeat(width - cell.chars().count() + 2);
        row.as_ref().iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

const ERASE_LINE: &str = "\r\x1b[K";
/// A line that wraps cannot be erased, so the terminal is told to cut it off.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// One line on standard error, which is redrawn and at the end erased. A pipe or a file gets nothing.
pub struct ProgressLine {
    is_terminal: bool,
    is_drawn: bool,
}

impl ProgressLine {
    pub fn new() -> Self {
        let is_terminal = io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { is_terminal, is_drawn: false }
    }

    pub fn show(&mut self, text: &str) {
        if self.is_terminal {
            write_progress(&format!("{ERASE_LINE}{WRAP_OFF}{}{WRAP_ON}", printable(text)));
            self.is_drawn = true;
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.is_drawn {
            write_progress(ERASE_LINE);
        }
    }
}

/// The command goes on even if the terminal is gone.
fn write_progress(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
