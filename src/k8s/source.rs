//! Follows a ConfigMap or Secret, and reports the digests of each version that fits in the pod's budget of keys.
//!
//! It also finds the sources whose names match Reloader's patterns, from metadata alone. Only new names matter there:
//! each source that is found gets a watch of its own, which also sees its deletion.

use std::sync::LazyLock;

use kube::core::params::ListParams;

use super::{
    budget::{BudgetShare, KeyBudget, KeyCount, KeyLimitExceeded},
    collection::{ListWatch, Pager},
    error::{ApiError, decode},
    response::{ObjectIdentity, Priority, WatchStep},
    source_object::SourceObject,
    watch::{ObjectWatch, Observer, Update},
};
use crate::{
    decide::{
        baseline::timeline::Sighting,
        input::{Access, Observation, ObservedSource, Trouble, WantedObject, WatchSubject},
    },
    model::{
        clock::Time,
        snapshot::FindReferences,
        source::{Source, SourceKind},
    },
    policy::peers::Pattern,
};

/// For all of the pod's ConfigMaps and Secrets.
static BUDGET: LazyLock<KeyBudget> = LazyLock::new(KeyBudget::default);
/// A source up to this size is not counted, so that large ones can never crowd out an ordinary one.
const ALWAYS_FITS: KeyCount = KeyCount { keys: 64, name_bytes: 2 << 10 };

/// What to take from each version of a source.
pub struct Digesting {
    pub wanted: WantedObject,
    pub find_references: FindReferences,
}

impl Digesting {
    pub fn digest(&self, object: &SourceObject<'_>, kind: SourceKind) -> Result<ObservedSource, ApiError> {
        let mut live = object.digest(kind, &self.wanted.yaml, &self.wanted.validated)?;
        if !self.wanted.referring.is_empty() {
            live.references = object.references(kind, &self.wanted.referring, self.find_references)?;
        }
        if let Some((name, value)) = &self.wanted.label
            && object.labels(|label| label == name)?.get(name) != Some(value)
        {
            live.sighting.keys = None;
        }
        Ok(live)
    }
}

/// Reports every version of a source.
pub async fn follow(observer: Observer, source: Source, digesting: Digesting) {
    let Some(mut watch) = SourceWatch::new(&observer, &source, &digesting, Priority::Normal) else { return };
    loop {
        let (live, _) = watch.next(|_| Ok(())).await;
        observer.reporter.report(Observation::Source(source.clone(), live)).await;
    }
}

pub struct SourceWatch<'a> {
    observer: &'a Observer,
    source: &'a Source,
    digesting: &'a Digesting,
    watch: ObjectWatch<'a>,
    share: BudgetShare,
    refusal: Option<Refusal>,
    /// What to report if the source is deleted. It keeps the marks, which decide whether the deletion counts.
    deleted: ObservedSource,
}

/// The live version did not fit in the budget.
#[derive(Clone, Copy)]
struct Refusal {
    size: KeyCount,
    /// No version has been reported since then.
    since: Time,
}

enum DigestOutcome<T> {
    Digested(Box<ObservedSource>, T),
    TooLarge(KeyCount, KeyLimitExceeded),
}

impl<'a> SourceWatch<'a> {
    /// `None` for a path, which the API does not have.
    pub fn new(
        observer: &'a Observer,
        source: &'a Source,
        digesting: &'a Digesting,
        priority: Priority,
    ) -> Option<Self> {
        let watch = ObjectWatch::new(
            observer,
            WatchSubject::Source(source.clone()),
            "",
            source.kind.resource()?,
            &source.name,
            priority,
        );
        Some(Self {
            observer,
            source,
            digesting,
            watch,
            share: BUDGET.share(),
            refusal: None,
            deleted: ObservedSource::default(),
        })
    }

    /// Waits for the next version that fits. Unless the source is absent, it comes with what `extract` takes from it.
    pub async fn next<T>(
        &mut self,
        extract: impl Fn(&SourceObject<'_>) -> Result<T, ApiError>,
    ) -> (ObservedSource, Option<T>) {
        loop {
            let update = self.next_update(&extract).await;
            let blind_since = self.refusal.take().map(|refusal| refusal.since).or(update.blind_since);
            let (mut live, extracted) = match update.object {
                Some(DigestOutcome::Digested(live, extracted)) => (*live, Some(extracted)),
                Some(DigestOutcome::TooLarge(size, limit)) => {
                    self.refusal = Some(Refusal { size, since: blind_since.unwrap_or_else(Time::now) });
                    let subject = WatchSubject::Source(self.source.clone());
                    self.observer.reporter.report(Observation::Trouble(subject, too_large(size, limit))).await;
                    continue;
                }
                None => {
                    self.share.release();
                    let sighting = Sighting { version: update.version, ..Sighting::default() };
                    (ObservedSource { sighting, ..self.deleted.clone() }, None)
                }
            };
            self.deleted = ObservedSource { uid: live.uid.clone(), marks: live.marks, ..ObservedSource::default() };
            live.sighting.blind_since = blind_since;
            return (live, extracted);
        }
    }

    /// Backs off, and then has the source read again.
    pub async fn fail(&mut self, error: &ApiError) {
        self.watch.fail(error).await;
    }

    /// A refused source is read again when it changes, and also when the others have made room for it.
    async fn next_update<T>(
        &mut self,
        extract: impl Fn(&SourceObject<'_>) -> Result<T, ApiError>,
    ) -> Update<DigestOutcome<T>> {
        let (kind, digesting) = (self.source.kind, self.digesting);
        let refused_size = self.refusal.map(|refusal| refusal.size);
        let room = self.share.room_for(refused_size.unwrap_or_default());
        let mut read = |json: &[u8]| {
            let object: SourceObject<'_> = decode(json)?;
            let size = object.size()?;
            let is_small = size.keys <= ALWAYS_FITS.keys && size.name_bytes <= ALWAYS_FITS.name_bytes;
            match self.share.resize(if is_small { KeyCount::default() } else { size }) {
                Ok(()) => Ok(DigestOutcome::Digested(Box::new(digesting.digest(&object, kind)?), extract(&object)?)),
                Err(limit) => Ok(DigestOutcome::TooLarge(size, limit)),
            }
        };
        if refused_size.is_some() {
            tokio::select! {
                update = self.watch.next_with(&mut read) => return update,
                () = room => {}
            }
            self.watch.list_again();
        }
        self.watch.next_with(read).await
    }
}

fn too_large(size: KeyCount, limit: KeyLimitExceeded) -> Trouble {
    Trouble::Unreadable(format!(
        "with its {} keys, the ConfigMaps and Secrets that this pod watches would have {limit}, which is reroll's \
         limit. Changes to it are not delivered until it fits. Remove keys, or watch fewer sources",
        size.keys
    ))
}

const NAMES_PER_PAGE: u32 = 200;

/// Reports each source of this kind whose name matches one of `patterns`.
pub async fn follow_names(observer: Observer, kind: SourceKind, patterns: Vec<Pattern>) {
    let Some(resource) = kind.resource() else { return };
    let (subject, access) =
        (WatchSubject::Names(kind), Access { group: "", resource, name: None, verbs: "list, watch" });
    let Observer { api, reporter } = &observer;
    let list = Pager::new(api, api.resource("", resource), ListParams::default().limit(NAMES_PER_PAGE));
    let mut watch = ListWatch::new(list.only_metadata().with_priority(Priority::Normal));
    loop {
        let mut found = Vec::new();
        let note = |json: &[u8]| ObjectIdentity::of(json).map(|identity| found.push(Source::new(kind, identity.name)));
        let step = watch.advance(note, || (reporter.on_contact)(&subject)).await;
        for source in found.into_iter().filter(|source| patterns.iter().any(|pattern| pattern.matches(source))) {
            reporter.report(Observation::Discovered(source)).await;
        }
        match step {
            Ok(WatchStep::Alive) => {
                (reporter.on_contact)(&subject);
                reporter.report(Observation::Recovered(subject.clone())).await;
            }
            Ok(_) => {}
            Err(error) => {
                watch.list_again();
                observer.back_off(&subject, &access, &error, &mut watch.backoff).await;
            }
        }
    }
}
