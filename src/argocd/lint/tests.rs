use proptest::prelude::*;

use super::{report::MAX_FINDINGS, *};

const DIFFERENCES: &str = "resource.customizations.ignoreDifferences.all";
const HEALTH: &str = "resource.customizations.health.example.com_Runner";
const KNOWN_TYPES: &str = "resource.customizations.knownTypeFields.example.com_Runner";
const OLDER: &str = "resource.customizations";
const EXCLUSIONS: &str = "resource.exclusions";

/// What the worker does, in this process.
fn check(input: &LintInput) -> Vec<Finding> {
    let mut findings = check_whole(input);
    for (key, value) in input.data.iter().filter(|(key, _)| checks_alone(input.config, key)) {
        findings.extend(check_key(key, value, input.context(key)));
    }
    findings.finish()
}

fn lint_all(data: &[(&str, &str)]) -> Vec<Finding> {
    check(&LintInput::labelled(data.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()))
}

pub fn lint(key: &str, value: &str) -> Vec<Finding> {
    lint_all(&[("url", "https://argocd.example.com"), (key, value)])
}

fn assert_gravest(expected: Option<Severity>, cases: &[(&str, &str)]) {
    for (key, value) in cases {
        let findings = lint(key, value);
        assert_eq!(findings.first().map(|finding| finding.severity), expected, "{key}: {value}\n{findings:#?}");
    }
}

fn lint_jq(expression: &str) -> Vec<Finding> {
    lint(DIFFERENCES, &serde_json::json!({"jqPathExpressions": [expression]}).to_string())
}

#[test]
fn what_stops_the_controller_is_an_error() {
    assert_gravest(
        Some(Severity::Error),
        &[
            ("resource.customizations.Health.apps_Deployment", "return {}"),
            ("resource.customizations.example.com_Runner", ""),
            ("resource.customizations.health.", "return {}"),
            ("resource.customizations.health.apps_v1_Deployment", "return {}"),
            ("resource.customizations.useOpenLibs.Pod", "yes"),
            ("resource.customizations.useOpenLibs.Pod", "true\n"),
            ("resource.customizations.useOpenLibs.Pod", ""),
            ("resource.ignoreResourceUpdatesEnabled", "on"),
            ("resource.respectRBAC", "Strict"),
            ("resource.compareoptions", "ignoreAggregatedRoles: 'true'"),
            ("resource.inclusions", "kinds: [Pod]"),
            (EXCLUSIONS, "- kinds: Pod"),
            (EXCLUSIONS, "- kinds: [*]"),
            (EXCLUSIONS, "- {kinds: [Pod], other: .inf}"),
            (DIFFERENCES, "- /spec/replicas"),
            (DIFFERENCES, "jqPathExpressions: [.spec.a?]"),
            (DIFFERENCES, "jsonPointers:\n\t- /a"),
            (KNOWN_TYPES, "field: spec"),
            (OLDER, "Pod:\n  ignoreDifferences:\n    jsonPointers: [/a]"),
            (OLDER, "Pod:\n  ignoreDifferences: '['"),
            (OLDER, "Pod:\n  health.lua: 1"),
            (OLDER, "Pod:\n  # health.lua: removed"),
        ],
    );
}

#[test]
fn what_argo_cd_reads_laxly_gives_no_finding() {
    assert_gravest(
        None,
        &[
            ("resource.customizations.useOpenLibs.Pod", "T"),
            ("resource.ignoreResourceUpdatesEnabled", ""),
            ("resource.respectRBAC", ""),
            ("resource.compareoptions", "IGNOREaggregatedRoles: yes\nignoreResourceStatusField: off"),
            ("ui.bannercontent", "anything ["),
            (EXCLUSIONS, ""),
            (EXCLUSIONS, "# none"),
            (EXCLUSIONS, "- &a {kinds: [1, on, .inf, ~], clusters: ~}\n- <<: *a"),
            (DIFFERENCES, "managedFieldsManagers: [\"it\\'s\"]"),
            (OLDER, "'*.example.com/*':\n  health.lua: |\n    return {}"),
            (OLDER, "Pod: {knownTypeFields: [{field: 1, type: core/Quantity}]}\nbatch/Job: {}"),
            ("dex.config", "connectors: []"),
            ("dex.config", ""),
        ],
    );
}

#[test]
fn what_argo_cd_survives_is_a_warning() {
    assert_gravest(
        Some(Severity::Warning),
        &[
            ("resource.customizations.health", "return {}"),
            ("resource.customization.health.Pod", "return {}"),
            ("resource.customizations.actions.Pod", "definitions: ["),
            ("resource.customizations.actions.Pod", "definitions: [{name: a, action.lua: 'if'}]"),
            ("resource.compareoptions", "ignoreResourceStatusField: crds"),
            ("resource.compareOptions", ""),
            (HEALTH, "if obj then"),
            (DIFFERENCES, "jsonPointer: [/a]"),
            (DIFFERENCES, "jsonPointers: [spec/replicas]"),
            (KNOWN_TYPES, "- {field: spec, type: core/v1/Podspec}"),
            (KNOWN_TYPES, "- field: spec\n- type: core/Quantity"),
            (EXCLUSIONS, "- kinds: [A]\n  kinds: [B]"),
            (EXCLUSIONS, "  - kinds: [A]\n- kinds: [B]"),
            ("dex.config", "connectors: ["),
            ("oidc.config", "- a"),
        ],
    );
}

#[test]
fn a_missing_label_is_an_error() {
    let findings = check(&LintInput::default());
    assert_eq!((findings[0].severity, findings[0].key.as_str()), (Severity::Error, LABELS));
}

#[test]
fn an_exclusion_with_only_misspelt_fields_is_said_to_exclude_everything() {
    let findings = lint(EXCLUSIONS, "- kinds: [A]\n- kind: [B]");
    assert_eq!((findings[0].line, findings[0].fix.as_str()), (Some(2), "write \"kinds\""));
    assert!(findings[1].effect.contains("excludes every resource"));
}

#[test]
fn findings_about_items_count_only_if_the_whole_list_can_be_read() {
    let causes = |value| lint(EXCLUSIONS, value).into_iter().map(|finding| finding.cause).collect::<Vec<_>>();
    assert_eq!(causes("- {}\n- kinds: A"), ["kinds must be a list, but is a string"]);
    assert_eq!(causes("- {}\n- A"), ["an item of the value must be a mapping, but is a string"]);
    let [cause] = &causes("- {}\n- kinds: A\n- [")[..] else { panic!("expected one finding") };
    assert!(cause.starts_with("invalid YAML"));
    // The escape in the second item makes the parser start again.
    assert_eq!(causes("- kind: [A]\n- clusters: [\"*it\\'s\"]").len(), 2);
}

#[test]
fn a_whole_pod_spec_is_noted_only_on_a_custom_resource() {
    let value = "- {field: spec.template.spec, type: core/v1/PodSpec}";
    assert_gravest(Some(Severity::Note), &[(KNOWN_TYPES, value)]);
    assert_gravest(None, &[("resource.customizations.knownTypeFields.apps_Deployment", value)]);
}

#[test]
fn lines_are_traced_through_nested_strings() {
    let value = "Pod:\n  actions: |\n    definitions:\n    - action.lua: |\n        x = 1\n        y = = 2\n";
    assert_eq!(lint(OLDER, value)[0].line, Some(6));
}

#[test]
fn a_mistake_that_moves_keeps_its_cause() {
    for (key, value) in [(HEALTH, "if a then\nx = 1\n"), (HEALTH, "goto out"), (EXCLUSIONS, "- kinds: [a\n- b: c")] {
        let (before, after) = (lint(key, value), lint(key, &format!("\n\n{value}")));
        assert_eq!(before[0].cause, after[0].cause);
        assert_ne!(before[0].line, after[0].line);
    }
}

#[test]
fn a_dex_config_without_its_parts_stops_only_the_server_and_dex() {
    for value in ["logger: {}", "connectors: [{id: a}]", "connectors: [{type: github}]"] {
        let findings = lint("dex.config", value);
        assert_eq!(
            (findings[0].severity, &findings[0].affects),
            (Severity::Error, &report::affected(&[SERVER, DEX], &[])),
            "{value}"
        );
        assert_eq!(lint_all(&[("dex.config", value)])[0].severity, Severity::Warning, "dex is off with no url");
    }
}

#[test]
fn single_sign_on_settings_are_never_quoted() {
    for value in ["hunter2", "a: *hunter2", "hunter2: .inf", "a: !!int hunter2", "hunter2: [", "- hunter2"] {
        let findings = lint_all(&[("dex.config", value), ("oidc.config", value)]);
        assert!(["dex.config", "oidc.config"].iter().all(|key| findings.iter().any(|finding| finding.key == *key)));
        assert!(!format!("{findings:?}").contains("hunter2"));
    }
}

#[test]
fn lua_is_read_as_gopher_lua_reads_it_and_never_run() {
    for script in [
        "for i = 1, 2 do goto on ::on:: end",
        r"return '\. \d \x \999 \\'",
        "if a then return 1end",
        "error()",
        "while true do end",
    ] {
        assert_eq!(lint(HEALTH, script), [], "{script}");
    }
    assert!(lint(HEALTH, "if a != b then end")[0].fix.contains("~="));
    assert_gravest(
        Some(Severity::Warning),
        &[(HEALTH, "return 1 // 2"), (HEALTH, "\x1bLua"), (HEALTH, r"return a \. b")],
    );
}

#[test]
fn a_call_into_a_library_that_is_not_loaded_is_noted() {
    let script = "-- math.abs(1)\nreturn string.format('a')";
    assert_eq!((lint(HEALTH, script)[0].severity, lint(HEALTH, script)[0].line), (Severity::Note, Some(2)));
    assert_eq!(lint_all(&[(HEALTH, script), (&HEALTH.replace("health", "useOpenLibs"), "true")]), []);
}

#[test]
fn jq_is_read_as_gojq_reads_it() {
    for expression in [
        ".spec.containers[]? | select(.name | test(\"^a\")) | .env",
        ".metadata.annotations.\"example.com/a\"",
        ".a.[0], .end",
        ".[] | select(. == {name: .5})",
        ". as [$a] ?// $a | .b",
        "def own: .a; own",
    ] {
        assert_eq!(lint_jq(expression), [], "{expression}");
    }
    for expression in [
        "",
        ".a[",
        ".a | ",
        "spec.replicas",
        ".a.my-field",
        ".a | selct(.b)",
        ".a # why",
        ".[$name]",
        ".a['b']",
        ".a.0",
    ] {
        assert!(lint_jq(expression)[0].cause.starts_with("invalid jq"), "{expression}");
    }
}

#[test]
fn scripts_too_deep_to_parse_are_left_unchecked() {
    for piece in ["(", "-", "try ", ".|", "if . then ", "\"\\(", "{a:"] {
        assert!(lint_jq(&piece.repeat(100_000))[0].cause.starts_with("not checked"), "{piece}");
    }
    assert!(lint(HEALTH, &format!("return {}", "(".repeat(100_000)))[0].cause.starts_with("not checked"));
}

#[test]
fn jq_just_within_the_limits_fits_the_workers_stack() {
    let parse_all = || {
        for (open, close, times) in [("(", ")", 100), ("-", "", 200), ("try ", "", 200), ("if . then ", " end", 200)] {
            assert_eq!(lint_jq(&format!("{}.a{}", open.repeat(times), close.repeat(times))), [], "{open}");
        }
    };
    std::thread::Builder::new().stack_size(4 << 20).spawn(parse_all).unwrap().join().unwrap();
}

#[test]
fn deep_yaml_is_an_error_only_if_its_shape_is_already_wrong() {
    let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
    assert_gravest(Some(Severity::Error), &[(EXCLUSIONS, &deep)]);
    assert_gravest(Some(Severity::Warning), &[(EXCLUSIONS, &format!("- {{kinds: [A], other: {deep}}}"))]);
}

#[test]
fn an_alias_bomb_is_an_error_as_it_is_for_argo_cd() {
    let levels: Vec<String> = (0..40).map(|n| format!("a{}: &a{} [*a{n}, *a{n}]", n + 1, n + 1)).collect();
    let findings = lint(DIFFERENCES, &format!("a0: &a0 x\n{}", levels.join("\n")));
    assert!(findings[0].severity == Severity::Error && findings[0].cause.contains("aliases"));
}

#[test]
fn no_number_of_warnings_crowds_out_an_error() {
    let findings = lint_all(&[(EXCLUSIONS, &"- kind: [A]\n".repeat(500)), ("resource.respectRBAC", "yes")]);
    assert_eq!((findings.len(), findings[0].severity), (MAX_FINDINGS, Severity::Error));
}

#[test]
#[ignore = "needs a checkout of Argo CD in ARGOCD_SOURCE"]
fn upstream_lua_scripts_all_parse() {
    let folder = std::path::Path::new(&std::env::var_os("ARGOCD_SOURCE").unwrap()).join("resource_customizations");
    let files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let scripts: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "lua")).collect();
    assert!(scripts.len() >= 371, "found only {}", scripts.len());
    for path in scripts {
        let script = std::fs::read_to_string(&path).unwrap();
        assert_eq!(lint_all(&[(HEALTH, &script), (OLDER, "")]), [], "{}", path.display());
    }
}

proptest! {
    #[test]
    fn any_script_gives_at_most_one_warning(text in r#"([-+.,|?:;$@#é"'\\\[\](){}\n ]|if|end|a|1|\\u){0,12}"#) {
        for findings in [lint_jq(&text), lint(HEALTH, &text)] {
            prop_assert!(findings.len() <= 1 && findings.iter().all(|finding| finding.severity == Severity::Warning));
        }
    }
}
