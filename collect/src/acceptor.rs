//! A port on loopback whose connections end with it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Out of descriptors, `accept` fails at once and again.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

pub(crate) struct Acceptor {
    pub(crate) address: SocketAddr,
    /// Dropping a set aborts its tasks.
    _task: JoinSet<()>,
}

impl Acceptor {
    /// Runs `serve` on each connection. An error closes that connection, which tells its client.
    pub(crate) async fn open<Served>(
        serve: impl Fn(TcpStream) -> Served + Send + 'static,
    ) -> io::Result<Self>
    where
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, mut task) = (listener.local_addr()?, JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        // This hop is the collector's own, and must add no delay.
                        let _ = stream.set_nodelay(true);
                        connections.spawn(serve(stream));
                    }
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, _task: task })
    }
}
