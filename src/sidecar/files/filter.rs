//! Decides by name alone which entries below a path matter, so that the others are never touched.
//!
//! An entry's *key* is its path below the watched folder, such as `tls/server.crt`.

use std::ffi::OsStr;

use crate::policy::{keys::Keys, peers::Marks, watched::Watched};

pub struct Filter {
    watched: Watched,
    /// The folders that are ignored in the form `FOLDER/*`.
    emptied_folders: Keys,
    /// Each watched name, and each watched glob up to its first wildcard.
    beginnings: Vec<Beginning>,
}

struct Beginning {
    text: String,
    ends_at_a_wildcard: bool,
}

impl Filter {
    pub fn new(watched: Watched) -> Self {
        let folder_of = |pattern: String| Some(pattern.strip_suffix("/*")?.to_owned());
        let beginning_of = |pattern: String| match pattern.split_once(['*', '?']) {
            Some((text, _)) => Beginning { text: text.to_owned(), ends_at_a_wildcard: true },
            None => Beginning { text: pattern, ends_at_a_wildcard: false },
        };
        Self {
            emptied_folders: watched.ignored.patterns().filter_map(folder_of).collect(),
            beginnings: watched.rules.iter().flat_map(|rule| rule.keys.patterns()).map(beginning_of).collect(),
            watched,
        }
    }

    /// Whether a file with this key is watched.
    pub fn wants_file(&self, key: &str) -> bool {
        self.watched.is_relevant(key, Marks::default())
    }

    /// Whether a folder with this key could hold a watched file.
    pub fn wants_folder(&self, key: &str) -> bool {
        if self.watched.ignores(key) || self.emptied_folders.matches(key) {
            return false;
        }
        let folder = format!("{key}/");
        self.beginnings.iter().any(|beginning| {
            // A wildcard matches `/` too, so `conf*` reaches into `conf.d/` and all below it.
            beginning.text.starts_with(&folder) || (beginning.ends_at_a_wildcard && folder.starts_with(&beginning.text))
        })
    }

    /// The keys that are compared as YAML.
    pub fn yaml(&self) -> &Keys {
        &self.watched.yaml
    }

    /// The keys that must parse.
    pub fn validated(&self) -> &Keys {
        &self.watched.validated
    }
}

/// The kubelet and CSI drivers keep their own entries under names such as `..data`. Those are not keys.
pub fn is_internal(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"..")
}

#[cfg(test)]
impl Filter {
    pub fn of(watched: &[&str], ignored: &[&str]) -> Self {
        let rules = vec![crate::policy::watched::Rule::named(watched.iter().collect())];
        Self::new(Watched { rules, ignored: ignored.iter().collect(), ..Watched::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_that_could_hold_a_watched_file_are_wanted() {
        let filter = Filter::of(&["cert", "tls/ca/root", "conf*"], &["conf.old", "conf.bak/*"]);
        let folders = ["cert", "tls", "tls/ca", "tls/other", "conf.d", "conf.d/x", "conf.old", "conf.bak", "logs"];
        let wanted: Vec<_> = folders.into_iter().filter(|folder| filter.wants_folder(folder)).collect();
        assert_eq!(wanted, ["tls", "tls/ca", "conf.d", "conf.d/x"]);
    }

    /// The rule would take a watched file that the listing leaves out for a deleted one.
    #[test]
    fn no_folder_above_a_watched_file_is_left_out() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |alphabet: &[char]| -> String {
            (0..random.usize(1..6)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
        };
        let mut checked = 0;
        for _ in 0..50_000 {
            let glob = ['a', 'b', '/', '*', '?'];
            let (watched, ignored, key) = (text(&glob), text(&glob), text(&['a', 'b', '/']));
            let filter = Filter::of(&[&watched], &[&ignored]);
            for (slash, _) in key.match_indices('/').filter(|_| filter.wants_file(&key)) {
                assert!(filter.wants_folder(&key[..slash]), "{key} under {watched} except {ignored}");
                checked += 1;
            }
        }
        assert!(checked > 500, "{checked}");
    }
}
