//! Argo CD's profiles, which are kept as data in `profiles.yaml`.

use std::sync::LazyLock;

use crate::policy::profile::Profiles;

/// The file is part of the binary, and a test makes sure that it parses.
pub static PROFILES: LazyLock<Profiles> = LazyLock::new(|| parse().unwrap_or_default());

fn parse() -> Result<Profiles, serde_yaml::Error> {
    serde_yaml::from_str(include_str!("profiles.yaml"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;
    use crate::{
        model::source::Source,
        policy::{PolicyInput, peers::Marks, read},
    };

    const PARAMS_CM: &str = "argocd-cmd-params-cm";

    #[test]
    fn the_profiles_parse() {
        assert_eq!(parse().unwrap().components.len(), 7);
    }

    #[test]
    fn keys_read_live_are_dropped_and_their_neighbours_kept() {
        let spec = json!({"containers": [{"name": "app", "envFrom": [
            {"configMapRef": {"name": PARAMS_CM}},
            {"secretRef": {"name": "argocd-repo-server-mtls"}},
        ]}]});
        let parsed = read(
            &PolicyInput {
                namespace: None,
                labels: &BTreeMap::new(),
                workload: &[("reroll/profile".to_owned(), "argocd-application-controller".to_owned())].into(),
                template: &BTreeMap::new(),
                spec: &serde_json::from_value(spec).unwrap(),
            },
            &PROFILES,
        );
        let restarts = |source: &Source, key| parsed.policy.sources[source].is_relevant(key, Marks::default());
        let params = Source::config_map(PARAMS_CM);
        assert!(!restarts(&params, "controller.profile.enabled"));
        assert!(restarts(&params, "controller.log.level"));
        let mtls = Source::secret("argocd-repo-server-mtls");
        assert!(!restarts(&mtls, "client.crt"));
        assert!(restarts(&mtls, "server-ca.crt"));
        assert!(restarts(&Source::config_map("argocd-cm"), "cluster.inClusterEnabled"));
    }
}
