//! Decodes YAML into a Go type's shape, as lax as sigs.k8s.io/yaml and no laxer.

use super::report::{Consequence, KeyReport, choose, quote};
use crate::yaml::{self, Cause, Entry, FirstDocument, Kind, Node};

/// The Go type that Argo CD decodes a value into. Null fits every shape, as it does in Go.
pub enum GoType {
    /// A string, or a number or boolean, which is turned into one.
    Text,
    /// A string, in a place where Argo CD does not turn numbers and booleans into one.
    OnlyText,
    Flag,
    List(&'static GoType),
    Record(&'static [(&'static str, GoType)]),
    /// A record that holds secrets. A slip can make one part of a field's name, so unknown names are not quoted.
    Confidential(&'static [(&'static str, GoType)]),
    Map(&'static GoType),
    Any,
}

pub const TEXTS: GoType = GoType::List(&GoType::Text);

const WHOLE_VALUE: &str = "the value";
const ITEM_OF_THE_VALUE: &str = "an item of the value";

/// The tree of `text`, if Argo CD can read it. Whatever keeps it from doing so is reported as `failure`.
pub fn decode(text: &str, shape: &GoType, failure: Consequence, report: &mut KeyReport) -> Option<Node> {
    let document = yaml::parse_first(text);
    if !check_syntax(&document, failure, report) {
        return None;
    }
    let fits = Decoder::check(&document.root, shape, WHOLE_VALUE, failure, report);
    (fits && document.rest.is_ok()).then_some(document.root)
}

/// Whether a tree that was read from JSON fits the shape. Each place that does not is reported as `failure`.
pub fn fits_as_json(root: &Node, shape: &GoType, failure: Consequence, report: &mut KeyReport) -> bool {
    let mut decoder = Decoder { failure, report, fits: true, is_json: true };
    decoder.visit(root, shape, WHOLE_VALUE);
    decoder.fits
}

/// Reads `text` as a list of `shape`, and applies `rule` to each item if Argo CD can read the list.
///
/// It holds one item at a time, since the tree of a long list takes eight times the memory of its text.
pub fn check_items(
    text: &str,
    shape: &'static GoType,
    failure: Consequence,
    report: &mut KeyReport,
    rule: &dyn Fn(&Node, &mut KeyReport),
) {
    // Only the end of the text tells which of these findings count.
    struct Drafts {
        of_shapes: KeyReport,
        of_rule: KeyReport,
        all_fit: bool,
    }
    let start = || Drafts { of_shapes: report.draft(), of_rule: report.draft(), all_fit: true };
    let (document, drafts) = yaml::fold_items(text, start, |drafts, item| {
        drafts.all_fit &= Decoder::check(item, shape, ITEM_OF_THE_VALUE, failure, &mut drafts.of_shapes);
        rule(item, &mut drafts.of_rule);
    });
    if !check_syntax(&document, failure, report) {
        return;
    }
    report.accept(drafts.of_shapes);
    let is_a_list = Decoder::check(&document.root, &GoType::List(shape), WHOLE_VALUE, failure, report);
    if is_a_list && drafts.all_fit && document.rest.is_ok() {
        report.accept(drafts.of_rule);
    }
}

/// Reports what is wrong with the YAML itself. Returns false if Argo CD is sure to refuse it.
fn check_syntax(document: &FirstDocument, failure: Consequence, report: &mut KeyReport) -> bool {
    match &document.rest {
        Ok(None) => {}
        Ok(Some(line)) => report.warn(
            Some(*line),
            "text follows the end of the first YAML document",
            "Argo CD ignores it",
            "indent it like the lines above, and remove any ---",
        ),
        Err(yaml::Error { line, cause: Cause::Invalid(cause) }) => {
            report.fail(failure, Some(*line), format!("invalid YAML: {cause}"), "fix the YAML on or above this line");
            return false;
        }
        // The part that was read can still be of the wrong shape.
        Err(error) => report.unchecked(Some(error.line), &error.cause),
    }
    true
}

/// The value that Go puts in the field `name`. Of several spellings it takes the last in sorted order.
pub fn field<'a>(record: &'a Node, name: &str) -> Option<&'a Node> {
    let spellings = record.entries().iter().filter(|entry| names_field(&entry.key, name));
    spellings.max_by_key(|entry| &entry.key).map(|entry| &entry.value).filter(|value| value.kind != Kind::Null)
}

/// The string in the field `name`. It is empty if there is none, as in Go.
pub fn text<'a>(record: &'a Node, name: &str) -> &'a str {
    field(record, name).and_then(Node::as_str).unwrap_or_default()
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
    failure: Consequence,
    report: &'a mut KeyReport,
    fits: bool,
    /// Decides the wording of a fix.
    is_json: bool,
}

impl Decoder<'_> {
    /// Reports each place where `node` does not fit `shape`. Returns whether it fits.
    fn check(node: &Node, shape: &GoType, place: &str, failure: Consequence, report: &mut KeyReport) -> bool {
        let mut decoder = Decoder { failure, report, fits: true, is_json: false };
        decoder.visit(node, shape, place);
        decoder.fits
    }

    /// `place` names the node in messages. It is made of the shape's field names, never of the value's text.
    fn visit(&mut self, node: &Node, shape: &GoType, place: &str) {
        match (shape, &node.kind) {
            (_, Kind::Null)
            | (GoType::Text, Kind::Bool(_) | Kind::Integer(_) | Kind::Float(_))
            | (GoType::Text | GoType::OnlyText, Kind::Text { .. })
            | (GoType::Flag, Kind::Bool(_)) => {}
            (GoType::List(item), Kind::List(items)) => {
                let place = format!("an item of {place}");
                for node in items.iter() {
                    self.visit(node, item, &place);
                }
            }
            (GoType::Map(value), Kind::Map(entries)) => {
                for entry in entries.iter() {
                    self.visit(&entry.value, value, "an entry");
                }
            }
            (GoType::Record(fields) | GoType::Confidential(fields), Kind::Map(entries)) => {
                for entry in entries.iter() {
                    self.visit_field(entry, fields, matches!(shape, GoType::Confidential(_)));
                }
            }
            (GoType::Any, _) => self.visit_any(node),
            (_, found) => {
                let cause = format!("{place} must be {}, but is {}", shape.name(), found.name());
                let fix = if self.is_json { format!("write it as {}", shape.name()) } else { shape.fix(found) };
                self.refuse(node, &cause, &fix);
            }
        }
    }

    fn visit_field(&mut self, entry: &Entry, fields: &[(&str, GoType)], is_confidential: bool) {
        let Some((name, shape)) = fields.iter().find(|(name, _)| names_field(&entry.key, name)) else {
            let names: Vec<&str> = fields.iter().map(|(name, _)| *name).collect();
            let cause = if is_confidential {
                "unknown field".to_owned()
            } else {
                format!("unknown field {}", quote(&entry.key))
            };
            self.report.warn(Some(entry.line), cause, "Argo CD ignores it", choose(&entry.key, &names));
            return self.visit_any(&entry.value);
        };
        if entry.replaces.is_some() {
            let fix = if self.is_json { "join the two" } else { "join the two, or start a new list item with a dash" };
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

impl GoType {
    fn name(&self) -> &'static str {
        match self {
            Self::Text | Self::OnlyText => "a string",
            Self::Flag => "a boolean",
            Self::List(_) => "a list",
            Self::Record(_) | Self::Confidential(_) | Self::Map(_) | Self::Any => "a mapping",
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
