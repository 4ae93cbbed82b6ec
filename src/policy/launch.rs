//! How a pod spec starts its program: what decides each setting, and which version runs.

use crate::model::{
    finding::{Setting, Version},
    pod::{Container, PodSpec},
    source::Source,
};

/// The command lines and variables of the containers that keep running.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    containers: Vec<Invocation>,
    /// `None` if no image's tag shows it.
    version: Option<Version>,
    runs_the_image: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Invocation {
    /// Split at spaces too, since the command may be a line for a shell.
    words: Vec<String>,
    /// In the order of the spec, each with the source and key that it comes from.
    variables: Vec<(String, Option<(Source, String)>)>,
    /// With `envFrom`, any variable that the spec does not name may be set.
    has_env_from: bool,
}

impl Launch {
    /// `image` is the name of the program's image, without registry and tag.
    pub fn of(spec: &PodSpec, image: &str) -> Self {
        let mut own_images = spec.containers.iter().chain(&spec.init_containers).filter(|it| it.image_name() == image);
        let own_image = own_images.next();
        Self {
            containers: spec.long_running_containers().map(Invocation::of).collect(),
            version: own_image.and_then(Container::image_tag).and_then(Version::of_tag),
            runs_the_image: own_image.is_some(),
        }
    }

    pub fn runs_the_image(&self) -> bool {
        self.runs_the_image
    }

    /// A version that is not known is taken to be the current one.
    pub fn is_at_least(&self, version: Version) -> bool {
        self.version.is_none_or(|own| own >= version)
    }

    /// Whether any container takes a variable from `source`.
    pub fn reads(&self, source: &Source) -> bool {
        self.containers.iter().any(|container| container.reads(source))
    }

    /// Whether `source` decides the setting.
    ///
    /// The spec does not say which container runs the program, so all that read the source must agree.
    pub fn follows(&self, source: &Source, setting: &Setting) -> bool {
        let readers = self.containers.iter().filter(|container| container.reads(source));
        let mut concerned = readers.filter(|container| container.mentions(setting)).peekable();
        if concerned.peek().is_none() {
            return !setting.is_set && !self.containers.iter().any(|it| it.reads(source) && it.has_env_from);
        }
        concerned.all(|container| container.follows(source, setting))
    }
}

impl Invocation {
    fn of(container: &Container) -> Self {
        let line = container.command.iter().chain(&container.args);
        let variables = container.env.iter().map(|variable| {
            let key = variable.reference().and_then(|(source, reference)| Some((source, reference.key.clone()?)));
            (variable.name.clone(), key)
        });
        Self {
            words: line.flat_map(|part| part.split_whitespace()).map(str::to_owned).collect(),
            variables: variables.collect(),
            has_env_from: !container.env_from.is_empty(),
        }
    }

    fn reads(&self, source: &Source) -> bool {
        self.variables.iter().any(|(_, key)| key.as_ref().is_some_and(|(from, _)| from == source))
    }

    fn mentions(&self, setting: &Setting) -> bool {
        self.variables.iter().any(|(name, _)| *name == setting.variable)
            || self.words.iter().any(|word| setting.is_flag(word) || assigns(word, &setting.variable))
    }

    fn follows(&self, source: &Source, setting: &Setting) -> bool {
        let Some(variable) = self.deciding_variable(setting) else { return false };
        let is_the_key = |from: &Option<(Source, String)>| {
            from.as_ref().is_some_and(|(from, key)| from == source && *key == setting.key)
        };
        let mut definitions = self.variables.iter().filter(|(name, _)| name == variable).map(|(_, from)| from);
        if setting.is_set {
            return definitions.next_back().is_some_and(is_the_key);
        }
        // The kubelet skips an optional key that is missing, and an earlier definition stays.
        variable == setting.variable && !self.has_env_from && definitions.all(is_the_key)
    }

    /// The program's own variable, or the one that its flag refers to as `$(NAME)`. `None` if the line fixes the value.
    fn deciding_variable<'a>(&'a self, setting: &'a Setting) -> Option<&'a str> {
        let Some(place) = self.words.iter().rposition(|word| setting.is_flag(word)) else {
            let is_assigned = self.words.iter().any(|word| assigns(word, &setting.variable));
            return (!is_assigned).then_some(&setting.variable);
        };
        let value = match self.words[place].split_once('=') {
            Some((_, value)) => value,
            None => self.words.get(place + 1)?,
        };
        value.strip_prefix("$(")?.strip_suffix(')')
    }
}

/// Whether the word is `VARIABLE=value`, as a shell or `env` takes it.
fn assigns(word: &str, variable: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name == variable)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn from_key(name: &str, key: &str) -> Value {
        json!({"name": name, "valueFrom": {"configMapKeyRef": {"name": "params", "key": key, "optional": true}}})
    }

    fn launch(containers: &Value) -> Launch {
        Launch::of(&serde_json::from_value(json!({"containers": containers})).unwrap(), "program")
    }

    /// Whether the key `level` decides `LEVEL` when it is set, and whether the default applies when it is not.
    fn follows(containers: &Value) -> [bool; 2] {
        [true, false].map(|is_set| {
            let setting = Setting { key: "level".into(), is_set, variable: "LEVEL".into(), flag: Some("level".into()) };
            launch(containers).follows(&Source::config_map("params"), &setting)
        })
    }

    #[test]
    fn a_key_decides_only_the_variable_that_it_arrives_in() {
        assert_eq!(follows(&json!([{"env": [from_key("LEVEL", "level")]}])), [true, true]);
        assert_eq!(follows(&json!([{"env": [from_key("OTHER", "level")]}])), [false, true]);
        assert_eq!(follows(&json!([{"env": [from_key("LEVEL", "other")]}])), [false, false]);
    }

    #[test]
    fn the_last_definition_wins_unless_its_key_is_missing() {
        let (key, literal) = (from_key("LEVEL", "level"), json!({"name": "LEVEL", "value": "info"}));
        assert_eq!(follows(&json!([{"env": [key, literal]}])), [false, false]);
        assert_eq!(follows(&json!([{"env": [literal, key]}])), [true, false]);
        assert_eq!(follows(&json!([{"env": [key], "envFrom": [{"secretRef": {"name": "any"}}]}])), [true, false]);
    }

    #[test]
    fn a_flag_wins_unless_it_refers_to_the_key() {
        let with = |args: Value| {
            follows(&json!([{"args": args, "env": [from_key("LEVEL", "level"), from_key("OWN", "level")]}]))[0]
        };
        assert!(!with(json!(["--level=info"])) && !with(json!(["--level", "info"])) && !with(json!(["--level"])));
        assert!(!with(json!(["-c", "exec program --level info"])) && !with(json!(["-c", "LEVEL=info program"])));
        assert!(with(json!(["--level-of-detail=1"])) && with(json!(["--level=info", "--level", "$(OWN)"])));
    }

    #[test]
    fn a_helper_container_does_not_speak_for_the_program() {
        let reader = json!({"env": [from_key("LEVEL", "level")]});
        assert!(follows(&json!([reader, {"args": ["--level=debug"]}]))[0]);
        assert!(!follows(&json!([reader, {"args": ["--level=debug"], "env": [from_key("LEVEL", "level")]}]))[0]);
    }

    #[test]
    fn only_the_tag_of_the_programs_image_tells_its_version() {
        let is_new = |image: &str| launch(&json!([{"image": image}])).is_at_least(Version(3, 5));
        assert!(!is_new("host:5000/program:v3.4.9@sha256:00") && !is_new("program:2.14.0-rc1"));
        assert!(is_new("program:v3.10.0") && is_new("program:latest") && is_new("other:v1.0.0"));
    }
}
