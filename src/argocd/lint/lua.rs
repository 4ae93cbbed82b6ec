//! Lua syntax as gopher-lua takes it: 5.1 with `goto`. Scripts are compiled and never run.

use std::sync::LazyLock;

use mlua::{Lua, LuaOptions, StdLib};
use regex::Regex;

use super::report::{KeyReport, quote};
use crate::model::wording::shortened;

pub fn check(script: &str, effect: &str, report: &mut KeyReport) {
    let mut outcome = compile(script);
    if outcome.is_err() {
        outcome = compile(&respell(script));
    }
    let message = match outcome {
        Ok(()) => return,
        Err(mlua::Error::SyntaxError { message, .. }) => message,
        Err(_) => return report.unchecked(None, "the script is too large or too deep to compile"),
    };
    let (line, cause) = dissect(&message);
    let line = line.map(|line| line.min(script.lines().count().max(1)));
    // gopher-lua's limits are not this compiler's.
    if ["too many", "overflow", "too complex", "too long"].iter().any(|limit| cause.contains(limit)) {
        return report.unchecked(line, "the script is too large or too deep to compile");
    }
    let fix = if cause.ends_with("near \"!\"") { "write ~= for !=, and not for !" } else { "fix the script" };
    report.warn(line, format!("invalid Lua: {cause}"), effect, fix);
}

fn compile(script: &str) -> mlua::Result<()> {
    let lua = Lua::new_with(StdLib::NONE, LuaOptions::default())?;
    // The space keeps a script that starts with an escape character from being loaded as bytecode.
    lua.load(format!(" {script}")).set_name("=").into_function().map(drop)
}

/// Rewrites what only gopher-lua accepts, keeping the lines: any escape in a string, and `1end` for `1 end`.
fn respell(script: &str) -> String {
    static GLUED: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?-u)\b(\d+)(and|do|end|elseif|else)\b").ok());
    let mut respelt = String::with_capacity(script.len());
    let mut escaped = false;
    for c in script.chars() {
        if escaped && !"\\\"'\r\n".contains(c) {
            respelt.push('\\');
        }
        escaped = c == '\\' && !escaped;
        respelt.push(c);
    }
    match &*GLUED {
        Some(glued) => glued.replace_all(&respelt, "$1 $2").into_owned(),
        None => respelt,
    }
}

/// Takes `:3: 'end' expected (to close 'if' at line 1) near <eof>` apart into its line and a cause without any.
fn dissect(message: &str) -> (Option<usize>, String) {
    let located = message.strip_prefix(':').and_then(|rest| rest.split_once(": "));
    let (line, rest) = located.map_or((None, message), |(line, rest)| (line.parse().ok(), rest));
    let (problem, token) = rest.split_once(" near ").map_or((rest, None), |(problem, token)| (problem, Some(token)));
    let mut cause = match problem.split_once(" at line ").or_else(|| problem.split_once(" on line ")) {
        Some((before, after)) => [before, after.trim_start_matches(|c: char| c.is_ascii_digit())].concat(),
        None => problem.to_owned(),
    };
    // A label's name can be of any length.
    cause = shortened(&cause, 120);
    match token {
        Some("<eof>") => cause.push_str(" at the end"),
        Some(token) => cause.extend([" near ", &quote(token.trim_matches('\''))]),
        None => {}
    }
    (line, cause)
}

/// The first line that calls into a library which only `useOpenLibs` loads, and the library's name.
pub fn closed_library(script: &str) -> Option<(usize, &'static str)> {
    script.lines().zip(1..).find_map(|(text, line)| {
        let code = text.split("--").next().unwrap_or_default();
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
        let mut callees = code.rsplit('(').skip(1).filter_map(|before| before.rsplit(|c| !is_name(c)).next());
        callees.find_map(|callee| {
            let (table, _) = callee.split_once('.')?;
            ["string", "math"].into_iter().find(|library| *library == table).map(|library| (line, library))
        })
    })
}
