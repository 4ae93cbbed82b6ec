//! YAML text to a tree.

use std::borrow::Cow;

use libyaml_safer::{EventData, ScalarStyle};

use super::builder::Builder;
use super::error::Error;
use super::events::Events;
use super::limits::Budget;
use super::node::{Kind, Node};
use super::scalar::{CORE_TAG, resolve};

/// Each place that needs respelling costs another pass over the text.
pub(super) const MAX_PASSES: usize = 16;

/// A text's first document, which is all that sigs.k8s.io/yaml reads.
pub struct FirstDocument {
    /// Null if the text holds only comments. After an error, the part that came before it.
    pub root: Node,
    /// The line at which more follows, if any does.
    pub rest: Result<Option<usize>, Error>,
}

/// Reads a text that holds at most one document.
#[cfg(test)]
pub fn parse(text: &str) -> Result<Node, Error> {
    parse_within(text, &mut Budget::default())
}

/// The same, for one of several documents that share a budget.
pub fn parse_within(text: &str, budget: &mut Budget) -> Result<Node, Error> {
    let (FirstDocument { root, rest }, ()) = read(text, budget, || (), |(), _| ());
    match rest? {
        None => Ok(root),
        Some(line) => Err(Error::invalid(line, "text after the end of the document; check its indentation")),
    }
}

/// Reads a setting as Argo CD does.
pub fn parse_first(text: &str) -> FirstDocument {
    read(text, &mut Budget::like_go_yaml(), || (), |(), _| ()).0
}

/// The same, but if the setting is a list, each complete item goes to `take` and is left out of the tree.
///
/// The parser may have to start again, so `start` can be called more than once. The last state is returned.
pub fn fold_items<S>(text: &str, start: impl Fn() -> S, take: impl Fn(&mut S, &Node)) -> (FirstDocument, S) {
    read(text, &mut Budget::like_go_yaml(), start, |state, builder| {
        if let Some(item) = builder.take_item() {
            take(state, &item);
        }
    })
}

/// Builds the tree, and starts again each time that a place in the text had to be respelt.
fn read<S>(
    text: &str,
    budget: &mut Budget,
    start: impl Fn() -> S,
    between_events: impl Fn(&mut S, &mut Builder),
) -> (FirstDocument, S) {
    let mut text = Cow::Borrowed(text);
    let mut passes = 0;
    loop {
        passes += 1;
        let (mut events, mut builder, mut state) = (Events::new(&text), Builder::new(budget), start());
        let rest = build(&mut events, &mut builder, &mut |builder| between_events(&mut state, builder));
        match events.respelt.take() {
            Some(respelt) if rest.is_err() && passes < MAX_PASSES => text = respelt.into(),
            _ => return (FirstDocument { root: builder.finish(), rest }, state),
        }
    }
}

fn build(
    events: &mut Events,
    builder: &mut Builder,
    between_events: &mut dyn FnMut(&mut Builder),
) -> Result<Option<usize>, Error> {
    loop {
        between_events(builder);
        let (event, line) = events.next()?;
        match event {
            EventData::StreamStart { .. } | EventData::DocumentStart { .. } => {}
            EventData::StreamEnd => return Ok(None),
            EventData::DocumentEnd { .. } => return Ok(line_of_next_content(events)),
            EventData::Alias { anchor } => builder.alias(&anchor, line)?,
            EventData::SequenceStart { anchor, .. } => builder.open_list(line, anchor)?,
            EventData::MappingStart { anchor, .. } => builder.open_map(line, anchor)?,
            EventData::SequenceEnd | EventData::MappingEnd => builder.close()?,
            EventData::Scalar { anchor, tag, value, style, plain_implicit, .. } => {
                let merges = plain_implicit || tag.as_ref().and_then(|tag| tag.strip_prefix(CORE_TAG)) == Some("merge");
                if merges && value == "<<" && builder.merge_key() {
                    continue;
                }
                let mut kind = resolve(&value, style == ScalarStyle::Plain, tag.as_deref())
                    .ok_or_else(|| Error::invalid(line, "the value does not fit its !! tag"))?;
                if let Kind::Text { literal, .. } = &mut kind {
                    *literal = style == ScalarStyle::Literal;
                }
                builder.scalar(Node { line, kind }, anchor)?;
            }
        }
    }
}

/// Where the next thing that is not an empty document starts.
fn line_of_next_content(events: &mut Events) -> Option<usize> {
    loop {
        match events.next() {
            Ok((EventData::StreamEnd, _)) => return None,
            Ok((EventData::DocumentStart { .. } | EventData::DocumentEnd { .. }, _)) => {}
            Ok((EventData::Scalar { value, .. }, _)) if value.is_empty() => {}
            Ok((_, line)) | Err(Error { line, .. }) => return Some(line),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::yaml::Cause;

    fn json(text: &str) -> Value {
        parse(text).unwrap().to_json().unwrap()
    }

    /// Each level holds ten of the one before.
    fn bomb(leaf: &str, levels: usize) -> String {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
        format!("a0: &a0 {leaf}\n{}", (1..=levels).map(level).collect::<String>())
    }

    #[test]
    fn the_last_of_two_equal_keys_wins_and_remembers_the_first() {
        let node = parse("a: 1\nb: 2\na: 3\n").unwrap();
        assert_eq!(node.to_json().unwrap(), json!({"a": 3, "b": 2}));
        assert_eq!(node.entries()[0].replaces, Some(1));
    }

    #[test]
    fn a_merge_overwrites_keys_above_it_and_yields_to_those_below() {
        assert_eq!(json("{a: 0, <<: [{a: 1, b: 1}, {a: 2, c: 2}], b: 3}"), json!({"a": 1, "b": 3, "c": 2}));
        assert_eq!(json("{'<<': 1, a: <<}"), json!({"<<": 1, "a": "<<"}));
    }

    #[test]
    fn an_alias_stands_for_the_latest_anchor_of_its_name() {
        assert_eq!(json("[&a [&a 1], *a, &a 2, *a]"), json!([[1], 1, 2, 2]));
        assert!(parse("[&a 1, &a [*a]]").is_err());
    }

    #[test]
    fn paths_and_lines_of_a_literal_block_map_to_lines() {
        let node = parse("# note\na:\n  - x\n  - b: |\n      one\n      two\n").unwrap();
        assert_eq!(node.line_of(&["a", "1", "b"]), 4);
        assert_eq!(node.line_of(&["a", "7"]), 2);
        assert_eq!(node.get(&["a", "1", "b"]).unwrap().line_inside(2), Some(6));
    }

    #[test]
    fn nesting_stops_at_one_hundred_with_aliases_counted() {
        let nest = |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse(&nest(100, "")).is_ok());
        assert_eq!(parse(&nest(101, "")).unwrap_err().cause, Cause::TooDeep);
        assert_eq!(parse(&"- ".repeat(500_000)).unwrap_err().cause, Cause::TooDeep);
        let through_alias = format!("- &a {}\n- {}", nest(60, ""), nest(60, "*a"));
        assert_eq!(parse(&through_alias).unwrap_err(), Error { line: 2, cause: Cause::TooDeep });
    }

    #[test]
    fn alias_bombs_are_refused_by_nodes_and_by_bytes() {
        assert_eq!(parse(&bomb("x", 30)).unwrap_err(), Error { line: 7, cause: Cause::TooManyNodes(1_000_000) });
        assert_eq!(parse(&bomb(&"x".repeat(20_000), 4)).unwrap_err().cause, Cause::TooManyBytes(128));
    }

    #[test]
    fn the_items_of_a_list_can_be_taken_one_by_one() {
        let take = |items: &mut Vec<Value>, item: &Node| items.push(item.to_json().unwrap());
        let (document, items) = fold_items("- &a [1, [2]]\n- b: *a\n- \"it\\'s\"\n", Vec::new, take);
        assert_eq!(items, [json!([1, [2]]), json!({"b": [1, [2]]}), json!("it's")]);
        assert_eq!(document.root.to_json().unwrap(), json!([]));
        let (document, items) = fold_items("a: [1]", Vec::new, take);
        assert_eq!((document.root.to_json().unwrap(), items), (json!({"a": [1]}), vec![]));
    }

    #[test]
    fn documents_share_one_budget() {
        let mut budget = Budget::default();
        assert!((0..50).any(|_| parse_within(&bomb("x", 5), &mut budget).is_err()));
    }

    #[test]
    fn what_follows_the_first_document_is_located_but_not_read() {
        let rest = |text| parse_first(text).rest.unwrap();
        assert_eq!(rest("  - a\n- b\n"), Some(2));
        assert_eq!(rest("a: 1\n---\n[[\n"), Some(3));
        assert_eq!(rest("a: 1\n---\n"), None);
    }
}
