//! Writes the stream again. A document that did not change keeps its text.

use serde_json::Value;

use super::{function, options::InjectFormat};
use crate::{
    manifest::{Document, ManifestObject},
    yaml,
};

const SEPARATOR: &str = "---\n";

/// What happens to one object of the input.
#[derive(Default)]
pub struct ObjectEdit {
    pub before: Vec<Value>,
    pub replacement: Option<Value>,
    pub dropped: bool,
}

/// `edits` has one entry for each of the documents' objects, in order. With no `format`, it follows the input's.
pub fn write(documents: &[Document], edits: Vec<ObjectEdit>, format: Option<InjectFormat>) -> String {
    let is_json = match format {
        Some(format) => format == InjectFormat::Json,
        None => documents.iter().all(|document| document.is_json && document.separator.is_empty()),
    };
    let mut stream = Stream { text: String::new(), is_json, start_is_bare: false };
    let mut edits = edits.into_iter();
    for (index, document) in documents.iter().enumerate() {
        let (before, value) = apply(document, &mut edits);
        stream.start_is_bare |= index == 0 && document.separator.is_empty();
        for value in &before {
            stream.push(SEPARATOR, &render(value, is_json));
        }
        let is_converted = format.is_some() && (is_json || document.is_json);
        match value {
            Some(Value::Null) if is_converted => {}
            Some(value) if is_converted => stream.push(SEPARATOR, &render(&value, is_json)),
            Some(value) if value == document.value => stream.push(&document.separator, &document.text),
            Some(value) => {
                let text = format!("{}{}", leading_comments(&document.text), render(&value, document.is_json));
                stream.push(if document.separator.ends_with('\n') { &document.separator } else { SEPARATOR }, &text);
            }
            None => {}
        }
    }
    stream.text
}

/// Returns the new documents that go before this one, and its new value. That is `None` if it is dropped.
/// It takes one of the `edits` for each object in the document.
pub fn apply(document: &Document, edits: impl Iterator<Item = ObjectEdit>) -> (Vec<Value>, Option<Value>) {
    let edits: Vec<(String, ObjectEdit)> =
        ManifestObject::all_in(document).into_iter().map(|object| object.pointer).zip(edits).collect();
    let (mut before, mut value) = (Vec::new(), document.value.clone());
    // Work from the end, so that adding or dropping a list item does not move those that are still to come.
    for (pointer, edit) in edits.into_iter().rev() {
        if let (Some(old), Some(new)) = (value.pointer_mut(&pointer), edit.replacement) {
            *old = new;
        }
        let mut outside = edit.before;
        if let Some((list, index)) = pointer.rsplit_once("/items/")
            && let (Some(list), Ok(index)) = (value.pointer_mut(list), index.parse::<usize>())
        {
            // A typed list, such as a DeploymentList, cannot hold the new objects. They go before it.
            let holds_any_kind = list["kind"] == "List" || list["kind"] == function::KIND;
            let inside = if holds_any_kind { std::mem::take(&mut outside) } else { Vec::new() };
            if let Some(items) = list.get_mut("items").and_then(Value::as_array_mut) {
                items.splice(index..index + usize::from(edit.dropped), inside);
            }
        } else if edit.dropped {
            return (outside, None);
        }
        before.push(outside);
    }
    (before.into_iter().rev().flatten().collect(), Some(value))
}

fn render(value: &Value, as_json: bool) -> String {
    if as_json { format!("{value:#}\n") } else { yaml::emit(value) }
}

/// The comments at the top of a document, such as a licence or Helm's `# Source:` line.
fn leading_comments(text: &str) -> String {
    let is_blank_or_comment = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    text.lines().take_while(is_blank_or_comment).flat_map(|line| [line, "\n"]).collect()
}

struct Stream {
    text: String,
    /// JSON objects follow each other with nothing between.
    is_json: bool,
    /// Whether the input had no `---` before its first document.
    start_is_bare: bool,
}

impl Stream {
    fn push(&mut self, separator: &str, text: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        // kubectl takes a stream that opens with a brace for JSON throughout.
        let may_be_bare = self.text.is_empty() && self.start_is_bare && !text.trim_start().starts_with('{');
        let has_comment = !separator.is_empty() && separator != SEPARATOR;
        let needs_separator = !may_be_bare || has_comment;
        if needs_separator && !self.is_json {
            self.text.push_str(if separator.is_empty() { SEPARATOR } else { separator });
        }
        self.text.push_str(text);
    }
}
