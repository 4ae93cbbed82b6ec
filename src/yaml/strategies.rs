//! Inputs for the property tests, dense in what YAML treats specially.

use proptest::prelude::*;
use serde_json::Value;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", "  ", "\n", "\n", "\n  ", "\r\n", "\r", "\t", "- ", "-", ": ", ":", "? ", "?", ",", "[", "]", "{", "}", "#",
    " #", "'", "\"", "\\", "\\u", "\\x", "|", ">", "|+", ">-", "|2", "&a ", "*a", "!", "!!str ", "!t", "%",
    "%YAML 1.1", "%TAG ", "---", "...", "<<", "=", "~", "a", "b", "on", "n", "null", "0", "1", "8", ".", "e", "_",
    "+", "0x", "0o", ".inf", "é", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "\u{ffff}", "\0", "😀",
];

pub fn piece() -> impl Strategy<Value = String> {
    prop::sample::select(PIECES).prop_map(str::to_owned)
}

/// Text that is nearly YAML.
pub fn soup() -> impl Strategy<Value = String> {
    prop::collection::vec(piece(), 0..16).prop_map(|pieces| pieces.concat())
}

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        prop::collection::vec(piece(), 0..4).prop_map(|pieces| pieces.concat()),
        "[a \t\n#]{0,8}",
        any::<String>(),
    ]
}

pub fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<i16>().prop_map(|whole| Value::from(f64::from(whole) + 0.25)),
        8 => text().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}
