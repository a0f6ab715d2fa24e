//! A port on loopback whose connections end with it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use mockingbird_plumbing::accept_each;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub(crate) struct Acceptor {
    pub(crate) address: SocketAddr,
    /// Dropping a set aborts its tasks.
    _task: JoinSet<!>,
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
            let admit = move |accepted: io::Result<(TcpStream, _)>| {
                if let Ok((stream, _)) = accepted {
                    // This hop is the collector's own, and must add no delay.
                    let _ = stream.set_nodelay(true);
                    connections.spawn(serve(stream));
                }
                while connections.try_join_next().is_some() {}
            };
            accept_each(|| listener.accept(), admit).await
        });
        Ok(Self { address, _task: task })
    }
}
