//! Follows one of the gate's sources, and has its live version checked.
//!
//! The watch goes on during a check. A new version ends that check, whose verdict would no longer count.

use std::future::pending;

use tokio::sync::Mutex;

use crate::{
    argocd::{lint, worker},
    decide::input::Observation,
    k8s::{
        error::ApiError,
        response::Priority,
        source::{Digesting, SourceWatch},
        source_object::SourceObject,
        watch::{Observer, Reporter},
    },
    model::{finding::Finding, source::Source},
};

/// The memory limit has room for one child at a time.
static ONE_CHECK: Mutex<()> = Mutex::const_new(());

/// A version that has been reported, and has no verdict yet. Until it has one, the gate is shut.
struct UncheckedVersion {
    version: String,
    input: lint::LintInput,
}

/// Reports every version of a source, and then the findings of each one that stays live long enough.
pub async fn follow(observer: Observer, source: Source, config: lint::ArgoCdSource, digesting: Digesting) {
    let Some(mut watch) = SourceWatch::new(&observer, &source, &digesting, Priority::Urgent) else { return };
    let mut unchecked = None;
    loop {
        let next = tokio::select! {
            biased;
            next = watch.next(|object| lint_input(config, object)) => Some(next),
            () = check_fails(&observer.reporter, &source, unchecked.take()) => None,
        };
        let Some((mut live, input)) = next else {
            watch.fail(&ApiError::Unchecked).await;
            continue;
        };
        match input {
            Some(input) => unchecked = Some(UncheckedVersion { version: live.sighting.version.clone(), input }),
            // An absent source has nothing to check.
            None => live.findings = Some(Vec::new()),
        }
        observer.reporter.report(Observation::Source(source.clone(), live)).await;
    }
}

pub fn lint_input(config: lint::ArgoCdSource, object: &SourceObject<'_>) -> Result<lint::LintInput, ApiError> {
    let data = if config.is_secret() { object.secret_data(lint::reads_secret_key)? } else { object.data()? };
    Ok(lint::LintInput { config, data, labels: object.labels(|name| name == lint::PART_OF)? })
}

/// Lints one version, once no other is being linted.
pub async fn check(input: lint::LintInput) -> Result<Vec<Finding>, String> {
    let _turn = ONE_CHECK.lock().await;
    worker::check(input).await.map_err(|error| error.to_string())
}

/// Checks a version, if there is one, and reports the verdict. Returns only if the check could not be made.
async fn check_fails(reporter: &Reporter, source: &Source, unchecked: Option<UncheckedVersion>) {
    if let Some(UncheckedVersion { version, input }) = unchecked {
        let findings = check(input).await;
        let failed = findings.is_err();
        reporter.report(Observation::Checked { source: source.clone(), version, findings }).await;
        if failed {
            return;
        }
    }
    pending::<()>().await;
}
