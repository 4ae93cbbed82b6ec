//! `reroll history`, on the revisions that real controllers keep.
