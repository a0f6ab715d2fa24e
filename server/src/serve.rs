//! The HTTPS server, and the work that keeps what it serves current.

mod connections;
mod metrics;
mod resource;
mod respond;
mod state;
mod tls;
mod upkeep;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket};

use self::connections::Listener;
use self::state::State;
pub use self::upkeep::{Mirror, MirrorError, PublishFailure, Upkeep};
use crate::{Config, Home, HomeError};

/// A directory's server, bound and ready to run.
pub struct Server {
    state: Arc<State>,
    public: Listener,
    admin: Option<Listener>,
}

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// An address is taken or not allowed.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// A file in the folder is missing or wrong.
    #[error(transparent)]
    Home(#[from] HomeError),
}

impl Server {
    /// Loads what `home` has published, and listens. Call it within a Tokio runtime.
    pub fn bind(home: Home, config: Config) -> Result<Self, ServeError> {
        // The usual soft limit, 1,024, is fewer files than connections.
        let files =
            rlimit::increase_nofile_limit(config.max_connections as u64 + 128).unwrap_or(u64::MAX);
        let most = config.max_connections.min(files.saturating_sub(128).max(1) as usize);
        let public = listen(config.listen)?;
        let admin = config.admin.map(listen).transpose()?;
        let state = Arc::new(State::load(home, config)?);
        Ok(Self {
            public: Listener::new(public, state.acceptor(), respond::public, most),
            admin: admin.map(|socket| Listener::new(socket, None, respond::admin, 32)),
            state,
        })
    }

    /// The base URL, with the port that was bound.
    pub fn url(&self) -> String {
        self.public.url()
    }

    /// The base URL for health and metrics, if there is one.
    pub fn admin_url(&self) -> Option<String> {
        self.admin.as_ref().map(Listener::url)
    }

    /// What a client's address for this server ends in, if the certificate is self-signed.
    pub fn pin(&self) -> Option<String> {
        let pin = self.state.home.tls_pin().ok().filter(|_| !self.state.config.plain_http)?;
        Some(format!("?pin={pin}"))
    }

    /// Serves until `stop` is ready, and then gives requests under way a few seconds to finish.
    pub async fn run(self, upkeep: Upkeep, stop: impl Future<Output = ()>) {
        let Self { state, public, admin } = self;
        let serve_admin = async {
            match &admin {
                Some(admin) => admin.accept(&state).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = stop => {}
            never = public.accept(&state) => never,
            never = serve_admin => never,
            never = state.watch_files() => never,
            never = upkeep.run(&state) => never,
        }
        tracing::info!("stopping");
        public.close().await;
    }
}

fn listen(address: SocketAddr) -> Result<TcpListener, ServeError> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let listener = socket.and_then(|socket| {
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // The default backlog drops connections when many clients come at once.
        socket.listen(4_096)
    });
    listener.map_err(|cause| ServeError::Listen(address, cause))
}

#[expect(clippy::disallowed_methods, reason = "the one place where the server reads a clock")]
fn now() -> mockingbird_schema::UnixTime {
    std::time::SystemTime::now().into()
}
