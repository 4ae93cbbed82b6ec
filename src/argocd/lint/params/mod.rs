//! The rules for argocd-cmd-params-cm.
//!
//! Argo CD never reads this ConfigMap. The pod spec passes its keys on as variables, so each finding has the premise
//! that the pod does so, and that no flag overrides the variable.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    ArgoCdSource,
    go::{self, duration_seconds, url_refusal},
    report::{APPLICATION_SETS, CONTROLLER, Findings, KeyReport, REPO_SERVER, SERVER, affected, choose, quote},
};
use crate::model::{
    finding::{Affected, Finding, Premise, Setting, Version},
    source::Source,
};

/// The findings in all of the ConfigMap's data.
pub fn check(data: &BTreeMap<String, String>) -> Findings {
    let mut findings = Findings::default();
    let mut known: Vec<&str> = keys().filter(|key| data.contains_key(*key)).collect();
    known.dedup();
    for key in known {
        let mut report = KeyReport::new(key);
        check_type(key, data, &mut report);
        findings.extend(report.finish());
    }
    findings.extend(check_combinations(data));
    findings
}

fn check_type(key: &str, data: &BTreeMap<String, String>, report: &mut KeyReport) {
    let (mut stopped, mut defaulted, mut found) = (Vec::new(), Vec::new(), None);
    for param in lookup(key) {
        let mut reading = ComponentParams::new(data, param.component);
        let Some(mistake) = reading.text(key).and_then(|value| check_value(param.kind, value)) else { continue };
        if reading.skips(key) {
            continue;
        }
        reading.premises.extend(mistake.since.map(Premise::Since));
        let affected = Affected { component: param.component.to_owned(), premises: reading.premises };
        if param.is_fatal { &mut stopped } else { &mut defaulted }.push(affected);
        found = Some(mistake);
    }
    let Some(mistake) = found else { return };
    if stopped.is_empty() {
        report.affects = defaulted;
        report.warn(None, mistake.cause, "Argo CD ignores the value, and the default applies", mistake.fix);
    } else {
        report.stop(stopped, None, mistake.cause, mistake.fix);
    }
}

/// How one component reads one key.
#[derive(Clone, Copy, Debug)]
struct Param {
    key: &'static str,
    component: &'static str,
    /// The name of its type, perhaps with a range.
    kind: &'static str,
    /// Whether a value of another type stops the component. Otherwise the default applies.
    is_fatal: bool,
    variable: &'static str,
    flag: Option<&'static str>,
}

/// The keys are kept as data. The table is read where it lies in the binary, so it takes no memory of its own.
fn table_lines() -> impl Iterator<Item = &'static str> {
    include_str!("table.txt").lines().filter(|line| !line.starts_with('#'))
}

/// Every key that Argo CD reads from argocd-cmd-params-cm, in order. One that several components read is repeated.
pub fn keys() -> impl Iterator<Item = &'static str> {
    table_lines().filter_map(|line| line.split(' ').next())
}

/// One row for each component that reads the key.
fn lookup(key: &str) -> impl Iterator<Item = Param> {
    table_lines().filter(move |line| line.split(' ').next() == Some(key)).filter_map(Param::parse)
}

impl Param {
    fn parse(line: &'static str) -> Option<Self> {
        let [key, component, kind, wrong, variable, flag] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self { key, component, kind, is_fatal: wrong == "fatal", variable, flag: (flag != "-").then_some(flag) })
    }

    /// That the component goes by this key, which the ConfigMap has or lacks.
    fn premise(&self, is_set: bool) -> Premise {
        let (key, variable, flag) = (self.key.to_owned(), self.variable.to_owned(), self.flag.map(str::to_owned));
        Premise::Setting(Setting { key, is_set, variable, flag })
    }
}

const NO_TLS: &str = "reposerver.disable.tls";

/// One component's view of the ConfigMap. Each key that a rule reads becomes a premise of its finding.
struct ComponentParams<'a> {
    data: &'a BTreeMap<String, String>,
    component: &'static str,
    premises: Vec<Premise>,
}

impl<'a> ComponentParams<'a> {
    fn new(data: &'a BTreeMap<String, String>, component: &'static str) -> Self {
        Self { data, component, premises: Vec::new() }
    }

    fn param(&self, key: &str) -> Option<Param> {
        lookup(key).find(|param| param.component == self.component)
    }

    /// `None` if the key is missing or empty, so that the default applies.
    fn text(&mut self, key: &str) -> Option<&'a str> {
        let value = self.data.get(key);
        self.premises.extend(self.param(key).map(|param| param.premise(value.is_some())));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Also `None` if the value is not of the key's type.
    fn valid(&mut self, key: &str) -> Option<&'a str> {
        let kind = self.param(key)?.kind;
        self.text(key).filter(|value| check_value(kind, value).is_none())
    }

    fn is_on(&mut self, key: &str, default: bool) -> bool {
        self.valid(key).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether another setting keeps the component from looking at `key`.
    fn skips(&mut self, key: &str) -> bool {
        if key.starts_with("reposerver.tls.") && self.is_on(NO_TLS, false) {
            return true;
        }
        key.strip_suffix(".tls.ciphers")
            .is_some_and(|prefix| self.text(&format!("{prefix}.tls.minversion")) == Some("1.3"))
    }

    fn error(self, key: &str, cause: &str, fix: &str) -> Vec<Finding> {
        let mut report = KeyReport::new(key);
        report.stop(affected(&[self.component], &self.premises), None, cause, fix);
        report.finish()
    }
}

/// The parameters that are fatal, or are not read at all, because of what others are set to.
fn check_combinations(data: &BTreeMap<String, String>) -> impl Iterator<Item = Finding> {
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
    let is_zero = duration_seconds(reading.valid(INTERVAL)?)? <= 0.0;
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
    let why = url_refusal(&format!("{scheme}{address}"))?;
    let has =
        |keys: &[&str]| Premise::Has(ArgoCdSource::Settings.source(), keys.iter().map(|&key| key.into()).collect());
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
    Some(report.finish())
}

const TLS_VERSIONS: [&str; 4] = ["1.0", "1.1", "1.2", "1.3"];

const LOG_LEVELS: [&str; 8] = ["debug", "info", "warn", "error", "trace", "warning", "fatal", "panic"];

/// Go's secure cipher suites.
const CIPHERS: [&str; 13] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
];

/// The first Argo CD that is built with Go 1.22, which dropped some ciphers and made URL patterns stricter.
const GO_1_22: Version = Version(2, 13);

/// Why a value is not of its type.
struct InvalidParam {
    cause: String,
    fix: String,
    /// Set if older versions of Argo CD accept the value.
    since: Option<Version>,
}

impl InvalidParam {
    fn new(value: &str, problem: &str, fix: impl Into<String>) -> Self {
        Self { cause: format!("{} {problem}", quote(value)), fix: fix.into(), since: None }
    }

    /// For a value that may hold a password.
    fn unquoted(cause: &str, fix: &str) -> Self {
        Self { cause: cause.to_owned(), fix: fix.to_owned(), since: None }
    }

    fn since(self, version: Version) -> Self {
        Self { since: Some(version), ..self }
    }
}

/// What is wrong with a value that is not empty. An empty one always means the default.
/// Each type is as strict as the Go code that reads it, and no stricter.
fn check_value(kind: &str, value: &str) -> Option<InvalidParam> {
    let (kind, range) = kind.split_once(':').unwrap_or((kind, ".."));
    match kind {
        "bool" => one_of_any_case(value, "boolean", &["true", "false"]),
        "log-level" => one_of_any_case(value, "log level", &LOG_LEVELS),
        "log-format" => one_of_any_case(value, "log format", &["json", "text"]),
        "compression" => one_of(value, "compression", &["gzip", "none"]),
        "tls-version" => one_of(value, "TLS version", &TLS_VERSIONS),
        "policy" => one_of(value, "policy", &["sync", "create-only", "create-update", "create-delete"]),
        "sharding" => one_of(value, "sharding method", &["legacy", "round-robin", "consistent-hashing"]),
        "integer" => in_range(value, integer(value), range, "a whole number", ""),
        "number" => in_range(value, value.parse().ok(), range, "a number", ""),
        "duration" => {
            in_range(value, duration_seconds(value), range, "a duration with a unit, such as 90s or 1h30m", "s")
        }
        "quantity" => quantity(value),
        "ciphers" => ciphers(value),
        "host" => host(value),
        "target" => target(value),
        "root-path" => root_path(value),
        "labels" => metric_labels(value),
        "pairs" => pairs(value),
        _ => None,
    }
}

fn one_of(value: &str, noun: &str, choices: &[&str]) -> Option<InvalidParam> {
    (!choices.contains(&value))
        .then(|| InvalidParam::new(value, &format!("is not a known {noun}"), choose(value, choices)))
}

/// Through upper case and back, as Go folds a few more letters into ASCII ones.
fn one_of_any_case(value: &str, noun: &str, choices: &[&str]) -> Option<InvalidParam> {
    let folded = value.to_uppercase().to_lowercase();
    one_of(value, noun, choices).filter(|_| !choices.contains(&folded.as_str()))
}

fn integer(value: &str) -> Option<f64> {
    value.parse::<i64>().ok().and(value.parse().ok())
}

fn in_range(value: &str, number: Option<f64>, range: &str, noun: &str, unit: &str) -> Option<InvalidParam> {
    let Some(number) = number else {
        return Some(InvalidParam::new(value, &format!("is not {noun}"), "correct it, or remove the key"));
    };
    let (least, most) = range.split_once("..")?;
    let bound = |text: &str| if text == "i32" { Some(f64::from(i32::MAX)) } else { text.parse::<f64>().ok() };
    if let Some(least) = bound(least).filter(|least| number < *least) {
        return Some(InvalidParam::new(value, "is too small", format!("write at least {least}{unit}")));
    }
    let most = bound(most).filter(|most| number > *most)?;
    Some(InvalidParam::new(value, "is too large", format!("write at most {most}{unit}")))
}

/// A Kubernetes quantity. The digits may be left out, as in `M`.
fn quantity(value: &str) -> Option<InvalidParam> {
    const SUFFIXES: [&str; 16] = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = value.strip_prefix(['-', '+']).unwrap_or(value).trim_start_matches(is_digit);
    let suffix = rest.strip_prefix('.').map_or(rest, |fraction| fraction.trim_start_matches(is_digit));
    let is_exponent = suffix.strip_prefix(['e', 'E']).is_some_and(|exponent| exponent.parse::<i64>().is_ok());
    (!SUFFIXES.contains(&suffix) && !is_exponent)
        .then(|| InvalidParam::new(value, "is not a quantity", "write it like 10M or 1Gi, with no B and no space"))
}

fn ciphers(value: &str) -> Option<InvalidParam> {
    let unknown = || value.split(':').map(str::trim).filter(|name| !CIPHERS.contains(name));
    let was_dropped = |name: &str| name.starts_with("TLS_RSA_WITH_AES_");
    let name = unknown().find(|name| !was_dropped(name)).or_else(|| unknown().next())?;
    let fix = "use names such as TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, with colons between them";
    let mistake = InvalidParam::new(name, "is not a cipher suite that Argo CD allows", fix);
    Some(if was_dropped(name) { mistake.since(GO_1_22) } else { mistake })
}

/// An address to listen on. Argo CD adds a colon and the port. Whether a name resolves cannot be known here.
fn host(value: &str) -> Option<InvalidParam> {
    let is_name = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_in_brackets = value.starts_with('[') && value.ends_with(']');
    (!is_name && !is_in_brackets).then(|| {
        InvalidParam::new(value, "is not an address to listen on", "write it like 0.0.0.0 or [::], with no port")
    })
}

/// An address for gRPC, which parses it as the path of a URL.
fn target(value: &str) -> Option<InvalidParam> {
    let address = value.split(['?', '#']).next().unwrap_or_default();
    (address.contains(|c: char| c.is_ascii_control()) || go::has_bad_escape(address)).then(|| {
        InvalidParam::unquoted("the address has a line break or a stray %", "write HOST:PORT on one line")
            .since(Version(3, 2))
    })
}

/// It becomes a pattern of Go's HTTP router, in which a space ends the method and braces make a wildcard.
fn root_path(value: &str) -> Option<InvalidParam> {
    let is_wildcard = |segment: &str| {
        let name = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        name.is_some_and(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))
    };
    let has_stray_brace = value.split('/').any(|segment| segment.contains('{') && !is_wildcard(segment));
    (value.contains([' ', '\t']) || has_stray_brace)
        .then(|| InvalidParam::new(value, "has a space or a brace", "write it like /argocd").since(GO_1_22))
}

/// Each becomes a Prometheus label, with `_` for every other sign, and Prometheus refuses the same label twice.
fn metric_labels(value: &str) -> Option<InvalidParam> {
    let mut seen = BTreeSet::new();
    let mut is_repeated = |label: &&str| !seen.insert(label.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let label = value.split(',').map(str::trim).find(|label| is_repeated(label))?;
    Some(InvalidParam::new(label, "gives the same metric label as an earlier item", "remove one of the two"))
}

fn pairs(value: &str) -> Option<InvalidParam> {
    let mut names = BTreeSet::new();
    let mut is_sound = |pair: &str| {
        pair.split_once('=').is_some_and(|(name, value)| !value.contains('=') && names.insert(name.trim().to_owned()))
    };
    (!value.trim().is_empty() && !value.split(',').all(&mut is_sound)).then(|| {
        InvalidParam::unquoted(
            "it is not a list of NAME=VALUE pairs",
            "use commas between pairs, one = in each, and no name twice",
        )
    })
}
