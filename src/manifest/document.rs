//! Cuts a text into documents, each with the text that it came from.
//!
//! Like kubectl it cuts at `---` first, so YAML and JSON can share a stream.

use serde_json::Value;

use super::Error;
use crate::yaml::{self, Budget, Cause, Kind, Node};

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
    fn new(file: &str, offset: usize, text: &str, root: Node, is_json: bool) -> Result<Self, yaml::Error> {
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

/// Even an empty document takes memory.
const MAX_DOCUMENTS: usize = 200_000;

/// What lies between two separators.
struct Section<'a> {
    separator: &'a str,
    text: &'a str,
    /// How many lines come before `text`.
    offset: usize,
}

pub fn split_documents(file: &str, text: &str, budget: &mut Budget) -> Result<Vec<Document>, Error> {
    // kubectl would not find the `---` lines of such a file either.
    if !text.contains('\n') && text.trim_end().contains('\r') {
        let cause = "lines end in a carriage return alone; save the file with LF or CRLF line endings".to_owned();
        return Err(Error::Invalid { file: file.to_owned(), line: 1, cause });
    }
    let mut documents = Vec::new();
    for section in sections(text) {
        let first = documents.len();
        section.read(file, budget, &mut documents).map_err(|error| Error::Invalid {
            file: file.to_owned(),
            line: section.offset + error.line,
            cause: error.cause.to_string(),
        })?;
        if let Some(document) = documents.get_mut(first) {
            section.separator.clone_into(&mut document.separator);
        }
    }
    Ok(documents)
}

fn sections(mut rest: &str) -> impl Iterator<Item = Section<'_>> {
    let mut lines_before = 0;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (separator, body) = rest.split_at(separator_length(rest));
        // What follows `--- ` on the same line cannot start another document.
        let starts_mid_line = !separator.is_empty() && !separator.ends_with('\n');
        let lines = body.split_inclusive('\n').enumerate();
        let own_lines = lines.take_while(|&(index, line)| (starts_mid_line && index == 0) || !is_separator(line));
        let (text, after) = body.split_at(own_lines.map(|(_, line)| line.len()).sum());
        let offset = lines_before + separator.matches('\n').count();
        lines_before = offset + text.matches('\n').count();
        rest = after;
        Some(Section { separator, text, offset })
    })
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(|c| " \t\r\n#".contains(c)))
}

fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|c| c == '#')
}

/// The length of the `---` line that `text` starts with, or of the dashes alone if content follows them.
fn separator_length(text: &str) -> usize {
    match text.split_inclusive('\n').next().filter(|line| is_separator(line)) {
        Some(line) if is_blank(&line[3..]) => line.len(),
        Some(_) => "--- ".len(),
        None => 0,
    }
}

impl Section<'_> {
    fn read(&self, file: &str, budget: &mut Budget, documents: &mut Vec<Document>) -> Result<(), yaml::Error> {
        let Some(inside) = self.text.trim_start().strip_prefix('{') else {
            return push(documents, self.read_yaml(file, budget)?);
        };
        let before = documents.len();
        let Err(json_error) = self.read_json(file, budget, documents) else { return Ok(()) };
        documents.truncate(before);
        // A brace also opens a YAML mapping. If it is neither, the first key tells which was meant.
        match self.read_yaml(file, budget) {
            Ok(document) => push(documents, document),
            Err(_) if inside.trim_start().starts_with('"') => Err(json_error),
            Err(yaml_error) => Err(yaml_error),
        }
    }

    fn read_yaml(&self, file: &str, budget: &mut Budget) -> Result<Document, yaml::Error> {
        // `cat` leaves the byte order mark of each file in place. Here it would become part of a key.
        if let Some(index) = self.text.lines().skip(1).position(|line| line.starts_with('\u{feff}')) {
            let cause = "the line starts with a byte order mark; remove it, or pass the files one by one";
            return Err(yaml::Error { line: index + 2, cause: Cause::Invalid(cause.to_owned()) });
        }
        // A `%YAML` line belongs to the document after it, and changes nothing for go-yaml.
        let says_nothing = |line: &str| is_blank(line) || line.starts_with("%YAML") || line == "...";
        let is_empty = self.text.split(['\n', '\r']).all(says_nothing);
        let root = yaml::parse_within(if is_empty { "" } else { self.text }, budget)?;
        Document::new(file, self.offset, self.text, root, false)
    }

    /// Reads one object after another, as `jq` prints them.
    fn read_json(&self, file: &str, budget: &mut Budget, documents: &mut Vec<Document>) -> Result<(), yaml::Error> {
        let (mut rest, mut lines_before) = (self.text, 0);
        while !rest.is_empty() {
            let shift = |error: yaml::Error| yaml::Error { line: lines_before + error.line, ..error };
            let (root, length) = yaml::parse_json(rest, budget).map_err(shift)?;
            let after = rest[length..].trim_start();
            let text = &rest[..rest.len() - after.len()];
            let document = Document::new(file, self.offset + lines_before, text, root, true);
            document.and_then(|document| push(documents, document)).map_err(shift)?;
            lines_before += text.matches('\n').count();
            rest = after;
        }
        Ok(())
    }
}

fn push(documents: &mut Vec<Document>, document: Document) -> Result<(), yaml::Error> {
    if documents.len() == MAX_DOCUMENTS {
        let cause = Cause::Invalid(format!("more than {MAX_DOCUMENTS} documents; pass fewer at a time"));
        return Err(yaml::Error { line: 1, cause });
    }
    documents.push(document);
    Ok(())
}
