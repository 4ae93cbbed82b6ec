//! Tab completion for `kubectl reroll`.

use clap::{Arg, Command};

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
