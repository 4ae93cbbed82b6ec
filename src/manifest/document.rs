//! One document of a file, with the text that it came from.

use serde_json::Value;

use crate::yaml::{self, Kind, Node};

/// One YAML document or JSON object. `separator` and `text` of all documents add up to the input, less its BOM.
#[derive(Clone, Debug)]
pub struct Document {
    /// As it was named, or `<stdin>`.
    pub file: String,
    /// The `---` line before it as written, with its line break. Empty if there was none.
    pub separator: String,
    /// As written, with its comments and line endings. It may lack a final line break.
    pub text: String,
    pub is_json: bool,
    /// A mapping, or null for a document that is empty or all comments.
    pub value: Value,
    pub(super) root: Node,
    /// How many lines of the file come before `text`.
    offset: usize,
}

impl Document {
    pub(super) fn new(file: &str, offset: usize, text: &str, root: Node, is_json: bool) -> Result<Self, yaml::Error> {
        if !matches!(root.kind, Kind::Map(_) | Kind::Null) {
            let cause = format!("expected a Kubernetes object with apiVersion and kind, found {}", root.kind.name());
            return Err(yaml::Error { line: root.line, cause: yaml::Cause::Invalid(cause) });
        }
        let value = root.to_json()?;
        Ok(Self {
            file: file.to_owned(),
            separator: String::new(),
            text: text.to_owned(),
            is_json,
            value,
            root,
            offset,
        })
    }

    /// Turns a node's line, which counts from the start of this document, into a line of the file.
    pub fn file_line(&self, line: usize) -> usize {
        self.offset + line
    }
}
