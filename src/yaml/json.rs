//! JSON text to the same tree. libyaml refuses some JSON, such as tabs and surrogate pairs, and serde keeps no lines.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use super::builder::Builder;
use super::error::Error;
use super::limits::Budget;
use super::node::{Kind, Node};

/// Reads the JSON value that `text` starts with. Also gives the number of bytes up to its end.
pub fn parse_json(text: &str, budget: &mut Budget) -> Result<(Node, usize), Error> {
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next().transpose().map_err(|error| explain(&error, error.line()))?;
    let length = values.byte_offset();

    // The syntax is now known to be right, so commas and colons say nothing new.
    let mut builder = Builder::new(budget);
    let (mut rest, mut line) = (&text[..length], 1);
    while let Some(first) = rest.bytes().next() {
        let mut used = 1;
        match first {
            b'\n' => line += 1,
            b' ' | b'\t' | b'\r' | b',' | b':' => {}
            b'[' => builder.open_list(line, None)?,
            b'{' => builder.open_map(line, None)?,
            b']' | b'}' => builder.close()?,
            _ => {
                let mut values = Deserializer::from_str(rest).into_iter::<Value>();
                let value = values.next().transpose().map_err(|error| explain(&error, line))?;
                used = values.byte_offset();
                builder.scalar(Node { line, kind: scalar(value.unwrap_or_default()) }, None)?;
            }
        }
        rest = &rest[used..];
    }
    Ok((builder.finish(), length))
}

fn scalar(value: Value) -> Kind {
    match value {
        Value::Bool(value) => Kind::Bool(value),
        Value::Number(number) if number.is_f64() => number.as_f64().map_or(Kind::Null, Kind::Float),
        Value::Number(number) => Kind::Integer(number),
        Value::String(text) => Kind::text(text),
        _ => Kind::Null,
    }
}

fn explain(error: &serde_json::Error, line: usize) -> Error {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    Error::invalid(line.max(1), format!("invalid JSON: {cause}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::yaml::{error::Cause, strategies};

    #[test]
    fn deep_json_is_refused_like_deep_yaml() {
        let text = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        assert_eq!(parse_json(&text, &mut Budget::default()).unwrap_err().cause, Cause::TooDeep);
    }

    proptest! {
        #[test]
        fn the_tree_holds_the_value_that_was_written(value in strategies::value()) {
            let text = format!("{value:#}");
            let (node, length) = parse_json(&text, &mut Budget::default()).unwrap();
            prop_assert_eq!((node.to_json().unwrap(), length), (value, text.len()));
        }
    }
}
