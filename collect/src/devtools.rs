//! Chromium's DevTools protocol over pipes: JSON messages, each ended by a zero byte.

use std::collections::VecDeque;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use crate::Failure;

/// Its futures may be dropped while they wait for the browser, and no message is lost.
pub(crate) struct DevTools {
    commands: ChildStdin,
    messages: BufReader<ChildStdout>,
    partial: Vec<u8>,
    last_id: u64,
    /// Those that came while a call waited for its answer.
    events: VecDeque<Value>,
}

impl DevTools {
    pub(crate) fn new(commands: ChildStdin, messages: ChildStdout) -> Self {
        let messages = BufReader::new(messages);
        Self { commands, messages, partial: Vec::new(), last_id: 0, events: VecDeque::new() }
    }

    /// Calls a method of a tab's `session`, or of the browser if that is null.
    pub(crate) async fn call(
        &mut self,
        session: &Value,
        method: &str,
        parameters: Value,
    ) -> Result<Value, Failure> {
        self.send(session, method, parameters).await?;
        loop {
            let mut message = self.read().await?;
            if message["id"].is_null() {
                self.events.push_back(message);
            } else if message["id"] == self.last_id {
                return match message["error"]["message"].as_str() {
                    Some(cause) => Err(Failure::Browser(format!("{method}: {cause}"))),
                    None => Ok(message["result"].take()),
                };
            }
        }
    }

    /// Like [`call`](Self::call), without waiting for the answer.
    pub(crate) async fn send(
        &mut self,
        session: &Value,
        method: &str,
        parameters: Value,
    ) -> Result<(), Failure> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": parameters});
        if !session.is_null() {
            command["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).await.map_err(|_| exited())
    }

    pub(crate) async fn next_event(&mut self, session: &Value) -> Result<Value, Failure> {
        loop {
            let message = match self.events.pop_front() {
                Some(event) => event,
                None => self.read().await?,
            };
            if message["id"].is_null() && message["sessionId"] == *session {
                return Ok(message);
            }
        }
    }

    async fn read(&mut self) -> Result<Value, Failure> {
        self.messages.read_until(0, &mut self.partial).await.map_err(|_| exited())?;
        let message = std::mem::take(&mut self.partial);
        // A page can put a lone surrogate into an event, which is then no JSON to serde.
        Ok(serde_json::from_slice(message.strip_suffix(&[0]).ok_or_else(exited)?)
            .unwrap_or_default())
    }
}

fn exited() -> Failure {
    Failure::Browser("it has exited".into())
}
