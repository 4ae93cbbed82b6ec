//! Writes the stream again. A document that did not change keeps its text.

use serde_json::Value;

use crate::{
    manifest::{Document, Object},
    yaml,
};

const SEPARATOR: &str = "---\n";

/// What happens to one object of the input.
#[derive(Default)]
pub struct Edit {
    pub before: Vec<Value>,
    pub replacement: Option<Value>,
    pub dropped: bool,
}

/// `edits` has one entry for each of the documents' objects, in order.
pub fn write(documents: &[Document], edits: Vec<Edit>) -> String {
    let is_json = documents.iter().all(|document| document.is_json && document.separator.is_empty());
    let mut stream = Stream { text: String::new(), is_json, start_is_bare: false };
    let mut edits = edits.into_iter();
    for (index, document) in documents.iter().enumerate() {
        let pointers = Object::all_in(document).into_iter().map(|object| object.pointer);
        let (before, value) = apply(document, pointers.zip(edits.by_ref()).collect());
        stream.start_is_bare |= index == 0 && document.separator.is_empty();
        for value in &before {
            stream.push(SEPARATOR, &render(value, is_json));
        }
        match value {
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

/// The new documents that go before this one, and what becomes of it.
fn apply(document: &Document, edits: Vec<(String, Edit)>) -> (Vec<Value>, Option<Value>) {
    let (mut before, mut value) = (Vec::new(), document.value.clone());
    // From the end, so that the pointers of a list's other items stay right.
    for (pointer, edit) in edits.into_iter().rev() {
        if let (Some(old), Some(new)) = (value.pointer_mut(&pointer), edit.replacement) {
            *old = new;
        }
        let mut outside = edit.before;
        if let Some((list, index)) = pointer.rsplit_once("/items/")
            && let (Some(list), Ok(index)) = (value.pointer_mut(list), index.parse::<usize>())
        {
            // A DeploymentList cannot hold a Role.
            let inside = if list["kind"] == "List" { std::mem::take(&mut outside) } else { Vec::new() };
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

/// Such as a licence, or Helm's `# Source:` line.
fn leading_comments(text: &str) -> String {
    let is_comment = |line: &&str| line.trim_start().chars().next().is_none_or(|first| first == '#');
    text.lines().take_while(is_comment).flat_map(|line| [line, "\n"]).collect()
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
        if !(self.is_json || (may_be_bare && (separator.is_empty() || separator == SEPARATOR))) {
            self.text.push_str(if separator.is_empty() { SEPARATOR } else { separator });
        }
        self.text.push_str(text);
    }
}
