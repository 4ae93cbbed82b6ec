//! reroll as a kubectl plugin, which is a matter of the name that it is run by.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use clap::{Arg, Command};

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

/// The last of `words` is the one being typed, and may be empty.
fn candidates(mut root: Command, words: &[&str]) -> Vec<String> {
    root.build();
    let (begun, before) = words.split_last().unwrap_or((&"", &[]));
    let command = before.first().and_then(|name| root.find_subcommand(name)).unwrap_or(&root);
    let long = |arg: &Arg| arg.get_long().map(|long| format!("--{long}"));
    let awaits_value = |arg: &&Arg| {
        let mut spellings = long(arg).into_iter().chain(arg.get_short().map(|short| format!("-{short}")));
        arg.get_action().takes_values() && spellings.any(|flag| before.last() == Some(&flag.as_str()))
    };
    let all: Vec<String> = match command.get_arguments().find(awaits_value) {
        Some(arg) => arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(),
        None if begun.starts_with('-') => command.get_arguments().filter_map(long).collect(),
        None => command.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name().to_owned()).collect(),
    };
    all.into_iter().filter(|candidate| candidate.starts_with(begun)).collect()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn commands_flags_and_values_are_completed() {
        let complete = |words: &[&str]| candidates(crate::cli::Cli::command(), words);
        assert_eq!(complete(&["st"]), ["status"]);
        assert_eq!(complete(&["status", "-A", "--con"]), ["--context"]);
        assert_eq!(complete(&["status", "-o", ""]), ["text", "json"]);
        assert!(complete(&["lint"]).is_empty());
    }
}
