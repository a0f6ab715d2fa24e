//! Sends its input through a bridge over a molded stream, and prints what comes back.
//!
//! `cargo run --release --example connect -- BRIDGE_LINE CACHE_FOLDER < REQUEST`

use std::io::{Read, Write, stdin, stdout};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, bridge_line, cache] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: connect BRIDGE_LINE CACHE_FOLDER < REQUEST".into());
    };
    let (mut request, mut answer) = (Vec::new(), Vec::new());
    stdin().read_to_end(&mut request)?;

    let mut stream = mockingbird_client::connect(bridge_line, cache).await?;
    stream.write_all(&request).await?;
    stream.shutdown().await?;
    stream.read_to_end(&mut answer).await?;
    // Exiting before the wire has stopped would show when the answer ended.
    stream.close().await?;
    Ok(stdout().write_all(&answer)?)
}
