//! Keys that Argo CD does not read where they are: those of another source, of an earlier version, or misspelt.

use super::{
    ArgoCdSource,
    cm_keys::{self, RETIRED, SETTINGS},
    notifications::{self, CONFIG_MAP as NOTIFICATIONS},
    params,
    report::{CONTROLLER, KeyReport, SERVER, affected},
};
use crate::model::finding::{Finding, Premise, Version};

/// The most keys of one source whose names are looked at outside the capped child.
pub const MAX_KEYS: usize = 1000;

const IGNORED: &str = "Argo CD ignores it";

/// Where Argo CD reads a key from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Home {
    pub source: &'static str,
    /// What the Helm chart renders it from.
    pub chart_value: &'static str,
}

const fn home(source: &'static str, chart_value: &'static str) -> Home {
    Home { source, chart_value }
}

const IN_CM: Home = home("argocd-cm", "configs.cm");
const IN_PARAMS: Home = home("argocd-cmd-params-cm", "configs.params");

/// The keys of the sources that have no table of their own. A `*` stands for any text.
const OTHER_KEYS: [(Home, &str); 7] = [
    (
        home("argocd-secret", "configs.secret.extra"),
        "accounts.*.password accounts.*.passwordMtime accounts.*.tokens admin.password admin.passwordMtime \
         admin.tokens server.secretkey tls.crt tls.key webhook.azuredevops.password webhook.azuredevops.username \
         webhook.bitbucket.uuid webhook.bitbucketserver.secret webhook.github.secret webhook.gitlab.secret \
         webhook.gogs.secret webhook.harbor.secret",
    ),
    (home("argocd-rbac-cm", "configs.rbac"), "policy.csv policy.*.csv policy.default policy.matchMode scopes"),
    (home("argocd-ssh-known-hosts-cm", "configs.ssh.extraHosts"), "ssh_known_hosts"),
    (home(NOTIFICATIONS, "notifications.notifiers"), "service.*"),
    (home(NOTIFICATIONS, "notifications.templates"), "template.*"),
    (home(NOTIFICATIONS, "notifications.triggers"), "trigger.* defaultTriggers defaultTriggers.*"),
    (home(NOTIFICATIONS, "notifications.subscriptions"), "subscriptions"),
];

/// The kinds and names of the sources in a stock install that the gate does not check.
pub const OTHER_SOURCES: [(&str, &str); 6] = [
    ("ConfigMap", "argocd-cmp-cm"),
    ("ConfigMap", "argocd-gpg-keys-cm"),
    ("ConfigMap", NOTIFICATIONS),
    ("ConfigMap", "argocd-ssh-known-hosts-cm"),
    ("ConfigMap", "argocd-tls-certs-cm"),
    ("Secret", notifications::SECRET),
];

/// Every key that Argo CD reads. A narrow pattern comes before a wide one that covers it.
fn known_keys() -> impl Iterator<Item = (&'static str, Home)> {
    let others = OTHER_KEYS.into_iter().flat_map(|(home, keys)| keys.split(' ').map(move |key| (key, home)));
    others.chain(SETTINGS.iter().map(|setting| (setting.key, IN_CM))).chain(params::keys().map(|key| (key, IN_PARAMS)))
}

/// Where Argo CD reads `key` from, if it reads it at all.
pub fn home_of(key: &str) -> Option<Home> {
    known_keys().find(|(pattern, _)| cm_keys::fits(pattern, key)).map(|(_, home)| home)
}

/// The findings about the name of a key in one of the linted sources.
pub fn check(config: ArgoCdSource, key: &str) -> Vec<Finding> {
    if config.is_secret() {
        return check_among_free_keys(config.name(), key);
    }
    let mut report = KeyReport::new(key);
    if let Some(home) = home_of(key) {
        misplaced(config.name(), home, &mut report);
    } else if let Some((_, fix)) = RETIRED.iter().find(|(retired, _)| *retired == key) {
        report.affects = affected(&[CONTROLLER, SERVER], &[Premise::Since(Version(3, 0))]);
        report.warn(None, "Argo CD 3 no longer reads this key", IGNORED, fix);
    } else if let Some(meant) = likely_meant(config.name(), key) {
        report.warn(None, "unknown key", IGNORED, format!("write {meant:?}"));
    }
    report.finish()
}

/// The findings about the name of a key in a source whose users name the keys, as they do in a Secret.
pub fn check_among_free_keys(source: &str, key: &str) -> Vec<Finding> {
    let mut report = KeyReport::new(key);
    // A name such as `url` or `service.token` may well be the user's own, and be the target of a reference.
    let is_distinctive = |home: &Home| key.contains('.') && home.source != NOTIFICATIONS;
    if let Some(home) = home_of(key).filter(is_distinctive) {
        misplaced(source, home, &mut report);
    }
    report.finish()
}

fn misplaced(source: &str, home: Home, report: &mut KeyReport) {
    if home.source != source {
        let cause = format!("the key belongs in {}, not in {source}", home.source);
        let fix = format!("move it to {}, which is {} in the Helm chart", home.source, home.chart_value);
        report.warn(None, cause, IGNORED, fix);
    }
}

/// An unknown key may be one of a newer Argo CD, so only a near miss counts.
fn likely_meant(source: &str, key: &str) -> Option<String> {
    let patterns = known_keys().filter(|(_, home)| home.source == source).map(|(pattern, _)| pattern);
    let near_misses = patterns.filter_map(|pattern| {
        // Of a family of keys, only the fixed start is compared.
        let (known, written) = match pattern.strip_suffix(".*") {
            Some(start) => (start, &key[..key.match_indices('.').nth(start.matches('.').count())?.0]),
            None if pattern.contains('*') => return None,
            None => (pattern, key),
        };
        let allowed = (known.len() / 6).min(2);
        if known.len().abs_diff(written.len()) > allowed {
            return None;
        }
        let distance = strsim::osa_distance(&written.to_lowercase(), &known.to_lowercase());
        (distance <= allowed).then(|| (distance, format!("{known}{}", &key[written.len()..])))
    });
    near_misses.min().map(|(_, meant)| meant).or_else(|| policy_without_ending(source, key))
}

/// Of the keys that start with `policy.`, Argo CD joins only those that end in `.csv`.
fn policy_without_ending(source: &str, key: &str) -> Option<String> {
    let name = key.strip_prefix("policy.").filter(|_| source == ArgoCdSource::Rbac.name())?;
    Some(format!("policy.{}.csv", name.trim_start_matches("csv.")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_hidden_by_a_pattern_of_another_source() {
        for (pattern, home) in known_keys() {
            assert_eq!(home_of(&pattern.replace('*', "a")), Some(home), "{pattern}");
        }
    }
}
