//! The post-renderer plugin under the real Helm. `tests/cluster/helm_releases.rs` installs releases with it.

use super::{
    tools::{CHART, Helm},
    *,
};

const TEMPLATE: [&str; 4] = ["template", "app", CHART, "--set=migrate=true"];

#[test]
#[ignore = "needs Helm: run scripts/test"]
fn the_plugin_gives_what_inject_gives() {
    let helm = Helm::new();
    let flags = ["--selector=release in (app,other)", "--annotate=reroll/watch=app: a, b # $HOME *\nsecret/more"];
    let rendered = programs::stdout(&mut helm.command(&TEMPLATE), "");
    let expected = inject_text(&rendered, &[&flags[..], &["--image", &programs::image()]].concat()).objects();
    let post_rendered = from_yaml(&programs::stdout(&mut helm.injecting(&TEMPLATE, &flags), ""));
    assert_eq!(post_rendered.len(), expected.len());
    for object in &expected {
        assert!(post_rendered.contains(object), "{object}");
    }
}

#[test]
#[ignore = "needs Helm: run scripts/test"]
fn an_error_fails_helm_and_reaches_the_user() {
    let helm = Helm::new();
    for (flag, cause) in [
        ("--workload=other", "--workload other matches no workload; the input has deployment/app"),
        ("--wrokload=app", "unexpected argument '--wrokload'"),
    ] {
        let output = programs::run(&mut helm.injecting(&TEMPLATE, &[flag]), "");
        assert_eq!((output.status.success(), output.stdout.len()), (false, 0));
        assert_says(&String::from_utf8_lossy(&output.stderr), cause);
    }
}

#[test]
#[ignore = "needs Helm: run scripts/test"]
fn a_warning_reaches_the_user_and_stays_in_the_manifests() {
    let output = programs::run(&mut Helm::new().injecting(&TEMPLATE, &["--workload=job/app-migrate"]), "");
    assert!(output.status.success());
    for stream in [output.stderr, output.stdout] {
        assert_says(&String::from_utf8_lossy(&stream), "job/app-migrate: reroll cannot roll this kind");
    }
}

#[test]
#[ignore = "needs Helm: run scripts/test"]
fn the_plugin_names_cluster_wide_objects_after_the_releases_namespace() {
    let helm = Helm::new();
    let spellings: [&[&str]; 4] = [&["-n", "shop"], &["-nshop"], &["--namespace=shop"], &["--set", "a=echo -n x"]];
    for (index, flags) in spellings.into_iter().enumerate() {
        let mut command = helm.injecting(&[&TEMPLATE[..], flags].concat(), &["--workload=app"]);
        command.env("HELM_NAMESPACE", if index == 3 { "shop" } else { "other" });
        let rendered = Injected { text: programs::stdout(&mut command, ""), warnings: String::new() };
        assert_eq!(rendered.object("ClusterRole")["metadata"]["name"], "shop.app-reroll", "{flags:?}");
    }
}

#[test]
fn annotations_in_the_values_of_a_release_get_a_note_and_no_sidecar() {
    let release = include_str!("../data/helmrelease-values.yaml");
    let injected = crate::inject_text(release, &[]);
    let note = "note: <stdin>:10: helmrelease/web: its Helm values have annotations that were not looked at: \
                reloader.stakater.com/auto; render the chart first";
    assert!(injected.warnings.starts_with(note), "{}", injected.warnings);
    assert_eq!(injected.text, release);
    assert_eq!(crate::inject_text(release, &["--remove"]).warnings, "");
}
