//! What is done about a change.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use http::Uri;
use rustix::process::Signal;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Action {
    #[default]
    Rollout,
    Report,
    Reload(Reload),
}

/// A way to have a running program read its config again.
#[derive(Clone, Debug, PartialEq)]
pub enum Reload {
    Signal { signal: NamedSignal, process: String },
    Http(LocalUrl),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rollout => "rollout",
            Self::Report => "report",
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
            Self::Http(url) => write!(f, "POST to http://{}{}", url.authority(), url.uri.path()),
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("{0:?} is not a signal that reroll sends; use HUP, USR1, USR2, INT, QUIT, TERM, WINCH, ALRM or CONT")]
    Signal(String),
    #[error("it is not a plain http:// URL without credentials, such as http://localhost:9090/-/reload")]
    Url,
    #[error("the host {0:?} is not this pod's loopback; use localhost, 127.0.0.1 or [::1]")]
    OffThePod(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NamedSignal {
    pub name: &'static str,
    pub signal: Signal,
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
    pub fn authority(&self) -> &str {
        self.uri.authority().map_or("", http::uri::Authority::as_str)
    }
}

impl FromStr for LocalUrl {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let uri: Uri = text.parse().map_err(|_| ParseError::Url)?;
        let (Some("http"), Some(authority)) = (uri.scheme_str(), uri.authority()) else { return Err(ParseError::Url) };
        let host = authority.host();
        let port = match authority.as_str().strip_prefix(host) {
            _ if authority.as_str().contains('@') => None,
            Some("") => Some(80),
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
        assert_eq!(first("http://[::1]:1/"), "[::1]:1");
    }

    #[test]
    fn every_other_url_is_refused() {
        for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com", "0.0.0.0", "192.0.2.1", "[::]"] {
            assert_eq!(format!("http://{host}/").parse::<LocalUrl>(), Err(ParseError::OffThePod(host.into())));
        }
        for text in [
            "https://localhost/",
            "localhost:80",
            "http://localhost@example.com/",
            "http://localhost:99999/",
            "http://localhost/a\r\nX: y",
        ] {
            assert_eq!(text.parse::<LocalUrl>(), Err(ParseError::Url), "{text}");
        }
    }
}
