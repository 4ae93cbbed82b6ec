//! Label selectors, written as for `kubectl --selector`.

use std::{collections::BTreeSet, str::FromStr};

use kube::core::{Expression, Selector, SelectorExt};

use crate::model::objects::Annotations;

#[derive(Clone, Debug)]
pub struct LabelSelector {
    /// As the user wrote it.
    pub text: String,
    selector: Selector,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Annotations) -> bool {
        self.selector.matches(labels)
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |part: &str| {
            requirement(part.trim()).ok_or_else(|| {
                format!("cannot read {part:?}; write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY")
            })
        };
        let selector = split_requirements(text).map(parse).collect::<Result<_, _>>()?;
        Ok(Self { text: text.to_owned(), selector })
    }
}

/// Splits at each comma that is not inside parentheses.
fn split_requirements(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_a_set = false;
    text.split(move |character| {
        match character {
            '(' => is_in_a_set = true,
            ')' => is_in_a_set = false,
            _ => {}
        }
        character == ',' && !is_in_a_set
    })
}

fn requirement(text: &str) -> Option<Expression> {
    if let Some((start, set)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        let values: BTreeSet<String> = set.split(',').map(value).collect::<Option<_>>()?;
        return match start.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, unwanted)) = text.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(unwanted)?));
    }
    if let Some((name, wanted)) = text.split_once("==").or(text.split_once('=')) {
        return Some(Expression::Equal(key(name)?, value(wanted)?));
    }
    match text.strip_prefix('!') {
        Some(name) => key(name).map(Expression::DoesNotExist),
        None => key(text).map(Expression::Exists),
    }
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    text.splitn(2, '/').all(|part| !part.is_empty() && has_only_label_characters(part)).then(|| text.to_owned())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    has_only_label_characters(text).then(|| text.to_owned())
}

fn has_only_label_characters(text: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_of_kubectl_works() {
        let labels = Annotations::from([("a.io/tier".into(), "web".into()), ("empty".into(), String::new())]);
        let matches = |text: &str| text.parse::<LabelSelector>().unwrap().matches(&labels);
        for text in ["a.io/tier=web", "a.io/tier == web", "b!=c", "empty=", "!b", "a.io/tier in (db, web), empty"] {
            assert!(matches(text), "{text}");
        }
        for text in ["a.io/tier=we", "a.io/tier!=web", "b", "!empty", "a.io/tier notin (db,web)", "empty,b"] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in ["", "a=b,", "=b", "a: b", "a=b c", "a=*", "a in (b", "a of (b)", "a/b/c", "!"] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
