use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{form::Form, peers::Marks, *};
use crate::{
    argocd::profile::PROFILES,
    model::{meta::Annotations, pod::PodSpec, source::Source},
};

fn annotations(pairs: &[(&str, &str)]) -> Annotations {
    pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
}

fn spec() -> Value {
    json!({
        "initContainers": [
            {"name": "reroll", "volumeMounts": [{"name": "token"}]},
            {"name": "prepare", "restartPolicy": "OnFailure", "envFrom": [{"secretRef": {"name": "init"}}]},
        ],
        "containers": [{
            "name": "app",
            "image": "app",
            "env": [
                {"valueFrom": {"configMapKeyRef": {"name": "env", "key": "a"}}},
                {"valueFrom": {"configMapKeyRef": {"name": "env", "key": "b", "optional": true}}},
            ],
            "volumeMounts": [{"name": "files"}, {"name": "one", "subPath": "app.conf"}, {"name": "both"}, {"name": "kube-api-access-x"}],
        }],
        "volumes": [
            {"name": "files", "configMap": {"name": "files", "items": null}},
            {"name": "one", "configMap": {"name": "one"}},
            {"name": "both", "projected": {"sources": [{"secret": {"name": "tls", "items": [{"key": "crt", "path": "./x/crt"}]}}, {"downwardAPI": {}}]}},
            {"name": "unmounted", "secret": {"secretName": "unmounted"}},
            {"name": "token", "configMap": {"name": "kube-root-ca.crt"}},
            {"name": "kube-api-access-x", "configMap": {"name": "kube-root-ca.crt"}},
        ],
    })
}

fn parse_with(workload: &[(&str, &str)], template: &[(&str, &str)], spec: Value) -> Parsed {
    parse_as(Form::Sidecar, workload, template, spec)
}

fn parse_as(form: Form, workload: &[(&str, &str)], template: &[(&str, &str)], spec: Value) -> Parsed {
    form.read(
        &PolicyInput {
            namespace: Some("here"),
            labels: &annotations(&[("app.kubernetes.io/component", "application-controller")]),
            workload: &annotations(workload),
            template: &annotations(template),
            spec: &serde_json::from_value(spec).unwrap(),
        },
        &PROFILES,
    )
}

fn parse(workload: &[(&str, &str)]) -> Parsed {
    parse_with(workload, &[], spec())
}

fn watched(parsed: &Parsed) -> Vec<String> {
    assert_eq!(parsed.errors, []);
    parsed.policy.sources.iter().map(|(source, watched)| format!("{source}: {watched}")).collect()
}

fn error(workload: &[(&str, &str)]) -> String {
    parse(workload).errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

#[test]
fn auto_follows_what_the_containers_consume_key_by_key() {
    let expected =
        ["configmap/env: a, b", "configmap/files: *", "configmap/one: app.conf", "secret/init: *", "secret/tls: crt"];
    assert_eq!(watched(&parse(&[("reroll/auto", "True")])), expected);
}

#[test]
fn watch_replaces_the_found_keys_and_ignore_subtracts() {
    let parsed = parse(&[
        ("reroll/auto", "true"),
        ("reroll/watch", "env: c"),
        ("reroll/ignore", "files: *.md; one, secret/init"),
    ]);
    assert_eq!(watched(&parsed), ["configmap/env: c", "configmap/files: * except *.md", "secret/tls: crt"]);
}

#[test]
fn the_workloads_annotations_win_key_by_key() {
    let parsed = parse_with(&[("reroll/watch", "a")], &[("reroll/watch", "b"), ("reroll/debounce", "1s")], spec());
    assert_eq!(watched(&parsed), ["configmap/a: *"]);
    assert_eq!(parsed.policy.settings.debounce, Duration::from_secs(1));
}

#[test]
fn mistakes_get_the_likely_spelling() {
    assert_eq!(
        error(&[("reroll/wacth", "a")]),
        r#"reroll/wacth: "reroll/wacth" is unknown; did you mean "reroll/watch"?"#
    );
    assert_eq!(error(&[("reroll/auto", "ture")]), r#"reroll/auto: "ture" is unknown; did you mean "true"?"#);
    assert!(error(&[("reroll/action", "singal")]).ends_with(r#"did you mean "signal"?"#));
    assert!(error(&[("reroll/profile", "argocd-sever")]).ends_with(r#"did you mean "argocd-server"?"#));
    assert_eq!(error(&[("reroll/checksum", "v1:x"), ("reroll/last-change", "{}")]), "");
}

#[test]
fn an_action_and_its_settings_need_each_other() {
    assert!(error(&[("reroll/action", "signal")]).contains("needs reroll/process"));
    assert!(error(&[("reroll/action", "http")]).contains("needs reroll/url"));
    assert!(error(&[("reroll/process", "nginx")]).contains("without reroll/action: signal"));
}

#[test]
fn only_a_broken_restraint_makes_defaults_unsafe() {
    assert!(parse(&[("reroll/suspnd", "true")]).errors[0].lifts_a_restraint());
    assert!(!parse(&[("reroll/debounce", "soon")]).errors[0].lifts_a_restraint());
}

#[test]
fn an_in_place_action_may_roll_only_for_keys_that_no_reload_reaches() {
    let policy =
        |watch| parse(&[("reroll/action", "signal"), ("reroll/process", "app"), ("reroll/watch", watch)]).policy;
    assert_eq!(["files", "env", "one", "secret/init"].map(|watch| policy(watch).may_roll()), [false, true, true, true]);
    assert_eq!(["/certs", "/certs, files"].map(|watch| policy(watch).needs_api()), [false, true]);
}

#[test]
fn only_a_native_sidecar_is_an_init_container_that_keeps_running() {
    let init = |policy: Option<&str>| json!({"initContainers": [{"name": "init", "restartPolicy": policy}]});
    let runs_once = |policy| serde_json::from_value::<PodSpec>(init(policy)).unwrap().runs_once("init");
    assert_eq!([None, Some("Never"), Some("Always")].map(runs_once), [true, true, false]);
}

#[test]
fn too_many_consumed_sources_are_refused() {
    let many: Vec<_> = (0..=MAX_SOURCES).map(|n| json!({"configMapRef": {"name": format!("c{n}")}})).collect();
    let parsed = parse_with(&[("reroll/auto", "true")], &[], json!({"containers": [{"name": "app", "envFrom": many}]}));
    assert!(parsed.errors[0].cause.contains("the limit is 128"));
}

fn argocd(prefix: &str, more: &[(&str, &str)]) -> Policy {
    let key = |name: &str, key: &str| json!({"valueFrom": {"configMapKeyRef": {"name": format!("{prefix}{name}"), "key": key}}});
    let spec = json!({
        "containers": [{"name": "app", "env": [key("argocd-cm", "timeout"), key("argocd-cmd-params-cm", "level")], "volumeMounts": [{"name": "hosts"}]}],
        "volumes": [{"name": "hosts", "configMap": {"name": format!("{prefix}argocd-ssh-known-hosts-cm")}}],
    });
    parse_with(&[("reroll/profile", "argocd")], more, spec).policy
}

#[test]
fn a_profile_adds_what_is_read_once_and_drops_what_is_read_live() {
    for prefix in ["", "prod-"] {
        let policy = argocd(prefix, &[]);
        let names: Vec<_> = policy.sources.keys().map(|source| source.name.strip_prefix(prefix).unwrap()).collect();
        assert_eq!(names, ["argocd-cm", "argocd-cmd-params-cm"]);
        let keys = [
            "timeout",
            "resource.customizations.health.a.actions.b_C",
            "resource.customizations.actions.a_B",
            "accounts.x",
        ];
        let watched = &policy.sources[&policy.main_source.unwrap()];
        assert_eq!(keys.map(|key| watched.is_relevant(key, Marks::default())), [true, true, false, false]);
    }
}

#[test]
fn a_profile_follows_kustomizes_affixes_but_not_a_generators_hash() {
    let gate = |params: &str| {
        let spec = json!({"containers": [{"name": "app", "envFrom": [{"configMapRef": {"name": params}}]}]});
        parse_with(&[("reroll/profile", "argocd-server")], &[], spec).policy.gate.unwrap().sources.remove(0).source.name
    };
    assert_eq!(gate("p-argocd-cmd-params-cm-blue"), "p-argocd-cm-blue");
    assert_eq!(gate("argocd-cmd-params-cm-7h2k9bc5mt"), "argocd-cm");
}

#[test]
fn watch_and_ignore_adjust_a_profile_and_leave_its_gate() {
    let relevant =
        |more, key| argocd("", more).sources[&Source::config_map("argocd-cm")].is_relevant(key, Marks::default());
    assert!(relevant(&[("reroll/watch", "argocd-cm: url")], "url"));
    assert!(relevant(&[("reroll/watch", "argocd-cm: url")], "timeout"));
    assert!(!relevant(&[("reroll/ignore", "argocd-cm")], "timeout"));
}

#[test]
fn reloaders_auto_takes_every_key_of_what_the_pod_uses() {
    let parsed = parse(&[
        ("configmap.reloader.stakater.com/auto", "T"),
        ("configmaps.exclude.reloader.stakater.com/reload", "one, x"),
    ]);
    assert_eq!(watched(&parsed), ["configmap/env: *", "configmap/files: *"]);
}

#[test]
fn reloaders_annotations_on_the_workload_hide_those_on_the_template() {
    let template = [("reloader.stakater.com/auto", "true")];
    let parsed = parse_with(&[("configmap.reloader.stakater.com/auto", "false")], &template, spec());
    assert_eq!(watched(&parsed), ["secret/init: *", "secret/tls: *"]);
}

#[test]
fn reloaders_marks_on_a_source_decide_whether_it_counts() {
    let counts = |setting: &str, marks: &[(&str, &str)]| {
        parse(&[(setting, "true")]).policy.sources[&Source::config_map("env")]
            .is_relevant("a", Marks::of(&annotations(marks)))
    };
    assert!(!counts("reloader.stakater.com/search", &[]));
    assert!(counts("reloader.stakater.com/search", &[("reloader.stakater.com/match", "true")]));
    assert!(!counts("reloader.stakater.com/auto", &[("reloader.stakater.com/ignore", "true")]));
}

#[test]
fn reloaders_patterns_match_whole_names() {
    let mut parsed = parse(&[("configmap.reloader.stakater.com/reload", "plain, foo-.*,bar-*")]);
    for name in ["foo-1", "xfoo-1", "bar-1", "secret/foo-2"] {
        assert!(parsed.policy.adopt(&name.parse().unwrap()));
    }
    assert_eq!(watched(&parsed), ["configmap/foo-1: *", "configmap/plain: *"]);
}

#[test]
fn our_own_annotations_win_over_the_peers() {
    let reloader = [("reloader.stakater.com/auto", "true"), ("deployment.reloader.stakater.com/pause-period", "5m")];
    let parsed = parse(&[reloader[0], reloader[1], ("reroll/watch", "env: a")]);
    assert_eq!(watched(&parsed)[0], "configmap/env: a");
    assert!(parse(&[reloader[0], ("reroll/auto", "false")]).policy.watches_nothing());
}

#[test]
fn waves_sources_in_other_namespaces_are_watched_there() {
    let parsed = parse(&[
        ("wave.pusher.com/update-on-config-change", "true"),
        ("wave.pusher.com/extra-secrets", "a, here/b, there/c"),
    ]);
    assert_eq!(
        watched(&parsed)[..5],
        ["configmap/env: a, b", "configmap/files: *", "configmap/one: app.conf", "secret/a: *", "secret/b: *"]
    );
    assert!(watched(&parsed).contains(&"there/secret/c: *".to_owned()), "{:?}", watched(&parsed));
    assert!(parsed.warnings.is_empty());
}

const AUTO: &str = "reloader.stakater.com/auto";
const SECRET_AUTO: &str = "secret.reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
const RELOAD: &str = "configmap.reloader.stakater.com/reload";
const EXCLUDE: &str = "configmaps.exclude.reloader.stakater.com/reload";
const PAUSE: &str = "deployment.reloader.stakater.com/pause-period";
const STRATEGY: &str = "reloader.stakater.com/rollout-strategy";
const WAVE: &str = "wave.pusher.com/update-on-config-change";
const AUTO_RELOAD_ALL: Form = Form::Controller {
    watches_all: true,
    reads_config_maps: true,
    reads_secrets: true,
    follows_stores: false,
    creates_jobs: false,
    pinning: crate::policy::pinning::Pinning::Off,
    is_a_dry_run: false,
};

type Pairs<'a> = &'a [(&'a str, &'a str)];

#[test]
fn the_pause_period_is_a_setting_of_its_own() {
    let Policy { settings, .. } = parse(&[(AUTO, "true"), (PAUSE, "5m")]).policy;
    assert_eq!((settings.pause_period, settings.min_interval), (Duration::from_mins(5), Duration::from_secs(30)));
    assert_eq!(parse(&[(AUTO, "true")]).policy.settings.pause_period, Duration::ZERO);
}

#[test]
fn auto_reload_all_is_decided_for_each_kind_of_source() {
    let cases: [(Pairs<'_>, Pairs<'_>, [bool; 2]); 11] = [
        (&[], &[], [true, true]),
        (&[(SECRET_AUTO, "true")], &[], [true, true]),
        (&[(SECRET_AUTO, "false")], &[], [true, false]),
        (&[], &[(SECRET_AUTO, "false")], [true, false]),
        (&[(SEARCH, "true")], &[], [true, true]),
        (&[(AUTO, "")], &[], [true, true]),
        (&[(AUTO, "false")], &[], [false, false]),
        (&[(RELOAD, "other")], &[(AUTO, "false")], [true, false]),
        (&[(EXCLUDE, "env")], &[], [false, true]),
        (&[(WAVE, "false")], &[], [false, false]),
        (&[("reroll/auto", "false")], &[], [false, false]),
    ];
    for (workload, template, expected) in cases {
        let sources = parse_as(AUTO_RELOAD_ALL, workload, template, spec()).policy.sources;
        let counts = |source| sources.get(&source).is_some_and(|watched| watched.is_relevant("a", Marks::default()));
        assert_eq!(
            [Source::config_map("env"), Source::secret("init")].map(counts),
            expected,
            "{workload:?} {template:?}"
        );
    }
}

#[test]
fn an_exclusion_on_the_template_counts_unless_the_workload_has_its_own() {
    let names = |workload| watched(&parse_with(workload, &[(EXCLUDE, "env, files")], spec()));
    assert_eq!(names(&[(AUTO, "true")]), ["configmap/one: *", "secret/init: *", "secret/tls: *"]);
    assert_eq!(names(&[(AUTO, "true"), (EXCLUDE, "one")])[..2], ["configmap/env: *", "configmap/files: *"]);
}

#[test]
fn ignored_config_maps_are_left_out_with_a_warning_for_those_that_are_named() {
    let form = Form::Controller {
        watches_all: false,
        reads_config_maps: false,
        reads_secrets: true,
        follows_stores: false,
        creates_jobs: false,
        pinning: crate::policy::pinning::Pinning::Off,
        is_a_dry_run: false,
    };
    let parsed = parse_as(form, &[(AUTO, "true")], &[], spec());
    assert_eq!(watched(&parsed), ["secret/init: *", "secret/tls: *"]);
    assert_eq!(parsed.warnings, []);
    for (name, value) in [(RELOAD, "env"), (RELOAD, "e.*"), ("reroll/watch", "env")] {
        let Parsed { policy, warnings, .. } = parse_as(form, &[(name, value)], &[], spec());
        assert!(policy.watches_nothing());
        assert!(matches!(&warnings[..], [only] if only.annotation == name), "{warnings:?}");
    }
}

#[test]
fn no_key_of_a_source_that_is_out_of_scope_counts() {
    let mut marks = Marks::default();
    marks.is_out_of_scope = true;
    for setting in [(AUTO, "true"), ("reroll/watch", "env")] {
        assert!(!parse(&[setting]).policy.sources[&Source::config_map("env")].is_relevant("a", marks));
    }
}

#[test]
fn an_annotation_that_can_have_no_effect_gets_one_warning() {
    let on = (AUTO, "true");
    let extras = "wave.pusher.com/extra-secrets";
    let cases: [(Pairs<'_>, Pairs<'_>, &str, &str); 23] = [
        (&[(PAUSE, "5m")], &[], PAUSE, "nothing to watch"),
        (&[(STRATEGY, "restart"), (AUTO, "false")], &[], STRATEGY, "nothing to watch"),
        (&[("reroll/debounce", "1s")], &[], "reroll/debounce", "nothing to watch"),
        (&[(EXCLUDE, "env")], &[], EXCLUDE, "select none of that kind"),
        (&[(EXCLUDE, "env"), (SECRET_AUTO, "true")], &[], EXCLUDE, "select none of that kind"),
        (&[(EXCLUDE, "env"), ("reroll/auto", "true")], &[], EXCLUDE, "reroll/ignore"),
        (&[(EXCLUDE, "env-.*"), on], &[], EXCLUDE, "takes no pattern"),
        (&[(extras, "a")], &[], extras, WAVE),
        (&[(SEARCH, "true")], &[on], AUTO, "search on the workload hides it"),
        (&[on], &[(AUTO, "false")], AUTO, "hidden by the workload's"),
        (&[("reroll/watch", "a")], &[("reroll/watch", "b")], "reroll/watch", "hidden by the workload's"),
        (&[(AUTO, "yes")], &[], AUTO, r#""yes" is not "true" or "false""#),
        (&[(SEARCH, "True")], &[], SEARCH, r#"is not "true""#),
        (&[(WAVE, "1")], &[], WAVE, r#"is not "true""#),
        (&[on, (STRATEGY, "Restart")], &[], STRATEGY, r#"is not "restart""#),
        (&[(RELOAD, " ,")], &[], RELOAD, "a list of names"),
        (&[("reloader.stakater.com/match", "true")], &[], "reloader.stakater.com/match", "the ConfigMap or Secret"),
        (&[on], &[(PAUSE, "5m")], PAUSE, "move it to the workload"),
        (&[], &[(WAVE, "true")], WAVE, "move it to the workload"),
        (&[on, (SECRET_AUTO, "false")], &[], SECRET_AUTO, "does not turn off"),
        (&[on, (SEARCH, "true")], &[], SEARCH, "auto already follows"),
        (&[on, ("reroll/auto", "false")], &[], AUTO, "decides in its place"),
        (&[("reloader.stakater.com/atuo", "true")], &[], "reloader.stakater.com/atuo", "no such setting"),
    ];
    for (workload, template, name, cause) in cases {
        let warnings = parse_with(workload, template, spec()).warnings;
        let is_right = matches!(&warnings[..], [only] if only.annotation == name && only.cause.contains(cause));
        assert!(is_right, "{workload:?} {template:?}: {warnings:?}");
    }
    let uses_nothing = json!({"containers": [{"name": "app", "image": "app"}]});
    assert!(parse_with(&[on], &[], uses_nothing).warnings[0].cause.contains("uses no source"));
}

#[test]
fn an_annotation_that_has_an_effect_or_opts_out_gets_no_warning() {
    let on = (AUTO, "true");
    let cases: [(Pairs<'_>, Pairs<'_>); 6] = [
        (&[(AUTO, "false")], &[]),
        (&[on, (PAUSE, "5m")], &[on, (PAUSE, "5m")]),
        (&[(PAUSE, "5m"), (EXCLUDE, "env")], &[on]),
        (&[(SECRET_AUTO, "false")], &[on]),
        (&[(AUTO, "false"), (SECRET_AUTO, "true")], &[]),
        (&[("reroll/debounce", "1s")], &[("reroll/watch", "env")]),
    ];
    for (workload, template) in cases {
        assert_eq!(parse_with(workload, template, spec()).warnings, [], "{workload:?} {template:?}");
    }
    let tuning = [(PAUSE, "5m"), (EXCLUDE, "env")];
    assert_eq!(parse_as(AUTO_RELOAD_ALL, &tuning, &[], spec()).warnings, []);
    assert_eq!(parse_with(&tuning, &[], json!({})).warnings, [], "a patch leaves the rest to its base");
}

fn near_valid_text() -> impl Strategy<Value = String> {
    let words = [
        "Mon",
        "-",
        "Fri",
        " ",
        "22:00",
        "24:00",
        "02:30",
        "Europe/Berlin",
        ";",
        "\n",
        ":",
        ",",
        "*",
        "/",
        "secret/",
        "9",
        "1.5",
        "h",
        "µs",
        "(",
        "http://",
        "[::1]",
        "é",
    ];
    prop_oneof![
        any::<String>(),
        prop::collection::vec(prop::sample::select(words.to_vec()), 0..12).prop_map(|words| words.concat())
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn any_value_is_read_or_refused_under_its_own_name(
        name in prop::sample::select([&annotations::SETTINGS[..], &["secret.reloader.stakater.com/reload"]].concat()),
        value in near_valid_text(),
    ) {
        let parsed = parse(&[(name, &value)]);
        prop_assert!(parsed.errors.iter().chain(&parsed.warnings).all(|problem| problem.annotation == name));
    }

    #[test]
    fn a_window_opens_within_eight_days_and_is_then_open(
        text in "(Mon|Sun|Fri-Tue|) [012][0-3]:[03]0-[012][0-3]:[03]0 (Europe/Berlin|Australia/Lord_Howe|America/Santiago|UTC)",
        seconds in 1_700_000_000..2_000_000_000_i64,
    ) {
        let now = crate::model::clock::Time(jiff::Timestamp::from_second(seconds).unwrap());
        if let Ok(window) = text.parse::<window::Window>() {
            let opens = window.next_open(now);
            prop_assert!(opens >= now && opens.since(now) < Duration::from_hours(8 * 24));
            prop_assert_eq!(window.next_open(opens), opens);
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(hours in 0..8000_u64, minutes in 0..100_u64, seconds in 0..100_u64) {
        let parsed = duration::parse(&format!("{hours}h{minutes}m{seconds}s"));
        prop_assert_eq!(parsed, Ok(Duration::from_secs(hours * 3600 + minutes * 60 + seconds)));
    }
}

#[test]
fn secret_stores_are_chosen_as_reloader_chooses_them() {
    let volume = |class: &str| json!({"name": class, "csi": {"volumeAttributes": {"secretProviderClass": class}}});
    let spec = json!({"containers": [{"name": "app", "image": "app"}], "volumes": [volume("db"), volume("tls")]});
    let spec = serde_json::from_value(spec).unwrap();
    let read = |pairs: Pairs<'_>, follows_stores: bool| {
        let (workload, none) = (annotations(pairs), Annotations::new());
        let input = PolicyInput { namespace: None, labels: &none, workload: &workload, template: &none, spec: &spec };
        let form = Form::Controller {
            watches_all: false,
            reads_config_maps: true,
            reads_secrets: true,
            follows_stores,
            creates_jobs: false,
            pinning: crate::policy::pinning::Pinning::Off,
            is_a_dry_run: false,
        };
        let parsed = form.read(&input, &PROFILES);
        (parsed.policy.stores.into_iter().map(|store| store.name).collect::<Vec<_>>().join(" "), parsed.warnings.len())
    };
    let (auto, reload) =
        ("secretproviderclass.reloader.stakater.com/auto", "secretproviderclass.reloader.stakater.com/reload");
    let exclude = ("secretproviderclasses.exclude.reloader.stakater.com/reload", "db");
    let cases: [(Pairs<'_>, &str); 6] = [
        (&[("reroll/auto", "true")], "db tls"),
        (&[(AUTO, "true")], "db tls"),
        (&[(auto, "true"), exclude], "tls"),
        (&[("reroll/auto", "true"), exclude], "tls"),
        (&[(reload, "db")], "db"),
        (&[(reload, "t.*")], "tls"),
    ];
    for (annotations, expected) in cases {
        assert_eq!(read(annotations, true), (expected.to_owned(), 0), "{annotations:?}");
        assert_eq!(read(annotations, false), (String::new(), 1), "{annotations:?}");
    }
}

#[test]
fn only_a_cron_job_that_chooses_a_source_in_reloaders_words_or_says_run_gets_jobs() {
    let cases: [(Pairs<'_>, bool); 8] = [
        (&[(AUTO, "true")], true),
        (&[(RELOAD, "app")], true),
        (&[("reroll/auto", "true"), ("reroll/action", "run")], true),
        (&[(AUTO, "false")], false),
        (&[(EXCLUDE, "app"), ("reloader.stakater.com/ignore", "true")], false),
        (&[("reroll/auto", "true")], false),
        (&[(WAVE, "true")], false),
        (&[(AUTO, "true"), ("reroll/action", "report")], false),
    ];
    for (pairs, expected) in cases {
        assert_eq!(peers::asks_for_jobs(&annotations(pairs), &Annotations::new()), expected, "{pairs:?}");
    }
}
