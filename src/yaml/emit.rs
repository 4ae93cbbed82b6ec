//! Writes block YAML that readers of version 1.1 and of 1.2 agree on.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

/// One document in kubectl's layout, with a final line break and no `---`.
pub fn emit(value: &Value) -> String {
    // A long line stays whole, so that it can be searched for and compared.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    // The library fails only on tags, anchors and options that are not used here. JSON would be valid YAML too.
    serde_saphyr::to_string_with_options(&ForGo(value), options).unwrap_or_else(|_| format!("{value:#}\n"))
}

/// Quotes the one kind of text for which the library would write a `|` block that go-yaml refuses.
struct ForGo<'a>(&'a Value);

impl Serialize for ForGo<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(ForGo)),
            Value::Object(entries) => serializer.collect_map(entries.iter().map(|(key, value)| (key, ForGo(value)))),
            // go-yaml takes a tab at the start of a block for bad indentation.
            Value::String(text) if text.trim_start_matches('\n').starts_with('\t') => {
                DoubleQuoted(text).serialize(serializer)
            }
            other => other.serialize(serializer),
        }
    }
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
        for text in ["on", "y", "010", "0644", "1e3", "0o7", "1_0", "1:30", "2001-02-03", "~", "", "<<", "=", "-.INF"] {
            assert_eq!(emit(&json!({text: text})), format!("\"{text}\": \"{text}\"\n"));
        }
    }

    #[test]
    fn text_that_starts_with_a_tab_is_quoted() {
        assert_eq!(emit(&json!({"a": "\n\tb\n"})), "a: \"\\n\\tb\\n\"\n");
    }

    #[test]
    fn a_long_line_is_not_folded() {
        let line = "word ".repeat(100) + "end";
        assert_eq!(emit(&json!({"a": line})), format!("a: {line}\n"));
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
