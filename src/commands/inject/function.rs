//! `inject` as a KRM function, which is how kustomize runs a program: a `ResourceList` comes in, and one goes out.

use serde_json::{Value, json};

use crate::{
    commands::json,
    manifest::{Document, Error},
    yaml,
};

pub const KIND: &str = "ResourceList";

pub struct ResourceList<'a>(&'a Document);

/// One entry of the `functionConfig`.
pub struct FunctionSetting {
    /// The name of the flag that it stands for, without the dashes.
    pub flag: String,
    pub value: String,
}

impl<'a> ResourceList<'a> {
    /// `None` for ordinary manifests.
    pub fn find(documents: &'a [Document]) -> Option<Self> {
        let mut filled = documents.iter().filter(|document| !document.value.is_null());
        let (Some(document), None) = (filled.next(), filled.next()) else { return None };
        let api_version = document.value["apiVersion"].as_str().unwrap_or_default();
        (document.value["kind"] == KIND && api_version.starts_with("config.kubernetes.io/")).then_some(Self(document))
    }

    /// The settings in the `data` of a ConfigMap, or in the `spec` of any other kind.
    /// A list repeats its flag, and a mapping gives one `NAME=VALUE` for each entry.
    pub fn settings(&self) -> Result<Vec<FunctionSetting>, String> {
        let config = &self.0.value["functionConfig"];
        let section = if config["kind"] == "ConfigMap" { "data" } else { "spec" };
        let is_known = |field: &&String| ["apiVersion", "kind", "metadata", section].contains(&field.as_str());
        if let Some(field) = config.as_object().and_then(|fields| fields.keys().find(|field| !is_known(field))) {
            return Err(format!("{field} is unknown; put the settings under {section}"));
        }
        let entries = match &config[section] {
            Value::Null => return Ok(Vec::new()),
            Value::Object(entries) => entries,
            _ => return Err(format!("{section} must be a mapping")),
        };
        let mut settings = Vec::new();
        for (name, value) in entries {
            let values =
                flag_values(value).ok_or(format!("{name} must be a string, or a list or mapping of strings"))?;
            settings.extend(values.into_iter().map(|value| FunctionSetting { flag: kebab_case(name), value }));
        }
        Ok(settings)
    }

    /// The answer to a failed run: the items as they came, and the errors as results.
    pub fn refusal(&self, errors: &[String]) -> String {
        let mut list = self.0.value.clone();
        add_results(&mut list, "error", errors);
        yaml::emit(&list)
    }

    /// The answer to a run that succeeded. `list` is this list with the new items.
    pub(super) fn answer(&self, mut list: Value, warnings: &[String]) -> String {
        add_results(&mut list, "warning", warnings);
        if self.0.is_json { format!("{list:#}\n") } else { yaml::emit(&list) }
    }

    pub(super) fn document(&self) -> &'a Document {
        self.0
    }

    /// Without a list of items, the `ResourceList` itself would pass for an object.
    pub(super) fn check_items(&self) -> Result<(), Error> {
        if self.0.value["items"].is_array() {
            return Ok(());
        }
        let cause = format!("the items of a {KIND} must be a list");
        Err(Error::Invalid { file: self.0.file.clone(), line: self.0.file_line(1), cause })
    }
}

fn add_results(list: &mut Value, severity: &str, messages: &[String]) {
    let results = messages.iter().map(|message| json!({"message": message, "severity": severity}));
    json::map_at(list, &[], |fields| json::list(fields, "results", |earlier| earlier.extend(results)));
}

fn flag_values(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::Array(items) => items.iter().map(scalar).collect(),
        Value::Object(entries) => {
            entries.iter().map(|(name, value)| Some(format!("{name}={}", scalar(value)?))).collect()
        }
        _ => Some(vec![scalar(value)?]),
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// `admissionPolicy` becomes `admission-policy`.
fn kebab_case(name: &str) -> String {
    let mut flag = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase() {
            flag.push('-');
        }
        flag.push(character.to_ascii_lowercase());
    }
    flag
}
