//! libyaml-safer's events, with its panics and its appetite for memory contained.

use std::cell::Cell;
use std::io::{BufReader, Chain, Read};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use libyaml_safer::{Encoding, ErrorKind, Event, EventData, MappingStyle, Mark, Parser, ScalarStyle, SequenceStyle};

use super::error::{Cause, Error};

/// The parser panics on a block scalar whose last line has no line break, so such a text gets this one.
/// Unlike `\n` it is a break that the parser keeps as it is, which lets us take it off the scalar again.
const FINAL_BREAK: &str = "\u{2028}";

/// The parser decodes all that it is handed into four bytes a character.
const CHUNK: usize = 1024;

pub struct Events<'a> {
    parser: Parser<BufReader<Chain<&'a [u8], &'static [u8]>>>,
    text: &'a str,
    last_line: usize,
    line: usize,
    /// How many brackets and braces are open.
    flow_depth: usize,
    /// Whether to refuse what only go-yaml does.
    is_for_go: bool,
    /// After an error over what go-yaml accepts, the text with that one place respelt.
    pub respelt: Option<String>,
}

impl<'a> Events<'a> {
    pub fn new(text: &'a str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let ending = if text.ends_with(is_break) { "" } else { FINAL_BREAK };
        let mut parser = Parser::new();
        // Left to guess, it takes any character from U+F000 up for a broken byte order mark.
        parser.set_encoding(Encoding::Utf8);
        parser.set_input(BufReader::with_capacity(CHUNK, text.as_bytes().chain(ending.as_bytes())));
        let last_line = text.lines().count().max(1);
        Self { parser, text, last_line, line: 1, flow_depth: 0, is_for_go: true, respelt: None }
    }

    /// For a text that a program in any language may read.
    pub fn for_any_reader(text: &'a str) -> Self {
        Self { is_for_go: false, ..Self::new(text) }
    }

    /// The next event and the line it starts on. Not to be called again after an error.
    pub fn next(&mut self) -> Result<(EventData, usize), Error> {
        let mut event = match contain_panic(|| self.parser.parse()) {
            Some(Ok(event)) => event,
            Some(Err(error)) => return Err(self.explain(&error)),
            // The one panic known to remain is for `[!tag, x]`.
            None => return Err(self.unsupported("unreadable YAML; if a tag ends in a comma, put a space between them")),
        };
        if let EventData::Scalar { value, .. } = &mut event.data
            && event.end_mark.index > self.text.len() as u64
            && value.ends_with(FINAL_BREAK)
        {
            value.pop();
        }
        self.line = self.line_of(event.start_mark);
        if self.is_for_go {
            self.refuse_what_go_yaml_does(&event)?;
        }
        Ok((event.data, self.line))
    }

    /// go-yaml was ported from an older libyaml, which was stricter in places.
    fn refuse_what_go_yaml_does(&mut self, event: &Event) -> Result<(), Error> {
        match &event.data {
            EventData::SequenceStart { style: SequenceStyle::Flow, .. }
            | EventData::MappingStart { style: MappingStyle::Flow, .. } => self.flow_depth += 1,
            EventData::DocumentStart { version_directive: Some(version), .. } if version.minor != 1 => {
                return Err(Error::invalid(self.line, "only %YAML 1.1 can be read; remove the line"));
            }
            EventData::SequenceEnd | EventData::MappingEnd => self.flow_depth = self.flow_depth.saturating_sub(1),
            EventData::Scalar { style: ScalarStyle::Plain, value, .. }
                if self.flow_depth > 0 && value.contains('?') =>
            {
                return Err(Error::invalid(self.line, "a value with ? in it needs quotes inside [ ] or { }"));
            }
            EventData::Scalar { style: ScalarStyle::DoubleQuoted, value, .. } if value.contains('/') => {
                let rest = self.text_from(event.start_mark);
                let written = &rest[..rest.len() - self.text_from(event.end_mark).len()];
                if written.split(r"\\").any(|part| part.contains(r"\/")) {
                    return Err(Error::invalid(self.line, r"found the unknown escape \/; write the slash alone"));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// In two places go-yaml is laxer. The parser has no switch for them, so the text is changed to suit it.
    fn respell(&self, error: &libyaml_safer::Error) -> Option<(String, &'static str)> {
        let (token, rest) = (self.text_from(error.context_mark()?), self.text_from(error.problem_mark()?));
        let before = |tail: &str| &self.text[..self.text.len() - tail.len()];
        match (error.problem(), rest.as_bytes()) {
            ("found unknown escape character", [b'\\', b'\'', ..]) => {
                Some(([before(rest), &rest[1..]].concat(), r"too many \' escapes; write the quote alone"))
            }
            ("found unexpected ':'", [b':', b',' | b']' | b'}', ..]) => {
                let value = token.get(..=token.len().checked_sub(rest.len())?)?.replace('\'', "''");
                Some((
                    [before(token), "'", &value, "'", &rest[1..]].concat(),
                    "too many values end in a colon; quote them",
                ))
            }
            _ => None,
        }
    }

    fn text_from(&self, mark: Mark) -> &'a str {
        usize::try_from(mark.index).ok().and_then(|index| self.text.get(index..)).unwrap_or_default()
    }

    fn line_of(&self, mark: Mark) -> usize {
        usize::try_from(mark.line + 1).map_or(self.last_line, |line| line.min(self.last_line))
    }

    fn unsupported(&self, cause: &'static str) -> Error {
        Error { line: self.line, cause: Cause::Unsupported(cause) }
    }

    fn explain(&mut self, error: &libyaml_safer::Error) -> Error {
        let problem = error.problem();
        if error.kind() == ErrorKind::Reader {
            let line = self.text.lines().position(|line| !line.chars().all(is_printable));
            let hint = if self.text.contains('\0') { "; save the file as UTF-8" } else { "" };
            return Error::invalid(line.map_or(self.line, |index| index + 1), format!("{problem}{hint}"));
        }
        let line = error.problem_mark().map_or(self.line, |mark| self.line_of(mark));
        if let Some((respelt, cause)) = self.respell(error) {
            self.respelt = Some(respelt);
            return Error { line, cause: Cause::Unsupported(cause) };
        }
        if self.text.contains("\n\u{feff}") {
            return Error { line, cause: Cause::Unsupported("a line starts with a byte order mark; remove it") };
        }
        // To go-yaml a bracket is part of the tag.
        let rest = error.problem_mark().map_or("", |mark| self.text_from(mark));
        if error.context() == Some("while scanning a tag") && rest.starts_with('[') {
            return Error { line, cause: Cause::Unsupported("unreadable tag; quote a value that starts with !") };
        }
        let line = match error.context_mark() {
            // The parser notices these only when it has run past the mistake.
            Some(start) if problem.ends_with("expected ':'") || problem.ends_with("end of stream") => {
                self.line_of(start)
            }
            _ => line,
        };
        let context = error.context().map(|context| format!(" {context}")).unwrap_or_default();
        let hint = likely_mistake(self.text, line).map(|hint| format!("; {hint}")).unwrap_or_default();
        Error::invalid(line, format!("{problem}{context}{hint}"))
    }
}

/// The parser's own words seldom name what is hard to see. A mistake often shows only on the line after it.
fn likely_mistake(text: &str, line: usize) -> Option<&'static str> {
    // A `//` comment at the top reads as the start of a long string, so the error comes lines later.
    let opening_comment = text.lines().next().filter(|first| first.starts_with("//"));
    let nearby = text.lines().take(line).skip(line.saturating_sub(2));
    opening_comment.into_iter().chain(nearby).find_map(|text| {
        let content = text.trim_start_matches(' ');
        Some(match content {
            _ if content.starts_with('\t') => "indent with spaces, not tabs",
            _ if content.starts_with("```") => "remove the Markdown fence",
            _ if content.starts_with("//") => "a comment starts with #, and JSON has none",
            _ if content.starts_with("{{") => "render the template first",
            _ if content.contains('\u{a0}') => "replace the no-break space with a plain one",
            _ => return None,
        })
    })
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r') || is_disputed_break(c)
}

/// A line break in YAML 1.1, and an ordinary character in 1.2.
pub fn is_disputed_break(c: char) -> bool {
    matches!(c, '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{a0}'..='\u{fffd}' | '\u{10000}'..)
}

/// Runs `step`, turning a panic into `None` with no message. Panics elsewhere are reported as before.
fn contain_panic<T>(step: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static CONTAINED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CONTAINED.get() {
                report(info);
            }
        }));
    });
    CONTAINED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(step));
    CONTAINED.set(false);
    result.ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use crate::yaml::strategies::soup;
    use crate::yaml::{Cause, parse};

    #[test]
    fn a_block_scalar_may_end_without_a_line_break() {
        for (text, expected) in [
            ("|\n  x", "x"),
            ("|-\n  x", "x"),
            ("|+\n  x", "x"),
            (">\n  x\n  y", "x y"),
            ("|\n  x\n ", "x\n"),
            ("|+\n  x\n\n ", "x\n\n"),
            ("|", ""),
        ] {
            assert_eq!(parse(text).unwrap().to_json().unwrap(), json!(expected), "{text:?}");
        }
    }

    #[test]
    fn text_on_which_the_parser_panics_is_an_error() {
        assert!(matches!(parse("[!!str, a]").unwrap_err().cause, Cause::Unsupported(_)));
        assert!(matches!(parse("\"a\\").unwrap_err().cause, Cause::Invalid(_)));
    }

    #[test]
    fn go_yaml_is_followed_where_it_differs_from_libyaml() {
        assert_eq!(parse(r#"["it\'s", 'a\', "\\/"]"#).unwrap().to_json().unwrap(), json!(["it's", "a\\", "\\/"]));
        assert!(parse(r#""a\/b""#).is_err());
        assert_eq!(parse("[it's:, b]").unwrap().to_json().unwrap(), json!(["it's:", "b"]));
        assert!(parse("[.a?]").is_err());
        assert!(parse("- []\n- .a?").is_ok());
    }

    #[test]
    fn a_text_may_start_with_a_full_width_letter() {
        assert_eq!(parse("Ａ: 1").unwrap().to_json().unwrap(), json!({"Ａ": 1}));
    }

    #[test]
    fn errors_point_at_the_mistake() {
        for (text, line) in [("a: 1\nb: \x01\n", 2), ("a: 1\nb\nc: 2\n", 2), ("a: 'x\n\nb: 1\n", 1), ("a:\n\tb: 1", 2)]
        {
            assert_eq!(parse(text).unwrap_err().line, line, "{text:?}");
        }
    }

    #[test]
    fn errors_name_what_is_hard_to_see() {
        for (text, hint) in [
            ("a:\n\tb: 1", "tabs"),
            ("a:\u{a0}1\nb: 2", "no-break"),
            ("```yaml\na: 1", "fence"),
            ("// note\n{\n\"a\": 1}", "JSON has none"),
        ] {
            assert!(parse(text).unwrap_err().to_string().contains(hint), "{text:?}");
        }
    }

    proptest! {
        #[test]
        fn any_text_gives_a_tree_or_an_error_with_one_of_its_lines(text in soup()) {
            if let Err(error) = parse(&text) {
                prop_assert!((1..=text.lines().count().max(1)).contains(&error.line));
                prop_assert!(!error.to_string().contains("unreadable YAML") || text.contains('!'), "a new panic");
            }
        }
    }
}
