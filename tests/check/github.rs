//! `-o github`.

use crate::{argocd_cm, common::reroll, deployment, many_files::folder};

#[test]
fn a_finding_is_one_annotation_at_its_file_and_line() {
    let folder = folder(&[("a,b:100%.yaml", &argocd_cm("  resource.respectRBAC: Strict\n"))]);
    let root = folder.path().to_str().unwrap();
    let run = reroll(&["check", "-o", "github", root], "");
    let expected = format!(
        "::error file={root}/a%2Cb%3A100%25.yaml,line=7,title=reroll::{root}/a,b:100%25.yaml:7: configmap/argocd-cm: \
         resource.respectRBAC: unknown mode \"Strict\"%0A  effect: an application controller that restarts now can \
         build no cluster cache, and syncs nothing%0A  fix: write \"strict\"\n\
         checked 1 argocd-cm and 0 annotated workloads: 1 error, 0 warnings, 0 notes\n"
    );
    assert_eq!((run.code, run.stdout), (Some(1), expected));
}

#[test]
fn a_pipe_is_no_file_and_text_from_the_input_starts_no_command() {
    let input = deployment("reroll/auto: 'true'", "", "other").replacen("web", r#""a\n::error::b""#, 1);
    let run = reroll(&["check", "--format", "github", "-"], input);
    assert!(run.stdout.starts_with("::warning title=reroll::<stdin>:5: "), "{}", run.stdout);
    assert_eq!(run.stdout.lines().count(), 2, "{}", run.stdout);
}

#[test]
fn input_that_does_not_parse_is_annotated_too() {
    let folder = folder(&[("cm.yaml", "kind: ConfigMap\ndata: a: b\n")]);
    let root = folder.path().to_str().unwrap();
    let run = reroll(&["check", "-o", "github", root], "");
    assert_eq!(run.code, Some(2));
    assert!(run.stdout.starts_with(&format!("::error file={root}/cm.yaml,line=2,")), "{}", run.stdout);
}
