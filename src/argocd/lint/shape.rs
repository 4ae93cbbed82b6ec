//! Decodes YAML into a Go type's shape, as lax as sigs.k8s.io/yaml and no laxer.

use super::report::{Failure, Report, choose, quote};
use crate::yaml::{self, Cause, Entry, Kind, Node};

/// Null fits every shape, as it does in Go.
pub enum Shape {
    /// A string, or a number or boolean, which is turned into one.
    Text,
    /// A string where the decoder does not know that one is due, and so turns nothing into it.
    OnlyText,
    Flag,
    List(&'static Shape),
    Record(&'static [(&'static str, Shape)]),
    Map(&'static Shape),
    Any,
}

pub const TEXTS: Shape = Shape::List(&Shape::Text);

/// The tree of `text`, if Argo CD can read it. All that keeps it from doing so is reported as `failure`.
pub fn decode(text: &str, shape: &Shape, failure: Failure, report: &mut Report) -> Option<Node> {
    let first = yaml::parse_first(text);
    match &first.rest {
        Ok(None) => {}
        Ok(Some(line)) => report.warn(
            Some(*line),
            "text follows the end of the first YAML document",
            "Argo CD ignores it",
            "indent it like the lines above, and remove any ---",
        ),
        Err(yaml::Error { line, cause: Cause::Invalid(cause) }) => {
            report.fail(failure, Some(*line), format!("invalid YAML: {cause}"), "mend the YAML on or above this line");
            return None;
        }
        // The part that was read can still be of the wrong shape.
        Err(error) => report.unchecked(Some(error.line), &error.cause),
    }
    let mut decoder = Decoder { failure, report, fits: true };
    decoder.visit(&first.root, shape, "the value");
    (decoder.fits && first.rest.is_ok()).then_some(first.root)
}

/// The value that Go puts in the field `name`. Of several spellings it takes the last in sorted order.
pub fn field<'a>(record: &'a Node, name: &str) -> Option<&'a Node> {
    let spellings = record.entries().iter().filter(|entry| names_field(&entry.key, name));
    spellings.max_by_key(|entry| &entry.key).map(|entry| &entry.value).filter(|value| value.kind != Kind::Null)
}

pub fn items<'a>(record: &'a Node, name: &str) -> &'a [Node] {
    field(record, name).map_or(&[], Node::items)
}

/// Go folds case by Unicode's rules, under which two more letters match ASCII ones.
fn names_field(key: &str, name: &str) -> bool {
    let fold = |c: char| match c {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        _ => c.to_ascii_lowercase(),
    };
    key.chars().map(fold).eq(name.chars().map(fold))
}

struct Decoder<'a> {
    failure: Failure,
    report: &'a mut Report,
    fits: bool,
}

impl Decoder<'_> {
    /// `place` names the node in messages. It is made of the shape's field names, never of the value's text.
    fn visit(&mut self, node: &Node, shape: &Shape, place: &str) {
        match (shape, &node.kind) {
            (_, Kind::Null)
            | (Shape::Text, Kind::Bool(_) | Kind::Integer(_) | Kind::Float(_))
            | (Shape::Text | Shape::OnlyText, Kind::Text { .. })
            | (Shape::Flag, Kind::Bool(_)) => {}
            (Shape::List(item), Kind::List(items)) => {
                let place = format!("an item of {place}");
                for node in items.iter() {
                    self.visit(node, item, &place);
                }
            }
            (Shape::Map(value), Kind::Map(entries)) => {
                for entry in entries.iter() {
                    self.visit(&entry.value, value, "an entry");
                }
            }
            (Shape::Record(fields), Kind::Map(entries)) => {
                for entry in entries.iter() {
                    self.visit_field(entry, fields);
                }
            }
            (Shape::Any, _) => self.visit_any(node),
            (_, found) => {
                let cause = format!("{place} must be {}, but is {}", shape.name(), found.name());
                self.refuse(node, &cause, &shape.fix(found));
            }
        }
    }

    fn visit_field(&mut self, entry: &Entry, fields: &[(&str, Shape)]) {
        let Some((name, shape)) = fields.iter().find(|(name, _)| names_field(&entry.key, name)) else {
            let names: Vec<&str> = fields.iter().map(|(name, _)| *name).collect();
            let cause = format!("unknown field {}", quote(&entry.key));
            self.report.warn(Some(entry.line), cause, "Argo CD ignores it", choose(&entry.key, &names));
            return self.visit_any(&entry.value);
        };
        if entry.replaces.is_some() {
            let fix = "join the two, or start a new list item with a dash";
            self.report.warn(Some(entry.line), format!("{name} is given twice"), "Argo CD uses only the last", fix);
        }
        self.visit(&entry.value, shape, name);
    }

    /// Even what is then dropped has to pass through JSON.
    fn visit_any(&mut self, node: &Node) {
        if matches!(node.kind, Kind::Float(float) if !float.is_finite()) {
            self.refuse(node, "infinity and NaN cannot be read here", "put the value in quotes");
        }
        for child in node.items().iter().chain(node.entries().iter().map(|entry| &entry.value)) {
            self.visit_any(child);
        }
    }

    fn refuse(&mut self, node: &Node, cause: &str, fix: &str) {
        self.fits = false;
        self.report.fail(self.failure, Some(node.line), cause, fix);
    }
}

impl Shape {
    fn name(&self) -> &'static str {
        match self {
            Self::Text | Self::OnlyText => "a string",
            Self::Flag => "a boolean",
            Self::List(_) => "a list",
            Self::Record(_) | Self::Map(_) | Self::Any => "a mapping",
        }
    }

    fn fix(&self, found: &Kind) -> String {
        match (self, found) {
            (Self::Text | Self::OnlyText, _) => "put it in quotes, or in a | block".to_owned(),
            (Self::Flag, _) => "write true or false, without quotes".to_owned(),
            (Self::List(_), _) => "start each item with a dash and a space".to_owned(),
            (Self::Record(fields), _) => {
                let names: Vec<&str> = fields.iter().map(|(name, _)| *name).collect();
                format!("write \"name: value\" lines, with the names {}", names.join(", "))
            }
            (_, Kind::List(_)) => "write \"name: value\" lines, without dashes".to_owned(),
            _ => "write \"name: value\" lines".to_owned(),
        }
    }
}
