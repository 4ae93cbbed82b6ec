//! Reads manifests in every form that people pipe in, for `inject`, `check` and `plan`.

mod fields;
mod input;
mod split;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde_json::Value;

use crate::yaml::{self, Budget, Kind, Node};

/// Never quotes the input, which may hold a Secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: cannot read it: {source}")]
    Read { file: String, source: std::io::Error },
    #[error("{file}: is a directory; name the files in it")]
    Directory { file: String },
    #[error("{file}: more than {} MiB of manifests; pass fewer at a time", input::MAX_MIB)]
    TooLarge { file: String },
    #[error("{file}:{line}: {cause}")]
    Invalid { file: String, line: usize, cause: String },
}

/// One YAML document or JSON object. `separator` and `text` of all documents add up to the input, less any BOM.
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
    root: Node,
    /// How many lines of the file come before `text`.
    offset: usize,
}

/// A document, or an item of a `List`.
#[derive(Clone, Debug)]
pub struct Object<'a> {
    pub document: &'a Document,
    pub value: &'a Value,
    /// Its place in the document's value, for `Value::pointer_mut`: empty, or such as `/items/3`.
    pub pointer: String,
    /// Its own or, in a typed list, the one that the list implies. Empty if there is neither.
    pub kind: &'a str,
    pub node: &'a Node,
}

/// Reads the files in order. `-`, or no file at all, is standard input.
pub fn read<P: AsRef<Path>>(paths: &[P]) -> Result<Vec<Document>, Error> {
    let mut paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
    if paths.is_empty() {
        paths.push(Path::new("-"));
    }
    let (mut room, mut budget) = (input::MAX_MIB << 20, Budget::default());
    let mut documents = Vec::new();
    for path in paths {
        let (file, bytes) = input::read(path, room)?;
        room -= bytes.len() as u64;
        documents.extend(split::documents(&file, &input::decode(&file, bytes)?, &mut budget)?);
    }
    Ok(documents)
}

/// Reads manifests that are already in memory. `file` names them in errors.
pub fn parse(file: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Document>, Error> {
    split::documents(file, &input::decode(file, bytes.as_ref().to_vec())?, &mut Budget::default())
}

/// Every object in order, with lists flattened and empty documents left out.
pub fn objects(documents: &[Document]) -> impl Iterator<Item = Object<'_>> {
    documents.iter().flat_map(Document::objects)
}

impl Document {
    pub fn objects(&self) -> Vec<Object<'_>> {
        let mut found = Vec::new();
        Object { document: self, value: &self.value, pointer: String::new(), kind: "", node: &self.root }
            .flatten(&mut found);
        found
    }

    /// The line in the file of a line that one of this document's nodes gives.
    pub fn file_line(&self, line: usize) -> usize {
        self.offset + line
    }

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
}

impl<'a> Object<'a> {
    pub fn name(&self) -> Option<&'a str> {
        self.value["metadata"]["name"].as_str()
    }

    pub fn namespace(&self) -> Option<&'a str> {
        self.value["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    /// The file's line for `path`, or for its nearest ancestor that exists. Steps are keys or decimal indexes.
    pub fn line(&self, path: &[&str]) -> usize {
        self.document.file_line(self.node.line_of(path))
    }

    /// The file's line for line `inner` of the string at `path`: exact in a `|` block, else the line of the key.
    pub fn line_inside(&self, path: &[&str], inner: usize) -> usize {
        let exact = self.node.get(path).and_then(|node| node.line_inside(inner));
        exact.map_or_else(|| self.line(path), |line| self.document.file_line(line))
    }

    /// An error about what is at `path`.
    pub fn error(&self, path: &[&str], cause: impl Into<String>) -> Error {
        Error::Invalid { file: self.document.file.clone(), line: self.line(path), cause: cause.into() }
    }

    fn flatten(mut self, found: &mut Vec<Self>) {
        self.kind = self.value["kind"].as_str().unwrap_or(self.kind);
        match (self.kind.strip_suffix("List"), self.value["items"].as_array(), self.node.get(&["items"])) {
            (Some(kind), Some(values), Some(nodes)) => {
                for (index, (value, node)) in values.iter().zip(nodes.items()).enumerate() {
                    let pointer = format!("{}/items/{index}", self.pointer);
                    Self { document: self.document, value, pointer, kind, node }.flatten(found);
                }
            }
            _ if self.value.is_object() => found.push(self),
            _ => {}
        }
    }
}
