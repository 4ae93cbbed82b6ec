//! A digest of what a YAML text means, whichever program reads it.
//!
//! This runs in the sidecar's own process, so it builds no tree and expands no alias.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use libyaml_safer::{EventData, ScalarStyle};
use sha2::{Digest, Sha256};

use super::error::MAX_DEPTH;
use super::events::{Events, is_disputed_break};
use super::scalar::may_be_typed;

/// Equal for texts that differ only in comments, layout, and quotes that cannot change a type.
/// `None` means "compare the bytes": the text does not parse, repeats a key, or is too deep.
pub fn meaning(bytes: &[u8]) -> Option<[u8; 32]> {
    let text = std::str::from_utf8(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).ok()?;
    // Readers disagree on all of these. The parser also takes quadratic time over directives.
    if text.contains(|c| is_disputed_break(c) || c == '\u{feff}')
        || text.split(['\n', '\r']).any(|line| line.starts_with('%'))
    {
        return None;
    }
    let mut events = Events::new(text);
    let mut digest = Meaning::default();
    loop {
        match events.next().ok()?.0 {
            EventData::StreamEnd => return Some(digest.hasher.finalize().into()),
            event => digest.take(event)?,
        }
    }
}

#[derive(Default)]
struct Meaning {
    hasher: Sha256,
    open: Vec<Collection>,
    key_hasher: RandomState,
}

struct Collection {
    /// For a mapping, short hashes of its keys. A collision only costs a comparison of bytes.
    keys: Option<HashSet<u64>>,
    children: usize,
}

impl Meaning {
    fn take(&mut self, event: EventData) -> Option<()> {
        match event {
            EventData::StreamStart { .. } | EventData::StreamEnd | EventData::DocumentEnd { .. } => {}
            EventData::DocumentStart { .. } => self.write(b'-', &[]),
            EventData::Alias { anchor } => {
                self.count_child(None)?;
                self.write(b'*', &[Some(anchor)]);
            }
            EventData::Scalar { anchor, tag, value, style, .. } => {
                self.count_child(Some(&value))?;
                let typed = style == ScalarStyle::Plain && (tag.is_some() || may_be_typed(&value));
                self.write(if typed { b'=' } else { b'"' }, &[anchor, tag, Some(value)]);
            }
            EventData::SequenceStart { anchor, tag, .. } => {
                self.open(None)?;
                self.write(b'[', &[anchor, tag]);
            }
            EventData::MappingStart { anchor, tag, .. } => {
                self.open(Some(HashSet::new()))?;
                self.write(b'{', &[anchor, tag]);
            }
            EventData::SequenceEnd | EventData::MappingEnd => {
                self.open.pop();
                self.write(b'.', &[]);
            }
        }
        Some(())
    }

    fn open(&mut self, keys: Option<HashSet<u64>>) -> Option<()> {
        self.count_child(None)?;
        self.open.push(Collection { keys, children: 0 });
        (self.open.len() <= MAX_DEPTH).then_some(())
    }

    /// `None` for a key that repeats another, or that might because it is no scalar.
    fn count_child(&mut self, scalar: Option<&str>) -> Option<()> {
        let Some(parent) = self.open.last_mut() else { return Some(()) };
        parent.children += 1;
        match &mut parent.keys {
            Some(keys) if parent.children % 2 == 1 => keys.insert(self.key_hasher.hash_one(scalar?)).then_some(()),
            _ => Some(()),
        }
    }

    /// The mark fixes the number of fields and each field has its length, so no two event streams write the same.
    fn write(&mut self, mark: u8, fields: &[Option<String>]) {
        self.hasher.update([mark]);
        for field in fields {
            self.hasher.update(field.as_ref().map_or(u64::MAX, |text| text.len() as u64).to_be_bytes());
            self.hasher.update(field.as_deref().unwrap_or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::yaml::{emit, parse, strategies};

    fn digest(text: &str) -> [u8; 32] {
        meaning(text.as_bytes()).unwrap()
    }

    /// These digests are stored in baseline files and checksums. A different one would restart pods on an upgrade.
    #[test]
    fn digests_are_those_of_release_0_1_0() {
        for (text, expected) in [
            ("", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
            (
                "- apiGroups: ['*']\n  kinds: [Event, Lease]\n",
                "62b6ee1909dac23c2aa65100a98db40576e6db029a85ae4bc835e4c3f169cf5d",
            ),
            (
                "[on, 'on', 0644, '0644', 1e3, 1:30, 2001-02-03, ~, '', =, dead, 1f]",
                "1c148b352e1fadae4db06d905e0179df36ef8c209d7893fd11c81cf8648b8f82",
            ),
            (
                "a: &x {b: !!str 1}\nc: {<<: *x, d: !own [e]}\n",
                "f31f6376ff209b6cfd80ebf55bf62b65bc80efb9cfb94fd11577244a615cd533",
            ),
            (
                "a: |\n  one\n  two\nb: >-\n  three\n  four\nc: \"é\\t😀\"\nd: |\n  no final break",
                "d27cf4ba79a82a2a2ee315954f097347aea4e4e3970ca7d3bf28c2612017faa2",
            ),
            ("\u{feff}a:\r\n---\r\nb\r\n", "51a8a8b1cf3fff4842152237eea3e805594a80347862111acb28e1d808b818ef"),
        ] {
            assert_eq!(hex::encode(digest(text)), expected, "{text}");
        }
    }

    #[test]
    fn comments_layout_and_needless_quotes_are_no_change() {
        for text in [
            "# why\na:\n    - b   # note\n    - 10s\n\nc: 1",
            "{a: ['b', \"10s\"], \"c\": 1}",
            "\u{feff}---\r\na:\r\n- >-\r\n  b\r\n- 10s\r\nc: 1\r\n...\r\n",
        ] {
            assert_eq!(digest(text), digest("a:\n- b\n- 10s\nc: 1\n"), "{text}");
        }
    }

    #[test]
    fn whatever_some_reader_could_tell_apart_is_a_change() {
        for (one, other) in [
            ("[a, b]", "[b, a]"),
            ("{a: 1, b: 2}", "{b: 2, a: 1}"),
            ("on", "'on'"),
            ("1.0", "1"),
            ("1:30", "'1:30'"),
            ("a", "!x a"),
            ("a:", "a: ''"),
            ("[[a], b]", "[[a, b]]"),
            ("[ab, c]", "[a, bc]"),
            ("<<: {a: b}", "'<<': {a: b}"),
            ("[&x a, &y b, *x]", "[&x a, &y b, *y]"),
            ("|\n a", "|\n a\n"),
            ("a", "a\n---\na"),
        ] {
            assert_ne!(digest(one), digest(other), "{one} and {other}");
        }
    }

    #[test]
    fn doubtful_text_has_no_meaning() {
        for text in
            ["a: [", "[a?b]", "{a: 1, 'a': 2}", "[!t, a]", "%YAML 1.1\n---\na", "a\u{85}b", &"[".repeat(1_000_000)]
        {
            assert_eq!(meaning(text.as_bytes()), None);
        }
        assert_eq!(meaning(b"\xff"), None);
    }

    #[test]
    fn an_alias_bomb_is_digested_unexpanded() {
        let level = |n: usize| format!("- &a{} [*a{n}, *a{n}]\n", n + 1);
        let bomb = format!("- &a0 x\n{}", (0..200).map(level).collect::<String>());
        assert_ne!(digest(&bomb), digest(&bomb.replace('x', "z")));
    }

    proptest! {
        #[test]
        fn different_values_never_share_a_digest(one in strategies::value(), other in strategies::value()) {
            prop_assert_eq!(digest(&emit(&one)) == digest(&emit(&other)), emit(&one) == emit(&other));
        }

        /// Unrelated texts seldom collide even under a poor digest, so this makes small edits.
        #[test]
        fn an_edit_that_keeps_the_digest_keeps_the_value(
            value in strategies::value(),
            piece in strategies::piece(),
            place in any::<prop::sample::Index>(),
        ) {
            let text = emit(&value);
            let at = text.floor_char_boundary(place.index(text.len()));
            let inserted = format!("{}{piece}{}", &text[..at], &text[at..]);
            for edited in [inserted, text.replace(&piece, ""), text.replace('"', "")] {
                if meaning(edited.as_bytes()) == Some(digest(&text)) {
                    prop_assert_eq!(&parse(&edited).unwrap().to_json().unwrap(), &value);
                    let newer = serde_yaml::from_str::<serde_json::Value>(edited.trim_start_matches('\u{feff}'));
                    prop_assert_eq!(&newer.unwrap(), &value);
                }
            }
        }
    }
}
