//! Parameters that are fatal, or are not read at all, because of what others are set to.

use std::collections::BTreeMap;

use super::{
    table::{self, Param},
    values::{self, TLS_VERSIONS},
};
use crate::{
    argocd::lint::{
        component::{APPLICATION_SETS, CONTROLLER, REPO_SERVER, SERVER, affected},
        config::Config,
        go_url,
        report::KeyReport,
    },
    model::{
        finding::Finding,
        premise::{Premise, Version},
        source::Source,
    },
};

const NO_TLS: &str = "reposerver.disable.tls";

/// One component's view of the ConfigMap. Each key that a rule reads becomes a premise of its finding.
pub struct ComponentParams<'a> {
    data: &'a BTreeMap<String, String>,
    component: &'static str,
    pub premises: Vec<Premise>,
}

impl<'a> ComponentParams<'a> {
    pub fn new(data: &'a BTreeMap<String, String>, component: &'static str) -> Self {
        Self { data, component, premises: Vec::new() }
    }

    fn param(&self, key: &str) -> Option<Param> {
        table::lookup(key).find(|param| param.component == self.component)
    }

    /// `None` if the key is missing or empty, so that the default applies.
    pub fn text(&mut self, key: &str) -> Option<&'a str> {
        let value = self.data.get(key);
        self.premises.extend(self.param(key).map(|param| param.premise(value.is_some())));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Also `None` if the value is not of the key's type.
    fn valid(&mut self, key: &str) -> Option<&'a str> {
        let kind = self.param(key)?.kind;
        self.text(key).filter(|value| values::check(kind, value).is_none())
    }

    fn is_on(&mut self, key: &str, default: bool) -> bool {
        self.valid(key).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether another setting keeps the component from looking at `key`.
    pub fn skips(&mut self, key: &str) -> bool {
        if key.starts_with("reposerver.tls.") && self.is_on(NO_TLS, false) {
            return true;
        }
        key.strip_suffix(".tls.ciphers")
            .is_some_and(|prefix| self.text(&format!("{prefix}.tls.minversion")) == Some("1.3"))
    }

    fn error(self, key: &str, cause: &str, fix: &str) -> Vec<Finding> {
        let mut report = KeyReport::new(key);
        report.stop(affected(&[self.component], &self.premises), None, cause, fix);
        report.into_findings().finish()
    }
}

/// The mistakes in values that are each of the right type.
pub fn check(data: &BTreeMap<String, String>) -> impl Iterator<Item = Finding> {
    let of = |component| ComponentParams::new(data, component);
    let found = [
        tls_range(of(SERVER), "server"),
        tls_range(of(REPO_SERVER), "reposerver"),
        client_ca_without_tls(of(REPO_SERVER)),
        any_scm_provider_in_any_namespace(of(APPLICATION_SETS)),
        no_burst(of(CONTROLLER), "controller"),
        no_burst(of(SERVER), "server"),
        no_burst(of(APPLICATION_SETS), "applicationsetcontroller"),
        no_event_interval(of(CONTROLLER)),
        dex_address(of(SERVER)),
        strict_tls_without_a_certificate(of(SERVER)),
        unread_metrics_address(of(SERVER), "server"),
        unread_metrics_address(of(REPO_SERVER), "reposerver"),
    ];
    found.into_iter().flatten().flatten()
}

fn tls_range(mut reading: ComponentParams<'_>, prefix: &str) -> Option<Vec<Finding>> {
    let [least_key, most_key] = ["min", "max"].map(|end| format!("{prefix}.tls.{end}version"));
    let (least, most) = (reading.text(&least_key).unwrap_or("1.2"), reading.text(&most_key)?);
    let is_empty = TLS_VERSIONS.contains(&least) && TLS_VERSIONS.contains(&most) && least > most;
    (is_empty && !reading.skips(&most_key)).then(|| {
        let cause = format!("the highest TLS version, {most}, is below the lowest, {least}");
        reading.error(&most_key, &cause, &format!("raise it, or lower {least_key}"))
    })
}

/// The path has a default, and an empty variable does not clear it.
fn client_ca_without_tls(mut reading: ComponentParams<'_>) -> Option<Vec<Finding>> {
    const CLIENT_CA: &str = "reposerver.client.ca.path";
    reading.is_on(NO_TLS, false).then_some(())?;
    reading.text(CLIENT_CA);
    // Where the image's tag shows no version, a pod spec that passes the key on shows that it is a new one.
    reading.premises.extend([reading.param(CLIENT_CA)?.premise(true), Premise::Since(Version(3, 5))]);
    let cause =
        "from Argo CD 3.5 on, TLS cannot be off while there is a path for the client CA, and that has a default";
    Some(reading.error(NO_TLS, cause, "leave TLS on, or pass --client-ca-path= to repo-server"))
}

fn any_scm_provider_in_any_namespace(mut reading: ComponentParams<'_>) -> Option<Vec<Finding>> {
    const NAMESPACES: &str = "applicationsetcontroller.namespaces";
    const ENABLED: &str = "applicationsetcontroller.enable.scm.providers";
    const ALLOWED: &str = "applicationsetcontroller.allowed.scm.providers";
    reading.text(NAMESPACES)?;
    (reading.is_on(ENABLED, true) && reading.text(ALLOWED).is_none()).then(|| {
        let cause = "ApplicationSets in other namespaces are allowed while every SCM provider is too";
        reading.error(NAMESPACES, cause, &format!("set {ALLOWED}, or set {ENABLED} to \"false\""))
    })
}

/// The burst is twice the rate by default, rounded down. A rate of 0 needs none.
fn no_burst(mut reading: ComponentParams<'_>, prefix: &str) -> Option<Vec<Finding>> {
    let [rate_key, burst_key] = ["qps", "burst"].map(|name| format!("{prefix}.k8s.client.{name}"));
    let mut number = |key: &str| reading.valid(key).and_then(|value| value.parse::<f32>().ok());
    let (rate, burst) = (number(&rate_key).unwrap_or(50.0), number(&burst_key));
    let key = if burst.is_some() { &burst_key } else { &rate_key };
    (rate > 0.0 && burst.unwrap_or(rate * 2.0) < 1.0).then(|| {
        reading.error(key, "the Kubernetes client would have a burst of 0", &format!("set {burst_key} to 1 or more"))
    })
}

/// The controller panics when it builds its first cluster cache.
fn no_event_interval(mut reading: ComponentParams<'_>) -> Option<Vec<Finding>> {
    const INTERVAL: &str = "controller.cluster.cache.events.processing.interval";
    const BATCHES: &str = "controller.cluster.cache.batch.events.processing";
    let is_zero = values::seconds(reading.valid(INTERVAL)?)? <= 0.0;
    // Batches were off by default before 3.0.
    reading.premises.push(Premise::Since(Version(3, 0)));
    (is_zero && reading.is_on(BATCHES, true))
        .then(|| reading.error(INTERVAL, "the interval is 0", &format!("write 100ms, or set {BATCHES} to \"false\"")))
}

/// The server parses it whenever single sign-on is set up, also if that does not go through dex.
fn dex_address(mut reading: ComponentParams<'_>) -> Option<Vec<Finding>> {
    const ADDRESS: &str = "server.dex.server";
    let address = reading.text(ADDRESS)?;
    let scheme = if address.contains("://") { "" } else { "https://" };
    let why = go_url::refusal(&format!("{scheme}{address}"))?;
    let has = |keys: &[&str]| Premise::Has(Config::Settings.source(), keys.iter().map(|&key| key.into()).collect());
    reading.premises.extend([has(&["dex.config", "oidc.config"]), has(&["url"])]);
    Some(reading.error(ADDRESS, &format!("invalid address: {why}"), "write it like argocd-dex-server:5556"))
}

/// The server reads the certificate whether or not it uses dex.
fn strict_tls_without_a_certificate(mut reading: ComponentParams<'_>) -> Option<Vec<Finding>> {
    const STRICT: &str = "server.dex.server.strict.tls";
    (reading.is_on(STRICT, false) && !reading.is_on("server.dex.server.plaintext", false)).then_some(())?;
    reading.premises.push(Premise::Unissued(Source::secret("argocd-dex-server-tls"), "tls.crt".to_owned()));
    let fix = "create the Secret argocd-dex-server-tls first, or turn strict TLS off";
    Some(reading.error(STRICT, "strict TLS needs the certificate of dex", fix))
}

/// The server takes the value as the name of a flag, and repo-server reads another variable than the pod spec sets.
fn unread_metrics_address(mut reading: ComponentParams<'_>, prefix: &str) -> Option<Vec<Finding>> {
    let key = format!("{prefix}.metrics.listen.address");
    reading.text(&key).filter(|address| !["0.0.0.0", "[::]", "::"].contains(address))?;
    let mut report = KeyReport::new(&key);
    report.affects = affected(&[reading.component], &reading.premises);
    let fix = "remove the key, and pass the flag --metrics-address";
    report.warn(None, "Argo CD does not read this key", "the default applies, which is every address", fix);
    Some(report.into_findings().finish())
}
