//! The client's side of TLS, to a mirror or a bridge.
//!
//! Each connection gets a configuration of its own, so that no session ticket links two.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use mockingbird_schema::Digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    SupportedProtocolVersion,
};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::ByteStream;

/// The pin in the mirror's `address` rules out any other certificate. Without one, it takes those
/// that the `trusted` digests name and those from a public certificate authority.
///
/// The signatures on a bundle do not rest on this. It hides which bundle a client asks for.
pub(crate) async fn to_mirror<S: ByteStream>(
    stream: S,
    host: &str,
    address: Option<Digest>,
    trusted: &[Digest],
) -> io::Result<TlsStream<S>> {
    let verifier = match address {
        Some(pin) => Verifier::pinning(vec![pin]),
        None => Verifier::pinning(trusted.to_vec()).or_public()?,
    };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    verifier.connect(stream, name, rustls::DEFAULT_VERSIONS).await.map_err(|error| match address {
        _ if !is_unproven(&error) => error,
        Some(_) => io::Error::other("the TLS certificate is not the one that the address pins"),
        None => io::Error::other(format!(
            "the TLS certificate is not pinned in the address or the trust file ({error})"
        )),
    })
}

pub(crate) async fn to_bridge<S: ByteStream>(stream: S, pin: Digest) -> io::Result<TlsStream<S>> {
    // An address in place of a name, so that no server name is sent.
    let name = Ipv4Addr::UNSPECIFIED.into();
    Verifier::pinning(vec![pin]).connect(stream, name, &[&TLS13]).await.map_err(|error| {
        let mismatch = "the bridge's key is not the one that its Bridge line pins";
        if is_unproven(&error) { io::Error::other(mismatch) } else { error }
    })
}

fn is_unproven(error: &io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(Error::InvalidCertificate(_)))
}

#[derive(Debug)]
struct Verifier {
    pins: Vec<Digest>,
    /// Judges a certificate that is not pinned.
    public: Option<Arc<WebPkiServerVerifier>>,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    fn pinning(pins: Vec<Digest>) -> Self {
        Self { pins, public: None, provider: aws_lc_rs::default_provider().into() }
    }

    fn or_public(self) -> io::Result<Self> {
        let roots = Arc::new(RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() });
        let public = WebPkiServerVerifier::builder_with_provider(roots, self.provider.clone());
        Ok(Self { public: Some(public.build().map_err(io::Error::other)?), ..self })
    }

    async fn connect<S: ByteStream>(
        self,
        stream: S,
        name: ServerName<'static>,
        versions: &[&'static SupportedProtocolVersion],
    ) -> io::Result<TlsStream<S>> {
        let mut config = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(versions)
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self))
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        TlsConnector::from(Arc::new(config)).connect(name, stream).await
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.public {
            _ if self.pins.contains(&Digest::of(leaf)) => Ok(ServerCertVerified::assertion()),
            Some(public) => public.verify_server_cert(leaf, intermediates, name, ocsp, now),
            None => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, leaf, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, leaf, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
