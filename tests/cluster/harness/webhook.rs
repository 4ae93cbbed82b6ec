//! A mutating admission webhook that the test serves itself, for its own namespace alone.

use std::future::pending;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Namespace, api, ensure, programs, until};

type Error = Box<dyn std::error::Error + Send + Sync>;

/// No test uses this resource, so a dry run on it can show that the webhook is in force.
const PROBE_RESOURCE: &str = "podtemplates";

struct Shared {
    /// A JSON patch. Without one, the webhook hangs.
    patch: Option<Value>,
    calls: AtomicUsize,
    probed: AtomicBool,
}

pub struct Webhook {
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

impl Webhook {
    /// Applies a JSON patch to each request, such as each `CREATE` of `pods`.
    #[track_caller]
    pub fn patching(namespace: &Namespace, operation: &str, resource: &str, patch: Value) -> Self {
        Self::start(namespace, operation, resource, Some(patch))
    }

    /// Never answers. It fails open, so the API server admits each request after its default timeout of 10 s.
    #[track_caller]
    pub fn hanging(namespace: &Namespace, operation: &str, resource: &str) -> Self {
        Self::start(namespace, operation, resource, None)
    }

    /// How many requests the API server has sent so far.
    pub fn calls(&self) -> usize {
        self.shared.calls.load(Ordering::SeqCst)
    }

    #[track_caller]
    fn start(namespace: &Namespace, operation: &str, resource: &str, patch: Option<Value>) -> Self {
        let failure_policy = if patch.is_some() { "Fail" } else { "Ignore" };
        let shared = Arc::new(Shared { patch, calls: AtomicUsize::new(0), probed: AtomicBool::new(false) });
        let (certificate, tls) = self_signed();
        let listener = api::RUNTIME.block_on(TcpListener::bind((api::NODE_IP, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        let webhook = Self { server: api::RUNTIME.spawn(accept(listener, tls, shared.clone())), shared };

        let rule = |operation, resource| json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
        namespace.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": format!("{}-{}", namespace.name, address.port())},
            "webhooks": [{
                "name": "test.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "failurePolicy": failure_policy,
                "clientConfig": {"url": format!("https://{address}"), "caBundle": BASE64_STANDARD.encode(certificate)},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
                "rules": [rule(operation, resource), rule("CREATE", PROBE_RESOURCE)],
            }],
        }));
        webhook.wait_until_in_force(namespace);
        webhook
    }

    #[track_caller]
    fn wait_until_in_force(&self, namespace: &Namespace) {
        let dry_run = format!("{}?dryRun=All", namespace.path("podtemplate"));
        let pod = json!({"containers": [{"name": "probe", "image": "busybox:test"}]});
        let probe = json!({"metadata": {"name": "probe"}, "template": {"spec": pod}});
        until("the webhook is in force", || {
            api::send("POST", &dry_run, "application/json", Some(&probe))?;
            ensure(self.shared.probed.load(Ordering::SeqCst), "it has not been called")
        });
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// A new certificate for the node's address, as PEM, and a TLS server that presents it.
#[allow(deprecated, reason = "ring is the provider that kube links")]
fn self_signed() -> (Vec<u8>, TlsAcceptor) {
    let folder = tempfile::tempdir().unwrap();
    let mut openssl = Command::new("openssl");
    openssl.current_dir(&folder);
    openssl.args(["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=webhook", "-keyout", "key.pem"]);
    openssl.args(["-addext", &format!("subjectAltName=IP:{}", api::NODE_IP)]);
    let pem = programs::stdout(&mut openssl, "").into_bytes();

    let certificate = CertificateDer::from_pem_slice(&pem).unwrap();
    let key = PrivateKeyDer::from_pem_file(folder.path().join("key.pem")).unwrap();
    let builder = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()));
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)
        .unwrap();
    (pem, Arc::new(config).into())
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        connections.spawn(serve(stream, tls.clone(), shared.clone()));
    }
}

async fn serve(stream: TcpStream, tls: TlsAcceptor, shared: Arc<Shared>) -> Result<(), Error> {
    let stream = TokioIo::new(tls.accept(stream).await?);
    let service = service_fn(|request| answer(request, shared.clone()));
    Ok(http1::Builder::new().serve_connection(stream, service).await?)
}

async fn answer(request: Request<Incoming>, shared: Arc<Shared>) -> Result<Response<String>, Error> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
    if review["request"]["resource"]["resource"] == PROBE_RESOURCE {
        shared.probed.store(true, Ordering::SeqCst);
    } else {
        shared.calls.fetch_add(1, Ordering::SeqCst);
        let Some(patch) = &shared.patch else { return pending().await };
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
    }
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(Response::builder().header("content-type", "application/json").body(body.to_string())?)
}
