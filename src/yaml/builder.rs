//! Assembles a tree from the pieces that a parser finds, within the limits and without recursion.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::error::{Cause, Error, MAX_DEPTH};
use super::limits::{Budget, Size};
use super::node::{Entry, Kind, Node};
use super::scalar::key_text;

const SHARED_TEXTS: usize = 256;
const SHARED_TEXT_BYTES: usize = 32;

/// A list or mapping whose end is yet to come.
struct Open {
    line: usize,
    anchor: Option<String>,
    size: Size,
    content: Content,
}

enum Content {
    List(Vec<Node>),
    Map(Map),
}

#[derive(Default)]
struct Map {
    entries: Vec<Entry>,
    /// Each key's place in `entries`, and whether a merge put it there.
    places: HashMap<Arc<str>, (usize, bool)>,
    /// The key whose value comes next.
    pending: Option<Key>,
}

enum Key {
    Named(Arc<str>, usize),
    Merge,
}

/// The tree of one document, while it is being read.
pub struct Builder<'a> {
    budget: &'a mut Budget,
    /// Outermost first.
    open: Vec<Open>,
    anchors: HashMap<String, (Node, Size)>,
    /// Recent short strings. Field names repeat, and their copies would take a quarter of the tree.
    texts: HashSet<Arc<str>>,
    root: Option<Node>,
}

impl<'a> Builder<'a> {
    pub fn new(budget: &'a mut Budget) -> Self {
        budget.start_document();
        Self { budget, open: Vec::new(), anchors: HashMap::new(), texts: HashSet::new(), root: None }
    }

    /// If the document is a list, takes the item that was last completed out of it.
    pub fn take_item(&mut self) -> Option<Node> {
        match &mut self.open.first_mut()?.content {
            Content::List(items) => items.pop(),
            Content::Map(_) => None,
        }
    }

    /// After an error, this is the part of the tree that came before it.
    pub fn finish(mut self) -> Node {
        while !self.open.is_empty() {
            self.close().ok();
        }
        self.root.unwrap_or(Node { line: 1, kind: Kind::Null })
    }

    pub fn scalar(&mut self, mut node: Node, anchor: Option<String>) -> Result<(), Error> {
        if let Kind::Text { text, .. } = &mut node.kind {
            self.share(text);
        }
        let size = Size::of_scalar(node.as_str().map_or(0, str::len));
        self.spend(size, node.line)?;
        self.attach(node, size, anchor)
    }

    /// Swaps a short string for an equal one that the tree holds already.
    fn share(&mut self, text: &mut Arc<str>) {
        if text.len() > SHARED_TEXT_BYTES {
            return;
        }
        if let Some(known) = self.texts.get(text) {
            *text = Arc::clone(known);
            return;
        }
        if self.texts.len() == SHARED_TEXTS {
            self.texts.clear();
        }
        self.texts.insert(Arc::clone(text));
    }

    /// Takes a `<<` as a merge if a key comes next, and tells whether it did.
    pub fn merge_key(&mut self) -> bool {
        match self.open.last_mut() {
            Some(Open { content: Content::Map(Map { pending: pending @ None, .. }), .. }) => {
                *pending = Some(Key::Merge);
                true
            }
            _ => false,
        }
    }

    pub fn alias(&mut self, anchor: &str, line: usize) -> Result<(), Error> {
        let Some((node, size)) = self.anchors.get(anchor).cloned() else {
            return Err(Error::invalid(line, "an alias names no complete anchor; quote a value that starts with *"));
        };
        if !self.budget.allows_alias(size) {
            return Err(Error::invalid(line, "aliases make up too much of the document"));
        }
        self.spend(size, line)?;
        self.attach(node, size.aliased(), None)
    }

    pub fn open_list(&mut self, line: usize, anchor: Option<String>) -> Result<(), Error> {
        self.open(Content::List(Vec::new()), line, anchor)
    }

    pub fn open_map(&mut self, line: usize, anchor: Option<String>) -> Result<(), Error> {
        self.open(Content::Map(Map::default()), line, anchor)
    }

    fn open(&mut self, content: Content, line: usize, anchor: Option<String>) -> Result<(), Error> {
        let size = Size::EMPTY_COLLECTION;
        self.spend(size, line)?;
        if let Some(anchor) = &anchor {
            // From here on the name means this node, and a node cannot contain itself.
            self.anchors.remove(anchor);
        }
        self.open.push(Open { line, anchor, size, content });
        Ok(())
    }

    pub fn close(&mut self) -> Result<(), Error> {
        let Some(Open { line, anchor, size, content }) = self.open.pop() else { return Ok(()) };
        let kind = match content {
            Content::List(items) => Kind::List(items.into()),
            Content::Map(map) => Kind::Map(map.entries.into()),
        };
        // A node inside may have taken the name since, and the later one keeps it.
        let anchor = anchor.filter(|anchor| !self.anchors.contains_key(anchor));
        self.attach(Node { line, kind }, size, anchor)
    }

    fn spend(&mut self, size: Size, line: usize) -> Result<(), Error> {
        if self.open.len() + size.depth > MAX_DEPTH {
            return Err(Error { line, cause: Cause::TooDeep });
        }
        self.budget.spend(size).map_err(|cause| Error { line, cause })
    }

    fn attach(&mut self, node: Node, size: Size, anchor: Option<String>) -> Result<(), Error> {
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(node);
            return Ok(());
        };
        parent.size.add_child(size);
        match &mut parent.content {
            Content::List(items) => items.push(node),
            Content::Map(map) => map.take(node)?,
        }
        Ok(())
    }
}

impl Map {
    fn take(&mut self, node: Node) -> Result<(), Error> {
        match self.pending.take() {
            None => {
                let key = key_text(&node.kind).ok_or_else(|| unusable_key(&node))?;
                self.pending = Some(Key::Named(key, node.line));
            }
            Some(Key::Named(key, line)) => self.set(Entry { key, line, replaces: None, value: node }, false),
            Some(Key::Merge) => self.merge(&node)?,
        }
        Ok(())
    }

    /// Unlike the specification, go-yaml v2 lets a merge overwrite the keys above it.
    fn merge(&mut self, node: &Node) -> Result<(), Error> {
        let sources = if let Kind::List(items) = &node.kind { items } else { std::slice::from_ref(node) };
        for source in sources.iter().rev() {
            let Kind::Map(entries) = &source.kind else {
                return Err(Error::invalid(source.line, "<< takes a mapping or a list of mappings"));
            };
            for entry in entries.iter() {
                self.set(entry.clone(), true);
            }
        }
        Ok(())
    }

    fn set(&mut self, mut entry: Entry, merged: bool) {
        let (place, was_merged) = self.places.entry(entry.key.clone()).or_insert((self.entries.len(), merged));
        match self.entries.get_mut(*place) {
            Some(earlier) => {
                entry.replaces = (!*was_merged).then_some(earlier.line);
                *was_merged = merged;
                *earlier = entry;
            }
            None => self.entries.push(entry),
        }
    }
}

fn unusable_key(node: &Node) -> Error {
    let hint =
        if matches!(node.kind, Kind::Map(_)) { "render a {{ template }} first, or quote it" } else { "quote it" };
    Error::invalid(node.line, format!("found {} where a key should be; {hint}", node.kind.name()))
}
