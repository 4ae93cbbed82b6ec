//! The syntax of the Lua scripts and jq expressions in a customization. They are compiled and never run.

use std::sync::LazyLock;

use jaq_core::load::{
    Lexer, Parser,
    lex::{Tok, Token},
};
use mlua::{Lua, LuaOptions, StdLib};
use regex::Regex;

use super::report::{KeyReport, quote};
use crate::{model::wording::shortened, policy::annotations::likely, yaml::MAX_DEPTH};

/// Lua as gopher-lua takes it: 5.1 with `goto`.
pub fn check_lua(script: &str, effect: &str, report: &mut KeyReport) {
    let mut outcome = compile_lua(script);
    if outcome.is_err() {
        outcome = compile_lua(&respell_lua(script));
    }
    let message = match outcome {
        Ok(()) => return,
        Err(mlua::Error::SyntaxError { message, .. }) => message,
        Err(_) => return report.unchecked(None, "the script is too large or too deep to compile"),
    };
    let (line, cause) = split_lua_error(&message);
    let line = line.map(|line| line.min(script.lines().count().max(1)));
    // gopher-lua's limits are not this compiler's.
    if ["too many", "overflow", "too complex", "too long"].iter().any(|limit| cause.contains(limit)) {
        return report.unchecked(line, "the script is too large or too deep to compile");
    }
    let fix = if cause.ends_with("near \"!\"") { "write ~= for !=, and not for !" } else { "fix the script" };
    report.warn(line, format!("invalid Lua: {cause}"), effect, fix);
}

fn compile_lua(script: &str) -> mlua::Result<()> {
    let lua = Lua::new_with(StdLib::NONE, LuaOptions::default())?;
    // The space keeps a script that starts with an escape character from being loaded as bytecode.
    lua.load(format!(" {script}")).set_name("=").into_function().map(drop)
}

/// Rewrites what only gopher-lua accepts, keeping the lines: any escape in a string, and `1end` for `1 end`.
fn respell_lua(script: &str) -> String {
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
fn split_lua_error(message: &str) -> (Option<usize>, String) {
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

/// The parser recurses on most kinds of token, and has no guard of its own.
const MAX_JQ_PIECES: usize = 200;

/// jq's keywords, then the functions that gojq defines.
const JQ_WORDS: &str = "and as break catch def elif else end false foreach if label null or reduce then true try \
    IN INDEX JOIN abs acos acosh add all any arrays ascii_downcase ascii_upcase asin asinh atan atan2 atanh booleans \
    bsearch builtins capture cbrt ceil combinations contains copysign cos cosh debug del delpaths drem empty \
    endswith env erf erfc error exp exp10 exp2 explode expm1 fabs fdim finites first flatten floor fma fmax fmin \
    fmod format frexp from_entries fromdate fromdateiso8601 fromjson fromstream gamma getpath gmtime group_by gsub \
    halt halt_error has hypot implode in index indices infinite input inputs inside isempty isfinite isinfinite \
    isnan isnormal iterables j0 j1 jn join keys last ldexp length lgamma limit localtime log log10 log1p log2 logb \
    ltrim ltrimstr map map_values match max max_by min min_by mktime modf modulemeta nan nearbyint nextafter \
    nexttoward normals not now nth nulls numbers objects path paths pick pow range recurse remainder repeat reverse \
    rindex rint round rtrim rtrimstr scalars scalb scalbln scan select setpath significand sin sinh skip sort \
    sort_by split splits sqrt startswith strflocaltime strftime strings strptime sub tan tanh test tgamma to_entries \
    toboolean todate todateiso8601 tojson tonumber tostream tostring transpose trim trimstr trunc truncate_stream \
    type unique unique_by until utf8bytelength values walk while with_entries y0 y1 yn";

/// A path expression as gojq takes it.
pub fn check_jq(expression: &str, effect: &str, report: &mut KeyReport) {
    if is_too_complex(expression) {
        return report.unchecked(None, "the jq expression is too long or too deep");
    }
    // Argo CD wraps it so, which makes a comment at the end swallow the parenthesis.
    let program = format!("del({expression})");
    let (cause, fix) = match parse_jq(&program) {
        Err(_) if uses_gojq_syntax(expression) => return,
        Err(expected) => (format!("expected {expected}"), "fix the expression".to_owned()),
        Ok(_) if expression.contains("def") => return,
        Ok(tokens) if !expression.contains("as") && !expression.contains("label") && has_variable(&tokens) => {
            ("it uses a variable that nothing sets".to_owned(), "write the value itself".to_owned())
        }
        Ok(tokens) => {
            let Some(name) = unknown_function(&tokens, false) else { return };
            let words: Vec<&str> = JQ_WORDS.split(' ').collect();
            let fix = match likely(name, &words).filter(|_| expression.contains(&format!("{name}("))) {
                Some(function) => format!("write {function:?}"),
                None => "start a field with a dot, and quote one with a dash or a slash, as in .a.\"b-c\"".to_owned(),
            };
            (format!("{} is no function", quote(name)), fix)
        }
    };
    report.warn(None, format!("invalid jq in {}: {cause}", quote(expression)), effect, fix);
}

/// Counts inside strings too, which can only err towards leaving an expression unchecked.
fn is_too_complex(expression: &str) -> bool {
    let operators = expression.matches(|c: char| c.is_ascii_punctuation() && !"._\")]}".contains(c)).count();
    let keywords: usize = ["if", "try", "def", "reduce", "foreach", "label", "and", "or"]
        .iter()
        .map(|word| expression.split(|c: char| !c.is_ascii_alphabetic()).filter(|found| found == word).count())
        .sum();
    operators + keywords > MAX_JQ_PIECES || expression.matches(['(', '[', '{']).count() > MAX_DEPTH
}

/// The tokens of a valid program, or what was expected at its first mistake.
fn parse_jq(program: &str) -> Result<Vec<Token<&str>>, &str> {
    let lexed = Lexer::new(program).lex();
    let tokens = lexed.map_err(|errors| errors.first().map_or("", |(expected, _)| expected.as_str()))?;
    let parsed = Parser::new(&tokens).parse(Parser::term);
    parsed.map_err(|errors| errors.first().map_or("", |(expected, _)| expected.as_str()))?;
    Ok(tokens)
}

/// Whether the expression may use what gojq has and jaq lacks: `?//`, surrogate escapes, unary plus, `.5` and `5.`.
fn uses_gojq_syntax(expression: &str) -> bool {
    let is_loose_decimal = |word: &str| word.parse::<f64>().is_ok() && (word.starts_with('.') || word.ends_with('.'));
    let has_unary_plus = expression.match_indices('+').any(|(at, _)| {
        expression[..at].trim_end().chars().next_back().is_none_or(|before| "([,:;|=<>+-*/%".contains(before))
            || ["if", "then", "else", "and", "or"].iter().any(|keyword| expression[..at].trim_end().ends_with(keyword))
    });
    // A path such as `.ports.0` is one word here, and so no number.
    let mut words = expression.split(|c: char| !c.is_ascii_alphanumeric() && !"._]\"".contains(c));
    ["?//", "\\ud", "\\uD"].iter().any(|mark| expression.contains(mark))
        || has_unary_plus
        || words.any(|word| is_loose_decimal(word.trim_end_matches(']')))
}

/// A bare word is a call, which is how `spec.replicas` and `.my-field` go wrong. In braces it may be a key.
fn unknown_function<'a>(tokens: &[Token<&'a str>], in_braces: bool) -> Option<&'a str> {
    let mut after_dot = false;
    tokens.iter().find_map(|Token(text, token)| {
        let is_field = std::mem::replace(&mut after_dot, *text == ".");
        match token {
            Tok::Word if in_braces || is_field || text.starts_with('_') => None,
            Tok::Word => Some(*text).filter(|word| !JQ_WORDS.split(' ').any(|known| known == *word)),
            Tok::Block(inner) => unknown_function(inner, text.starts_with('{')),
            _ => None,
        }
    })
}

fn has_variable(tokens: &[Token<&str>]) -> bool {
    tokens.iter().any(|Token(text, token)| match token {
        Tok::Var => *text != "$ENV",
        Tok::Block(inner) => has_variable(inner),
        _ => false,
    })
}
