//! Keys that a container is given but never sees, because something later in its spec takes the same name.

use crate::model::{
    objects::pod::{Container, Reference, Volume, VolumeMount},
    source::Source,
};

/// All that defines a container's variables, or the files of one of its mounts. Later definitions win.
#[derive(Debug, Default, PartialEq)]
pub struct Definitions(Vec<Definition>);

#[derive(Debug, PartialEq)]
enum Definition {
    /// Each key of the source, under its own name with a prefix.
    AllKeys { source: Source, prefix: String },
    /// One key of the source. If it is optional and missing, an earlier definition stays.
    OneKey { name: String, source: Source, key: String, optional: bool },
    /// Something that no source changes. A variable's text can refer to earlier variables as `$(NAME)`.
    Fixed { name: String, text: String },
}

impl Definitions {
    /// The kubelet applies `envFrom` first, then `env`.
    pub fn of_variables(container: &Container) -> Self {
        let mut definitions = Vec::new();
        for from in &container.env_from {
            if let Some((source, _)) = from.reference() {
                definitions.push(Definition::AllKeys { source, prefix: from.prefix.clone() });
            }
        }
        for variable in &container.env {
            let name = variable.name.clone();
            definitions.push(match variable.reference() {
                Some((source, Reference { key, optional, .. })) => {
                    Definition::OneKey { name, source, key: key.clone().unwrap_or_default(), optional: *optional }
                }
                None => Definition::Fixed { name, text: variable.value.clone() },
            });
        }
        Self(definitions)
    }

    /// The sources of a projection are written in order, and another mount can lie on top of a file.
    pub fn of_files(container: &Container, mount: &VolumeMount, volume: &Volume) -> Self {
        let mut definitions = Vec::new();
        for (source, reference) in volume.references() {
            if reference.items.is_empty() {
                definitions.push(Definition::AllKeys { source: source.clone(), prefix: String::new() });
            }
            for item in &reference.items {
                let (source, key) = (source.clone(), item.key.clone());
                definitions.push(Definition::OneKey { name: item.file(), source, key, optional: reference.optional });
            }
        }
        if mount.is_whole_volume() {
            let folder = format!("{}/", mount.mount_path.trim_end_matches('/'));
            for covered in container.volume_mounts.iter().filter_map(|other| other.mount_path.strip_prefix(&folder)) {
                definitions.push(Definition::Fixed { name: covered.to_owned(), text: String::new() });
            }
        }
        Self(definitions)
    }

    /// Whether every name under which the key arrives is overridden. `has` tells whether a source surely has a key.
    pub fn hide(&self, source: &Source, key: &str, has: &dyn Fn(&Source, &str) -> bool) -> bool {
        self.0.iter().enumerate().all(|(index, definition)| match definition.name_of(source, key) {
            Some(name) => is_overridden(&name, &self.0[index + 1..], has),
            None => true,
        })
    }
}

fn is_overridden(name: &str, later: &[Definition], has: &dyn Fn(&Source, &str) -> bool) -> bool {
    let reference = format!("$({name})");
    for definition in later {
        if matches!(definition, Definition::Fixed { text, .. } if text.contains(&reference)) {
            return false;
        }
        if definition.defines(name, has) {
            return true;
        }
    }
    false
}

impl Definition {
    /// The name that this definition gives the key, if it takes that key.
    fn name_of(&self, wanted_source: &Source, wanted_key: &str) -> Option<String> {
        match self {
            Self::AllKeys { source, prefix } if source == wanted_source => Some(format!("{prefix}{wanted_key}")),
            Self::OneKey { name, source, key, .. } if source == wanted_source && key == wanted_key => {
                Some(name.clone())
            }
            _ => None,
        }
    }

    fn defines(&self, wanted: &str, has: &dyn Fn(&Source, &str) -> bool) -> bool {
        match self {
            Self::AllKeys { source, prefix } => wanted.strip_prefix(prefix).is_some_and(|key| has(source, key)),
            Self::OneKey { name, source, key, optional } => name == wanted && (!optional || has(source, key)),
            Self::Fixed { name, .. } => name == wanted,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The ConfigMap `later` has the keys `a` and `x_b`.
    fn hidden(definitions: &Definitions) -> Vec<&'static str> {
        let has = |source: &Source, key: &str| source.name == "later" && ["a", "x_b"].contains(&key);
        ["a", "b"].into_iter().filter(|key| definitions.hide(&Source::config_map("first"), key, &has)).collect()
    }

    fn hidden_variables(env_from: &[(&str, &str)], env: &Value) -> Vec<&'static str> {
        let from = env_from.iter().map(|(name, prefix)| json!({"prefix": prefix, "configMapRef": {"name": name}}));
        let container = json!({"envFrom": from.collect::<Vec<_>>(), "env": env});
        hidden(&Definitions::of_variables(&serde_json::from_value(container).unwrap()))
    }

    #[test]
    fn only_a_later_env_from_with_the_same_variable_hides_a_key() {
        assert_eq!(hidden_variables(&[("first", ""), ("later", "")], &json!([])), ["a"]);
        assert_eq!(hidden_variables(&[("first", "x_"), ("later", "")], &json!([])), ["b"]);
        assert!(hidden_variables(&[("later", ""), ("first", "")], &json!([])).is_empty());
        assert!(hidden_variables(&[("first", ""), ("later", ""), ("first", "y_")], &json!([])).is_empty());
    }

    #[test]
    fn a_variable_hides_a_key_unless_it_may_be_missing_or_the_key_is_read_before() {
        let hidden = |env| hidden_variables(&[("first", "")], &env);
        assert_eq!(hidden(json!([{"name": "b", "value": "1"}, {"name": "c", "value": "$(b)"}])), ["b"]);
        assert!(hidden(json!([{"name": "b", "value": "$(b)-suffix"}])).is_empty());
        let optional = |name, key| json!({"name": name, "valueFrom": {"configMapKeyRef": {"name": "later", "key": key, "optional": true}}});
        assert_eq!(hidden(json!([optional("a", "missing"), optional("b", "a")])), ["b"]);
    }

    #[test]
    fn a_later_projection_or_a_mount_on_top_hides_a_file() {
        let hidden_files = |parts: Value, other_mount: &str| {
            let container = json!({"volumeMounts": [{"mountPath": "/config/"}, {"mountPath": other_mount}]});
            let container: Container = serde_json::from_value(container).unwrap();
            let volume = serde_json::from_value(json!({"projected": {"sources": parts}})).unwrap();
            hidden(&Definitions::of_files(&container, &container.volume_mounts[0], &volume))
        };
        let [first, later] = ["first", "later"].map(|name| json!({"configMap": {"name": name}}));
        assert_eq!(hidden_files(json!([first, later]), "/other/b"), ["a"]);
        assert_eq!(hidden_files(json!([later, first]), "/config/b"), ["b"]);
    }
}
