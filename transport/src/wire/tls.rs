//! TLS 1.3 between the ends, with the bridge's certificate pinned.
//!
//! Neither end resumes sessions, since a ticket would link one connection to the next.

use std::error::Error;
use std::net::Ipv4Addr;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;
use std::{fs, io};

use mockingbird_client::{Access, replace_file};
use mockingbird_schema::Digest;
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::NoServerSessionStorage;
use rustls::version::TLS13;
use rustls::{ClientConfig, DigitallySignedStruct, ServerConfig, SignatureScheme};
use tokio::io::AsyncWrite;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::Wire;
use super::sender::TimedSocket;

pub(crate) type Tls = TlsStream<TimedSocket>;

impl Wire for Tls {
    fn depart_at(&mut self, at: Instant) {
        self.get_mut().0.departure = Some(at);
    }

    fn poll_hang_up(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.get_mut().0).poll_shutdown(cx)
    }
}

/// Reads the bridge's key and certificate from `path`, or makes them. Gives their pin too.
pub(crate) fn acceptor(path: &Path) -> Result<(TlsAcceptor, Digest), Box<dyn Error>> {
    if !fs::exists(path)? {
        let made = rcgen::generate_simple_self_signed([])?;
        let pem = made.cert.pem() + &made.signing_key.serialize_pem();
        replace_file(path, pem.as_bytes(), Access::Owner)?;
    }
    let certificate = CertificateDer::from_pem_file(path)?;
    let pin = Digest::of(&certificate);
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&TLS13])?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_file(path)?)?;
    config.send_tls13_tickets = 0;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok((Arc::new(config).into(), pin))
}

pub(crate) async fn connect(socket: TimedSocket, pin: Digest) -> io::Result<Tls> {
    let provider = aws_lc_rs::default_provider();
    let verifier = Pinned { pin, algorithms: provider.signature_verification_algorithms };
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    // An address in place of a name, so that no server name is sent.
    let name = Ipv4Addr::UNSPECIFIED.into();
    Ok(TlsConnector::from(Arc::new(config)).connect(name, socket).await?.into())
}

#[derive(Debug)]
struct Pinned {
    pin: Digest,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let mismatch = "the bridge's key is not the one that its Bridge line pins";
        let matches = Digest::of(certificate) == self.pin;
        matches.then(ServerCertVerified::assertion).ok_or(rustls::Error::General(mismatch.into()))
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
