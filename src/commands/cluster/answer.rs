//! The result of asking the cluster for one thing.

/// The value, or a sentence for the user that says why it is not available.
pub type Answer<T> = Result<T, String>;
