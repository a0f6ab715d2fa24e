//! How many bytes of frames molded streams pass on one core:
//! `taskset -c 0 cargo bench --workspace --bench stream -- BUNDLE TRUST_FILE [LINKS]`.
//!
//! No pace lets one link pass 50 Mbit/s, so several download at once. Both ends of each run in this
//! process, with TLS over loopback TCP, and all of its processor time is counted. The baseline is
//! one plain TCP connection with a write for each packet. It needs Linux.

#![expect(clippy::print_stdout, reason = "a benchmark reports")]

use std::error::Error;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use mockingbird_client::link::LARGEST_SEGMENT;
use mockingbird_client::{Acceptor, BridgeLine, Connector, Directory, Pace};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, repeat, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// A download climbs to the top of the ladder in this time.
const CLIMB: Duration = Duration::from_secs(45);
const MEASURED: Duration = Duration::from_secs(15);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().filter(|word| !word.starts_with('-')).collect();
    let [_, bundle, trust, links @ ..] = &arguments[..] else {
        println!("usage: cargo bench --bench stream -- BUNDLE TRUST_FILE [LINKS]");
        return Ok(());
    };
    let (scratch, links) = (tempfile::tempdir()?, links.first().map_or(Ok(6), |n| n.parse())?);
    let directory = Directory::open(fs::read_to_string(trust)?.parse()?, scratch.path())?;
    directory.install(&fs::read(bundle)?)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    plain(&listener).await?;

    let acceptor = Acceptor::open(scratch.path(), Some(directory))?;
    let line = BridgeLine::new(listener.local_addr()?, acceptor.credentials().clone());
    let connector = Connector::new(scratch.path());
    for _ in 0..links {
        let welcome = async {
            let applicant = acceptor.greet(listener.accept().await?.0).await?;
            applicant.welcome(|_| Ok(Pace::FASTEST as u16)).await
        };
        let (client, bridge) = tokio::join!(connector.connect(&line), welcome);
        let (mut client, mut bridge) = (client?, bridge?.into_stream());
        tokio::spawn(async move { copy(&mut repeat(0), &mut bridge).await });
        tokio::spawn(async move { copy(&mut client, &mut sink()).await });
    }
    sleep(CLIMB).await;
    measure(&format!("{links} molded streams"), || connector.status().traffic.wire_bytes).await?;
    let status = connector.status();
    let real = 100.0 * status.traffic.real_bytes as f64 / status.traffic.wire_bytes as f64;
    println!("{} are still up, and {real:.0}% of their bytes were real", status.links.len());
    Ok(())
}

async fn plain(listener: &TcpListener) -> Outcome {
    let mut writer = TcpStream::connect(listener.local_addr()?).await?;
    let (mut reader, received) = (listener.accept().await?.0, Arc::new(AtomicU64::new(0)));
    writer.set_nodelay(true)?;
    let counted = received.clone();
    let writing =
        tokio::spawn(async move { while writer.write_all(&[0; LARGEST_SEGMENT]).await.is_ok() {} });
    tokio::spawn(async move {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = reader.read(&mut buffer).await {
            counted.fetch_add(count as u64, Relaxed);
        }
    });
    measure("plain TCP", || received.load(Relaxed)).await?;
    writing.abort();
    Ok(())
}

async fn measure(name: &str, bytes: impl Fn() -> u64) -> Outcome {
    let (before, busy_before, started) = (bytes(), busy_seconds()?, Instant::now());
    sleep(MEASURED).await;
    let seconds = started.elapsed().as_secs_f64();
    let rate = (bytes() - before) as f64 * 8.0 / 1e6 / seconds;
    let share = 100.0 * (busy_seconds()? - busy_before) / seconds;
    println!("{name}: {rate:.0} Mbit/s, on {share:.0}% of a core");
    Ok(())
}

/// The process's time in user and kernel mode, which proc(5) gives in hundredths of a second.
fn busy_seconds() -> Outcome<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}
