//! Limits on the size of a tree. A short text can stand for a huge one, since aliases multiply.

use super::error::Cause;

const MAX_DOCUMENT_NODES: usize = 1_000_000;
const MAX_INPUT_NODES: usize = 5_000_000;
const MAX_INPUT_MIB: usize = 128;

/// What the documents of one input have used so far. Many small documents are no way around the limits.
#[derive(Default)]
pub struct Budget {
    document: DocumentUsage,
    input_nodes: usize,
    input_bytes: usize,
    /// Whether to apply go-yaml's own limit on aliases as well.
    like_go_yaml: bool,
}

#[derive(Default)]
struct DocumentUsage {
    nodes: usize,
    aliases: usize,
    aliased_nodes: usize,
}

/// The size of a node with its aliases expanded.
#[derive(Clone, Copy)]
pub struct Size {
    nodes: usize,
    bytes: usize,
    pub depth: usize,
    /// The aliases that were expanded on the way, which go-yaml counts as nodes.
    aliases: usize,
}

impl Size {
    pub const EMPTY_COLLECTION: Self = Self { nodes: 1, bytes: 0, depth: 1, aliases: 0 };

    pub fn of_scalar(bytes: usize) -> Self {
        Self { nodes: 1, bytes, depth: 0, aliases: 0 }
    }

    /// The size of an alias to a node of this size.
    pub fn aliased(self) -> Self {
        Self { aliases: self.aliases + 1, ..self }
    }

    pub fn add_child(&mut self, child: Self) {
        self.nodes += child.nodes;
        self.bytes += child.bytes;
        self.aliases += child.aliases;
        self.depth = self.depth.max(child.depth + 1);
    }
}

impl Budget {
    pub(super) fn like_go_yaml() -> Self {
        Self { like_go_yaml: true, ..Self::default() }
    }

    pub(super) fn start_document(&mut self) {
        self.document = DocumentUsage::default();
    }

    /// Counts an alias to a node of this size. Returns whether go-yaml would still go on.
    pub(super) fn allows_alias(&mut self, target: Size) -> bool {
        self.document.aliases += target.aliases + 1;
        self.document.aliased_nodes += target.nodes + target.aliases;
        let all_nodes = self.document.nodes + self.document.aliases + target.nodes;
        !(self.like_go_yaml && is_excessive(self.document.aliased_nodes, all_nodes))
    }

    /// Counts a node, and names the limit that it goes past.
    pub(super) fn spend(&mut self, size: Size) -> Result<(), Cause> {
        self.document.nodes += size.nodes;
        self.input_nodes += size.nodes;
        self.input_bytes += size.bytes;
        if self.document.nodes > MAX_DOCUMENT_NODES {
            Err(Cause::TooManyNodes(MAX_DOCUMENT_NODES))
        } else if self.input_nodes > MAX_INPUT_NODES {
            Err(Cause::TooManyNodes(MAX_INPUT_NODES))
        } else if self.input_bytes > MAX_INPUT_MIB << 20 {
            Err(Cause::TooManyBytes(MAX_INPUT_MIB))
        } else {
            Ok(())
        }
    }
}

/// go-yaml lets aliases give 99% of up to 400,000 nodes, and a share that falls to 10% at four million.
fn is_excessive(aliased: usize, all: usize) -> bool {
    let allowed_per_mille = 990 - 890 * (all.clamp(400_000, 4_000_000) - 400_000) / 3_600_000;
    all > 1000 && aliased * 1000 > all * allowed_per_mille
}
