//! The tree: values with their lines.

use std::sync::Arc;

use serde_json::{Number, Value};

use super::error::Error;

/// A value and the line that it starts on. Cloning is cheap, so an alias shares its anchor's content.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Counted from 1.
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Null,
    Bool(bool),
    Integer(Number),
    Float(f64),
    /// `literal` is true for a `|` block, whose lines are the file's own.
    Text {
        text: Arc<str>,
        literal: bool,
    },
    List(Arc<[Node]>),
    /// With `<<` merged in, and one entry for each key.
    Map(Arc<[Entry]>),
}

/// One key of a mapping, with its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: Arc<str>,
    /// The line of the key.
    pub line: usize,
    /// The line of an earlier entry with the same key, which this one replaced.
    pub replaces: Option<usize>,
    pub value: Node,
}

impl Kind {
    pub fn text(text: impl Into<Arc<str>>) -> Self {
        Self::Text { text: text.into(), literal: false }
    }

    /// For messages, as in "expected a list, found a number".
    pub fn name(&self) -> &'static str {
        match self {
            Self::Null => "nothing",
            Self::Bool(_) => "a boolean",
            Self::Integer(_) | Self::Float(_) => "a number",
            Self::Text { .. } => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "a mapping",
        }
    }
}

impl Node {
    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            Kind::Text { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Empty for anything but a mapping.
    pub fn entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    /// Empty for anything but a list.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => &[],
        }
    }

    /// The node at `path`, whose steps are keys or decimal indexes.
    pub fn get(&self, path: &[&str]) -> Option<&Node> {
        path.iter().try_fold(self, |node, step| node.child(step).map(|(_, child)| child))
    }

    /// The line of the key or item at `path`, or of its nearest ancestor that exists.
    pub fn line_of(&self, path: &[&str]) -> usize {
        let mut found = (self.line, self);
        for step in path {
            let Some(child) = found.1.child(step) else { break };
            found = child;
        }
        found.0
    }

    /// The line that holds line `inner` of this string. Only a literal block keeps its lines apart.
    pub fn line_inside(&self, inner: usize) -> Option<usize> {
        match &self.kind {
            Kind::Text { text, literal: true } => Some(self.line + inner.min(text.lines().count())),
            _ => None,
        }
    }

    fn child(&self, step: &str) -> Option<(usize, &Node)> {
        if let Kind::List(items) = &self.kind {
            return items.get(step.parse::<usize>().ok()?).map(|item| (item.line, item));
        }
        self.entries().iter().find(|entry| &*entry.key == step).map(|entry| (entry.line, &entry.value))
    }

    /// What kubectl would send. The limits of parsing bound the recursion and the size.
    pub fn to_json(&self) -> Result<Value, Error> {
        Ok(match &self.kind {
            Kind::Null => Value::Null,
            Kind::Bool(value) => Value::Bool(*value),
            Kind::Integer(number) => Value::Number(number.clone()),
            Kind::Float(float) => Value::Number(json_number(*float).ok_or_else(|| {
                Error::invalid(self.line, "JSON has no infinity and no NaN; quote the value if it is a string")
            })?),
            Kind::Text { text, .. } => Value::String(text.to_string()),
            Kind::List(items) => Value::Array(items.iter().map(Self::to_json).collect::<Result<_, _>>()?),
            Kind::Map(entries) => {
                let pairs = entries.iter().map(|entry| Ok((entry.key.to_string(), entry.value.to_json()?)));
                Value::Object(pairs.collect::<Result<_, _>>()?)
            }
        })
    }
}

/// Go writes a whole float with no point, so `replicas: 1e1` arrives as an integer.
fn json_number(float: f64) -> Option<Number> {
    float.to_string().parse::<i64>().map(Number::from).ok().or_else(|| Number::from_f64(float))
}
