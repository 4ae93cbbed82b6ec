//! Action `http`: one POST to the pod's loopback. A redirect is a failure, and is never followed.

use std::time::Duration;

use http::{Request, StatusCode, header};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, time::timeout};

use crate::{decide::outcome::Failure, policy::action::LocalUrl};

/// A program may answer only once it has loaded its config.
const DEADLINE: Duration = Duration::from_secs(30);

pub async fn post(url: &LocalUrl) -> Result<(), Failure> {
    let status = match timeout(DEADLINE, exchange(url)).await {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => return Err(Failure::Unanswered(error.to_string(), None)),
        Err(_) => return Err(Failure::Unanswered(format!("no answer within {} s", DEADLINE.as_secs()), None)),
    };
    // The body stays unread: a program's complaint can quote its config.
    match status {
        _ if status.is_success() => Ok(()),
        StatusCode::SERVICE_UNAVAILABLE => Err(Failure::Unanswered(format!("it answered {status}"), None)),
        _ if status.is_redirection() => {
            Err(Failure::Refused(format!("it answered {status}, and redirects are not followed")))
        }
        _ => Err(Failure::Refused(format!("it answered {status}; its log should say why"))),
    }
}

async fn exchange(url: &LocalUrl) -> Result<StatusCode, Box<dyn std::error::Error + Send + Sync>> {
    let socket = TcpStream::connect(url.addresses.as_slice()).await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    let query = url.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let request = Request::post(format!("{}{query}", url.uri.path()))
        .header(header::HOST, url.authority())
        .header(header::CONTENT_LENGTH, 0)
        .body(Empty::<bytes::Bytes>::new())?;
    let mut response = std::pin::pin!(sender.send_request(request));
    tokio::select! {
        response = &mut response => Ok(response?.status()),
        _ = connection => Ok(response.await?.status()),
    }
}
