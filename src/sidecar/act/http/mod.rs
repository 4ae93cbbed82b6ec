//! Action `http`: one request to the pod's loopback. A redirect is a failure, and is never followed.

#[cfg(test)]
mod tests;
mod tls;
mod token;

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};

use crate::{decide::outcome::Failure, policy::action::HttpReload};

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
        exchange(tls::start(socket, &reload.url).await?, request).await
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
        request = request.header(header::AUTHORIZATION, token::authorization(file).await.map_err(refuse)?);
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
