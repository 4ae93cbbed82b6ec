//! Values of the wrong type, and keys that are not read where they are.

use super::{ArgoCdSource, placement, tests::lint, tests_of_matching::assert_warns};

#[test]
fn a_value_that_argo_cd_cannot_parse_is_warned_of() {
    for (key, value, words) in [
        ("timeout.reconciliation", "45sec", "not a duration"),
        ("timeout.reconciliation", "180", "not a duration"),
        ("timeout.reconciliation", "1d12h", "not a duration"),
        ("timeout.reconciliation.jitter", "60s\n", "line break"),
        ("timeout.hard.reconciliation", "-1s", "negative"),
        ("users.session.duration", "1h30m", "one whole number"),
        ("webhook.refresh.jitter", "500ms", "one whole number"),
        ("exec.enabled", "True", "exactly \"true\""),
        ("helm.enable", "yes", "exactly \"true\""),
        ("cluster.inClusterEnabled", "False", "exactly \"false\""),
        ("admin.enabled", "no", "not a boolean"),
        ("webhook.maxPayloadSizeMB", "50Mi", "not a whole number"),
        ("webhook.refresh.jitter.threshold", "-1", "less than 0"),
        ("application.resourceTrackingMethod", "Label", "write \"label\""),
        ("resource.customLabels", "tier, team", "\" team\""),
        ("resource.includeEventLabelKeys", "team,env\n", "one line"),
        ("exec.shells", "[bash]", "bracket"),
        ("helm.valuesFileSchemes", "https, s3://", "\"s3://\""),
        ("accounts.alice", "login, apikey", "write \"apiKey\""),
        ("accounts.alice.smith", "login", "no dot"),
        ("passwordPattern", "^(?=.*[0-9]).{8,}$", "(?="),
        ("url", "cd.example.com", "https://"),
        ("additionalUrls", "https://cd.example.com", "must be a list"),
        ("resource.links", "- {url: a, titel: b}", "write \"title\""),
        ("globalProjects", "projectName: a", "must be a list"),
        ("globalProjects", "- labelSelector: {matchExpressions: [{key: a, operator: in}]}", "write \"In\""),
        ("oidc.config", "clientID: 123456", "in quotes"),
        ("oidc.config", "requestedScopes: openid", "must be a list"),
        ("oidc.config", "requestedScope: [openid]", "write \"requestedScopes\""),
        ("oidc.config", "userInfoCacheExpiration: 1d", "not a duration"),
        ("extension.config", "name: a", "no list of extensions"),
        ("extension.config", "extensions: [{name: a b}]", "no valid name"),
        ("extension.config", "extensions: [{name: a, services: [{url: a}]}]", "backend.services"),
        ("extension.config", "extensions: [{name: a, backend: {services: [{URL: a}]}}]", "no url"),
        ("extension.config.metrics", "services: [{url: a, cluster: {name: a}}, {url: b}]", "no cluster"),
        ("extension.config.metrics", "services: [{url: a, headers: [{name: a}]}]", "its value"),
        ("extension.config.metrics", "extensions: []", "no list of services"),
    ] {
        assert_warns(&lint(key, value), words);
    }
}

#[test]
fn a_value_that_does_what_it_says_gives_no_finding() {
    for (key, value) in [
        ("timeout.reconciliation", "2d"),
        ("timeout.reconciliation", "1h30m"),
        ("timeout.reconciliation", "0"),
        ("timeout.reconciliation", ""),
        ("users.session.duration", "7d"),
        ("exec.enabled", "False"),
        ("cluster.inClusterEnabled", "yes"),
        ("admin.enabled", "F"),
        ("server.maxPodLogsToRender", "+20"),
        ("application.resourceTrackingMethod", "annotation+label"),
        ("resource.includeEventLabelKeys", "team, env*"),
        ("helm.valuesFileSchemes", "https,\n secrets+gpg-import\n"),
        ("accounts.alice", "apiKey, login\n"),
        ("accounts.alice.enabled", "false"),
        ("passwordPattern", r"^[(?!]\(?=.{8,32}$"),
        ("oidc.config", "clientId: '1'\nallowedAudiences: [1]\nrefreshTokenThreshold: $threshold"),
        ("extension.config.metrics", "services: [{url: 'http://a'}]"),
    ] {
        assert_eq!(lint(key, value), [], "{key}: {value}");
    }
}

#[test]
fn text_that_may_be_a_password_is_not_quoted() {
    for (key, value) in [("accounts.alice", "hunter2"), ("oidc.config", "clientSecret:hunter2: a"), ("url", "hunter2")]
    {
        let findings = lint(key, value);
        assert!(findings.len() == 1 && !format!("{findings:?}").contains("hunter2"), "{findings:?}");
    }
}

#[test]
fn a_key_of_another_source_is_sent_to_it() {
    for (config, key, home) in [
        (ArgoCdSource::Settings, "application.namespaces", "argocd-cmd-params-cm"),
        (ArgoCdSource::Settings, "policy.team.csv", "argocd-rbac-cm"),
        (ArgoCdSource::Settings, "accounts.alice.password", "argocd-secret"),
        (ArgoCdSource::Settings, "service.slack", "argocd-notifications-cm"),
        (ArgoCdSource::Params, "server.rbac.rollback.enforce.enable", "argocd-cm"),
        (ArgoCdSource::Params, "resource.customizations.health.Pod", "argocd-cm"),
        (ArgoCdSource::Rbac, "accounts.alice", "argocd-cm"),
        (ArgoCdSource::Secret, "oidc.config", "argocd-cm"),
    ] {
        assert_warns(&placement::check(config, key), &format!("belongs in {home},"));
    }
    assert_warns(&lint("accounts.alice.password", "a"), "belongs in argocd-secret");
}

#[test]
fn a_misspelt_or_retired_key_is_warned_of() {
    for (config, key, words) in [
        (ArgoCdSource::Settings, "kustomize.enabled", "\"kustomize.enable\""),
        (ArgoCdSource::Settings, "ui.bannerContent", "\"ui.bannercontent\""),
        (ArgoCdSource::Settings, "account.alice", "\"accounts.alice\""),
        (ArgoCdSource::Settings, "resources.customizations.health.Pod", "\"resource.customizations.health.Pod\""),
        (ArgoCdSource::Settings, "repositories", "no longer"),
        (ArgoCdSource::Params, "server.loglevel", "\"server.log.level\""),
        (ArgoCdSource::Rbac, "policy.csv.team", "\"policy.team.csv\""),
    ] {
        assert_warns(&placement::check(config, key), words);
    }
}

#[test]
fn a_key_that_may_be_the_users_own_or_a_newer_one_gives_no_finding() {
    for (config, key) in [
        (ArgoCdSource::Settings, "team.note"),
        (ArgoCdSource::Settings, "uid"),
        (ArgoCdSource::Params, "server.feature.of.the.future"),
        (ArgoCdSource::Secret, "url"),
        (ArgoCdSource::Secret, "service.token"),
        (ArgoCdSource::Secret, "oidc.okta.clientSecret"),
    ] {
        assert_eq!(placement::check(config, key), [], "{key}");
    }
}
