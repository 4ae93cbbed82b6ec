//! reroll as a kubectl plugin, which it becomes when it is run under one of the names below, and its tab completion.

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

/// The words that can complete a command line. The last of `words` is the one being typed, and may be empty.
pub fn candidates(mut root: Command, words: &[&str]) -> Vec<String> {
    root.build();
    let (typed, before) = words.split_last().unwrap_or((&"", &[]));
    let command = before.first().and_then(|name| root.find_subcommand(name)).unwrap_or(&root);
    let all: Vec<String> = if let Some(option) = before.last().and_then(|word| option_with_value(command, word)) {
        option.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect()
    } else if typed.starts_with('-') {
        command.get_arguments().filter_map(long_flag).collect()
    } else {
        let visible = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
        visible.map(|subcommand| subcommand.get_name().to_owned()).collect()
    };
    all.into_iter().filter(|candidate| candidate.starts_with(typed)).collect()
}

/// The option that `word` names, if a value must follow it.
fn option_with_value<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_named = |option: &&Arg| [long_flag(option), short_flag(option)].iter().flatten().any(|flag| flag == word);
    command.get_arguments().find(is_named).filter(|option| option.get_action().takes_values())
}

fn long_flag(option: &Arg) -> Option<String> {
    option.get_long().map(|long| format!("--{long}"))
}

fn short_flag(option: &Arg) -> Option<String> {
    option.get_short().map(|short| format!("-{short}"))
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
