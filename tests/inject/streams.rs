//! The forms that input comes in, and what stays as it was.

use super::*;

const BY_HAND: &str = "\
# Source: app.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  labels: &labels {app: app}
  annotations: {reroll/auto: 'true'}
spec:
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: app
      initContainers:
      containers:
      - name: app
        args: ['on', '010', '1e3']
        volumeMounts: [{name: files, mountPath: /etc/app}]
      volumes:
      - name: files
        configMap: {name: files, defaultMode: 0644}
";

fn json_objects(text: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
}

#[test]
fn other_documents_pass_through_byte_for_byte() {
    let (before, after) = ("---\n# none\n--- # note\r\nkind:   Service\r\n", "---\n{kind: Secret,  x: 010}");
    assert_eq!(inject_text(&format!("{before}{after}"), &[]).text, format!("{before}{after}"));
    let text = inject_text(&format!("{before}---\n{BY_HAND}{after}"), &[]).text;
    assert!(text.starts_with(before) && text.ends_with(after), "{text}");
}

#[test]
fn strings_modes_anchors_and_the_leading_comment_keep_their_meaning() {
    let injected = inject_text(BY_HAND, &[]);
    assert_says(&injected.text, "- \"on\"\n        - \"010\"\n        - \"1e3\"\n");
    assert_says(&injected.text, "---\n# Source: app.yaml\napiVersion: apps/v1\n");
    assert_eq!(injected.pod()["volumes"][0]["configMap"]["defaultMode"], 0o644);
    assert_eq!(injected.object("Deployment")["spec"]["template"]["metadata"]["labels"], json!({"app": "app"}));
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    assert_eq!(
        inject_text(&format!("\u{feff}{}", BY_HAND.replace('\n', "\r\n")), &[]).text,
        inject_text(BY_HAND, &[]).text
    );
}

#[test]
fn json_gives_json() {
    let injected = inject_text(&auto().to_string(), &[]);
    assert_eq!(json_objects(&injected.text), inject(&auto(), &[]).objects());
    assert_eq!(injected.again(&[]).text, injected.text);
}

#[test]
fn a_list_stays_one_list() {
    let list = |items| json!({"apiVersion": "v1", "kind": "List", "items": items});
    let injected = inject(&list(vec![auto()]), &[]);
    assert_eq!(injected.objects(), [list(inject(&auto(), &[]).objects())]);
    assert_eq!(injected.again(&["--remove"]).objects(), [list(vec![auto()])]);
}

#[test]
fn a_typed_list_gets_its_roles_beside_it() {
    let item = json!({"metadata": auto()["metadata"], "spec": auto()["spec"]});
    let injected = inject(&json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [item]}), &[]);
    assert_eq!(injected.kinds(), [&GENERATED[..], &["DeploymentList"]].concat());
    assert!(injected.may_roll());
}

#[test]
fn a_mixed_stream_never_opens_with_a_brace() {
    let text = inject_text(&format!("{{\"kind\": \"Service\"}}\n---\n{BY_HAND}"), &[]).text;
    assert!(text.starts_with("---\n{"), "{text}");
}

#[test]
fn an_error_has_its_file_and_line_and_leaves_no_output() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{BY_HAND}---\n{}", BY_HAND.replace("'true'", "true"))).unwrap();
    let path = file.path().to_str().unwrap();
    let expected = format!("{path}:28: deployment/app: reroll/auto: Kubernetes takes only a string here");
    assert_says(&refusal_of_text("", &[path]), &expected);
    assert_says(&refusal_of_text(&format!("{BY_HAND}---\na: [\n"), &[]), "<stdin>:2");
}

#[test]
fn a_misspelt_kind_is_refused_and_an_empty_input_is_remarked_on() {
    assert_says(&refusal_of_text(&BY_HAND.replace("Deployment", "deployment"), &[]), "<stdin>:3: there is no kind");
    assert_says(&inject_text("", &[]).warnings, "holds no manifests");
}

#[test]
fn a_field_of_the_wrong_shape_never_causes_a_panic() {
    fn pointers(value: &Value, here: &str, found: &mut Vec<String>) {
        let children: Vec<(String, &Value)> = match value {
            Value::Object(fields) => fields.iter().map(|(name, value)| (name.replace('/', "~1"), value)).collect(),
            Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
            _ => Vec::new(),
        };
        for (step, child) in children {
            found.push(format!("{here}/{step}"));
            pointers(child, &format!("{here}/{step}"), found);
        }
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": inject(&auto(), &[]).objects()});
    let mut places = Vec::new();
    pointers(&list, "", &mut places);
    for (place, wrong) in places.iter().flat_map(|place| [json!([]), json!(7)].map(|wrong| (place, wrong))) {
        let mut input = list.clone();
        *input.pointer_mut(place).unwrap() = wrong;
        let output = programs::run(Command::new(REROLL).arg("inject"), &input.to_string());
        assert!(matches!(output.status.code(), Some(0 | 1)), "{place}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn the_output_flag_converts_every_document() {
    let mixed = format!("{{\"kind\": \"Service\"}}\n---\n# none\n--- # note\n{BY_HAND}");
    let expected = inject_text(&mixed, &[]).objects();
    assert_eq!(json_objects(&inject_text(&mixed, &["-o", "json"]).text), expected);
    let as_yaml = inject_text(&mixed, &["-o", "yaml"]);
    assert!(as_yaml.text.starts_with("kind: Service\n---\n# none\n"), "{}", as_yaml.text);
    assert_eq!(as_yaml.objects(), expected);
    assert_eq!(inject_text(&auto().to_string(), &["-o", "yaml"]).text, inject(&auto(), &[]).text);
}
