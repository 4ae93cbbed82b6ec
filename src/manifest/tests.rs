use proptest::prelude::*;
use serde_json::json;

use super::*;

fn kinds(input: impl AsRef<[u8]>) -> Vec<String> {
    objects(&parse("in", input).unwrap()).map(|object| object.kind.to_owned()).collect()
}

fn error(input: impl AsRef<[u8]>) -> String {
    parse("in", input).unwrap_err().to_string()
}

fn rejoin(documents: &[Document]) -> String {
    documents.iter().flat_map(|document| [document.separator.as_str(), &document.text]).collect()
}

#[test]
fn documents_keep_their_text_and_empty_ones_hold_no_object() {
    let text = "%YAML 1.1\n--- # first\r\nkind: A\r\n---\n---\n# only a comment\n--- {kind: B}\n---\nkind: C\n...\n---";
    assert_eq!(kinds(text), ["A", "B", "C"]);
    assert_eq!(rejoin(&parse("in", text).unwrap()), text);
}

#[test]
fn dashes_inside_a_value_do_not_end_the_document() {
    let documents = parse("in", "a: |\n  ---\n  b\n---c: d\n").unwrap();
    assert_eq!(documents[0].value, json!({"a": "---\nb\n", "---c": "d"}));
}

#[test]
fn lists_are_flattened_and_a_typed_one_lends_its_kind() {
    let text =
        "kind: List\nitems:\n- kind: A\n- kind: PodList\n  items:\n  - metadata: {name: p}\n---\nkind: AllowList\n";
    assert_eq!(kinds(text), ["A", "Pod", "AllowList"]);
    let documents = parse("in", text).unwrap();
    let pod = objects(&documents).nth(1).unwrap();
    assert_eq!((pod.pointer.as_str(), pod.name(), pod.line(&[])), ("/items/1/items/0", Some("p"), 6));
}

#[test]
fn json_may_be_concatenated_and_hold_what_libyaml_refuses() {
    let text = "{\n\t\"kind\": \"A\"\n}\n{\"kind\":\"B\"}{\n\"kind\": \"\\ud83d\\ude00\\/\"}\n---\nkind: D\n";
    assert_eq!(kinds(text), ["A", "B", "😀/", "D"]);
    let documents = parse("in", text).unwrap();
    assert_eq!(objects(&documents).map(|object| object.line(&["kind"])).collect::<Vec<_>>(), [2, 4, 5, 7]);
    assert_eq!(documents.iter().map(|document| document.is_json).collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn utf8_and_utf16_with_a_byte_order_mark_are_read() {
    let text = "\u{feff}kind: A\r\n---\r\n\u{feff}kind: É\r\n";
    assert_eq!(kinds(text), ["A", "É"]);
    assert_eq!(kinds(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), ["A", "É"]);
    assert_eq!(kinds(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()), ["A", "É"]);
}

#[test]
fn text_that_kubectl_would_misread_is_refused_with_its_cause() {
    let utf16_without_a_mark: Vec<u8> = "# note\nkind: A\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(error(utf16_without_a_mark).ends_with("save the file as UTF-8"));
    assert!(error(b"\xff\xfea\0\n\0\0\xd8").starts_with("in:2: this is not valid UTF-16LE"));
    assert!(error("# note\rkind: A\r---\rkind: B\r").starts_with("in:1: lines end in a carriage return"));
    for joined in ["kind: A\n\u{feff}---\nkind: B\n", "# note\n\u{feff}kind: B\n"] {
        assert!(error(joined).starts_with("in:2: the line starts with a byte order mark"));
    }
}

#[test]
fn a_carriage_return_ends_a_comment() {
    assert_eq!(kinds("# note\rkind: A\n"), ["A"]);
}

#[test]
fn an_item_takes_the_api_version_of_its_own_list() {
    let text = "{apiVersion: v1, kind: List, items: [{apiVersion: apps/v1, kind: DeploymentList, items: [{}]}]}";
    let documents = parse("in", text).unwrap();
    assert_eq!(objects(&documents).next().unwrap().api_version(), "apps/v1");
}

#[test]
fn a_line_of_a_block_scalar_is_found_in_the_file() {
    let documents = parse("in", "a: 1\n---\ndata:\n  block: |\n    one\n    two\n  quoted: \"one\\ntwo\"\n").unwrap();
    let object = objects(&documents).nth(1).unwrap();
    assert_eq!(object.line_inside(&["data", "block"], 2), 6);
    assert_eq!(object.line_inside(&["data", "quoted"], 2), 7);
}

#[test]
fn errors_give_file_and_line_and_quote_no_value() {
    for (text, start) in [
        ("a: 1\n---\npassword: *hunter2\n", "in:3: an alias"),
        ("password: !!int hunter2\n", "in:1: the value"),
        ("a: 1\n---\nhunter2\n", "in:3: expected a Kubernetes object"),
        ("{\"a\": 1}\n{\"a\":\n hunter2}", "in:3: invalid JSON"),
        ("a: 1\nb: {{ hunter2 }}\n", "in:2: found a mapping where a key should be; render"),
        ("  a: 1\nb: hunter2\n", "in:2: text after the end"),
    ] {
        let message = error(text);
        assert!(message.starts_with(start) && !message.contains("hunter2"), "{message}");
    }
    assert!(error(b"a: 1\nb: \xe9\n").starts_with("in:2: this is not valid UTF-8"));
}

#[test]
fn a_file_that_is_too_large_or_missing_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let large = folder.path().join("large.yaml");
    std::fs::File::create(&large).unwrap().set_len((64 << 20) + 1).unwrap();
    assert!(matches!(read(&[large], false), Err(Error::TooLarge { .. })));
    assert!(matches!(read(&[folder.path().join("absent")], false), Err(Error::Read { .. })));
}

proptest! {
    #[test]
    fn the_documents_add_up_to_the_input(text in "(---|--- |\n|\r\n| |#|a: é\n|\\{\\}|\\.\\.\\.){0,10}") {
        if let Ok(documents) = parse("in", &text) {
            prop_assert_eq!(rejoin(&documents), text);
        }
    }
}
