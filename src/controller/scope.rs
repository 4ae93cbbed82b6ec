//! What the controller serves, as its flags say: which namespaces, which workloads in them, and which sources.

use std::{collections::BTreeSet, fmt};

use kube::core::{Expression, Selector, SelectorExt};

use crate::{
    model::{digest::Digest, meta::Annotations, source::SourceKind},
    policy::{
        annotations::{AUTO, PROFILE, WATCH},
        form::ScopeRules,
    },
};

/// Kubernetes gives each namespace this label, with its name as the value.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone)]
pub struct Scope {
    pub namespaces: NamespaceScope,
    /// The labels that a source needs for its edits to count. An empty selector takes all.
    pub source_selector: Selector,
    pub rules: ScopeRules,
    /// Settings for every workload, below those of its Namespace.
    pub defaults: Annotations,
}

#[derive(Clone)]
pub enum NamespaceScope {
    Cluster,
    /// Each is watched by itself, so Roles are enough.
    Namespaces(BTreeSet<String>),
    /// The namespaces that have these labels: as text for the API server, and parsed.
    Selector(String, Selector),
}

impl NamespaceScope {
    /// `None` unless it goes by labels.
    pub fn selects(&self, labels: &Annotations) -> Option<bool> {
        if let Self::Selector(_, selector) = self { Some(selector.matches(labels)) } else { None }
    }

    /// Whether the user chose this namespace by its name.
    fn names(&self, namespace: &str) -> bool {
        match self {
            Self::Cluster => false,
            Self::Namespaces(names) => names.contains(namespace),
            Self::Selector(_, selector) => selector.clone().into_iter().any(|requirement| match requirement {
                Expression::Equal(key, name) => key == NAME_LABEL && name == namespace,
                Expression::In(key, names) => key == NAME_LABEL && names.contains(namespace),
                _ => false,
            }),
        }
    }
}

impl Scope {
    /// A restart of the cluster's own components, or of the controller, must be asked for. `home` is its namespace.
    pub fn spare_the_system_namespaces(&mut self, home: &str) {
        let unnamed = ["kube-system", home].into_iter().filter(|namespace| !self.namespaces.names(namespace));
        self.rules.annotated_only = unnamed.map(str::to_owned).collect();
        self.rules.never_pinned = ["kube-system", home].map(str::to_owned).into();
    }

    /// The namespaces that are selected from the start. `None` for all.
    pub fn namespaces_at_first(&self) -> Option<BTreeSet<String>> {
        match &self.namespaces {
            NamespaceScope::Cluster => None,
            NamespaceScope::Namespaces(names) => Some(names.clone()),
            NamespaceScope::Selector(..) => Some(BTreeSet::new()),
        }
    }

    pub fn reads(&self, kind: SourceKind) -> bool {
        match kind {
            SourceKind::ConfigMap => self.rules.reads_config_maps,
            SourceKind::Secret => self.rules.reads_secrets,
            SourceKind::Path | SourceKind::SecretProviderClass => false,
        }
    }

    /// For the checkpoint, by which the next leader can tell that the scope has changed.
    ///
    /// The text is part of the stored format. An option adds to it only if it is set, so that an upgrade changes nothing.
    pub fn digest(&self) -> Digest {
        let ScopeRules { ignored_namespaces, watches_all, reads_config_maps, reads_secrets, .. } = &self.rules;
        let namespaces = match &self.namespaces {
            NamespaceScope::Cluster => "Cluster".to_owned(),
            NamespaceScope::Namespaces(names) => format!("Namespaces({names:?})"),
            NamespaceScope::Selector(text, _) => format!("Selector({text:?})"),
        };
        let mut parts = vec![format!("{namespaces} {watches_all} {reads_secrets}")];
        parts.extend(ignored_namespaces.iter().map(|namespace| format!("ignore={namespace}")));
        parts.extend((!reads_config_maps).then(|| "ignore-configmaps".to_owned()));
        parts.extend(self.source_selector.clone().into_iter().map(|requirement| format!("sources={requirement}")));
        parts.extend(self.rules.follows_stores.then(|| "stores".to_owned()));
        parts.extend(self.rules.creates_jobs.then(|| "jobs".to_owned()));
        let widening = [AUTO, WATCH, PROFILE].into_iter().filter_map(|name| self.defaults.get_key_value(name));
        parts.extend(widening.map(|(name, value)| format!("{name}={value}")));
        Digest::of(parts.join(" "))
    }

    pub fn log(&self) {
        if let Some(cause) = self.why_empty() {
            tracing::warn!("nothing is in scope, so no change is delivered: {cause}");
        } else {
            tracing::info!("in scope: {self}");
        }
        if self.rules.is_a_dry_run {
            tracing::warn!("this is a dry run, so no change is delivered");
        }
    }

    /// Set if the flags leave nothing to serve, whatever the cluster holds.
    pub fn why_empty(&self) -> Option<String> {
        match &self.namespaces {
            NamespaceScope::Namespaces(names) if names.is_subset(&self.rules.ignored_namespaces) => {
                Some("--namespaces-to-ignore has every name in --namespaces".to_owned())
            }
            NamespaceScope::Selector(text, selector) if !can_match(selector) => {
                Some(format!("no namespace can match --namespace-selector {text}, since a comma means \"and\""))
            }
            _ if !can_match(&self.source_selector) => Some(format!(
                "no source can match --resource-label-selector {}, since a comma means \"and\"",
                self.source_selector
            )),
            _ if !self.rules.reads_config_maps && !self.rules.reads_secrets => {
                Some("both ConfigMaps and Secrets are ignored".to_owned())
            }
            _ => None,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = &self.rules;
        f.write_str(if rules.watches_all { "all workloads in " } else { "annotated workloads in " })?;
        match &self.namespaces {
            NamespaceScope::Cluster => f.write_str("all namespaces")?,
            NamespaceScope::Namespaces(names) => write!(f, "the namespaces {}", join(names, ", "))?,
            NamespaceScope::Selector(text, _) => write!(f, "the namespaces with the labels {text}")?,
        }
        if !rules.ignored_namespaces.is_empty() {
            write!(f, " except {}", join(&rules.ignored_namespaces, ", "))?;
        }
        let kinds = [rules.reads_config_maps.then_some("ConfigMaps"), rules.reads_secrets.then_some("Secrets")];
        write!(f, ", for their {}", kinds.into_iter().flatten().collect::<Vec<_>>().join(" and "))?;
        if !self.source_selector.selects_all() {
            write!(f, " with the labels {}", self.source_selector)?;
        }
        let spared = &rules.annotated_only - &rules.ignored_namespaces;
        if rules.watches_all && !spared.is_empty() && !matches!(self.namespaces, NamespaceScope::Namespaces(_)) {
            write!(f, ". In {}, only annotated workloads", join(&spared, " and "))?;
        }
        Ok(())
    }
}

fn join(names: &BTreeSet<String>, separator: &str) -> String {
    names.iter().map(String::as_str).collect::<Vec<_>>().join(separator)
}

/// Whether any set of labels meets the selector. Labels are independent of each other, so each is tried by itself.
fn can_match(selector: &Selector) -> bool {
    let requirements: Vec<Expression> = selector.clone().into_iter().collect();
    requirements.iter().map(|requirement| key_and_values(requirement).0).all(|key| {
        let on_this_key: Vec<_> = requirements.iter().filter(|other| key_and_values(other).0 == key).collect();
        let are_met_by = |labels| on_this_key.iter().all(|requirement| requirement.matches(&labels));
        // No selector can hold the value `*`, so it stands for every value that this one does not mention.
        let mut values = on_this_key.iter().flat_map(|requirement| key_and_values(requirement).1).chain(["*"]);
        are_met_by([].into()) || values.any(|value| are_met_by([(key.to_owned(), value.to_owned())].into()))
    })
}

fn key_and_values(requirement: &Expression) -> (&str, Vec<&str>) {
    match requirement {
        Expression::In(key, values) | Expression::NotIn(key, values) => {
            (key, values.iter().map(String::as_str).collect())
        }
        Expression::Equal(key, value) | Expression::NotEqual(key, value) => (key, vec![value]),
        Expression::Exists(key) | Expression::DoesNotExist(key) => (key, Vec::new()),
    }
}
