//! The additions as patches and resources, applied by the real kustomize and the real Flux CLI.

use super::{
    tools::{CHART, Helm, Kustomization},
    *,
};

const OVERLAY: &str = "resources: [input.yaml]\ncomponents: [reroll]\n";

fn named(name: &str, mut workload: Value) -> Value {
    workload["metadata"]["name"] = name.into();
    workload
}

/// Workloads with and without the lists and mappings that `inject` adds to, and names that could match each other.
fn awkward_input() -> String {
    let own_init = json!({"initContainers": [{"name": "first", "image": "a"}, {"name": "second", "image": "b"}]});
    let signal = deployment(&[("reroll/auto", "true"), ("reroll/action", "signal"), ("reroll/process", "app")]);
    let signal = with_pod(signal, &json!({"shareProcessNamespace": false, "securityContext": {"runAsUser": 1000}}));
    let mut bare = with_pod(deployment(&[]), &json!({"volumes": null, "containers": [{"name": "app", "image": "a"}]}));
    bare["metadata"] = json!({"name": "bare"});
    let mut elsewhere = named("a.b", deployment(&[]));
    elsewhere["metadata"] = json!({"name": "a.b", "namespace": "elsewhere"});
    let mut rollout = with_pod(deployment(&[]), &own_init);
    (rollout["apiVersion"], rollout["kind"]) = ("argoproj.io/v1alpha1".into(), "Rollout".into());
    rollout["metadata"] = json!({"name": "canary"});
    let mut lookalike = deployment(&[]);
    lookalike["metadata"] = json!({"name": "a-b"});
    let empty_list = named("empty", with_pod(auto(), &json!({"initContainers": []})));
    to_yaml(&[named("a.b", with_pod(auto(), &own_init)), lookalike, elsewhere, signal, bare, rollout, empty_list])
}

const FLAGS: [&str; 4] = [
    "--workload=bare",
    "--workload=rollout/canary",
    "--annotate=reroll/watch=files: 010, on # \"$(x)\" {a}\nsecret/creds",
    "--service-account=own",
];

fn additions(input: &str, flags: &[&str], format: &str) -> String {
    inject_text(input, &[flags, &["-o", format]].concat()).text
}

/// The additions for `input`, over `later_input`.
fn overlay(input: &str, later_input: &str, flags: &[&str]) -> Kustomization {
    Kustomization::of(&[
        ("kustomization.yaml", OVERLAY),
        ("input.yaml", later_input),
        ("reroll/kustomization.yaml", &additions(input, flags, "component")),
        ("reroll/resources.yaml", &additions(input, flags, "resources")),
    ])
}

#[test]
#[ignore = "needs kustomize: run scripts/test"]
fn the_component_gives_what_inject_gives() {
    let input = awkward_input();
    for form in ["--sidecar=native", "--sidecar=plain"] {
        let flags = [&FLAGS[..], &[form]].concat();
        let built = programs::stdout(&mut overlay(&input, &input, &flags).build(), "");
        assert_eq!(sorted(from_yaml(&built)), sorted(inject_text(&input, &flags).objects()), "{form}");
    }
}

#[test]
#[ignore = "needs kustomize: run scripts/test"]
fn a_later_version_of_the_workload_loses_nothing_to_an_old_patch() {
    let with_init = |names: &[&str]| {
        let containers: Vec<Value> = names.iter().map(|name| json!({"name": name, "image": "a"})).collect();
        to_yaml(&[with_pod(auto(), &json!({"initContainers": containers}))])
    };
    let later = with_init(&["new", "old"]);
    let built = programs::stdout(&mut overlay(&with_init(&["old"]), &later, &[]).build(), "");
    assert_eq!(sorted(from_yaml(&built)), sorted(inject_text(&later, &[]).objects()));

    // This patch adds the whole list, so it must not be applied over one.
    let failed = programs::run(&mut overlay(&to_yaml(&[auto()]), &later, &[]).build(), "");
    assert!(!failed.status.success());
    assert_says(&String::from_utf8_lossy(&failed.stderr), "testing value /spec/template/spec/initContainers failed");

    let opted_out = to_yaml(&[deployment(&[("reroll/auto", "false")])]);
    let failed = programs::run(&mut overlay(&to_yaml(&[deployment(&[])]), &opted_out, &["--workload=app"]).build(), "");
    assert_says(&String::from_utf8_lossy(&failed.stderr), "testing value /metadata/annotations/reroll~1auto failed");
}

#[test]
#[ignore = "needs the Flux CLI: run scripts/test"]
fn a_flux_kustomization_gives_what_inject_gives() {
    let input = awkward_input();
    let source = Kustomization::of(&[("input.yaml", &input), ("reroll.yaml", &additions(&input, &FLAGS, "resources"))]);
    let mut spec = from_yaml(&additions(&input, &FLAGS, "patches")).remove(0);
    spec["sourceRef"] = json!({"kind": "GitRepository", "name": "app"});
    let file = tempfile::NamedTempFile::new().unwrap();
    let kustomization = json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
        "metadata": {"name": "app", "namespace": "flux-system"}, "spec": spec,
    });
    std::fs::write(&file, to_yaml(&[kustomization])).unwrap();

    let mut flux = Command::new("flux");
    flux.args(["build", "kustomization", "app", "--dry-run", "--path"]).arg(source.path());
    let mut built = from_yaml(&programs::stdout(flux.arg("--kustomization-file").arg(file.path()), ""));
    for object in &mut built {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata["labels"].as_object_mut().unwrap().retain(|name, _| !name.starts_with("kustomize.toolkit.fluxcd.io/"));
        metadata.retain(|_, value| *value != json!({}));
    }
    assert_eq!(sorted(built), sorted(inject_text(&input, &FLAGS).objects()));
}

/// Flux's helm-controller is not run here. It gives kustomize the rendered chart and the patches, as this does.
#[test]
#[ignore = "needs Helm and kustomize: run scripts/test"]
fn patches_for_a_chart_still_apply_after_its_values_change() {
    let helm = Helm::new();
    let render = |values: &str| programs::stdout(&mut helm.command(&["template", "app", CHART, "--set", values]), "");
    let (first, later, flags) = (render("a=1"), render("a=2,replicas=3"), ["--workload=app"]);
    let post_renderer = Kustomization::of(&[
        ("kustomization.yaml", &format!("resources: [chart.yaml]\n{}", additions(&first, &flags, "patches"))),
        ("chart.yaml", &later),
    ]);
    let mut applied = from_yaml(&programs::stdout(&mut post_renderer.build(), ""));
    applied.extend(from_yaml(&additions(&first, &flags, "resources")));
    assert_eq!(sorted(applied), sorted(inject_text(&later, &flags).objects()));
}

#[test]
#[ignore = "needs kustomize: run scripts/test"]
fn a_generated_name_in_a_role_gets_a_warning() {
    let warnings = |options: &str| {
        let generators =
            format!("resources: [input.yaml]\nconfigMapGenerator: [{{name: files}}, {{name: unused}}]\n{options}");
        let source = Kustomization::of(&[("kustomization.yaml", &generators), ("input.yaml", &to_yaml(&[auto()]))]);
        inject_text(&programs::stdout(&mut source.build(), ""), &["--image=mine:1", "-o", "resources"]).warnings
    };
    let hashed = warnings("");
    assert_says(&hashed, "its name looks generated");
    assert!(hashed.contains("configmap/files-") && !hashed.contains("unused"), "{hashed}");
    assert_eq!(warnings("generatorOptions: {disableNameSuffixHash: true}"), "");
}

#[test]
fn the_additions_hold_nothing_of_the_other_objects_or_the_applications_container() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "creds"}, "stringData": {"password": "sesame"}});
    let input = to_yaml(&[secret, auto()]);
    assert_eq!(inject_text(&input, &["-o", "resources"]).kinds(), GENERATED);
    let patches = additions(&input, &[], "patches");
    assert_eq!(
        from_yaml(&patches)[0]["patches"][0]["target"],
        json!({"group": "apps", "kind": "Deployment", "name": "app"})
    );
    assert!(!patches.contains("sesame") && !patches.contains("PASSWORD"), "{patches}");
}

#[test]
fn input_that_would_give_no_patches_is_refused_or_remarked_on() {
    assert_says(&refusal_of_text(&inject(&auto(), &[]).text, &["-o", "patches"]), "reroll inject --remove");
    assert_says(&inject(&deployment(&[]), &["-o", "patches"]).warnings, "there is nothing to add");
}
