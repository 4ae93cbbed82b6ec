//! reroll as a kubectl plugin, which it becomes when it is run under one of the names below.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use clap::Command;

use crate::commands::complete::candidates;

/// kubectl runs this for `kubectl reroll`.
pub const PLUGIN: &str = "kubectl-reroll";
/// kubectl runs this, with the words so far, to complete `kubectl reroll`.
pub const COMPLETER: &str = "kubectl_complete-reroll";

pub fn is_run_as(name: &str, words: &[OsString]) -> bool {
    words.first().and_then(|program| Path::new(program).file_stem()).is_some_and(|stem| stem == name)
}

pub fn complete(command: Command, words: &[OsString]) -> ExitCode {
    let words: Vec<&str> = words.iter().skip(1).filter_map(|word| word.to_str()).collect();
    // With no candidates, the shell offers files.
    let lines: String = candidates(command, &words).into_iter().map(|word| word + "\n").collect();
    io::stdout().write_all(lines.as_bytes()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn commands_flags_and_values_are_completed() {
        let complete = |words: &[&str]| candidates(crate::cli::Cli::command(), words);
        assert_eq!(complete(&["st"]), ["status"]);
        assert_eq!(complete(&["status", "-A", "--conte"]), ["--context"]);
        assert_eq!(complete(&["status", "-o", ""]), ["text", "table", "json"]);
        assert!(complete(&["lint"]).is_empty());
    }
}
