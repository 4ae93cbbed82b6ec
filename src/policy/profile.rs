//! Profiles: what is known about how one program reads its config. The data comes from the caller.
//!
//! A component's profile is what its pod spec consumes, plus the keys that it reads once, minus those that never count.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    annotations::not_one_of,
    gate::{Gate, GatedSource},
    keys::{Entries, Keys},
    launch::Launch,
    uses::Use,
    watched::{Referring, Rule},
};
use crate::model::{pod::PodSpec, source::Source};

/// Only a pod that names a profile pays for parsing them.
pub type LazyProfiles = std::sync::LazyLock<Profiles>;

/// The profiles of one program's components.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Profiles {
    /// As a value of `reroll/profile`, this name picks the component by its label.
    pub name: String,
    /// The program's name in messages.
    pub title: String,
    pub component_label: String,
    /// An install may give several components this value of that label. The second label then ends in the component.
    shared_component: (String, String),
    /// A ConfigMap that every component's pod spec names. Its name there shows how kustomize has renamed the others.
    pub named_by_all: String,
    /// Names of sources that no stock install ships, so that kustomize does not rename them.
    #[serde(default)]
    never_renamed: Vec<String>,
    /// The name of the program's image, without registry and tag.
    pub image: String,
    /// The ConfigMap with the program's settings.
    main_source: String,
    gates: Vec<GateRow>,
    /// How the program resolves references to Secrets.
    references: Option<ReferenceRules>,
    /// It applies to each component whose pod spec uses its source.
    dependency: Option<Dependency>,
    pub components: Vec<Profile>,
    /// Keys that never count just because a pod spec consumes them.
    never: Vec<SourceKeys>,
    /// Keys whose values the program parses as YAML.
    yaml: Vec<SourceKeys>,
}

/// What is particular to one component.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    pub name: String,
    /// The value of [`Profiles::component_label`] on its workload.
    pub component: String,
    /// What it reads through the API and then keeps. A pod spec does not show that.
    #[serde(default)]
    read_once: Vec<SourceKeys>,
    /// The settings whose references to Secrets it resolves and then keeps.
    #[serde(default)]
    resolves_once: Vec<SourceKeys>,
    /// What it writes when it starts without it.
    #[serde(default)]
    generates: Vec<GeneratedKey>,
    /// Keys that another component generates. If it starts without one, it reads nothing from that source.
    #[serde(default)]
    awaits: Vec<SourceKeys>,
    dependents: Option<Dependents>,
}

/// See [`Referring`].
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ReferenceRules {
    default_secret: Source,
    label: (String, String),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceKeys {
    source: Source,
    keys: Vec<String>,
    #[serde(default)]
    except: Vec<String>,
}

/// A source that must pass a check before some components restart.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct GateRow {
    source: Source,
    /// The components that read it through the API, and that it can keep from starting.
    #[serde(default)]
    stops: Vec<String>,
    /// It can stop each component whose pod spec takes variables from it.
    #[serde(default)]
    by_env: bool,
    /// Its absence stops them too.
    #[serde(default)]
    required: bool,
}

/// A profile, with its sources under the names that one install gives them.
pub struct InstalledProfile {
    pub gate: Gate,
    pub main_source: Source,
    pub read_once: Vec<(Source, Rule)>,
    pub referring: Option<Referring>,
    pub generates: Vec<GeneratedKey>,
    pub awaits: Entries,
    pub dependency: Option<Dependency>,
    pub never: Entries,
    pub yaml: Entries,
    pub dependents: Option<Dependents>,
}

impl Profiles {
    /// Every value that `reroll/profile` takes.
    pub fn names(&self) -> Vec<&str> {
        let components = self.components.iter().map(|profile| profile.name.as_str());
        std::iter::once(self.name.as_str()).chain(components).collect()
    }

    /// The profile that a value of `reroll/profile` means on a workload with these labels.
    pub fn find(&self, name: &str, labels: &BTreeMap<String, String>) -> Result<&Profile, String> {
        if !name.eq_ignore_ascii_case(&self.name) {
            let found = self.components.iter().find(|profile| profile.name.eq_ignore_ascii_case(name));
            return found.ok_or_else(|| not_one_of(name, &self.names()));
        }
        let component = labels.get(&self.component_label);
        let (shared, name_label) = &self.shared_component;
        let own_name = labels.get(name_label).filter(|_| component == Some(shared));
        let is_meant = |profile: &&Profile| {
            Some(&profile.component) == component || own_name.is_some_and(|name| name.ends_with(&profile.component))
        };
        self.components.iter().find(is_meant).ok_or_else(|| {
            let (label, title, names) = (&self.component_label, &self.title, self.names()[1..].join(", "));
            format!("the label {label} names no {title} component; set it, or use one of {names}")
        })
    }

    /// Whether a workload with these labels is a component that generates `key`.
    pub fn generates(&self, labels: &BTreeMap<String, String>, key: &str) -> bool {
        self.find(&self.name, labels).is_ok_and(|profile| profile.generates.iter().any(|it| it.key == key))
    }

    /// Names the profile's sources as the install that `uses` comes from does.
    pub fn install(&self, profile: &Profile, spec: &PodSpec, uses: &[Use]) -> InstalledProfile {
        // kustomize's namePrefix and nameSuffix also rename the references in the pod spec, so they can be read there.
        let names_in_spec = || uses.iter().map(|found| found.source.name.as_str());
        let affixes = names_in_spec().find_map(|name| without_hash(name).split_once(&self.named_by_all));
        let (prefix, suffix) = affixes.unwrap_or_default();
        let rename = |stock: &Source| {
            if self.never_renamed.contains(&stock.name) {
                return stock.clone();
            }
            let renamed = format!("{prefix}{}{suffix}", stock.name);
            let in_spec = names_in_spec().find(|name| [renamed.as_str(), &stock.name].contains(&without_hash(name)));
            Source::new(stock.kind, in_spec.unwrap_or(&renamed))
        };
        let entries =
            |rows: &[SourceKeys]| rows.iter().map(|row| (rename(&row.source), Keys::from_iter(&row.keys))).collect();
        let rule =
            |row: &SourceKeys| Rule { except: Keys::from_iter(&row.except), ..Rule::named(Keys::from_iter(&row.keys)) };
        let (main_source, launch) = (Source::config_map(&self.main_source), Launch::of(spec, &self.image));
        let can_stop = |row: &&GateRow| {
            row.stops.contains(&profile.component) || (row.by_env && launch.reads(&rename(&row.source)))
        };
        let gated = |row: &GateRow| GatedSource {
            source: rename(&row.source),
            stock: Some(row.source.clone()),
            validated: Keys::default(),
            is_required: row.required,
            is_main: row.source == main_source,
        };
        let sources = self.gates.iter().filter(can_stop).map(gated).collect();
        let referring = self.references.as_ref().map(|rules| Referring {
            settings: entries(&profile.resolves_once),
            default_secret: rename(&rules.default_secret),
            label: rules.label.clone(),
        });
        let mut dependency = self.dependency.clone();
        if let Some(dependency) = &mut dependency {
            dependency.source = rename(&dependency.source);
        }
        InstalledProfile {
            gate: Gate { sources, component: profile.component.clone(), launch },
            main_source: rename(&main_source),
            read_once: profile.read_once.iter().map(|row| (rename(&row.source), rule(row))).collect(),
            referring,
            generates: profile.generates.iter().map(|generated| generated.renamed(rename)).collect(),
            awaits: entries(&profile.awaits),
            dependency: dependency.filter(|dependency| uses.iter().any(|found| found.source == dependency.source)),
            never: entries(&self.never),
            yaml: entries(&self.yaml),
            dependents: profile.dependents.as_ref().map(|dependents| dependents.renamed(rename)),
        }
    }
}

/// The name without the hash that kustomize's generators add.
fn without_hash(name: &str) -> &str {
    let is_hash = |end: &str| end.len() == 10 && end.bytes().all(|byte| b"2456789bcdfghkmt".contains(&byte));
    match name.rsplit_once('-') {
        Some((stem, end)) if is_hash(end) => stem,
        _ => name,
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    /// The server's name in messages.
    pub title: String,
    /// What both take the password from.
    pub source: Source,
    /// A pod in the namespace is the server's if it has one of these labels, with one of its values.
    labels: BTreeMap<String, Vec<String>>,
}

impl Dependency {
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.labels.iter().any(|(name, values)| labels.get(name).is_some_and(|value| values.contains(value)))
    }

    /// A label selector cannot say "or" between labels, so there is one for each.
    pub fn selectors(&self) -> impl Iterator<Item = String> {
        self.labels.iter().map(|(name, values)| format!("{name} in ({})", values.join(",")))
    }
}

/// The Lease that records which changes the dependents have been refreshed for. A namespace holds one install.
pub const LEDGER_LEASE: &str = "reroll-refresh";

/// What a profile knows of its component's dependents.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Dependents {
    /// Their API group and resource, for the Role.
    pub group: String,
    pub resource: String,
    /// The ConfigMap that holds the keys below.
    pub source: Source,
    /// A change to one of these calls for a refresh.
    pub keys: Keys,
    /// The running program takes these in by itself, so `reroll/action: refresh` needs no restart for them.
    pub picked_up: Keys,
    /// It does so only while this key exists.
    pub picked_up_if: SourceKey,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceKey {
    pub source: Source,
    pub key: String,
}

impl Dependents {
    /// The same, with its sources under the names that one install gives them.
    pub(super) fn renamed(&self, rename: impl Fn(&Source) -> Source) -> Self {
        let picked_up_if = SourceKey { source: rename(&self.picked_up_if.source), key: self.picked_up_if.key.clone() };
        Self { source: rename(&self.source), picked_up_if, ..self.clone() }
    }
}

/// A key that only a start of the program writes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GeneratedKey {
    pub source: Source,
    pub key: String,
    /// Whether the program also replaces an empty value.
    #[serde(default)]
    pub or_empty: bool,
    /// While any of these holds, a start would not write the key. Their sources must be watched or gated.
    #[serde(default)]
    pub unless: Vec<KeyCondition>,
}

/// Holds if the source has the key, with one of the values if there are any.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyCondition {
    pub source: Source,
    pub key: String,
    #[serde(default)]
    pub values: Vec<String>,
}

impl GeneratedKey {
    /// The same key, under the names that one install gives its sources.
    pub(super) fn renamed(&self, rename: impl Fn(&Source) -> Source) -> Self {
        let mut renamed = Self { source: rename(&self.source), ..self.clone() };
        for condition in &mut renamed.unless {
            condition.source = rename(&condition.source);
        }
        renamed
    }
}
