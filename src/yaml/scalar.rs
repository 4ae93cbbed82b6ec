//! What a scalar stands for.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Number;

use super::node::Kind;

pub const CORE_TAG: &str = "tag:yaml.org,2002:";

/// The value that go-yaml v2 gives a scalar, or `None` if it does not fit its tag.
pub fn resolve(text: &str, plain: bool, tag: Option<&str>) -> Option<Kind> {
    let Some(tag) = tag else {
        return Some(plain.then(|| typed(text)).flatten().unwrap_or_else(|| Kind::text(text)));
    };
    match (tag.strip_prefix(CORE_TAG).unwrap_or_default(), typed(text)) {
        ("null", Some(kind @ Kind::Null))
        | ("bool", Some(kind @ Kind::Bool(_)))
        | ("int", Some(kind @ Kind::Integer(_)))
        | ("float", Some(kind @ Kind::Float(_))) => Some(kind),
        ("float", Some(Kind::Integer(number))) => number.as_f64().map(Kind::Float),
        ("null" | "bool" | "int" | "float", _) => None,
        ("binary", _) => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
            Some(Kind::text(String::from_utf8_lossy(&bytes)))
        }
        _ => Some(Kind::text(text)),
    }
}

/// `None` for a string. Timestamps and `1:30` count as strings.
fn typed(text: &str) -> Option<Kind> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Kind::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Kind::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Kind::Bool(false),
        ".nan" | ".NaN" | ".NAN" => Kind::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Kind::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Kind::Float(f64::NEG_INFINITY),
        _ if text.starts_with('.') && underscores_are_between_digits(text) => float(&text.replace('_', ""))?,
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let digits = text.replace('_', "");
            integer(&digits).map(Kind::Integer).or_else(|| float(&digits))?
        }
        _ => return None,
    })
}

fn underscores_are_between_digits(text: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    text.match_indices('_').all(|(at, _)| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit))
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        // A quirk of go-yaml: `0b-1` is minus one.
        return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(Number::from);
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    match text.as_bytes().first() {
        Some(b'-') => 0_i64.checked_sub_unsigned(magnitude).map(Number::from),
        Some(b'+') => i64::try_from(magnitude).ok().map(Number::from),
        _ => Some(magnitude.into()),
    }
}

/// Rust's grammar for a finite float is go-yaml's. One that overflows stays a string.
fn float(text: &str) -> Option<Kind> {
    text.parse::<f64>().ok().filter(|float| float.is_finite()).map(Kind::Float)
}

/// The JSON key that sigs.k8s.io/yaml makes of a node, if it makes one.
pub fn key_text(kind: &Kind) -> Option<std::sync::Arc<str>> {
    match kind {
        Kind::Text { text, .. } => Some(text.clone()),
        Kind::Bool(value) => Some(value.to_string().into()),
        Kind::Integer(number) => number.as_i64().map(|number| number.to_string().into()),
        Kind::Float(float) => Some(float_key(*float).into()),
        Kind::Null | Kind::List(_) | Kind::Map(_) => None,
    }
}

#[expect(clippy::cast_possible_truncation, reason = "Go formats a key in single precision")]
fn float_key(float: f64) -> String {
    let single = float as f32;
    let scientific = format!("{single:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..=5)) => single.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => scientific.replace("inf", ".inf").replace("NaN", ".nan"),
    }
}

/// Whether some reader of YAML 1.1 or 1.2 might not take this for a string if it had no quotes.
/// Stored digests depend on the answer, so it must not change.
pub fn may_be_typed(text: &str) -> bool {
    const WORDS: [&str; 14] =
        ["", "~", "null", "y", "n", "yes", "no", "on", "off", "true", "false", "<<", ".inf", ".nan"];
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if text == "=" || WORDS.iter().any(|word| word.eq_ignore_ascii_case(unsigned)) {
        return true;
    }
    // Numbers in every base, base 60, and timestamps.
    unsigned.trim_start_matches(['.', '_']).chars().next().is_none_or(|c| c.is_ascii_digit())
        && unsigned.chars().all(|c| c.is_ascii_hexdigit() || "xXoOtTzZ_.,:+- \t".contains(c))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::yaml::parse;

    #[test]
    fn scalars_are_read_as_kubectl_reads_them() {
        for (text, expected) in [
            ("[on, Off, y, N, oN, 'on']", json!([true, false, true, false, "oN", "on"])),
            ("[0644, 0o17, 0x1F, 0b11, -010, 089, '0644']", json!([420, 15, 31, 3, -8, 89, "0644"])),
            ("[1e3, 1_000, 1.50, .5, 1., 1e999, ._5]", json!([1000, 1000, 1.5, 0.5, 1, "1e999", "._5"])),
            ("[~, Null, '', 2001-02-03, 1:30, -inf]", json!([null, null, "", "2001-02-03", "1:30", "-inf"])),
            ("[18446744073709551615, -9223372036854775808]", json!([u64::MAX, i64::MIN])),
            ("[!!str 1, !!int '2', !!float 3, !!binary aGk=, !own 4]", json!(["1", 2, 3, "hi", "4"])),
            ("{on: a, 010: b, 1.50: c, 1e7: d}", json!({"true": "a", "8": "b", "1.5": "c", "1e+07": "d"})),
        ] {
            assert_eq!(parse(text).unwrap().to_json().unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn what_kubectl_refuses_is_refused() {
        for text in ["!!int x", "!!binary '*'", "~: 1", "[a]: 1", ".inf"] {
            assert!(parse(text).and_then(|node| node.to_json()).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn whatever_go_yaml_gives_a_type_is_known_to_need_quotes(text in "[-+._0-9eExXob]{0,6}") {
            prop_assert!(typed(&text).is_none() || may_be_typed(&text));
        }
    }
}
