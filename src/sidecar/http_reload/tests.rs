//! Reloads of a server on loopback.

use std::{fs, path::Path};

use http::Method;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::send;
use crate::{decide::output::Failure, policy::action::HttpReload};

async fn server_and_reload(scheme: &str, method: Method, token_file: Option<&Path>) -> (TcpListener, HttpReload) {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("{scheme}://{}/reload?now", server.local_addr().unwrap()).parse().unwrap();
    (server, HttpReload { url, method, token_file: token_file.map(|file| file.to_str().unwrap().to_owned()) })
}

/// The lines of the request that a successful reload sends.
async fn request_of(server: &TcpListener, reload: &HttpReload) -> Vec<String> {
    let answer = async {
        let mut lines = BufReader::new(server.accept().await.unwrap().0).lines();
        let mut request = Vec::new();
        while let Some(line) = lines.next_line().await.unwrap().filter(|line| !line.is_empty()) {
            request.push(line);
        }
        lines.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
        Ok(request)
    };
    tokio::try_join!(answer, send(reload)).unwrap().0
}

#[tokio::test]
async fn the_method_is_sent_and_no_token_unless_one_is_named() {
    for method in [Method::POST, Method::PUT, Method::PATCH, Method::GET] {
        let (server, reload) = server_and_reload("http", method.clone(), None).await;
        let mut expected = vec![format!("{method} /reload?now HTTP/1.1"), format!("host: {}", reload.url.authority())];
        expected.extend((method != Method::GET).then(|| "content-length: 0".to_owned()));
        assert_eq!(request_of(&server, &reload).await, expected);
    }
}

#[tokio::test]
async fn the_token_is_read_at_each_reload_however_the_file_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (server, reload) = server_and_reload("http", Method::PUT, Some(file.path())).await;
    let saved: [(&[u8], &str); 4] =
        [(b"a.b-c=", "a.b-c="), (b" two\n", "two"), (b"\xef\xbb\xbfthree\r\n", "three"), (b"\xff\xfe4\0\n\0", "4")];
    for (content, token) in saved {
        fs::write(&file, content).unwrap();
        let request = request_of(&server, &reload).await;
        assert!(request.contains(&format!("authorization: Bearer {token}")), "{request:?}");
    }
}

#[tokio::test]
async fn a_bad_token_file_is_refused_by_name_without_its_content() {
    let folder = tempfile::tempdir().unwrap();
    let large = "hunter2".repeat(3000);
    let files = [("empty", "\n"), ("lines", "hunter2\r\nX-Admin:1"), ("accent", "hunter2é"), ("large", &large)];
    for (name, content) in files {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let causes = [
        ("missing", "cannot be read"),
        (".", "not a regular file"),
        ("empty", "is empty"),
        ("lines", "only the token"),
        ("accent", "only the token"),
        ("large", "larger than 16 KiB"),
    ];
    for (name, cause) in causes {
        let file = folder.path().join(name);
        let (_server, reload) = server_and_reload("http", Method::POST, Some(&file)).await;
        let Err(Failure::Refused(message)) = send(&reload).await else { panic!("{name} was not refused") };
        assert!(message.contains(file.to_str().unwrap()) && message.contains(cause), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn https_to_a_plain_port_is_refused_at_once() {
    let (server, reload) = server_and_reload("https", Method::POST, None).await;
    let answer = async {
        let mut socket = server.accept().await.unwrap().0;
        socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
        socket
    };
    let (_socket, outcome) = tokio::join!(answer, send(&reload));
    assert!(matches!(&outcome, Err(Failure::Refused(cause)) if cause.contains("serves HTTPS")), "{outcome:?}");
}
