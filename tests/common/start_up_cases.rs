//! The cases in `tests/data/argocd-start-up.yaml`.

use std::{collections::BTreeMap, fs, process::Command};

use serde::Deserialize;

/// Each short name in the file, with the value of the component's label.
pub const COMPONENTS: [(&str, &str); 7] = [
    ("controller", "application-controller"),
    ("server", "server"),
    ("repo", "repo-server"),
    ("appset", "applicationset-controller"),
    ("notifications", "notifications-controller"),
    ("dex", "dex-server"),
    ("commit", "commit-server"),
];

pub const SERVER_TLS: &str = "secret/argocd-server-tls";

type Keys = BTreeMap<String, Option<String>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    stops: Vec<String>,
    /// argocd-cm lacks its label.
    pub unlabelled: bool,
    /// The controller reads the setting only once it has an Application.
    pub with_application: bool,
    cm: Keys,
    params: Keys,
    rbac: Keys,
    secret: Keys,
    tls: Keys,
}

impl Case {
    /// By their labels, in the order of [`COMPONENTS`].
    pub fn stopped(&self) -> Vec<&'static str> {
        let stopped: Vec<_> = COMPONENTS.iter().filter(|(name, _)| self.stops.iter().any(|it| it == name)).collect();
        assert_eq!(stopped.len(), self.stops.len(), "an unknown component in {:?}", self.stops);
        stopped.into_iter().map(|(_, label)| *label).collect()
    }

    /// Each source and key, with its value or `None` to remove it.
    pub fn edits(&self) -> Vec<(&'static str, &str, Option<&str>)> {
        let sources = [
            ("configmap/argocd-cm", &self.cm),
            ("configmap/argocd-cmd-params-cm", &self.params),
            ("configmap/argocd-rbac-cm", &self.rbac),
            ("secret/argocd-secret", &self.secret),
            (SERVER_TLS, &self.tls),
        ];
        let mut edits = Vec::new();
        for (source, keys) in sources {
            edits.extend(keys.iter().map(|(key, value)| (source, key.as_str(), value.as_deref())));
        }
        edits
    }

    /// Short enough for the message of a failed test.
    pub fn title(&self) -> String {
        let describe = |(_, key, value): (&str, &str, Option<&str>)| format!("{key}={:.70}", format!("{value:?}"));
        self.edits().into_iter().map(describe).collect::<Vec<_>>().join(" ")
    }
}

pub fn cases() -> Vec<Case> {
    let mut cases: Vec<Case> = serde_yaml::from_str(include_str!("../data/argocd-start-up.yaml")).unwrap();
    let [certificate, key] = key_pair(&["rsa:2048"]);
    let [ec_certificate, ec_key] = key_pair(&["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]);
    let generated =
        BTreeMap::from([("CERT", certificate), ("KEY", key), ("EC_CERT", ec_certificate), ("EC_KEY", ec_key)]);
    for value in cases.iter_mut().flat_map(|case| case.secret.values_mut().chain(case.tls.values_mut())).flatten() {
        if let Some(text) = generated.get(value.as_str()) {
            value.clone_from(text);
        }
    }
    cases
}

/// A certificate and its key.
pub fn key_pair(algorithm: &[&str]) -> [String; 2] {
    let folder = tempfile::tempdir().unwrap();
    let mut openssl = Command::new("openssl");
    openssl.args(["req", "-x509", "-nodes", "-subj", "/CN=test", "-out", "crt", "-keyout", "key", "-newkey"]);
    let output = openssl.args(algorithm).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    ["crt", "key"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap())
}
