//! Action `http`: one request to the pod's loopback. A redirect is a failure, and is never followed.

#[cfg(test)]
mod tests;

use std::{
    error::Error,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, header};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use kube::client::ConfigExt;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream, rustls::pki_types::ServerName};

use crate::{
    decide::output::Failure,
    policy::action::{HttpReload, LocalUrl},
};

/// A program may answer only once it has loaded its config.
const DEADLINE: Duration = Duration::from_secs(30);

pub async fn send(reload: &HttpReload) -> Result<(), Failure> {
    match timeout(DEADLINE, call(reload)).await {
        Ok(status) => judge(status?),
        Err(_) => Err(unanswered(format!("no answer within {} s", DEADLINE.as_secs()))),
    }
}

async fn call(reload: &HttpReload) -> Result<StatusCode, Failure> {
    let request = build_request(reload).await?;
    let socket = TcpStream::connect(reload.url.addresses.as_slice()).await.map_err(unanswered)?;
    let status = if reload.url.is_https() {
        exchange(start_tls(socket, &reload.url).await?, request).await
    } else {
        exchange(socket, request).await
    };
    status.map_err(unanswered)
}

async fn build_request(reload: &HttpReload) -> Result<Request<Empty<Bytes>>, Failure> {
    let HttpReload { url, method, token_file } = reload;
    let query = url.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let target = format!("{}{query}", url.uri.path());
    let mut request = Request::builder().method(method).uri(target).header(header::HOST, url.authority());
    if method != Method::GET {
        // Some servers refuse a POST or PUT that does not state its length.
        request = request.header(header::CONTENT_LENGTH, 0);
    }
    if let Some(file) = token_file {
        let refuse = |error| Failure::Refused(format!("the token file {file} {error}"));
        request = request.header(header::AUTHORIZATION, authorization(file).await.map_err(refuse)?);
    }
    request.body(Empty::new()).map_err(|error| Failure::Refused(error.to_string()))
}

/// The answer's body stays unread, since a program's complaint can quote its config.
async fn exchange(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Empty<Bytes>>,
) -> hyper::Result<StatusCode> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    let mut response = std::pin::pin!(sender.send_request(request));
    // The connection makes progress only while it is polled.
    tokio::select! {
        response = &mut response => Ok(response?.status()),
        _ = connection => Ok(response.await?.status()),
    }
}

fn judge(status: StatusCode) -> Result<(), Failure> {
    if status.is_success() {
        return Ok(());
    }
    if status == StatusCode::SERVICE_UNAVAILABLE {
        return Err(unanswered(format!("it answered {status}")));
    }
    if status.is_redirection() {
        return Err(Failure::Refused(format!("it answered {status}, and redirects are not followed")));
    }
    Err(Failure::Refused(format!("it answered {status}; its log should say why")))
}

fn unanswered(cause: impl std::fmt::Display) -> Failure {
    Failure::Unanswered(cause.to_string(), None)
}

/// The certificate is not verified. It is made out to the Service's name and not to `localhost`, it may have just
/// expired and be the very reason for the reload, and the connection never leaves the pod.
async fn start_tls(socket: TcpStream, url: &LocalUrl) -> Result<TlsStream<TcpStream>, Failure> {
    let (connector, name) =
        prepare_tls(url).map_err(|error| Failure::Refused(format!("cannot set up TLS: {error}")))?;
    connector.connect(name, socket).await.map_err(|error| match error.kind() {
        // The program did answer, so waiting will not help.
        ErrorKind::InvalidData => {
            Failure::Refused(format!("the TLS handshake failed: {error}; check that this port serves HTTPS"))
        }
        _ => Failure::Unanswered(error.to_string(), None),
    })
}

fn prepare_tls(url: &LocalUrl) -> Result<(TlsConnector, ServerName<'static>), Box<dyn Error>> {
    // This uses kube only for its TLS settings. The config is blank, so it holds none of the sidecar's credentials.
    let mut config = kube::Config::new(url.uri.clone());
    config.accept_invalid_certs = true;
    // Without a list, kube would look for the system's certificates, and the image has none.
    config.root_cert = Some(Vec::new());
    let host = url.uri.host().unwrap_or_default().trim_matches(['[', ']']);
    Ok((Arc::new(config.rustls_client_config()?).into(), host.to_owned().try_into()?))
}

/// Several times a large JWT, and more than most servers take in one header.
const MAX_TOKEN_BYTES: usize = 16 << 10;

/// Each reads as the end of "the token file PATH ...". None quotes the file's content.
#[derive(Debug, thiserror::Error)]
enum TokenError {
    #[error("cannot be read: {0}; check that it is mounted in the sidecar, and that the sidecar's user may read it")]
    Unreadable(#[from] io::Error),
    #[error("is not a regular file")]
    NotAFile,
    #[error("is larger than {} KiB", MAX_TOKEN_BYTES >> 10)]
    TooLarge,
    #[error("is empty")]
    Empty,
    #[error("must hold only the token: one line of ASCII characters, without spaces")]
    NotAToken,
}

/// The value of the `Authorization` header. The file is read anew each time, since tokens are rotated.
async fn authorization(file: &str) -> Result<HeaderValue, TokenError> {
    let file = PathBuf::from(file);
    // Off the loop's thread, since a file system can be slow or hang.
    let content = tokio::task::spawn_blocking(move || read_token(&file)).await.map_err(io::Error::other)??;
    let (text, ..) = encoding_rs::UTF_8.decode(&content);
    let token = text.trim();
    if token.is_empty() {
        return Err(TokenError::Empty);
    }
    if !token.chars().all(|c| c.is_ascii_graphic()) {
        return Err(TokenError::NotAToken);
    }
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| TokenError::NotAToken)?;
    header.set_sensitive(true);
    Ok(header)
}

fn read_token(file: &Path) -> Result<Vec<u8>, TokenError> {
    // Opening a named pipe would block for ever.
    if !fs::metadata(file)?.is_file() {
        return Err(TokenError::NotAFile);
    }
    let mut content = Vec::new();
    File::open(file)?.take(MAX_TOKEN_BYTES as u64 + 1).read_to_end(&mut content)?;
    if content.len() > MAX_TOKEN_BYTES { Err(TokenError::TooLarge) } else { Ok(content) }
}
