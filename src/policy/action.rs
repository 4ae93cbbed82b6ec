//! What is done about a change.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::{fmt, str::FromStr};

use http::{Method, Uri};
use rustix::process::Signal;

use crate::model::source::Source;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Action {
    #[default]
    Rollout,
    /// A rollout, except for the keys that the profile knows the program to take in by itself.
    Refresh,
    /// For an Argo Rollout: restart its pods as they are, with no new canary.
    Restart,
    /// Evict the stale pods, in turn. Only the controller does this.
    Evict,
    /// For a CronJob: start one Job. Only the controller does this.
    Run,
    Report,
    Reload(Reload),
    /// The container follows its config by itself. Only `reroll/containers` can set this, as `none`.
    Nothing,
}

impl Action {
    /// Whether it delivers changes by replacing the pods.
    pub fn rolls(&self) -> bool {
        matches!(self, Self::Rollout | Self::Refresh | Self::Restart | Self::Evict | Self::Run)
    }

    pub fn reload(&self) -> Option<&Reload> {
        match self {
            Self::Reload(reload) => Some(reload),
            _ => None,
        }
    }
}

/// A way to have a running program read its config again.
#[derive(Clone, Debug, PartialEq)]
pub enum Reload {
    Signal { signal: NamedSignal, process: String },
    Http(HttpReload),
}

impl Reload {
    pub fn ends_the_program(&self) -> bool {
        matches!(self, Self::Signal { signal, .. } if signal.ends_the_program())
    }
}

/// A request with no body to a program in the pod.
#[derive(Clone, Debug, PartialEq)]
pub struct HttpReload {
    pub url: LocalUrl,
    pub method: Method,
    /// The absolute path of a file that holds a bearer token.
    pub token_file: Option<String>,
}

impl HttpReload {
    pub fn post(url: LocalUrl) -> Self {
        Self { url, method: Method::POST, token_file: None }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rollout => "rollout",
            Self::Refresh => "refresh",
            Self::Restart => "restart",
            Self::Evict => "evict",
            Self::Run => "run",
            Self::Report => "report",
            Self::Nothing => "none",
            Self::Reload(Reload::Signal { .. }) => "signal",
            Self::Reload(Reload::Http(_)) => "http",
        })
    }
}

impl fmt::Display for Reload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signal { signal, process } => write!(f, "SIG{} to {process}", signal.name),
            // The query may hold a token.
            Self::Http(HttpReload { url, method, .. }) => {
                let scheme = if url.is_https() { "https" } else { "http" };
                write!(f, "{method} to {scheme}://{}{}", url.authority(), url.uri.path())
            }
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("{0:?} is not a signal that reroll sends; use HUP, USR1, USR2, INT, QUIT, TERM, WINCH, ALRM or CONT")]
    Signal(String),
    #[error("it is not an http:// or https:// URL without credentials, such as http://localhost:9090/-/reload")]
    Url,
    #[error("the host {0:?} is not this pod's loopback; use localhost, 127.0.0.1 or [::1]")]
    OffThePod(String),
    #[error("{0:?} is not a process name; give the program's file name alone, such as nginx")]
    Process(String),
    #[error("{0:?} is not a method that reroll sends; use POST, PUT, PATCH or GET")]
    Method(String),
    #[error("tokenFile must be the absolute path of a file, without '..'")]
    TokenFile,
}

impl From<ParseError> for String {
    fn from(error: ParseError) -> Self {
        error.to_string()
    }
}

pub fn parse_process(text: &str) -> Result<String, ParseError> {
    if text.is_empty() || text.len() > 255 || text.contains(|c: char| c == '/' || c.is_control()) {
        return Err(ParseError::Process(text.to_owned()));
    }
    Ok(text.to_owned())
}

pub fn parse_method(text: &str) -> Result<Method, ParseError> {
    let mut known = [Method::POST, Method::PUT, Method::PATCH, Method::GET].into_iter();
    known.find(|method| method.as_str().eq_ignore_ascii_case(text)).ok_or_else(|| ParseError::Method(text.to_owned()))
}

/// The error does not quote the text, in case someone wrote the token itself.
pub fn parse_token_file(text: &str) -> Result<String, ParseError> {
    match text.parse::<Source>() {
        Ok(source) if source.is_path() => Ok(source.name),
        _ => Err(ParseError::TokenFile),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NamedSignal {
    pub name: &'static str,
    pub signal: Signal,
}

impl NamedSignal {
    /// Whether it is meant to end the program, so that the kubelet starts its container again.
    pub fn ends_the_program(self) -> bool {
        [Signal::TERM, Signal::INT, Signal::QUIT].contains(&self.signal)
    }
}

impl Default for NamedSignal {
    fn default() -> Self {
        Self { name: "HUP", signal: Signal::HUP }
    }
}

impl FromStr for NamedSignal {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let known = [
            ("HUP", Signal::HUP),
            ("USR1", Signal::USR1),
            ("USR2", Signal::USR2),
            ("INT", Signal::INT),
            ("QUIT", Signal::QUIT),
            ("TERM", Signal::TERM),
            ("WINCH", Signal::WINCH),
            ("ALRM", Signal::ALARM),
            ("CONT", Signal::CONT),
        ];
        let upper = text.to_ascii_uppercase();
        let wanted = upper.strip_prefix("SIG").unwrap_or(&upper);
        let found = known.into_iter().find(|(name, _)| *name == wanted);
        found.map(|(name, signal)| Self { name, signal }).ok_or_else(|| ParseError::Signal(text.to_owned()))
    }
}

/// A URL on loopback. No name is ever resolved, so it cannot lead off the pod.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalUrl {
    pub uri: Uri,
    pub addresses: Vec<SocketAddr>,
}

impl LocalUrl {
    pub fn is_https(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    pub fn port(&self) -> u16 {
        self.addresses.first().map_or(0, SocketAddr::port)
    }

    pub fn authority(&self) -> &str {
        self.uri.authority().map_or("", http::uri::Authority::as_str)
    }
}

impl FromStr for LocalUrl {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let uri: Uri = text.parse().map_err(|_| ParseError::Url)?;
        let (default_port, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some("http"), Some(authority)) => (80, authority),
            (Some("https"), Some(authority)) => (443, authority),
            _ => return Err(ParseError::Url),
        };
        let host = authority.host();
        let port = match authority.as_str().strip_prefix(host) {
            _ if authority.as_str().contains('@') => None,
            Some("") => Some(default_port),
            _ => authority.port_u16().filter(|port| *port != 0),
        };
        let port = port.ok_or(ParseError::Url)?;
        let ips: Vec<IpAddr> = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => vec![ip],
            _ if host.eq_ignore_ascii_case("localhost") => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            _ => return Err(ParseError::OffThePod(host.to_owned())),
        };
        Ok(Self { addresses: ips.into_iter().map(|ip| SocketAddr::new(ip, port)).collect(), uri })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_are_read_in_any_case_and_with_or_without_sig() {
        assert_eq!("sigusr1".parse::<NamedSignal>().unwrap().signal, Signal::USR1);
        assert_eq!("KILL".parse::<NamedSignal>(), Err(ParseError::Signal("KILL".into())));
    }

    #[test]
    fn loopback_urls_are_accepted() {
        let first = |text: &str| text.parse::<LocalUrl>().unwrap().addresses[0].to_string();
        assert_eq!(first("http://localhost:9090/-/reload"), "127.0.0.1:9090");
        assert_eq!(first("http://127.0.0.2"), "127.0.0.2:80");
        assert_eq!(first("https://localhost"), "127.0.0.1:443");
        assert_eq!(first("http://[::1]:1/"), "[::1]:1");
    }

    #[test]
    fn every_other_url_is_refused() {
        for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com", "0.0.0.0", "192.0.2.1", "[::]"] {
            assert_eq!(format!("http://{host}/").parse::<LocalUrl>(), Err(ParseError::OffThePod(host.into())));
        }
        for text in [
            "ftp://localhost/",
            "localhost:80",
            "http://localhost@example.com/",
            "http://localhost:99999/",
            "http://localhost/a\r\nX: y",
        ] {
            assert_eq!(text.parse::<LocalUrl>(), Err(ParseError::Url), "{text}");
        }
    }
}
