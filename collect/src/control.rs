//! tor's control protocol (control-spec), as far as the collector needs it.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Control {
    stream: BufReader<UnixStream>,
    /// The events that came before the latest reply, without their code.
    pub(crate) events: Vec<String>,
}

/// The lines of an answer, without their codes.
pub(crate) type Reply = Result<Vec<String>, String>;

impl Control {
    pub(crate) fn new(stream: UnixStream) -> Self {
        Self { stream: BufReader::new(stream), events: Vec::new() }
    }

    /// Sends a command that must succeed.
    pub(crate) async fn ask(&mut self, command: &str) -> io::Result<Vec<String>> {
        let verb = command.split(' ').next().unwrap_or_default();
        let refused = |reason| io::Error::other(format!("it refused {verb}: {reason}"));
        self.try_ask(command).await?.map_err(refused)
    }

    /// Sends a command that tor may refuse.
    pub(crate) async fn try_ask(&mut self, command: &str) -> io::Result<Reply> {
        let exchange = async {
            self.stream.write_all(format!("{command}\r\n").as_bytes()).await?;
            self.reply().await
        };
        timeout(PATIENCE, exchange).await.map_err(|_| io::Error::other("it does not answer"))?
    }

    /// The lines of a GETINFO value.
    pub(crate) async fn info(&mut self, key: &str) -> io::Result<Vec<String>> {
        let mut lines = self.ask(&format!("GETINFO {key}")).await?;
        lines.pop();
        let prefix = format!("{key}=");
        let values = lines.iter().map(|line| line.strip_prefix(&prefix).unwrap_or(line));
        Ok(values.filter(|value| !value.is_empty()).map(String::from).collect())
    }

    async fn reply(&mut self) -> io::Result<Reply> {
        let mut lines = Vec::new();
        loop {
            let line = self.line().await?;
            let (head, text) = line.split_at_checked(4).ok_or(io::ErrorKind::InvalidData)?;
            if head.starts_with("650") {
                self.events.push(text.to_owned());
                continue;
            }
            lines.push(text.to_owned());
            match head.as_bytes() {
                [.., b'+'] => loop {
                    match self.line().await? {
                        end if end == "." => break,
                        data => lines.push(data),
                    }
                },
                [b'2', .., b' '] => return Ok(Ok(lines)),
                [.., b' '] => return Ok(Err(text.to_owned())),
                _ => {}
            }
        }
    }

    async fn line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        match self.stream.read_until(b'\n', &mut line).await? {
            0 => Err(io::Error::other("it has exited")),
            _ => Ok(String::from_utf8_lossy(&line).trim_end().to_owned()),
        }
    }
}
