//! Telling the operator the Bridge line, in a file and in tor's log.

use std::sync::Arc;
use std::time::Duration;

use mockingbird_client::BridgeLine;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::process::StateFolder;
use crate::{Parent, SetupError, Severity};

const LINE_FILE: &str = "mockingbird-bridge-line.txt";
/// Tor keeps it in its data folder, which holds the state folder.
const FINGERPRINT_FILE: &str = "../fingerprint";
/// On its first start, tor makes its keys only after it has started the transport.
const KEYS_TAKE: Duration = Duration::from_secs(10);

pub(crate) struct LineFile {
    line: BridgeLine,
    state: Arc<StateFolder>,
}

impl LineFile {
    /// Writes the line as far as it is known.
    pub(crate) fn write(line: BridgeLine, state: &Arc<StateFolder>) -> Result<Self, SetupError> {
        let file = Self { line, state: state.clone() };
        state.write(LINE_FILE, file.line()).map_err(state.blame(LINE_FILE))?;
        Ok(file)
    }

    /// Puts the line in its file and in tor's log, once tor's fingerprint is there to go in it.
    pub(crate) async fn publish(&self, parent: &Parent) {
        let wait = async {
            while self.fingerprint().is_none() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        if timeout(KEYS_TAKE, wait).await.is_err() {
            let advice = "Found no fingerprint of tor's. Arti needs it after the line's address";
            parent.log(Severity::Notice, advice);
        }
        let (line, state) = (self.line(), self.state.clone());
        let written = spawn_blocking(move || state.write(LINE_FILE, line)).await;
        if let Ok(Err(cause)) = written {
            parent.log(Severity::Warning, self.state.blame(LINE_FILE)(cause));
        }
        parent.log(Severity::Notice, format_args!("Clients need this line: {}", self.line()));
    }

    fn line(&self) -> String {
        let mut line = self.line.clone();
        line.fingerprint = self.fingerprint();
        let (text, port) = (line.to_string(), line.address.port());
        // A bridge that listens on every address cannot know which one its users reach.
        match line.address.ip().is_unspecified() {
            true => text.replacen(&line.address.to_string(), &format!("<ADDRESS>:{port}"), 1),
            false => text,
        }
    }

    /// The file has the nickname, a space, and 40 hex digits.
    fn fingerprint(&self) -> Option<[u8; 20]> {
        let text = self.state.read(FINGERPRINT_FILE).ok()??;
        hex::FromHex::from_hex(text.split_once(' ')?.1).ok()
    }
}
