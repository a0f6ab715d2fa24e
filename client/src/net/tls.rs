//! TLS to a mirror: a pinned certificate, or one from a public certificate authority.
//!
//! The signatures on a bundle do not rest on this. It hides which bundle a client asks for.

use std::io;
use std::sync::Arc;

use mockingbird_schema::{Digest, Trust};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// The configuration is made anew each time, so that no session ticket links two fetches.
pub(super) async fn connect(
    stream: TcpStream,
    host: &str,
    pin: Option<Digest>,
    trust: &Trust,
) -> io::Result<TlsStream<TcpStream>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let roots = Arc::new(RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() });
    let public = WebPkiServerVerifier::builder_with_provider(roots, provider.clone());
    let verifier = Verifier {
        only: pin,
        pins: trust.tls_pins().to_vec(),
        public: public.build().map_err(io::Error::other)?,
    };
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    TlsConnector::from(Arc::new(config)).connect(name, stream).await.map_err(|error| {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(Error::InvalidCertificate(_)) if pin.is_some() => {
                io::Error::other("the TLS certificate is not the one that the address pins")
            }
            Some(Error::InvalidCertificate(_)) => io::Error::other(format!(
                "the TLS certificate is not pinned in the address or the trust file ({error})"
            )),
            _ => error,
        }
    })
}

#[derive(Debug)]
struct Verifier {
    /// The pin in the mirror's address, which rules out any other certificate.
    only: Option<Digest>,
    pins: Vec<Digest>,
    public: Arc<WebPkiServerVerifier>,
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
        let digest = Digest::of(leaf);
        if self.only.is_some_and(|only| only != digest) {
            return Err(CertificateError::ApplicationVerificationFailure.into());
        }
        if self.only.is_some() || self.pins.contains(&digest) {
            return Ok(ServerCertVerified::assertion());
        }
        self.public.verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.public.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.public.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.public.supported_verify_schemes()
    }
}
