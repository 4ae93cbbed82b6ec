//! Finds the sources whose names match Reloader's patterns, from metadata alone.

use serde::Deserialize;

use super::{
    Observer,
    stream::{self, Event, Stream},
};
use crate::{
    api::Error,
    backoff::Backoff,
    clock::Time,
    decide::input::{Access, Observation, Subject},
    policy::peers::Pattern,
    source::{Source, SourceKind},
};

#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

pub async fn follow(observer: Observer, kind: SourceKind, patterns: Vec<Pattern>) {
    let Some(resource) = kind.resource() else { return };
    let access = Access { group: "", resource, name: None, verbs: "list, watch" };
    let mut backoff = Backoff::default();
    // From no version, a watch first sends every object, one at a time. A list would hold them all in memory.
    let mut version = String::new();
    loop {
        match watch_once(&observer, &access, kind, &patterns, &mut version).await {
            Ok(()) => backoff = Backoff::default(),
            Err(error) => {
                version.clear();
                observer.back_off(&Subject::Names(kind), &access, &error, &mut backoff).await;
            }
        }
    }
}

async fn watch_once(
    observer: &Observer,
    access: &Access,
    kind: SourceKind,
    patterns: &[Pattern],
    version: &mut String,
) -> Result<(), Error> {
    let Observer { api, reporter } = observer;
    let mut stream =
        Stream::new(api.open(api.resource("", access.resource).watch_metadata(&stream::params(), version)).await?);
    reporter.report(Observation::Recovered(Subject::Names(kind))).await;
    reporter.metrics.note_contact(&Subject::Names(kind), Time::now());
    while let Some((event, latest)) = stream.next::<Named>().await? {
        // The first objects come in no order of versions. Any of them is safe to resume from, but the newest is best.
        if (latest.len(), &latest) > (version.len(), version) {
            *version = latest;
        }
        if let Event::Changed(named) = event {
            let source = Source::new(kind, named.metadata.name);
            if patterns.iter().any(|pattern| pattern.matches(&source)) {
                reporter.report(Observation::Discovered(source)).await;
            }
        }
    }
    Ok(())
}
