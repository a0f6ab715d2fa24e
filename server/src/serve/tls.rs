//! The server's TLS settings.

use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::home::{TLS_CERTIFICATE, TLS_KEY};
use crate::{Home, HomeError};

/// Settings that can be replaced while connections are being accepted.
pub(super) type Reloadable = Arc<ArcSwap<TlsAcceptor>>;

pub(super) fn load(home: &Home) -> Result<TlsAcceptor, HomeError> {
    let chain = CertificateDer::pem_file_iter(home.path(TLS_CERTIFICATE))
        .and_then(Iterator::collect)
        .map_err(|cause| home.invalid(TLS_CERTIFICATE, cause))?;
    let key = PrivateKeyDer::from_pem_file(home.path(TLS_KEY))
        .map_err(|cause| home.invalid(TLS_KEY, cause))?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|cause| home.invalid(TLS_CERTIFICATE, cause))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
    // A resumed session would link a client's fetches.
    config.send_tls13_tickets = 0;
    config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
    Ok(Arc::new(config).into())
}
