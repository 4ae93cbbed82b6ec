//! jq path expressions as gojq takes them. They are parsed and never run.

use jaq_core::load::{
    Lexer, Parser,
    lex::{Tok, Token},
};

use super::report::{KeyReport, likely, quote};
use crate::yaml::MAX_DEPTH;

/// The parser recurses on most kinds of token, and has no guard of its own.
const MAX_PIECES: usize = 200;

/// jq's keywords, then the functions that gojq defines.
const WORDS: &str = "and as break catch def elif else end false foreach if label null or reduce then true try \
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

pub fn check(expression: &str, effect: &str, report: &mut KeyReport) {
    if is_too_complex(expression) {
        return report.unchecked(None, "the jq expression is too long or too deep");
    }
    // Argo CD wraps it so, which makes a comment at the end swallow the parenthesis.
    let program = format!("del({expression})");
    let (cause, fix) = match parse(&program) {
        Err(_) if uses_gojq_syntax(expression) => return,
        Err(expected) => (format!("expected {expected}"), "fix the expression".to_owned()),
        Ok(_) if expression.contains("def") => return,
        Ok(tokens) if !expression.contains("as") && !expression.contains("label") && has_variable(&tokens) => {
            ("it uses a variable that nothing sets".to_owned(), "write the value itself".to_owned())
        }
        Ok(tokens) => {
            let Some(name) = unknown_function(&tokens, false) else { return };
            let fix = match likely(name, WORDS.split(' ')).filter(|_| expression.contains(&format!("{name}("))) {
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
    operators + keywords > MAX_PIECES || expression.matches(['(', '[', '{']).count() > MAX_DEPTH
}

/// The tokens of a valid program, or what was expected at its first mistake.
fn parse(program: &str) -> Result<Vec<Token<&str>>, &str> {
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
            Tok::Word => Some(*text).filter(|word| !WORDS.split(' ').any(|known| known == *word)),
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
