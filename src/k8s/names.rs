//! Finds the sources whose names match Reloader's patterns, from metadata alone.
//!
//! Only new names matter here. Each source that is found gets a watch of its own, which also sees its deletion.

use kube::core::params::ListParams;
use serde::Deserialize;

use super::{
    error::{Error, decode},
    incoming::Priority,
    observer::Observer,
    pager::Pager,
    stream::{self, Event},
};
use crate::{
    decide::input::{Access, Observation, WatchSubject},
    model::{
        backoff::Backoff,
        source::{Source, SourceKind},
    },
    policy::peers::Pattern,
};

const PAGE: u32 = 200;

#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

struct Finder {
    observer: Observer,
    kind: SourceKind,
    access: Access,
    patterns: Vec<Pattern>,
}

/// Reports each source of this kind whose name matches one of `patterns`.
pub async fn follow(observer: Observer, kind: SourceKind, patterns: Vec<Pattern>) {
    let Some(resource) = kind.resource() else { return };
    let access = Access { group: "", resource, name: None, verbs: "list, watch" };
    let finder = Finder { observer, kind, access, patterns };
    let mut backoff = Backoff::default();
    loop {
        let Err(error) = finder.list_and_watch(&mut backoff).await;
        finder.observer.back_off(&WatchSubject::Names(kind), &finder.access, &error, &mut backoff).await;
    }
}

impl Finder {
    async fn list_and_watch(&self, backoff: &mut Backoff) -> Result<std::convert::Infallible, Error> {
        let Observer { api, reporter } = &self.observer;
        let requests = api.resource("", self.access.resource);
        let pages = Pager::new(api, requests.clone(), ListParams::default().limit(PAGE));
        let mut pages = pages.only_metadata().with_priority(Priority::Normal);
        while let Some(names) = pages.next().await?.map(|page| page.items()) {
            for named in names? {
                self.consider(named).await;
            }
        }
        let mut version = pages.version;
        loop {
            let mut events = api.watch(|params| requests.watch_metadata(&params, &version), Priority::Normal).await?;
            reporter.report(Observation::Recovered(WatchSubject::Names(self.kind))).await;
            let note_contact = || (reporter.on_contact)(&WatchSubject::Names(self.kind));
            note_contact();
            while let Some((event, latest)) = stream::next_event(&mut events, |json| decode(json), note_contact).await?
            {
                version = latest;
                if let Event::Changed(named) = event {
                    self.consider(named).await;
                }
            }
            *backoff = Backoff::default();
        }
    }

    async fn consider(&self, named: Named) {
        let source = Source::new(self.kind, named.metadata.name);
        if self.patterns.iter().any(|pattern| pattern.matches(&source)) {
            self.observer.reporter.report(Observation::Discovered(source)).await;
        }
    }
}
