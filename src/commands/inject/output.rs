//! What `inject` prints: the whole stream, only its additions as patches and new objects, or a `ResourceList`.

use serde_json::{Map, Value, json};

use super::{generated, options::InjectFormat, selection};
use crate::{
    commands::{json, sources::source_of},
    manifest::{Document, Error, ManifestObject},
    yaml,
};

const SEPARATOR: &str = "---\n";

/// What happens to one object of the input.
#[derive(Default)]
pub struct ObjectEdit {
    pub before: Vec<Value>,
    pub replacement: Option<Value>,
    pub dropped: bool,
}

/// Writes the stream again. A document that did not change keeps its text.
///
/// `edits` has one entry for each of the documents' objects, in order. With no `format`, it follows the input's.
pub fn write(documents: &[Document], edits: Vec<ObjectEdit>, format: Option<InjectFormat>) -> String {
    let is_json = match format {
        Some(format) => format == InjectFormat::Json,
        None => documents.iter().all(|document| document.is_json && document.separator.is_empty()),
    };
    let mut stream = Stream { text: String::new(), is_json, start_is_bare: false };
    let mut edits = edits.into_iter();
    for (index, document) in documents.iter().enumerate() {
        let (before, value) = apply(document, &mut edits);
        stream.start_is_bare |= index == 0 && document.separator.is_empty();
        for value in &before {
            stream.push(SEPARATOR, &render(value, is_json));
        }
        let is_converted = format.is_some() && (is_json || document.is_json);
        match value {
            Some(Value::Null) if is_converted => {}
            Some(value) if is_converted => stream.push(SEPARATOR, &render(&value, is_json)),
            Some(value) if value == document.value => stream.push(&document.separator, &document.text),
            Some(value) => {
                let text = format!("{}{}", leading_comments(&document.text), render(&value, document.is_json));
                stream.push(if document.separator.ends_with('\n') { &document.separator } else { SEPARATOR }, &text);
            }
            None => {}
        }
    }
    stream.text
}

/// Returns the new documents that go before this one, and its new value. That is `None` if it is dropped.
/// It takes one of the `edits` for each object in the document.
pub fn apply(document: &Document, edits: impl Iterator<Item = ObjectEdit>) -> (Vec<Value>, Option<Value>) {
    let edits: Vec<(String, ObjectEdit)> =
        ManifestObject::all_in(document).into_iter().map(|object| object.pointer).zip(edits).collect();
    let (mut before, mut value) = (Vec::new(), document.value.clone());
    // Work from the end, so that adding or dropping a list item does not move those that are still to come.
    for (pointer, edit) in edits.into_iter().rev() {
        if let (Some(old), Some(new)) = (value.pointer_mut(&pointer), edit.replacement) {
            *old = new;
        }
        let mut outside = edit.before;
        if let Some((list, index)) = pointer.rsplit_once("/items/")
            && let (Some(list), Ok(index)) = (value.pointer_mut(list), index.parse::<usize>())
        {
            // A typed list, such as a DeploymentList, cannot hold the new objects. They go before it.
            let holds_any_kind = list["kind"] == "List" || list["kind"] == RESOURCE_LIST;
            let inside = if holds_any_kind { std::mem::take(&mut outside) } else { Vec::new() };
            if let Some(items) = list.get_mut("items").and_then(Value::as_array_mut) {
                items.splice(index..index + usize::from(edit.dropped), inside);
            }
        } else if edit.dropped {
            return (outside, None);
        }
        before.push(outside);
    }
    (before.into_iter().rev().flatten().collect(), Some(value))
}

fn render(value: &Value, as_json: bool) -> String {
    if as_json { format!("{value:#}\n") } else { yaml::emit(value) }
}

/// The comments at the top of a document, such as a licence or Helm's `# Source:` line.
fn leading_comments(text: &str) -> String {
    let is_blank_or_comment = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    text.lines().take_while(is_blank_or_comment).flat_map(|line| [line, "\n"]).collect()
}

struct Stream {
    text: String,
    /// JSON objects follow each other with nothing between.
    is_json: bool,
    /// Whether the input had no `---` before its first document.
    start_is_bare: bool,
}

impl Stream {
    fn push(&mut self, separator: &str, text: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        // kubectl takes a stream that opens with a brace for JSON throughout.
        let may_be_bare = self.text.is_empty() && self.start_is_bare && !text.trim_start().starts_with('{');
        let has_comment = !separator.is_empty() && separator != SEPARATOR;
        let needs_separator = !may_be_bare || has_comment;
        if needs_separator && !self.is_json {
            self.text.push_str(if separator.is_empty() { SEPARATOR } else { separator });
        }
        self.text.push_str(text);
    }
}

/// The file that a Component expects the new objects in.
const RESOURCES_FILE: &str = "resources.yaml";

/// Input that is already injected would give empty patches, and committing those would remove the sidecar.
pub fn check_not_injected(objects: &[ManifestObject<'_>]) -> Result<(), Error> {
    let is_injected =
        |object: &&ManifestObject<'_>| selection::has_sidecar(object) || generated::is_generated(object.value);
    let Some(object) = objects.iter().find(is_injected) else { return Ok(()) };
    let cause = "inject has already been applied to it; \
        render the manifests without reroll's additions, or pipe them through reroll inject --remove";
    Err(object.about(&["metadata", "name"], cause))
}

/// What would make the additions useless, now or after the next edit of a config.
pub fn warnings_on_additions(objects: &[ManifestObject<'_>], edits: &[ObjectEdit]) -> Vec<String> {
    if edits.iter().all(|edit| edit.replacement.is_none()) {
        return vec!["there is nothing to add; annotate a workload, or choose one with --workload".to_owned()];
    }
    let rules = edits.iter().flat_map(|edit| &edit.before).filter_map(|role| role["rules"].as_array()).flatten();
    let granted: Vec<&Value> = rules.filter_map(|rule| rule["resourceNames"].as_array()).flatten().collect();
    let is_granted = |name: &str| granted.iter().any(|granted| *granted == name);
    let cause = "its name looks generated, and a Role in Git does not follow it when it changes; \
        set disableNameSuffixHash on its generator, or print the additions again after each edit";
    let sources = objects.iter().filter(|object| source_of(object).is_some());
    let generated = sources.filter(|source| source.name().is_some_and(|name| ends_in_a_hash(name) && is_granted(name)));
    generated.map(|source| source.about(&["metadata", "name"], cause).to_string()).collect()
}

/// A generator of kustomize adds ten characters of this alphabet, which has no vowels.
fn ends_in_a_hash(name: &str) -> bool {
    let is_a_hash = |text: &str| text.len() == 10 && text.chars().all(|it| "2456789bcdfghkmt".contains(it));
    name.rsplit_once('-').is_some_and(|(_, suffix)| is_a_hash(suffix))
}

/// The new objects, as a YAML stream.
pub fn write_resources(edits: &[ObjectEdit]) -> String {
    edits.iter().flat_map(|edit| &edit.before).map(yaml::emit).collect::<Vec<_>>().join("---\n")
}

/// The `patches` field, which kustomize, Flux and Argo CD all write in the same way.
pub fn write_patches(objects: &[ManifestObject<'_>], edits: &[ObjectEdit]) -> Result<String, Error> {
    Ok(yaml::emit(&json!({"patches": patch_list(objects, edits)?})))
}

pub fn write_component(objects: &[ManifestObject<'_>], edits: &[ObjectEdit]) -> Result<String, Error> {
    Ok(yaml::emit(&json!({
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "resources": [RESOURCES_FILE],
        "patches": patch_list(objects, edits)?,
    })))
}

/// These are JSON patches. A strategic merge patch cannot say where in a list an item goes, and it replaces the lists
/// of kinds that kustomize does not know, such as an Argo Rollout.
fn patch_list(objects: &[ManifestObject<'_>], edits: &[ObjectEdit]) -> Result<Vec<Value>, Error> {
    let mut patches = Vec::new();
    for (object, edit) in objects.iter().zip(edits) {
        if let Some(new) = edit.replacement.as_ref().filter(|new| *new != object.value) {
            let operations = json_patch(object.value, new);
            patches.push(json!({"target": patch_target(object, objects)?, "patch": yaml::emit(&operations.into())}));
        }
    }
    Ok(patches)
}

fn patch_target(object: &ManifestObject<'_>, objects: &[ManifestObject<'_>]) -> Result<Value, Error> {
    let Some(name) = object.name() else {
        return Err(object.about(&["metadata"], "a patch finds its workload by name; set metadata.name"));
    };
    // A target with no namespace matches in every namespace. To kustomize, an object with none is in `default`.
    let has_a_namesake = || {
        objects
            .iter()
            .any(|other| other.kind == object.kind && other.name() == Some(name) && other.namespace().is_some())
    };
    let namespace = object.namespace().or_else(|| has_a_namesake().then_some("default"));
    let group = object.api_version().split_once('/').map(|(group, _)| group);
    let fields = [("group", group), ("kind", Some(object.kind)), ("name", Some(name)), ("namespace", namespace)];
    Ok(fields.into_iter().filter_map(|(field, text)| Some((field, literal_pattern(text?)))).collect())
}

/// Each field of a target is a regular expression, which must match the whole text.
fn literal_pattern(text: &str) -> String {
    // Outside brackets a hyphen means nothing special, and names are easier to read without the backslashes.
    text.split('-').map(regex::escape).collect::<Vec<_>>().join("-")
}

/// kustomize gives every object annotations of its own before it patches it, and removes them afterwards.
const ALWAYS_PRESENT: &str = "/metadata/annotations";

/// The JSON patch (RFC 6902) that turns a workload into its injected form.
///
/// The patch is kept in Git and applied to later versions of the workload too. So it inserts into lists and mappings
/// where it can, and has a `test` before any step that could overwrite something that a later version brings.
fn json_patch(old: &Value, new: &Value) -> Vec<Value> {
    let mut patch = JsonPatch::default();
    patch.change("", old, new);
    patch.operations
}

#[derive(Default)]
struct JsonPatch {
    operations: Vec<Value>,
}

impl JsonPatch {
    /// `old` is null for a missing field.
    fn change(&mut self, path: &str, old: &Value, new: &Value) {
        match (old, new) {
            _ if old == new => {}
            (Value::Object(old), Value::Object(new)) => self.change_fields(path, old, new),
            (Value::Null, Value::Object(new)) if path == ALWAYS_PRESENT => self.change_fields(path, &Map::new(), new),
            (Value::Array(kept), Value::Array(items)) if let Some(start) = position_in(items, kept) => {
                // Into an empty list, the items go by index: the sidecar must stay first if the list gains others.
                let (before, rest) = items.split_at(if kept.is_empty() { items.len() } else { start });
                for (index, item) in before.iter().enumerate() {
                    self.push("add", &format!("{path}/{index}"), item);
                }
                for item in rest.iter().skip(kept.len()) {
                    self.push("add", &format!("{path}/-"), item);
                }
            }
            _ => {
                // In kustomize, a test for null also passes if the field is missing.
                self.push("test", path, old);
                self.push("add", path, new);
            }
        }
    }

    fn change_fields(&mut self, path: &str, old: &Map<String, Value>, new: &Map<String, Value>) {
        let path_of = |name: &str| format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"));
        for (name, value) in new {
            self.change(&path_of(name), old.get(name).unwrap_or(&Value::Null), value);
        }
        for name in old.keys().filter(|name| !new.contains_key(*name)) {
            self.operations.push(json!({"op": "remove", "path": path_of(name)}));
        }
    }

    fn push(&mut self, operation: &str, path: &str, value: &Value) {
        self.operations.push(json!({"op": operation, "path": path, "value": value}));
    }
}

/// Where `part` starts in `whole`.
fn position_in(whole: &[Value], part: &[Value]) -> Option<usize> {
    (0..=whole.len()).find(|start| whole[*start..].starts_with(part))
}

const RESOURCE_LIST: &str = "ResourceList";

/// `inject` as a KRM function, which is how kustomize runs a program: a `ResourceList` comes in, and one goes out.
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
        (document.value["kind"] == RESOURCE_LIST && api_version.starts_with("config.kubernetes.io/"))
            .then_some(Self(document))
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
    pub fn answer(&self, mut list: Value, warnings: &[String]) -> String {
        add_results(&mut list, "warning", warnings);
        if self.0.is_json { format!("{list:#}\n") } else { yaml::emit(&list) }
    }

    pub fn document(&self) -> &'a Document {
        self.0
    }

    /// Without a list of items, the `ResourceList` itself would pass for an object.
    pub fn check_items(&self) -> Result<(), Error> {
        if self.0.value["items"].is_array() {
            return Ok(());
        }
        let cause = format!("the items of a {RESOURCE_LIST} must be a list");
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
