//! The lint against mutated settings, with Argo CD's own programs as the oracle.
//!
//! `REROLL_MUTANTS` sets how many mutants there are, and `REROLL_SEED` which.

mod generate;

use std::{
    collections::BTreeMap,
    io::{Write, stderr},
    process::Command,
    time::Duration,
};

use self::generate::Setting;
use crate::harness::{
    Value, items, json, programs,
    real_argocd::{
        APPLICATIONSET, ARGOCD_CM, ARGOCD_SECRET, COMMIT_SERVER, CONTROLLER, DEX, Edit, NOTIFICATIONS, RBAC_CM,
        REPO_SERVER, SERVER, Start, Trials,
    },
    text,
};

const COMPONENTS: [&str; 7] = [CONTROLLER, SERVER, DEX, APPLICATIONSET, NOTIFICATIONS, REPO_SERVER, COMMIT_SERVER];

/// Without these, Argo CD would not read `dex.config` or the manual's example account.
const CONTEXT: [Edit; 2] =
    [(ARGOCD_CM, "url", Some("https://argocd.example.com")), (ARGOCD_CM, "accounts.alice", Some("apiKey, login"))];

/// Most mutants are harmless, so those that the lint passes share a start. A start that fails is split in halves.
const MUTANTS_PER_START: usize = 12;

fn edits<'a>(mutants: &[&'a Setting]) -> Vec<Edit<'a>> {
    CONTEXT.into_iter().chain(mutants.iter().map(|mutant| mutant.as_edit())).collect()
}

/// The cause of the first error that `reroll check` finds.
fn lint_error(trials: &Trials, mutants: &[&Setting]) -> Option<String> {
    let manifests = json!({"apiVersion": "v1", "kind": "List", "items": trials.stock_with(&edits(mutants))});
    let mut check = Command::new(programs::REROLL);
    let output = programs::run(check.args(["check", "--format=json", "-"]), &manifests.to_string());
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("check failed: {output:?}"));
    let error = items(&report["findings"]).iter().find(|finding| finding["severity"] == "error")?;
    Some(text(&error["cause"]).to_owned())
}

/// The components that can see the setting, through their environment or through the API.
fn readers(trials: &Trials, mutant: &Setting) -> Vec<&'static str> {
    let through_the_api: &[&str] = match mutant.source {
        ARGOCD_CM | ARGOCD_SECRET => &[CONTROLLER, SERVER, DEX, APPLICATIONSET, NOTIFICATIONS],
        RBAC_CM => &[SERVER],
        _ => &[],
    };
    let as_a_variable = trials.readers_of(mutant.source, &mutant.key);
    COMPONENTS.into_iter().filter(|it| through_the_api.contains(it) || as_a_variable.contains(it)).collect()
}

/// The end of the component's output, if it does not start.
fn failure(trials: &Trials, component: &str, mutants: &[&Setting]) -> Option<String> {
    trials.set(&edits(mutants));
    let (how, log) = match trials.start(component) {
        Start::Ready => return None,
        Start::Exited(log) => ("exits", log),
        Start::NeverReady(log) => ("never gets ready", log),
    };
    let is_cause = |line: &&str| ["fatal", "panic", "Error:"].iter().any(|word| line.contains(word));
    Some(format!("{component} {how}: {:.240}", log.lines().find(is_cause).or(log.lines().last()).unwrap_or_default()))
}

/// A controller can get ready, and yet be unable to read any cluster.
fn controller_is_blind(trials: &Trials, mutant: &Setting) -> bool {
    trials.set(&edits(&[mutant]));
    let mut conditions = String::new();
    trials.start_and(CONTROLLER, || {
        let application = trials.argo_cd.application("probe", json!({}));
        let live = application.expect("it is compared", |live| live["status"]["conditions"].is_array());
        conditions = live["status"]["conditions"].to_string();
        trials.argo_cd.delete(&format!("application/{}", application.name));
    });
    conditions.contains("Failed to load live state")
}

fn is_fatal(trials: &Trials, mutant: &Setting) -> bool {
    readers(trials, mutant).into_iter().any(|component| failure(trials, component, &[mutant]).is_some())
        || (mutant.source == ARGOCD_CM && controller_is_blind(trials, mutant))
}

/// Describes each smallest part of `group` that stops the component and that the lint passes.
fn missed_in(trials: &Trials, component: &str, group: &[&Setting]) -> Vec<(String, String)> {
    let Some(failure) = failure(trials, component, group) else { return Vec::new() };
    let mut missed = Vec::new();
    if group.len() > 1 {
        let (left, right) = group.split_at(group.len() / 2);
        missed = [missed_in(trials, component, left), missed_in(trials, component, right)].concat();
    }
    if missed.is_empty() && lint_error(trials, group).is_none() {
        missed.push((group.iter().map(ToString::to_string).collect::<Vec<_>>().join(" with "), failure));
    }
    missed
}

/// Groups in which no key comes twice.
fn share_starts<'a>(mutants: &[&'a Setting]) -> Vec<Vec<&'a Setting>> {
    let mut groups: Vec<Vec<&Setting>> = Vec::new();
    for &mutant in mutants {
        let has_room =
            |group: &&mut Vec<&Setting>| group.len() < MUTANTS_PER_START && group.iter().all(|it| it.key != mutant.key);
        match groups.iter_mut().find(has_room) {
            Some(group) => group.push(mutant),
            None => groups.push(vec![mutant]),
        }
    }
    groups
}

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |it| it.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

/// Goes past the test runner's capture, since the counts are wanted from a test that passes too.
fn report(line: &str) {
    stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_the_lint_has_no_false_error_among_mutated_settings() {
    let (count, seed) = (usize::try_from(number("REROLL_MUTANTS", 200)).unwrap(), number("REROLL_SEED", 1));
    let mut trials = Trials::new(&COMPONENTS);
    trials.patience = Duration::from_secs(30);
    assert_eq!(lint_error(&trials, &[]), None, "the lint rejects the stock settings");
    let settings = generate::documented_settings(&trials);
    let mutants = generate::mutants(&settings, count, &mut fastrand::Rng::with_seed(seed));

    let (mut caught, mut false_errors, mut passed) = (0, 0, Vec::new());
    for mutant in &mutants {
        match lint_error(&trials, &[mutant]) {
            None => passed.push(mutant),
            Some(_) if is_fatal(&trials, mutant) => caught += 1,
            Some(cause) => {
                false_errors += 1;
                report(&format!("false error: {mutant}\n  the lint says: {cause}"));
            }
        }
    }

    let mut missed = BTreeMap::new();
    for component in COMPONENTS {
        let visible: Vec<_> = passed.iter().copied().filter(|it| readers(&trials, it).contains(&component)).collect();
        for group in share_starts(&visible) {
            for (mutant, failure) in missed_in(&trials, component, &group) {
                report(&format!("missed: {mutant}\n  {failure}"));
                missed.insert(mutant, failure);
            }
        }
    }

    report(&format!(
        "{count} mutants of {} settings, seed {seed}: {caught} fatal and caught, {} fatal and missed, \
         {false_errors} false errors",
        settings.len(),
        missed.len(),
    ));
    assert_eq!(false_errors, 0, "false errors");
    assert!(caught > 0, "no mutant tested an error of the lint: raise REROLL_MUTANTS");
}
