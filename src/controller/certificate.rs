//! The certificate of the admission webhook.
//!
//! Its authority is derived from the controller's key. So every replica has the same one with nothing more to store or
//! agree on, and each issues and renews its own certificate.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::tz::TimeZone;
use kube::core::params::{GetParams, Patch};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ED25519, date_time_ymd,
};
use serde_json::{Value, json};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivatePkcs8KeyDer},
};

use crate::{
    k8s::{client::Api, error::ApiError, patch},
    model::{clock::Time, digest::Digest},
};

/// A certificate is issued anew long before this is over.
const LIFETIME: Duration = Duration::from_hours(30 * 24);
const DAY: Duration = Duration::from_hours(24);
/// What comes before the seed in the PKCS #8 form of an Ed25519 key, by RFC 8410.
const BEFORE_THE_SEED: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

pub struct Certificate {
    pub acceptor: TlsAcceptor,
    /// As a webhook's `caBundle` has it.
    authority: String,
    issued: Time,
}

impl Certificate {
    #[expect(deprecated, reason = "ring is the provider that kube links")]
    pub fn issue(key: &str, host: &str, now: Time) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let authority = authority(key)?;
        let (own_key, mut params) = (KeyPair::generate()?, CertificateParams::new([host.to_owned()])?);
        let day = |time: Time| {
            let date = time.0.to_zoned(TimeZone::UTC).date();
            date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
        };
        (params.not_before, params.not_after) = (day(now - DAY), day(now + LIFETIME));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.signed_by(&own_key, &authority)?;
        let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivatePkcs8KeyDer::from(own_key.serialize_der()).into(),
            )?;
        Ok(Self { acceptor: Arc::new(config).into(), authority: STANDARD.encode(authority.pem()), issued: now })
    }

    pub fn is_due_for_renewal(&self, now: Time) -> bool {
        now >= self.issued + DAY || now < self.issued
    }

    /// Has the API server trust it. The chart leaves that field out, so that no tool sees drift.
    pub async fn publish(&self, api: &Api, configuration: &str) -> Result<(), ApiError> {
        let requests = api.within("").resource("admissionregistration.k8s.io", "mutatingwebhookconfigurations");
        let live: Value = api.call(requests.get(configuration, &GetParams::default())).await?;
        let webhook = &live["webhooks"][0];
        if webhook["clientConfig"]["caBundle"] == *self.authority {
            return Ok(());
        }
        let change = json!({"webhooks": [{"name": webhook["name"], "clientConfig": {"caBundle": self.authority}}]});
        api.bytes(requests.patch(configuration, &patch::params(), &Patch::Strategic(change))).await.map(drop)
    }
}

/// Ed25519 signs without randomness, so one key always gives the same bytes.
fn authority(key: &str) -> Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error> {
    let seed = Digest::of("webhook authority").keyed(key);
    let pkcs8 = PrivatePkcs8KeyDer::from([&BEFORE_THE_SEED, seed.as_ref()].concat());
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "reroll");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    CertifiedIssuer::self_signed(params, KeyPair::from_pkcs8_der_and_sign_algo(&pkcs8, &PKCS_ED25519)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_keeps_the_authority_and_another_key_gives_another() {
        let now = Time::EPOCH + 20_000 * DAY;
        let issue = |key, time| Certificate::issue(key, "reroll-webhook.reroll.svc", time).unwrap();
        let first = issue("key", now);
        assert_eq!(first.authority, issue("key", now + LIFETIME).authority);
        assert_ne!(first.authority, issue("other", now).authority);
        assert_eq!([now + DAY / 2, now + DAY].map(|time| first.is_due_for_renewal(time)), [false, true]);
    }
}
