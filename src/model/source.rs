//! The name of something that holds keys: a ConfigMap, a Secret or a path.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    ConfigMap,
    Secret,
    Path,
    /// Of the Secrets Store CSI driver. It has no keys that reroll could read, and no setting can name it.
    SecretProviderClass,
}

impl SourceKind {
    /// Takes each of kubectl's spellings.
    fn spelt(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "configmap" | "configmaps" | "cm" => Some(Self::ConfigMap),
            "secret" | "secrets" => Some(Self::Secret),
            _ => None,
        }
    }

    /// The resource as RBAC and URLs name it. A path has none.
    pub fn resource(self) -> Option<&'static str> {
        match self {
            Self::ConfigMap => Some("configmaps"),
            Self::Secret => Some("secrets"),
            Self::Path | Self::SecretProviderClass => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Source {
    pub kind: SourceKind,
    pub name: String,
    /// `None` for the namespace of the workload that watches it.
    pub namespace: Option<String>,
}

impl Source {
    pub fn new(kind: SourceKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), namespace: None }
    }

    pub fn config_map(name: impl Into<String>) -> Self {
        Self::new(SourceKind::ConfigMap, name)
    }

    pub fn secret(name: impl Into<String>) -> Self {
        Self::new(SourceKind::Secret, name)
    }

    #[must_use]
    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// As a workload in the namespace `own` names it.
    #[must_use]
    pub fn seen_from(self, own: Option<&str>) -> Self {
        Self { namespace: self.namespace.filter(|namespace| Some(namespace.as_str()) != own), ..self }
    }

    pub fn is_path(&self) -> bool {
        self.kind == SourceKind::Path
    }
}

/// Whether Kubernetes accepts `name` for a ConfigMap or Secret.
pub fn is_object_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

pub fn is_namespace_name(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_object_name(name)
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("unknown kind {0:?}; write configmap/NAME, secret/NAME or an absolute path")]
    Kind(String),
    #[error("{0:?} cannot name a namespace; names hold only a-z, 0-9 and '-'")]
    Namespace(String),
    #[error("{0:?} cannot name a ConfigMap or Secret; names hold only a-z, 0-9, '-' and '.'")]
    Name(String),
    #[error("the path {0:?} must name a file or folder below /, without '..'")]
    Path(String),
}

impl FromStr for Source {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.starts_with('/') {
            let parts: Vec<&str> = text.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
            if parts.is_empty() || parts.contains(&"..") || text.contains(char::is_control) {
                return Err(ParseError::Path(text.to_owned()));
            }
            return Ok(Self::new(SourceKind::Path, format!("/{}", parts.join("/"))));
        }
        let (first, rest) = text.split_once('/').unwrap_or(("configmap", text));
        let (namespace, kind, name) = match rest.split_once('/') {
            Some((kind, name)) if SourceKind::spelt(kind).is_some() => (Some(first), kind, name),
            _ => (None, first, rest),
        };
        let kind = SourceKind::spelt(kind).ok_or_else(|| ParseError::Kind(kind.to_owned()))?;
        match namespace {
            _ if !is_object_name(name) => Err(ParseError::Name(name.to_owned())),
            Some(namespace) if !is_namespace_name(namespace) => Err(ParseError::Namespace(namespace.to_owned())),
            _ => Ok(Self { kind, name: name.to_owned(), namespace: namespace.map(str::to_owned) }),
        }
    }
}

const PROVIDER_CLASS: &str = "secretproviderclass/";

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.kind {
            SourceKind::ConfigMap => "configmap/",
            SourceKind::Secret => "secret/",
            SourceKind::Path => "",
            SourceKind::SecretProviderClass => PROVIDER_CLASS,
        };
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        write!(f, "{prefix}{}", self.name)
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

impl TryFrom<String> for Source {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.strip_prefix(PROVIDER_CLASS)
            .map_or_else(|| text.parse(), |name| Ok(Self::new(SourceKind::SecretProviderClass, name)))
    }
}
