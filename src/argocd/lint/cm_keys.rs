//! Every key that Argo CD reads from argocd-cm, with the type of its value. From `util/settings`.

use Type::{
    Bool, Capabilities, Choice, EnvDuration, Extensions, GlobalProjects, Integer, Links, Names, Oidc, OnlyFalse,
    OnlyTrue, Pattern, ShortDuration, Text, Url, Urls,
};

/// How Argo CD parses a value.
#[derive(Clone, Copy)]
pub enum Type {
    /// Any text, or a value that has rules of its own.
    Text,
    /// On if it is exactly `true`, and off for anything else.
    OnlyTrue,
    /// Off if it is exactly `false`, and on for anything else.
    OnlyFalse,
    /// Go's `strconv.ParseBool`.
    Bool,
    /// Decimal, and at least `min`.
    Integer {
        min: i64,
    },
    /// Go's duration or a [`Self::ShortDuration`], and not negative.
    EnvDuration,
    /// One whole number, and one of the units s, m, h and d.
    ShortDuration,
    Choice(&'static [&'static str]),
    /// Names between commas. Argo CD drops the characters in `trimmed` around each.
    Names {
        trimmed: &'static str,
    },
    /// What a local account may do, between commas.
    Capabilities,
    /// A regular expression of Go.
    Pattern,
    Url,
    Urls,
    Links,
    GlobalProjects,
    Oidc,
    Extensions,
}

/// One key, or one family of keys.
pub struct KnownKey {
    /// A `*` stands for any text.
    pub key: &'static str,
    pub value: Type,
    /// What Argo CD does with a value that it cannot parse.
    pub otherwise: &'static str,
}

const fn typed(key: &'static str, value: Type, otherwise: &'static str) -> KnownKey {
    KnownKey { key, value, otherwise }
}

const fn text(key: &'static str) -> KnownKey {
    typed(key, Text, "")
}

const OFF: &str = "Argo CD reads it as false";
const ON: &str = "Argo CD reads it as true";
const DEFAULT: &str = "Argo CD uses the default instead";
const UNMATCHED: &str = "Argo CD takes it as part of the name, which then matches nothing";
const NO_LINKS: &str = "Argo CD shows none of these links";
const NO_LOGIN: &str = "single sign-on cannot send users back to this address";
const NO_EXTENSIONS: &str = "the server loads no proxy extension";

const EXACT_NAMES: Type = Names { trimmed: "" };
const SPACED_NAMES: Type = Names { trimmed: " " };

/// The first row that fits a key counts.
pub const SETTINGS: &[KnownKey] = &[
    text("accounts.*.enabled"),
    typed("accounts.*", Capabilities, "the account does not get this capability"),
    typed("additionalUrls", Urls, NO_LOGIN),
    typed("admin.enabled", Bool, "the admin account stays enabled"),
    typed("application.allowedNodeLabels", SPACED_NAMES, UNMATCHED),
    text("application.instanceLabelKey"),
    typed("application.links", Links, NO_LINKS),
    typed(
        "application.resourceTrackingMethod",
        Choice(&["annotation", "label", "annotation+label"]),
        "Argo CD tracks resources by annotation",
    ),
    typed("application.sync.impersonation.enabled", OnlyTrue, OFF),
    typed("application.sync.impersonation.enforced", OnlyFalse, ON),
    typed("application.sync.requireOverridePrivilegeForRevisionSync", Bool, "syncs through the server fail"),
    typed("cluster.inClusterEnabled", OnlyFalse, ON),
    text("commit.author.email"),
    text("commit.author.name"),
    text("dex.auth.connectorId"),
    text("dex.config"),
    typed("exec.enabled", OnlyTrue, OFF),
    typed("exec.shells", EXACT_NAMES, UNMATCHED),
    typed("extension.config", Extensions, NO_EXTENSIONS),
    typed("extension.config.*", Extensions, NO_EXTENSIONS),
    typed("ga.anonymizeusers", OnlyFalse, ON),
    text("ga.trackingid"),
    typed("globalProjects", GlobalProjects, "no project inherits from a global project"),
    typed("helm.enable", OnlyTrue, OFF),
    typed("helm.valuesFileSchemes", Names { trimmed: " \t\r\n" }, UNMATCHED),
    text("help.chatText"),
    text("help.chatUrl"),
    text("help.download.darwin-amd64"),
    text("help.download.darwin-arm64"),
    text("help.download.linux-amd64"),
    text("help.download.linux-arm64"),
    text("help.download.linux-ppc64le"),
    text("help.download.linux-s390x"),
    text("help.download.windows-amd64"),
    text("installationID"),
    typed("jsonnet.enable", OnlyTrue, OFF),
    text("kustomize.buildOptions"),
    text("kustomize.buildOptions.*"),
    typed("kustomize.enable", OnlyTrue, OFF),
    text("kustomize.path.*"),
    text("kustomize.version.*"),
    typed("oidc.config", Oidc, "Argo CD runs with single sign-on turned off"),
    typed("oidc.tls.insecure.skip.verify", OnlyTrue, OFF),
    typed("passwordPattern", Pattern, "nobody can change a password"),
    typed("project.links", Links, NO_LINKS),
    text("resource.compareoptions"),
    typed("resource.customLabels", EXACT_NAMES, UNMATCHED),
    text("resource.customizations"),
    text("resource.customizations.*"),
    typed("resource.excludeEventLabelKeys", SPACED_NAMES, UNMATCHED),
    text("resource.exclusions"),
    text("resource.ignoreResourceUpdatesEnabled"),
    typed("resource.includeEventLabelKeys", SPACED_NAMES, UNMATCHED),
    text("resource.inclusions"),
    typed("resource.links", Links, NO_LINKS),
    text("resource.respectRBAC"),
    typed("resource.sensitive.mask.annotations", SPACED_NAMES, UNMATCHED),
    typed("server.maxPodLogsToRender", Integer { min: i64::MIN }, "requests for the logs of Pods fail"),
    typed(
        "server.rbac.disableApplicationFineGrainedRBACInheritance",
        Bool,
        "requests for a live resource of an Application fail",
    ),
    typed("server.rbac.rollback.enforce.enable", Bool, "rollbacks fail"),
    text("sourceHydrator.commitMessageTemplate"),
    text("sourceHydrator.readmeMessageTemplate"),
    typed("statusbadge.enabled", OnlyTrue, OFF),
    text("statusbadge.url"),
    typed("timeout.hard.reconciliation", EnvDuration, DEFAULT),
    typed("timeout.reconciliation", EnvDuration, DEFAULT),
    typed("timeout.reconciliation.jitter", EnvDuration, DEFAULT),
    text("ui.bannercontent"),
    typed("ui.bannerpermanent", OnlyTrue, OFF),
    typed("ui.bannerposition", Choice(&["top", "bottom", "both"]), "the banner is not shown where you meant it"),
    text("ui.bannerurl"),
    text("ui.cssurl"),
    text("ui.loginButtonText"),
    typed("ui.view.resources.disabled", OnlyTrue, OFF),
    typed("url", Url, NO_LOGIN),
    typed("users.anonymous.enabled", OnlyTrue, OFF),
    typed("users.session.duration", ShortDuration, DEFAULT),
    typed("webhook.maxPayloadSizeMB", Integer { min: i64::MIN }, DEFAULT),
    typed("webhook.refresh.jitter", ShortDuration, DEFAULT),
    typed("webhook.refresh.jitter.threshold", Integer { min: 0 }, DEFAULT),
];

/// Keys that earlier versions of Argo CD read, each with what to do now.
pub const RETIRED: &[(&str, &str)] = &[
    ("configManagementPlugins", "run each plugin as a sidecar of repo-server"),
    ("helm.repositories", "declare each repository in a Secret"),
    ("repositories", "declare each repository in a Secret"),
    ("repository.credentials", "declare each credential template in a Secret"),
    ("server.rbac.log.enforce.enable", "remove it; access to logs always needs a permission"),
];

pub fn find(key: &str) -> Option<&'static KnownKey> {
    SETTINGS.iter().find(|setting| fits(setting.key, key))
}

/// Whether `key` is `pattern`, in which one `*` stands for any text.
pub fn fits(pattern: &str, key: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => key == pattern,
    }
}
