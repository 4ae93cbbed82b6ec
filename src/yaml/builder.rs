//! Assembles a tree from the pieces that a parser finds, within the limits and without recursion.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::scalar::key_text;
use super::{Cause, Entry, Error, Kind, MAX_DEPTH, Node};

const MAX_DOCUMENT_NODES: usize = 1_000_000;
const MAX_INPUT_NODES: usize = 5_000_000;
const MAX_INPUT_MIB: usize = 128;
const SHARED_TEXTS: usize = 256;
const SHARED_TEXT_BYTES: usize = 32;

/// What the documents of one input have used so far, so that many small bombs are no way around the limits.
#[derive(Default)]
pub struct Budget {
    nodes: usize,
    bytes: usize,
    /// Whether to apply go-yaml's own limit on aliases as well.
    like_go_yaml: bool,
}

impl Budget {
    pub(super) fn like_go_yaml() -> Self {
        Self { like_go_yaml: true, ..Self::default() }
    }
}

/// The size of a node with its aliases expanded.
#[derive(Clone, Copy)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
    /// The aliases that were expanded on the way, which go-yaml counts as nodes.
    aliases: usize,
}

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
    pending: Option<Key>,
}

enum Key {
    Named(Arc<str>, usize),
    Merge,
}

pub struct Builder<'a> {
    budget: &'a mut Budget,
    nodes: usize,
    aliases: usize,
    aliased_nodes: usize,
    open: Vec<Open>,
    anchors: HashMap<String, (Node, Size)>,
    /// Recent short strings. A long list repeats its field names, which would take a quarter of its tree.
    texts: HashSet<Arc<str>>,
    root: Option<Node>,
}

impl<'a> Builder<'a> {
    pub fn new(budget: &'a mut Budget) -> Self {
        Self {
            budget,
            nodes: 0,
            aliases: 0,
            aliased_nodes: 0,
            open: Vec::new(),
            anchors: HashMap::new(),
            texts: HashSet::new(),
            root: None,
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
        let size = Size { nodes: 1, bytes: node.as_str().map_or(0, str::len), depth: 0, aliases: 0 };
        self.spend(size, node.line)?;
        self.attach(node, size, anchor)
    }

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

    /// Takes a `<<` as a merge, if a key is due.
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
        self.aliases += size.aliases + 1;
        self.aliased_nodes += size.nodes + size.aliases;
        if self.budget.like_go_yaml && is_excessive(self.aliased_nodes, self.nodes + self.aliases + size.nodes) {
            return Err(Error::invalid(line, "aliases make up too much of the document"));
        }
        self.spend(size, line)?;
        self.attach(node, Size { aliases: size.aliases + 1, ..size }, None)
    }

    pub fn open_list(&mut self, line: usize, anchor: Option<String>) -> Result<(), Error> {
        self.open(Content::List(Vec::new()), line, anchor)
    }

    pub fn open_map(&mut self, line: usize, anchor: Option<String>) -> Result<(), Error> {
        self.open(Content::Map(Map::default()), line, anchor)
    }

    fn open(&mut self, content: Content, line: usize, anchor: Option<String>) -> Result<(), Error> {
        let size = Size { nodes: 1, bytes: 0, depth: 1, aliases: 0 };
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
        self.nodes += size.nodes;
        self.budget.nodes += size.nodes;
        self.budget.bytes += size.bytes;
        let cause = if self.open.len() + size.depth > MAX_DEPTH {
            Cause::TooDeep
        } else if self.nodes > MAX_DOCUMENT_NODES {
            Cause::TooManyNodes(MAX_DOCUMENT_NODES)
        } else if self.budget.nodes > MAX_INPUT_NODES {
            Cause::TooManyNodes(MAX_INPUT_NODES)
        } else if self.budget.bytes > MAX_INPUT_MIB << 20 {
            Cause::TooManyBytes(MAX_INPUT_MIB)
        } else {
            return Ok(());
        };
        Err(Error { line, cause })
    }

    fn attach(&mut self, node: Node, size: Size, anchor: Option<String>) -> Result<(), Error> {
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(node);
            return Ok(());
        };
        parent.size.nodes += size.nodes;
        parent.size.aliases += size.aliases;
        parent.size.bytes += size.bytes;
        parent.size.depth = parent.size.depth.max(size.depth + 1);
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

/// go-yaml lets aliases give 99% of up to 400,000 nodes, and a share that falls to 10% at four million.
fn is_excessive(aliased: usize, all: usize) -> bool {
    let allowed_per_mille = 990 - 890 * (all.clamp(400_000, 4_000_000) - 400_000) / 3_600_000;
    all > 1000 && aliased * 1000 > all * allowed_per_mille
}

fn unusable_key(node: &Node) -> Error {
    let hint =
        if matches!(node.kind, Kind::Map(_)) { "render a {{ template }} first, or quote it" } else { "quote it" };
    Error::invalid(node.line, format!("found {} where a key should be; {hint}", node.kind.name()))
}
