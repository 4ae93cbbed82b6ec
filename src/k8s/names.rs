//! Finds the sources whose names match Reloader's patterns, from metadata alone.
//!
//! Only new names matter here. Each source that is found gets a watch of its own, which also sees its deletion.

use kube::core::params::ListParams;
use serde::Deserialize;

use super::{
    error::{Error, decode},
    incoming::Priority,
    observer::Observer,
    stream::{self, Event, List},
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
/// Annotations can take 256 KiB an object. This many fit in a reply even then.
const SMALL_PAGE: u32 = 10;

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
    page_size: u32,
}

/// Reports each source of this kind whose name matches one of `patterns`.
pub async fn follow(observer: Observer, kind: SourceKind, patterns: Vec<Pattern>) {
    let Some(resource) = kind.resource() else { return };
    let access = Access { group: "", resource, name: None, verbs: "list, watch" };
    let mut finder = Finder { observer, kind, access, patterns, page_size: PAGE };
    let mut backoff = Backoff::default();
    loop {
        let Err(error) = finder.list_and_watch(&mut backoff).await;
        if matches!(error, Error::TooLong) {
            finder.page_size = SMALL_PAGE;
        }
        finder.observer.back_off(&WatchSubject::Names(kind), &finder.access, &error, &mut backoff).await;
    }
}

impl Finder {
    async fn list_and_watch(&self, backoff: &mut Backoff) -> Result<std::convert::Infallible, Error> {
        let Observer { api, reporter } = &self.observer;
        let requests = api.resource("", self.access.resource);
        let mut params = ListParams::default().limit(self.page_size);
        let mut version = loop {
            let mut reply = api.open(requests.list_metadata(&params), Priority::Normal).await?;
            let page: List<Named> = decode(&reply.read_to_end().await?.bytes)?;
            for named in page.items {
                self.consider(named).await;
            }
            params.continue_token = page.metadata.next_page.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break page.metadata.resource_version;
            }
        };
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
