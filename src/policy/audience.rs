//! Which other namespaces may have the controller watch a source.

/// On the source: names of namespaces, split by commas or spaces, or `*` for all.
pub const ALLOW_NAMESPACES: &str = "reroll/allow-namespaces";

/// The value of [`ALLOW_NAMESPACES`]. It is empty for a source that lacks it or does not exist.
#[derive(Clone, Debug, Default)]
pub struct Audience(pub String);

impl Audience {
    pub fn includes(&self, namespace: &str) -> bool {
        self.0.split(|c: char| c == ',' || c.is_whitespace()).any(|entry| entry == "*" || entry == namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_name_or_a_lone_star_lets_a_namespace_in() {
        for (text, expected) in [("", false), ("shop-2", false), ("sh*", false), ("a, shop\n", true), ("*", true)] {
            assert_eq!(Audience(text.into()).includes("shop"), expected, "{text:?}");
        }
    }
}
