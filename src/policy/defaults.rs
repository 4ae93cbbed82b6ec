//! The settings that a workload inherits from its Namespace and from the controller, and the suspensions above it.
//!
//! Only the controller reads these. A sidecar goes by its workload alone.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{
    annotations::{self, ACTION, AUTO, Problem, SUSPEND, SUSPEND_REASON, boolean},
    form::Form,
    peers::{self, ROLLOUT_STRATEGY},
    profile::LazyProfiles,
    reader::{self, PolicyInput},
};
use crate::model::{clock::Time, meta::Annotations, pod::PodSpec, wording::shortened};

/// Before each of the [`SUSPENSION`] on the controller's own Namespace, it suspends all that the controller serves.
pub const CLUSTER_PREFIX: &str = "cluster.";
pub const SUSPENSION: [&str; 2] = [SUSPEND, SUSPEND_REASON];

/// Where a setting comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    #[default]
    Workload,
    Namespace,
    /// The chart's `defaults`, or a suspension of the cluster.
    Cluster,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Workload => "workload",
            Self::Namespace => "namespace",
            Self::Cluster => "cluster",
        })
    }
}

/// All that stands above the workloads of one controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AllDefaults {
    /// From its flags, and the suspension of the cluster.
    pub cluster: Annotations,
    /// Only those that have a setting.
    pub namespaces: BTreeMap<String, Annotations>,
}

impl AllDefaults {
    /// Takes a Namespace's annotations. Returns whether that changes anything for its workloads.
    pub fn observe(&mut self, namespace: &str, all: &Annotations) -> bool {
        let mut settings = all.clone();
        settings.retain(|name, _| annotations::is_setting(name));
        let before = self.namespaces.remove(namespace).unwrap_or_default();
        let has_changed = before != settings;
        self.namespaces.extend((!settings.is_empty()).then(|| (namespace.to_owned(), settings)));
        has_changed
    }

    /// Takes the annotations of the controller's own Namespace. Returns whether the cluster's suspension has changed.
    pub fn observe_the_suspension(&mut self, home: &Annotations) -> bool {
        let before = self.cluster.clone();
        for name in SUSPENSION {
            self.cluster.remove(name);
            self.cluster.extend(home.get(&format!("{CLUSTER_PREFIX}{name}")).map(|it| (name.to_owned(), it.clone())));
        }
        before != self.cluster
    }

    /// In a namespace that `is_spared`, only its own `reroll/auto` opts a workload in.
    pub fn of(&self, namespace: &str, is_spared: bool) -> Defaults {
        let mut cluster = self.cluster.clone();
        cluster.retain(|name, _| !is_spared || name != AUTO);
        Defaults { namespace: self.namespaces.get(namespace).cloned().unwrap_or_default(), cluster }
    }

    /// Without what is about other namespaces.
    #[must_use]
    pub fn seen_from(&self, namespace: &str) -> Self {
        let own = self.namespaces.get_key_value(namespace).map(|(name, settings)| (name.clone(), settings.clone()));
        Self { cluster: self.cluster.clone(), namespaces: own.into_iter().collect() }
    }
}

/// What stands above one workload.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Defaults {
    pub namespace: Annotations,
    pub cluster: Annotations,
}

impl Defaults {
    /// Whether a workload with no setting of its own is served for these.
    pub fn opt_in(&self) -> bool {
        self.namespace.get(AUTO).or(self.cluster.get(AUTO)).is_some_and(|text| boolean(text.trim()) == Ok(true))
    }

    /// Adds them to a workload's own settings. Returns where each one that was added comes from.
    pub fn apply(&self, workload: &mut Annotations, template: &mut Annotations, form: Form) -> BTreeMap<String, Level> {
        let mut own: Annotations = template.clone().into_iter().chain(workload.clone()).collect();
        own.retain(|name, _| reader::is_setting(name));
        let mut inherited = BTreeMap::new();
        // A suspension asks for nothing to be watched.
        let has_opted_in = own.keys().any(|name| !SUSPENSION.contains(&name.as_str()));
        let gets_defaults = has_opted_in || self.opt_in() || form.watches_all();
        // Reloader's and Wave's annotations are the workload's own choice, although reroll's would win over them.
        let is_chosen = |name: &str| match name {
            AUTO if own.keys().any(|name| peers::chooses_sources(name)) => true,
            ACTION if own.contains_key(ROLLOUT_STRATEGY) => true,
            _ => own.contains_key(name) || SUSPENSION.contains(&name),
        };
        let levels = [(Level::Cluster, &self.cluster), (Level::Namespace, &self.namespace)];
        for (level, settings) in levels.into_iter().filter(|_| gets_defaults) {
            for (name, value) in settings.iter().filter(|(name, _)| !is_chosen(name)) {
                template.insert(name.clone(), value.clone());
                inherited.insert(name.clone(), level);
            }
        }
        let all = [(Level::Workload, &own)].into_iter().chain(levels);
        let suspensions = all.filter_map(|(level, settings)| Some((Suspension::of(settings, level)?, settings)));
        let longest = suspensions.max_by_key(|(it, _)| (it.until.is_none(), it.until, it.level));
        if let Some((Suspension { level, .. }, settings)) = longest.filter(|(it, _)| it.level != Level::Workload) {
            for name in SUSPENSION {
                workload.insert(name.to_owned(), settings.get(name).cloned().unwrap_or_default());
                inherited.insert(name.to_owned(), level);
            }
        }
        inherited
    }
}

/// What is wrong with these as defaults.
pub fn errors_in(defaults: &Annotations, profiles: &LazyProfiles) -> Vec<Problem> {
    let (none, spec) = (&Annotations::new(), &PodSpec::default());
    let input = PolicyInput { namespace: None, labels: none, workload: defaults, template: none, spec };
    let mut errors = reader::read(&input, profiles).errors;
    // These depend on the workload.
    errors.retain(|error| ![annotations::CONTAINERS, annotations::PROFILE].contains(&error.annotation.as_str()));
    errors
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Suspension {
    pub level: Level,
    pub until: Option<Time>,
    pub reason: Option<String>,
}

impl Suspension {
    /// A brake that cannot be read stays on: any value but `false` counts. A time is its end.
    pub fn of(settings: &Annotations, level: Level) -> Option<Self> {
        let value = |name| settings.get(name).map(|text| text.trim()).filter(|text| !text.is_empty());
        let until = value(SUSPEND).filter(|text| boolean(text) != Ok(false))?.parse().ok().map(Time);
        Some(Self { level, until, reason: value(SUSPEND_REASON).map(str::to_owned) })
    }

    /// Its end and its reason, as words to follow "is suspended".
    pub fn terms(&self) -> String {
        self.until.map(|until| format!(" until {until}")).unwrap_or_default() + &self.reason_in_brackets()
    }

    fn reason_in_brackets(&self) -> String {
        self.reason.as_ref().map(|reason| format!(" ({})", shortened(reason, 200))).unwrap_or_default()
    }

    /// A second suspension never shortens the `earlier` one, which may be someone else's.
    #[must_use]
    pub fn added_to(self, earlier: Option<Self>, now: Time) -> Self {
        let Some(earlier) = earlier.filter(|earlier| !earlier.is_over(now)) else { return self };
        let until = self.until.zip(earlier.until).map(|(new, old)| new.max(old));
        Self { until, reason: self.reason.or(earlier.reason), ..self }
    }

    pub fn is_over(&self, now: Time) -> bool {
        self.until.is_some_and(|until| until <= now)
    }
}

/// Reads as the end of "held ".
impl fmt::Display for Suspension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.until, self.level) {
            (None, Level::Workload) => write!(f, "until {SUSPEND} is removed")?,
            (None, level) => write!(f, "until the {level} is resumed")?,
            (Some(until), level) => write!(f, "until {until}, since the {level} is suspended")?,
        }
        f.write_str(&self.reason_in_brackets())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::annotations::{DEBOUNCE, WATCH, WINDOW};

    fn of(pairs: &[(&str, &str)]) -> Annotations {
        pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
    }

    /// Each setting in force, with its value and where it comes from.
    fn merged(own: &[(&str, &str)], namespace: &[(&str, &str)], cluster: &[(&str, &str)]) -> Vec<String> {
        let (mut workload, mut all) = (of(own), Annotations::new());
        let levels =
            Defaults { namespace: of(namespace), cluster: of(cluster) }.apply(&mut workload, &mut all, Form::Sidecar);
        all.extend(workload);
        all.retain(|name, value| annotations::is_setting(name) && !value.is_empty());
        let level = |name| levels.get(name).copied().unwrap_or_default();
        all.iter().map(|(name, value)| format!("{}={value} {}", &name[7..], level(name))).collect()
    }

    #[test]
    fn the_workload_wins_over_its_namespace_and_that_over_the_cluster() {
        let (namespace, cluster) = ([(WATCH, "n"), (DEBOUNCE, "n")], [(WATCH, "c"), (DEBOUNCE, "c"), (WINDOW, "c")]);
        let expected = ["debounce=n namespace", "watch=w workload", "window=c cluster"];
        assert_eq!(merged(&[(WATCH, "w")], &namespace, &cluster), expected);
    }

    #[test]
    fn only_auto_opts_a_workload_in_and_never_over_its_own_choice() {
        assert!(merged(&[], &[(WATCH, "n")], &[]).is_empty());
        assert_eq!(merged(&[(SUSPEND, "true")], &[(WATCH, "n")], &[]), ["suspend=true workload"]);
        assert_eq!(merged(&[], &[(WATCH, "n")], &[(AUTO, "true")]), ["auto=true cluster", "watch=n namespace"]);
        assert!(merged(&[], &[(AUTO, "false")], &[(AUTO, "true")]).is_empty());
        for own in ["reloader.stakater.com/auto", "secret.reloader.stakater.com/reload"] {
            assert!(merged(&[(own, "false")], &[(AUTO, "true")], &[]).is_empty(), "{own}");
        }
    }

    #[test]
    fn a_second_suspension_only_makes_the_first_longer() {
        let at = |hours| Time::EPOCH + std::time::Duration::from_hours(hours);
        let until = |hours: Option<u64>| Suspension { level: Level::Workload, until: hours.map(at), reason: None };
        for (earlier, new, end) in
            [(None, Some(3), None), (Some(4), Some(3), Some(4)), (Some(3), None, None), (Some(1), Some(3), Some(3))]
        {
            assert_eq!(until(new).added_to(Some(until(earlier)), at(2)), until(end));
        }
    }

    #[test]
    fn the_suspension_that_lasts_longest_is_in_force() {
        let (on, off) = ((SUSPEND, "true"), (SUSPEND, "false"));
        let (early, late) = ((SUSPEND, "2030-01-01T00:00:00Z"), (SUSPEND, "2031-01-01T00:00:00Z"));
        assert_eq!(merged(&[off], &[on], &[]), ["suspend=true namespace"]);
        assert_eq!(merged(&[on], &[off], &[late]), ["suspend=true workload"]);
        assert_eq!(merged(&[late], &[], &[on]), ["suspend=true cluster"]);
        assert_eq!(merged(&[], &[late], &[early]), ["suspend=2031-01-01T00:00:00Z namespace"]);
    }
}
