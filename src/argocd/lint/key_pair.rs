//! Certificates and keys that Go's `tls.X509KeyPair` refuses.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use tokio_rustls::rustls::{
    Error, InconsistentKeys, crypto::ring::sign::any_supported_type, pki_types::PrivateKeyDer, sign::CertifiedKey,
};

pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

/// The key of the Secret that is at fault, and why. A kind of key that rustls does not know passes.
pub fn refusal(certificate: &str, key: &str) -> Option<(&'static str, &'static str)> {
    let Some(certificate) = first_block(certificate, |label| label == "CERTIFICATE") else {
        return Some((CERTIFICATE, "it holds no certificate in PEM format"));
    };
    let Some(key) = first_block(key, |label| label == "PRIVATE KEY" || label.ends_with(" PRIVATE KEY")) else {
        return Some((KEY, "it holds no private key in PEM format"));
    };
    if !is_whole(&certificate) {
        return Some((CERTIFICATE, "the certificate is damaged"));
    }
    if !is_whole(&key) {
        return Some((KEY, "the private key is damaged or encrypted"));
    }
    let key = any_supported_type(&PrivateKeyDer::try_from(key).ok()?).ok()?;
    let matched = CertifiedKey::new(vec![certificate.into()], key).keys_match();
    matches!(matched, Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)))
        .then_some((KEY, "the private key does not belong to the first certificate in tls.crt"))
}

/// The bytes of the first PEM block with a wanted label. Like Go, it passes over a block that it cannot read.
fn first_block(text: &str, is_wanted: fn(&str) -> bool) -> Option<Vec<u8>> {
    let mut open: Option<(&str, String)> = None;
    for line in text.lines().map(str::trim_end) {
        let label_after = |start: &str| line.strip_prefix(start)?.strip_suffix("-----");
        if let Some(label) = label_after("-----BEGIN ") {
            open = is_wanted(label).then(|| (label, String::new()));
        } else if let Some(end) = label_after("-----END ") {
            let body = open.take().filter(|(label, _)| *label == end);
            if let Some(bytes) = body.and_then(|(_, body)| BASE64.decode(body).ok()) {
                return Some(bytes);
            }
        } else if let Some((_, body)) = open.as_mut().filter(|_| !line.contains(':')) {
            body.extend(line.split_whitespace());
        }
    }
    None
}

/// Whether the bytes start a DER sequence, and are at least as long as it says.
fn is_whole(der: &[u8]) -> bool {
    match *der {
        [0x30, length @ ..=0x7f, ref rest @ ..] | [0x30, 0x81, length, ref rest @ ..] => rest.len() >= length.into(),
        [0x30, 0x82, high, low, ref rest @ ..] => rest.len() >= u16::from_be_bytes([high, low]).into(),
        [0x30, 0x83, ..] => true,
        _ => false,
    }
}
