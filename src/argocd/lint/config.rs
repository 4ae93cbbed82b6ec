//! The ConfigMaps and Secrets of Argo CD that are linted.

use serde::{Deserialize, Serialize};

use crate::model::source::{Source, SourceKind};

/// Which of Argo CD's sources an input is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Config {
    #[default]
    Settings,
    Params,
    Rbac,
    Secret,
    /// The server's certificate. If it is there, the one in argocd-secret is not read.
    ServerTls,
}

impl Config {
    pub const ALL: [Self; 5] = [Self::Settings, Self::Params, Self::Rbac, Self::Secret, Self::ServerTls];

    /// Its name in the stock installs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => "argocd-cm",
            Self::Params => "argocd-cmd-params-cm",
            Self::Rbac => "argocd-rbac-cm",
            Self::Secret => "argocd-secret",
            Self::ServerTls => "argocd-server-tls",
        }
    }

    pub fn is_secret(self) -> bool {
        matches!(self, Self::Secret | Self::ServerTls)
    }

    pub fn source(self) -> Source {
        Source::new(if self.is_secret() { SourceKind::Secret } else { SourceKind::ConfigMap }, self.name())
    }

    /// The one that has this stock name.
    pub fn of(stock: &Source) -> Option<Self> {
        Self::ALL.into_iter().find(|config| config.source() == *stock)
    }
}
