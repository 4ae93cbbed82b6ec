//! Just enough HTTP to ask a pod something.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);

pub fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    Ok(stream)
}

/// The body of a 200 reply. HTTP/1.0 spares us chunks.
pub fn get(address: SocketAddr, path: &str) -> Result<String, String> {
    let mut reply = String::new();
    connect(address)
        .and_then(|mut stream| {
            stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
            stream.read_to_string(&mut reply)
        })
        .map_err(|error| format!("GET {address}{path}: {error}"))?;
    match reply.split_once("\r\n\r\n") {
        Some((head, body)) if head.split(' ').nth(1) == Some("200") => Ok(body.to_owned()),
        _ => Err(format!("GET {address}{path}: {reply}")),
    }
}
