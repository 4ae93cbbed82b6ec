//! TLS to a program in the pod.
//!
//! Its certificate is not verified. It is made out to the Service's name and not to `localhost`, it may have just
//! expired and be the very reason for the reload, and the connection never leaves the pod.

use std::{error::Error, io::ErrorKind, sync::Arc};

use kube::client::ConfigExt;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream, rustls::pki_types::ServerName};

use crate::{decide::outcome::Failure, policy::action::LocalUrl};

pub async fn start(socket: TcpStream, url: &LocalUrl) -> Result<TlsStream<TcpStream>, Failure> {
    let (connector, name) = prepare(url).map_err(|error| Failure::Refused(format!("cannot set up TLS: {error}")))?;
    connector.connect(name, socket).await.map_err(|error| match error.kind() {
        // The program did answer, so waiting will not help.
        ErrorKind::InvalidData => {
            Failure::Refused(format!("the TLS handshake failed: {error}; check that this port serves HTTPS"))
        }
        _ => Failure::Unanswered(error.to_string(), None),
    })
}

fn prepare(url: &LocalUrl) -> Result<(TlsConnector, ServerName<'static>), Box<dyn Error>> {
    // This uses kube only for its TLS settings. The config is blank, so it holds none of the sidecar's credentials.
    let mut config = kube::Config::new(url.uri.clone());
    config.accept_invalid_certs = true;
    // Without a list, kube would look for the system's certificates, and the image has none.
    config.root_cert = Some(Vec::new());
    let host = url.uri.host().unwrap_or_default().trim_matches(['[', ']']);
    Ok((Arc::new(config.rustls_client_config()?).into(), host.to_owned().try_into()?))
}
