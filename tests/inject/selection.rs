//! Choosing workloads by name or label, and annotating them.

use super::*;

fn bare(name: &str, tier: &str) -> Value {
    let mut workload = deployment(&[]);
    workload["metadata"] = json!({"name": name, "labels": {"tier": tier}});
    workload
}

fn job() -> Value {
    let mut job = with_pod(bare("web-migrate", "front"), &json!({"restartPolicy": "Never"}));
    (job["apiVersion"], job["kind"]) = ("batch/v1".into(), "Job".into());
    job
}

fn fleet() -> String {
    to_yaml(&[bare("web", "front"), bare("web-2", "front"), bare("db", "back"), job()])
}

fn with_sidecar(injected: &Injected) -> Vec<String> {
    let has_it = |object: &Value| object["spec"]["template"]["spec"]["initContainers"][0]["name"] == "reroll";
    let objects = injected.objects().into_iter().filter(has_it);
    objects.map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

fn annotations(injected: &Injected) -> Value {
    injected.objects().pop().unwrap()["metadata"]["annotations"].take()
}

#[test]
fn names_and_labels_choose_workloads_and_other_kinds_must_be_named() {
    let chosen = |flags: &[&str]| with_sidecar(&inject_text(&fleet(), flags));
    assert_eq!(chosen(&["--workload=web"]), ["web"]);
    assert_eq!(chosen(&["--workload=web*"]), ["web", "web-2"]);
    assert_eq!(chosen(&["-l", "tier=front"]), ["web", "web-2"]);
    assert_eq!(chosen(&["-l", "tier!=front", "--workload=Deployment/web"]), ["web", "db"]);
    assert_eq!(chosen(&["--workload=job/web-migrate"]), ["web-migrate"]);
}

#[test]
fn a_workload_with_its_own_annotations_gets_the_sidecar_without_being_selected() {
    let input = to_yaml(&[bare("web", "front"), auto()]);
    assert_eq!(with_sidecar(&inject_text(&input, &["--workload=web"])), ["web", "app"]);
}

#[test]
fn each_part_of_a_selection_must_match() {
    let errors = refusal_of_text(&fleet(), &["--workload=web", "--workload=w.b", "-l", "tier=middle"]);
    assert_says(&errors, "--workload w.b matches no workload; the input has deployment/web, deployment/web-2");
    assert_says(&errors, "--selector tier=middle matches no workload");
    assert_says(&refusal_of_text("", &["--workload=web"]), "the input has none");
    assert_says(&refusal_of_text(&fleet(), &["--remove", "--workload=statefulset/db"]), "matches no workload");
}

#[test]
fn auto_is_the_default_unless_something_says_what_to_watch() {
    let with = |setting: &str| inject(&bare("web", "front"), &["--workload=web", "--annotate", setting]);
    assert_eq!(annotations(&with("reroll/debounce=1s"))["reroll/auto"], "true");
    let watch = "files: a, b # $(x) 'y=z'\nsecret/other";
    let named = with(&format!("reroll/watch={watch}"));
    assert_eq!(annotations(&named), json!({"reroll/watch": watch, "inject.reroll/added": "reroll/watch"}));
    assert_eq!(named.rules()[1], "secrets [other]: get list watch");
}

#[test]
fn a_second_run_keeps_the_annotations_and_a_new_value_leaves_the_pods_alone() {
    let flags = ["--workload=web", "--annotate=reroll/debounce=1s"];
    let first = inject(&bare("web", "front"), &flags);
    assert_eq!(first.again(&flags).text, first.text);
    assert_eq!(first.again(&[]).text, first.text);
    let second = first.again(&["--workload=web", "--annotate=reroll/debounce=2s", "--annotate=reroll/suspend=true"]);
    assert_eq!(annotations(&second)["reroll/debounce"], "2s");
    assert_eq!(second.pod(), first.pod());
    assert_eq!(second.again(&["--remove"]).objects(), [bare("web", "front")]);
}

#[test]
fn the_manifests_own_annotations_are_neither_overwritten_nor_removed() {
    let own = deployment(&[("reroll/debounce", "9s")]);
    let errors = refusal(&own, &["--workload=app", "--annotate=reroll/debounce=1s"]);
    assert_says(&errors, "deployment/app: reroll/debounce: the manifest sets another value");
    let same = inject(&own, &["--workload=app", "--annotate=reroll/debounce=9s"]);
    assert_eq!(same.again(&["--remove"]).objects(), [own]);
}

#[test]
fn a_kind_that_cannot_be_rolled_is_annotated_on_its_template() {
    let injected = inject(&job(), &["--workload=job/*"]);
    assert_eq!(injected.objects()[2]["spec"]["template"]["metadata"]["annotations"]["reroll/auto"], "true");
    assert_eq!(injected.again(&["--remove"]).objects(), [job()]);
}

#[test]
fn removal_can_be_limited_to_a_selection_and_the_others_keep_a_policy() {
    let both = inject_text(&fleet(), &["-l", "tier=front", "--admission-policy"]);
    for (removed, kept) in [("web", "web-2"), ("web-2", "web")] {
        let only_kept = inject_text(&fleet(), &["--workload", kept, "--admission-policy"]);
        assert_eq!(both.again(&["--remove", "--workload", removed]).objects(), only_kept.objects());
    }
}

#[test]
fn a_wrong_setting_or_a_wrong_mix_of_flags_is_refused() {
    assert_says(
        &refusal_of_text(&fleet(), &["--workload=db", "--annotate=reroll/debounce=soon"]),
        "db: reroll/debounce",
    );
    for (flags, cause) in [
        (&["--workload=db", "--annotate=reroll/debonce=1s"][..], "did you mean \"reroll/debounce\""),
        (&["--workload=db", "--annotate=reroll/auto"], "expected NAME=VALUE"),
        (&["--annotate=reroll/auto=true"], "--workload"),
        (&["--selector=tier: front"], "write KEY=VALUE"),
        (&["--remove", "-o", "patches"], "delete the patches instead"),
    ] {
        let output = programs::run(Command::new(REROLL).arg("inject").args(flags), &fleet());
        assert_eq!(output.status.code(), Some(2), "{flags:?}");
        assert_says(&String::from_utf8_lossy(&output.stderr), cause);
    }
}
