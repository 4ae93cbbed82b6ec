//! References to Secrets in Argo CD's settings: `$key` and `$secret-name:key`.
//!
//! Argo CD replaces a string only if all of it is a reference, and it does not look into the result again.
//! A reference that it cannot resolve stays as it is. In `dex.config`, dex then takes it for an environment variable.

use std::fmt;

use crate::{
    model::{
        digest::Digest,
        snapshot::{KeyReference, MAX_REFERENCES},
        source::{SourceKind, is_object_name},
    },
    yaml,
};

/// The keys of argocd-secret whose whole value may be a reference.
const WEBHOOK_KEYS: [&str; 8] = [
    "webhook.azuredevops.password",
    "webhook.azuredevops.username",
    "webhook.bitbucket.uuid",
    "webhook.bitbucketserver.secret",
    "webhook.github.secret",
    "webhook.gitlab.secret",
    "webhook.gogs.secret",
    "webhook.harbor.secret",
];

/// One reference, as it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretReference {
    /// `None` for argocd-secret.
    pub secret: Option<String>,
    pub key: String,
    /// Where the setting first has it, counted from 1.
    pub line: usize,
}

impl SecretReference {
    /// `None` unless all of `text` is a reference that some Secret could satisfy.
    pub fn parse(text: &str) -> Option<Self> {
        let name = text.strip_prefix('$')?;
        let (secret, key) = name.split_once(':').map_or((None, name), |(secret, key)| (Some(secret), key));
        let is_valid = secret.is_none_or(is_object_name) && is_key(key);
        is_valid.then(|| Self { secret: secret.map(str::to_owned), key: key.to_owned(), line: 1 })
    }
}

impl fmt::Display for SecretReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.secret {
            Some(secret) => write!(f, "${secret}:{}", self.key),
            None => write!(f, "${}", self.key),
        }
    }
}

/// Whether Argo CD resolves references in this key of argocd-cm, or of argocd-secret.
fn is_resolved(kind: SourceKind, key: &str) -> bool {
    match kind {
        SourceKind::ConfigMap => ["oidc.config", "dex.config"].contains(&key) || key.starts_with("extension.config"),
        SourceKind::Secret => WEBHOOK_KEYS.contains(&key),
        SourceKind::Path | SourceKind::SecretProviderClass => false,
    }
}

/// The references in one key of argocd-cm or of argocd-secret, each once and in order.
/// It stops at one past [`MAX_REFERENCES`], so that the caller can tell that there are too many.
///
/// In argocd-secret, a password that begins with `$` looks like a reference. Do not show the key of one that does
/// not resolve.
pub fn in_setting(kind: SourceKind, key: &str, value: &str) -> Vec<SecretReference> {
    if !is_resolved(kind, key) || !value.contains('$') {
        return Vec::new();
    }
    if kind == SourceKind::Secret {
        return Vec::from_iter(SecretReference::parse(value));
    }
    yaml::fold_values(value, Vec::new, |found: &mut Vec<SecretReference>, text, line| {
        let Some(new) = SecretReference::parse(text).filter(|_| found.len() <= MAX_REFERENCES) else { return };
        if !found.iter().any(|known| known.secret == new.secret && known.key == new.key) {
            found.push(SecretReference { line, ..new });
        }
    })
}

/// The same, with only what it takes to follow them.
pub fn for_following(kind: SourceKind, key: &str, value: &str) -> Vec<KeyReference> {
    let reduce = |found: SecretReference| KeyReference {
        setting: key.to_owned(),
        secret: found.secret,
        key: Digest::of(found.key),
    };
    in_setting(kind, key, value).into_iter().map(reduce).collect()
}

/// Whether Kubernetes accepts `key` in a Secret.
fn is_key(key: &str) -> bool {
    (1..=253).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(kind: SourceKind, key: &str, value: &str) -> Vec<String> {
        in_setting(kind, key, value).iter().map(|reference| format!("{} {reference}", reference.line)).collect()
    }

    #[test]
    fn only_whole_values_of_the_first_document_are_references() {
        let config = "# $comment\n$key: a\nissuer: &i $sso.issuer\nlist: [{a: '$sso:id'}, $b, *i, $b]\n\
            inside: Bearer $token\nbraces: ${ENV}\nblock: |\n  $kept-newline\nlast: \"$c\"\n---\nnext: $d\n";
        assert_eq!(found(SourceKind::ConfigMap, "oidc.config", config), ["3 $sso.issuer", "4 $sso:id", "4 $b", "9 $c"]);
    }

    #[test]
    fn only_some_settings_are_resolved() {
        for key in ["dex.config", "extension.config", "extension.config.metrics"] {
            assert_eq!(found(SourceKind::ConfigMap, key, "a: $b"), ["1 $b"]);
        }
        assert_eq!(found(SourceKind::Secret, "webhook.github.secret", "$hooks:github"), ["1 $hooks:github"]);
        assert!(found(SourceKind::ConfigMap, "url", "$b").is_empty());
        assert!(found(SourceKind::Secret, "admin.password", "$b").is_empty());
    }

    #[test]
    fn a_name_that_no_secret_can_have_is_no_reference() {
        for text in ["$", "$:a", "$a:", "$a:b:c", "$Upper:a", "$a/b:c", "$a b", "$a\n", "$2a$10$hash", " $a"] {
            assert_eq!(SecretReference::parse(text), None, "{text:?}");
        }
    }

    #[test]
    fn huge_and_deep_settings_give_a_bounded_answer() {
        let many: Vec<String> = (0..5000).map(|n| format!("- $k{n}\n")).collect();
        assert_eq!(found(SourceKind::ConfigMap, "dex.config", &many.concat()).len(), MAX_REFERENCES + 1);
        assert!(found(SourceKind::ConfigMap, "dex.config", &format!("{}$a", "[".repeat(100_000))).is_empty());
    }
}
