//! The action for each container: `reroll/containers`, and which containers `reroll/action` reaches.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{
    action::{self, Action, HttpReload, NamedSignal, Reload},
    annotations::not_one_of,
};
use crate::model::pod::{Container, PodSpec, SIDECAR};

/// Far more than any pod needs. It bounds the work of the YAML parser.
const MAX_BYTES: usize = 8 << 10;

/// The containers in which a reload takes effect.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reach {
    Only(BTreeSet<String>),
    /// Nothing shows which they are.
    #[default]
    Unknown,
}

impl Reach {
    pub fn includes(&self, container: &str) -> bool {
        match self {
            Self::Only(containers) => containers.contains(container),
            Self::Unknown => true,
        }
    }

    /// What the pod spec shows of where the reload arrives. For a signal, the sidecar later sees it for itself.
    pub fn guess(reload: &Reload, spec: &PodSpec) -> Self {
        let running: Vec<&Container> = spec.long_running_containers().collect();
        let those = |fits: &dyn Fn(&Container) -> bool| -> BTreeSet<String> {
            running.iter().filter(|container| fits(container)).map(|container| container.name.clone()).collect()
        };
        let mut clues = vec![those(&|_| running.len() == 1)];
        match reload {
            Reload::Signal { process, .. } => clues.extend([
                those(&|container| container.program() == Some(process)),
                those(&|container| container.name == *process),
                those(&|container| container.program().is_none() && container.image_name() == process),
            ]),
            Reload::Http(http) => {
                // Only one container can listen on a port.
                let declaring = those(&|container| container.declares_port(http.url.port()));
                clues.extend((declaring.len() == 1).then_some(declaring));
            }
        }
        clues.into_iter().find(|containers| !containers.is_empty()).map_or(Self::Unknown, Self::Only)
    }
}

/// Answers what is done about a change in each container.
#[derive(Clone, Copy)]
pub struct Actions<'a> {
    /// From `reroll/action`.
    pub default: &'a Action,
    /// If the default action is a reload: the containers that it reaches.
    pub reach: &'a Reach,
    /// The containers that get that reload, and a rollout too, since it cannot be shown to reach them.
    pub unconfirmed: Option<&'a BTreeSet<String>>,
    /// From `reroll/containers`.
    pub own: &'a BTreeMap<String, Action>,
}

impl<'a> Actions<'a> {
    /// A container that has no action of its own, and that the default reload does not reach, needs a rollout.
    pub fn of(self, container: &str) -> &'a Action {
        match self.own.get(container) {
            Some(own) => own,
            None if self.is_out_of_reach(container) => &Action::Rollout,
            None => self.default,
        }
    }

    /// Whether the container depends on the default action, and that is a reload of other containers.
    pub fn is_out_of_reach(self, container: &str) -> bool {
        self.default.reload().is_some() && !self.own.contains_key(container) && !self.reach.includes(container)
    }

    pub fn is_unconfirmed(self, container: &str) -> bool {
        self.unconfirmed.is_some_and(|containers| containers.contains(container))
    }

    /// Every reload that is set, with the container that it is for. The default one has no container.
    pub fn reloads(self) -> impl Iterator<Item = (Option<&'a str>, &'a Reload)> {
        let default = self.default.reload().map(|reload| (None, reload));
        let own = self.own.iter().filter_map(|(name, action)| Some((Some(name.as_str()), action.reload()?)));
        default.into_iter().chain(own)
    }
}

/// One container's entry in `reroll/containers`.
#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a mapping such as {action: signal, process: nginx}"
)]
struct ContainerEntry {
    action: String,
    process: Option<String>,
    signal: Option<String>,
    url: Option<String>,
    method: Option<String>,
    token_file: Option<String>,
}

/// Reads `reroll/containers`.
pub fn parse(text: &str, spec: &PodSpec) -> Result<BTreeMap<String, Action>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is longer than {MAX_BYTES} bytes"));
    }
    let invalid = |cause| format!("{cause}. Write one line for each container, such as nginx: {{action: none}}");
    let entries: Option<BTreeMap<String, ContainerEntry>> = serde_yaml::from_str(text).map_err(invalid)?;
    // Only this reading finds a container that is listed twice. It comes second, since it would expand any nest of
    // aliases, and the first has refused those.
    serde_yaml::from_str::<serde_yaml::Value>(text).map_err(invalid)?;

    let names = spec.all_containers().map(|container| container.name.as_str());
    let names: Vec<&str> = names.filter(|name| *name != SIDECAR).collect();
    let mut actions = BTreeMap::new();
    for (name, entry) in entries.unwrap_or_default() {
        if !names.contains(&name.as_str()) {
            return Err(format!("the container {}", not_one_of(&name, &names)));
        }
        let action = entry.into_action().map_err(|cause| format!("{name}: {cause}"))?;
        if action.reload().is_some() && spec.runs_once(&name) {
            return Err(format!("{name}: an init container cannot be reloaded; use rollout or none"));
        }
        actions.insert(name, action);
    }
    Ok(actions)
}

impl ContainerEntry {
    fn into_action(self) -> Result<Action, String> {
        let word = self.action.to_ascii_lowercase();
        let action = match word.as_str() {
            "rollout" => Action::Rollout,
            "report" => Action::Report,
            "none" => Action::Nothing,
            "signal" => Action::Reload(self.signal_reload()?),
            "http" => Action::Reload(self.http_reload()?),
            _ => return Err(format!("action {}", not_one_of(&word, &["rollout", "signal", "http", "report", "none"]))),
        };
        let fields = [
            ("process", &self.process, "signal"),
            ("signal", &self.signal, "signal"),
            ("url", &self.url, "http"),
            ("method", &self.method, "http"),
            ("tokenFile", &self.token_file, "http"),
        ];
        for (field, value, its_action) in fields {
            if value.is_some() && word != its_action {
                return Err(format!("{field} has no effect without action: {its_action}"));
            }
        }
        Ok(action)
    }

    fn signal_reload(&self) -> Result<Reload, String> {
        let process = self.process.as_deref().ok_or("signal needs process, the name of the process to signal")?;
        let signal = self.signal.as_deref().map(str::parse::<NamedSignal>).transpose()?.unwrap_or_default();
        Ok(Reload::Signal { signal, process: action::parse_process(process)? })
    }

    fn http_reload(&self) -> Result<Reload, String> {
        let url = self.url.as_deref().ok_or("http needs url, the URL to call")?;
        let mut reload = HttpReload::post(url.parse().map_err(|cause| format!("url: {cause}"))?);
        if let Some(method) = &self.method {
            reload.method = action::parse_method(method)?;
        }
        reload.token_file = self.token_file.as_deref().map(action::parse_token_file).transpose()?;
        Ok(Reload::Http(reload))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec() -> PodSpec {
        let containers = json!([{"name": "nginx"}, {"name": "exporter"}, {"name": "shipper"}]);
        serde_json::from_value(json!({"initContainers": [{"name": "init"}], "containers": containers})).unwrap()
    }

    #[test]
    fn each_container_gets_its_own_action() {
        let text = "nginx: {action: Signal, process: nginx, signal: usr1}\r\n\
            exporter: {action: http, url: \"https://localhost:9113/-/reload?t=x\", method: put, tokenFile: /etc/token}\n\
            shipper:\n  action: none # follows its config by itself";
        let actions = parse(text, &spec()).unwrap();
        assert_eq!(actions["nginx"].reload().unwrap().to_string(), "SIGUSR1 to nginx");
        let Some(Reload::Http(http)) = actions["exporter"].reload() else { panic!("{actions:?}") };
        assert_eq!(Reload::Http(http.clone()).to_string(), "PUT to https://localhost:9113/-/reload");
        assert_eq!((http.token_file.as_deref(), &actions["shipper"]), (Some("/etc/token"), &Action::Nothing));
        assert_eq!(parse("# none yet", &spec()), Ok(BTreeMap::new()));
    }

    #[test]
    fn mistakes_are_refused_with_their_cause() {
        for (text, cause) in [
            ("ngnix: {action: none}", "did you mean \"nginx\"?"),
            ("nginx: {action: singal}", "did you mean \"signal\"?"),
            ("nginx: {action: signal}", "nginx: signal needs process"),
            ("nginx: {action: none, url: x}", "url has no effect without action: http"),
            ("nginx: {action: http, url: \"http://example.com\"}", "not this pod's loopback"),
            ("nginx: {action: http, url: \"http://localhost\", method: \"PUT /x\"}", "use POST"),
            ("nginx: {action: http, url: \"http://localhost\", tokenFile: token}", "absolute path"),
            ("nginx: {action: none, proces: x}", "unknown field `proces`"),
            ("nginx: &a [x, x]\nshipper: &b [*a, *a]\nnginx: [*b, *b]", "expected a mapping"),
            ("nginx: signal", "expected a mapping such as"),
            ("nginx: {action: none}\nnginx: {action: rollout}", "duplicate"),
            ("init: {action: signal, process: x}", "init container cannot be reloaded"),
        ] {
            let error = parse(text, &spec()).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn the_pod_spec_shows_where_a_reload_arrives() {
        let signal = Reload::Signal { signal: NamedSignal::default(), process: "nginx".into() };
        let http = Reload::Http(HttpReload::post("http://localhost:9090".parse().unwrap()));
        let guess = |reload, mut web: Value| {
            web["name"] = "web".into();
            let other = json!({"name": "other", "image": "nginx", "command": ["tail"]});
            Reach::guess(reload, &serde_json::from_value(json!({"containers": [other, web]})).unwrap())
        };
        let web = Reach::Only(["web".to_owned()].into());
        assert_eq!(guess(&signal, json!({"command": ["/usr/sbin/nginx"]})), web);
        assert_eq!(guess(&signal, json!({"image": "registry.example:5000/library/nginx:1@sha256:0"})), web);
        assert_eq!(guess(&http, json!({"ports": [{"containerPort": 9090}]})), web);
        assert_eq!(guess(&signal, json!({"command": ["sh", "-c", "exec nginx"]})), Reach::Unknown);
        assert_eq!(guess(&http, json!({})), Reach::Unknown);
    }
}
