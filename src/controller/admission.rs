//! The mutating webhook that points each new pod at the copies of its revision.
//!
//! Every replica answers, from what the API server says at that moment, so it works while none leads. It allows every
//! pod. Whatever goes wrong, the pod starts on the live config.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::core::params::GetParams;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    net::TcpStream,
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    Context,
    certificate::Certificate,
    copies::{Copies, FetchedSource, Placement},
    scope::NamespaceScope,
    sources::lacks_labels,
    store::RecordStore,
};
use crate::{
    argocd::profile::PROFILES,
    decide::{
        admission::{self, NewCopy, live_content, marks_for_a_new_copy, sealed},
        input::WantedObject,
    },
    k8s::{
        client::Api,
        error::{ApiError, decode},
    },
    model::{
        clock::Time,
        meta::MetadataOnly,
        pin,
        pod::Pod,
        source::{Source, SourceKind, is_namespace_name, is_object_name},
    },
    policy::{Policy, defaults::AllDefaults, keys::Keys, pinning::Pinning},
    runtime::{
        orders::get_workload,
        server::{self, HttpPage},
    },
    workload::{PodRevision, Workload},
};

const PORT: u16 = 9737;
/// The API server waits for 2 s.
const DEADLINE: Duration = Duration::from_millis(1700);
const MAX_CONNECTIONS: usize = 256;
/// etcd stores no larger pod.
const MAX_REVIEW_BYTES: usize = 2 << 20;
/// Together these bound its memory.
static REVIEWS: Semaphore = Semaphore::const_new(32);
static READS: Semaphore = Semaphore::const_new(16);
/// How often it looks whether the key and the webhook's configuration are still the same.
const LOOKING_AGAIN: Duration = Duration::from_secs(30);
/// A tool that installs the chart may create that configuration last.
const LOOKING_SOON: Duration = Duration::from_secs(2);
const HANDSHAKE: Duration = Duration::from_secs(5);

/// The controller's key, and the certificate that was issued under it.
struct Credentials {
    key: String,
    certificate: Certificate,
}

/// Never returns. `home` is for the controller's own namespace, and `api` has connections for the webhook alone.
pub(super) async fn serve(context: Arc<Context>, home: Api, api: Api) {
    let (sender, credentials) = watch::channel(None);
    let listener = server::bind(PORT, "the admission webhook", "New pods get the live config.").await;
    let answer = |socket| connection(socket, Arc::clone(&context), api.clone(), credentials.clone());
    tokio::join!(server::accept(listener, MAX_CONNECTIONS, answer), keep_credentials(&context, &home, sender));
}

async fn keep_credentials(context: &Context, home: &Api, credentials: watch::Sender<Option<Arc<Credentials>>>) {
    let (name, namespace) = (&context.options.name, &home.namespace);
    let (host, configuration) = (format!("{name}-webhook.{namespace}.svc"), format!("{namespace}.{name}-controller"));
    let mut last_failure = None;
    loop {
        let (key, now) = (RecordStore::open(home.clone(), name).await.salt().to_owned(), Time::now());
        let is_good = |it: &Arc<Credentials>| it.key == key && !it.certificate.is_due_for_renewal(now);
        let kept = credentials.borrow().clone().filter(is_good);
        let issue =
            || Certificate::issue(&key, &host, now).map(|certificate| Credentials { key: key.clone(), certificate });
        let failure = match kept.map_or_else(|| issue().map(Arc::new), Ok) {
            Ok(current) => {
                credentials.send_replace(Some(Arc::clone(&current)));
                current.certificate.publish(home, &configuration).await.err().map(|error| error.explained(true))
            }
            Err(error) => Some(error.to_string()),
        };
        if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!("cannot give mutatingwebhookconfiguration/{configuration} its certificate: {cause}");
        }
        sleep(if failure.is_some() { LOOKING_SOON } else { LOOKING_AGAIN }).await;
        last_failure = failure;
    }
}

async fn connection(
    socket: TcpStream,
    context: Arc<Context>,
    api: Api,
    credentials: watch::Receiver<Option<Arc<Credentials>>>,
) {
    let Some(first) = credentials.borrow().clone() else { return };
    let _ = socket.set_nodelay(true);
    let Ok(Ok(stream)) = timeout(HANDSHAKE, first.certificate.acceptor.accept(socket)).await else { return };
    let service = service_fn(|request| {
        let latest = credentials.borrow().clone().unwrap_or_else(|| Arc::clone(&first));
        let (context, api) = (&context, &api);
        async move { Ok::<_, Infallible>(server::respond(answer(request, context, api, latest).await)) }
    });
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

#[derive(Deserialize)]
struct Review {
    request: ReviewRequest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewRequest {
    uid: String,
    namespace: String,
    #[serde(default)]
    dry_run: bool,
    object: Value,
}

async fn answer(request: Request<Incoming>, context: &Context, api: &Api, credentials: Arc<Credentials>) -> HttpPage {
    let deadline = Instant::now() + DEADLINE;
    let reading = async {
        let place = REVIEWS.acquire().await.ok()?;
        let body = Limited::new(request.into_body(), MAX_REVIEW_BYTES).collect().await.ok()?.to_bytes();
        Some((place, decode::<Review>(&body).ok()?.request))
    };
    let Ok(Some((_place, review))) = timeout_at(deadline, reading).await else {
        return HttpPage::plain(StatusCode::BAD_REQUEST, "no AdmissionReview of a pod came in time\n");
    };
    let api = api.within(&review.namespace);
    let outcome = timeout_at(deadline, patch_for(&review, context, api, credentials)).await;
    let operations = outcome.unwrap_or(Err(ApiError::Deadline)).unwrap_or_else(|error| {
        tracing::warn!(namespace = review.namespace, "a new pod gets the live config: {error}");
        Vec::new()
    });
    let mut response = json!({"uid": review.uid, "allowed": true});
    if !operations.is_empty() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = STANDARD.encode(json!(operations).to_string()).into();
    }
    HttpPage::json(&json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

/// Empty for a pod whose workload has nothing pinned.
async fn patch_for(
    review: &ReviewRequest,
    context: &Context,
    api: Api,
    credentials: Arc<Credentials>,
) -> Result<Vec<Value>, ApiError> {
    let (scope, namespace) = (&context.options.scope, review.namespace.as_str());
    // The webhook's configuration applies a selector of namespaces.
    let listed = if let NamespaceScope::Namespaces(names) = &scope.namespaces { Some(names) } else { None };
    let form = scope.rules.form_in(namespace);
    let is_served = is_namespace_name(namespace) && scope.rules.serves(listed, namespace);
    let mut pod = Pod::deserialize(&review.object).map_err(|_| ApiError::Decode(0))?;
    let mut uses_a_source = false;
    pod.spec.visit_sources(&mut |_, _, _| uses_a_source = true);
    let may_be_pinned = is_served && form.pinning() != Pinning::Off && uses_a_source && !pod.has_sidecar();
    let Some(revision) = PodRevision::of(&pod.metadata).filter(|_| may_be_pinned) else { return Ok(Vec::new()) };
    let get_namespace = api.within("").resource("", "namespaces").get_metadata(namespace, &GetParams::default());
    let (workload, own) =
        tokio::join!(get_workload(&api, &revision.workload), api.call::<MetadataOnly, _>(get_namespace));
    let mut defaults = AllDefaults { cluster: scope.defaults.clone(), ..AllDefaults::default() };
    defaults.observe(namespace, &own?.metadata.annotations);
    let defaults = scope.rules.defaults_in(namespace, &defaults);
    let workload = match workload {
        Err(error) if error.is(StatusCode::NOT_FOUND) => return Ok(Vec::new()),
        workload => workload?,
    };
    let policy = admission::policy_for(&pod.spec, &workload, &defaults, form, &PROFILES).policy;
    let sources: Vec<Source> = policy.pinned_sources((&workload).into()).into_iter().cloned().collect();
    if sources.is_empty() {
        return Ok(Vec::new());
    }

    let (selector, is_a_dry_run) = (scope.source_selector.clone(), review.dry_run);
    let new_pod = Arc::new(NewPod { api, credentials, revision, workload, policy, selector, is_a_dry_run });
    let each = sources.into_iter().filter(|source| is_object_name(&source.name));
    let pins: JoinSet<_> = each.map(|source| Arc::clone(&new_pod).pin(source)).collect();
    let copies: BTreeMap<Source, String> = pins.join_all().await.into_iter().flatten().collect();
    Ok(admission::patch(pod, review.object["metadata"]["annotations"].is_object(), &copies))
}

struct NewPod {
    api: Api,
    credentials: Arc<Credentials>,
    revision: PodRevision,
    workload: Workload,
    policy: Policy,
    selector: kube::core::Selector,
    is_a_dry_run: bool,
}

impl NewPod {
    fn copies(&self) -> Copies<'_> {
        Copies { api: &self.api, key: &self.credentials.key }
    }

    /// The copy that it gets of the source, with its id. The leader tells of a copy that cannot be made.
    async fn pin(self: Arc<Self>, source: Source) -> Option<(Source, String)> {
        let _place = READS.acquire().await;
        let copy = pin::copy_of(&source, &self.workload.metadata.uid, &self.revision.label);
        let id = match self.find_or_make(&source, &copy).await {
            // Another pod of the revision came first.
            Err(error) if error.is(StatusCode::CONFLICT) => self.find_or_make(&source, &copy).await,
            id => id,
        };
        let warn = |error: &ApiError| {
            let cause = error.explained(source.kind != SourceKind::Secret);
            tracing::warn!(namespace = self.api.namespace, "a new pod gets {source} unpinned: {cause}");
        };
        Some((copy, id.inspect_err(warn).ok()??))
    }

    async fn find_or_make(&self, source: &Source, copy: &Source) -> Result<Option<String>, ApiError> {
        let held = self.copies().get(copy, &Keys::default()).await?;
        match sealed(copy, &held.observed, self.copies().sealer()) {
            Some((note, _)) if !note.is_idle => Ok(Some(note.id.clone())),
            None if held.observed.sighting.keys.is_some() => Ok(None),
            _ if self.is_a_dry_run => Ok(None),
            _ => self.make(source, copy, &held).await,
        }
    }

    /// `held` is the copy as it is: absent or idle.
    async fn make(&self, source: &Source, copy: &Source, held: &FetchedSource) -> Result<Option<String>, ApiError> {
        let (copies, validated) = (self.copies(), WantedObject::of(source, &self.policy).validated);
        let (origin, mut live, earlier) = tokio::try_join!(
            copies.get_origin(&self.revision.origin),
            copies.get(source, &validated),
            copies.list(source, &self.workload.metadata.uid),
        )?;
        live.observed.marks.is_out_of_scope = lacks_labels(&live.object()?, &self.selector)?;
        let marks = marks_for_a_new_copy(source, &origin, &self.workload);
        let Some((marks, content)) = marks.zip(live_content(source, &live.observed, &self.policy)) else {
            return Ok(None);
        };
        let new =
            NewCopy { source, live: &live.observed, marks: &marks, policy: &self.policy, sealer: copies.sealer() };
        let mut kept = None;
        if let Some(fallback) = new.fallback(&earlier) {
            kept = Some(copies.get(fallback, &validated).await?).filter(|it| new.takes(fallback, &it.observed));
        }
        let from = kept.as_ref().unwrap_or(&live);
        let earlier_note = kept.as_ref().and_then(|kept| kept.observed.note.as_deref());
        let note = new.note(from.observed.sighting.keys.as_ref().unwrap_or(&content), earlier_note);
        let exists = held.observed.sighting.keys.is_some();
        let place = if exists { Placement::Over(held) } else { Placement::New(&self.revision.origin, &origin) };
        copies.store(copy, &from.values()?, note.clone(), place).await?;
        Ok(Some(note.id))
    }
}
