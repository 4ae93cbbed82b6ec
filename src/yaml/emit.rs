//! Writes block YAML that readers of version 1.1 and of 1.2 agree on.

use serde_json::{Number, Value};

use super::events::{is_disputed_break, is_printable};
use super::scalar::may_be_typed;

/// Readers look only 1,024 characters ahead for the colon after a key.
const MAX_SIMPLE_KEY: usize = 1000;

/// One document in kubectl's layout, with a final line break and no `---`.
pub fn emit(value: &Value) -> String {
    let mut out = String::new();
    write(&mut out, value, 0);
    out
}

/// Writes `value` from the cursor on, with any further lines at `indent`.
fn write(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                start_line(out, indent);
                out.push_str("- ");
                write(out, item, indent + 2);
            }
        }
        Value::Object(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                write_entry(out, key, value, indent);
            }
        }
        Value::String(text) if indent > 0 && fits_literal_block(text) => write_literal_block(out, text, indent),
        Value::String(text) => out.extend([&inline_text(text), "\n"]),
        Value::Number(number) => out.extend([&inline_number(number), "\n"]),
        _ => out.extend([&value.to_string(), "\n"]),
    }
}

fn write_entry(out: &mut String, key: &str, value: &Value, indent: usize) {
    let key = inline_text(key);
    start_line(out, indent);
    if key.len() > MAX_SIMPLE_KEY {
        out.extend(["? ", &key, "\n"]);
        start_line(out, indent);
    } else {
        out.push_str(&key);
    }
    let (colon, indent) = match value {
        Value::Array(items) if !items.is_empty() => (":\n", indent),
        Value::Object(entries) if !entries.is_empty() => (":\n", indent + 2),
        _ => (": ", indent + 2),
    };
    out.push_str(colon);
    write(out, value, indent);
}

/// Indents, unless the cursor is already behind a dash.
fn start_line(out: &mut String, indent: usize) {
    if out.ends_with('\n') {
        out.extend(std::iter::repeat_n(' ', indent));
    }
}

/// Readers take a block's indentation from its first line with text, so that line cannot add any.
fn fits_literal_block(text: &str) -> bool {
    text.contains('\n')
        && text.trim_start_matches('\n').starts_with(|c| c != ' ' && c != '\t')
        && text.chars().all(|c| c == '\n' || c == '\t' || !needs_escape(c))
}

fn write_literal_block(out: &mut String, text: &str, indent: usize) {
    out.push_str(match text.len() - text.trim_end_matches('\n').len() {
        0 => "|-\n",
        1 => "|\n",
        _ => "|+\n",
    });
    for line in text.lines() {
        if !line.is_empty() {
            start_line(out, indent);
        }
        out.extend([line, "\n"]);
    }
}

fn inline_text(text: &str) -> String {
    if fits_plain(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            '\r' => quoted.push_str("\\r"),
            '\t' => quoted.push_str("\\t"),
            _ if needs_escape(c) => quoted.extend(["\\u", &format!("{:04X}", u32::from(c))]),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

fn fits_plain(text: &str) -> bool {
    !may_be_typed(text)
        && !text.starts_with(|c| " ?:,[]{}#&*!|>'\"%@`".contains(c))
        && !["- ", "---", "..."].iter().any(|marker| text.starts_with(marker))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(needs_escape)
}

fn needs_escape(c: char) -> bool {
    c.is_control() || !is_printable(c) || is_disputed_break(c) || c == '\u{feff}'
}

/// In YAML 1.1 a float needs its point, and an exponent its sign.
fn inline_number(number: &Number) -> String {
    let text = number.to_string();
    let Some((digits, power)) = text.split_once('e') else { return text };
    let point = if digits.contains('.') { "" } else { ".0" };
    let sign = if power.starts_with(['+', '-']) { "" } else { "+" };
    format!("{digits}{point}e{sign}{power}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::yaml::{parse, strategies};

    #[test]
    fn the_layout_is_kubectls() {
        let value = json!({"a": [{"b": "128Mi", "c": ["--flag", []]}, [1, null]], "d": {"e": "x\n\n  y\n", "f": {}}});
        let expected =
            "a:\n- b: 128Mi\n  c:\n  - --flag\n  - []\n- - 1\n  - null\nd:\n  e: |\n    x\n\n      y\n  f: {}\n";
        assert_eq!(emit(&value), expected);
    }

    #[test]
    fn a_string_that_some_reader_would_type_is_quoted() {
        for text in ["on", "y", "010", "1e3", "0o7", "1_0", "1:30", "2001-02-03", "~", "", "<<", "=", "-.INF"] {
            assert_eq!(emit(&json!(text)), format!("\"{text}\"\n"));
        }
    }

    #[test]
    fn a_very_long_key_and_a_very_large_float_survive() {
        let value = json!([{"k".repeat(2000): [1e300], "j".repeat(2000): {"a": "b\n"}}]);
        assert_eq!(parse(&emit(&value)).unwrap().to_json().unwrap(), value);
        assert_eq!(emit(&json!(1e300)), "1.0e+300\n");
    }

    proptest! {
        #[test]
        fn readers_of_both_versions_get_back_the_value(value in strategies::value()) {
            let text = emit(&value);
            prop_assert_eq!(&parse(&text).unwrap().to_json().unwrap(), &value, "{}", text);
            prop_assert_eq!(&serde_yaml::from_str::<Value>(&text).unwrap(), &value, "{}", text);
        }
    }
}
