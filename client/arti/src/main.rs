//! Fetches a page with `arti-client` over a molded stream, in one process.
//!
//! `cargo run -- BRIDGE_LINE STATE_FOLDER HOST PATH [ARTI_TOML]`
//!
//! Arti is told of a plain bridge, and is given a runtime whose TCP connections to that bridge are
//! molded streams. It can make no other.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use arti_client::TorClient;
use arti_client::config::{BoolOrAuto, CfgPath, TorClientConfigBuilder};
use futures::stream::Empty;
use futures::{AsyncRead, AsyncWrite};
use mockingbird_client::{BridgeLine, Connector, MoldedStream, State};
use tokio::io::AsyncWriteExt;
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};
use tor_config::PaddingLevel;
use tor_rtcompat::{
    NetStreamListener, NetStreamProvider, PreferredRuntime, RuntimeSubstExt, StreamOps,
    TcpConnectOptions, TcpListenOptions,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, line, state, host, path, file @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: BRIDGE_LINE STATE_FOLDER HOST PATH [ARTI_TOML]".into());
    };
    let (line, state): (BridgeLine, _) = (line.parse()?, Path::new(state));
    let text = file.first().map(std::fs::read_to_string).transpose()?.unwrap_or_default();
    let mut config: TorClientConfigBuilder = toml::from_str(&text)?;
    let fingerprint = line.fingerprint.ok_or("Arti needs the bridge's fingerprint in its line")?;
    let fingerprint = fingerprint.map(|byte| format!("{byte:02X}")).concat();
    config.bridges().enabled(BoolOrAuto::Explicit(true));
    config.bridges().bridges().push(format!("{} {fingerprint}", line.address).parse()?);
    // Each padding cell would restart a link that has stopped.
    config.channel().padding(PaddingLevel::None);
    config.storage().state_dir(CfgPath::new_literal(state.join("arti-state")));
    config.storage().cache_dir(CfgPath::new_literal(state.join("arti-cache")));

    let connector = Connector::new(state);
    let molded = Molded { connector: connector.clone(), line };
    let runtime = PreferredRuntime::current()?.with_tcp_provider(molded);
    let tor =
        TorClient::with_runtime(runtime).config(config.build()?).create_bootstrapped().await?;

    let mut stream = tor.connect((host.as_str(), 80)).await?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes()).await?;
    stream.flush().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::stdout()).await?;
    // An exit before the wire has stopped would show when the page ended.
    while connector.status().links.iter().any(|link| link.state != State::Stopped) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let traffic = connector.status().traffic;
    eprintln!("{} real bytes, in {} on the wire", traffic.real_bytes, traffic.wire_bytes);
    Ok(())
}

#[derive(Clone)]
struct Molded {
    connector: Connector,
    line: BridgeLine,
}

#[async_trait::async_trait]
impl NetStreamProvider for Molded {
    type Stream = ArtiStream;
    type Listener = NoListener;
    type ConnectOptions = TcpConnectOptions;
    type ListenOptions = TcpListenOptions;

    async fn connect(&self, address: &SocketAddr, _: &TcpConnectOptions) -> io::Result<ArtiStream> {
        if *address != self.line.address {
            return Err(io::Error::other("only the bridge may be connected to"));
        }
        let stream = self.connector.connect(&self.line).await.map_err(io::Error::other)?;
        Ok(ArtiStream(stream.compat()))
    }

    async fn listen(&self, _: &SocketAddr, _: &TcpListenOptions) -> io::Result<NoListener> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

enum NoListener {}

impl NetStreamListener for NoListener {
    type Stream = ArtiStream;
    type Incoming = Empty<io::Result<(ArtiStream, SocketAddr)>>;

    fn incoming(self) -> Self::Incoming {
        match self {}
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        match *self {}
    }
}

/// Arti's trait can be implemented only for a type of this crate's.
struct ArtiStream(Compat<MoldedStream>);

impl StreamOps for ArtiStream {}

impl AsyncRead for ArtiStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for ArtiStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_close(cx)
    }
}
