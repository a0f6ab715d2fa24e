//! Keeps a bridge's count of the month's bytes through restarts.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use mockingbird_client::UnixTime;
use mockingbird_plumbing::lock;
use tokio::task::spawn_blocking;

use crate::caps::Caps;
use crate::process::StateFolder;
use crate::{Limits, SetupError};

/// It has one line: the month, as in `2027-01`, a space, and the bytes.
const FILE: &str = "mockingbird-bridge-quota";

/// It saves the count when it is dropped, too.
pub(crate) struct QuotaKeeper {
    state: Arc<StateFolder>,
    caps: Arc<Mutex<Caps>>,
    month: String,
    saved: String,
}

impl QuotaKeeper {
    /// Also gives the caps whose count it keeps.
    pub(crate) fn load(
        state: &Arc<StateFolder>,
        limits: Limits,
    ) -> Result<(Self, Arc<Mutex<Caps>>), SetupError> {
        let month = this_month();
        let saved = state.read(FILE).map_err(state.blame(FILE))?.unwrap_or(format!("{month} 0"));
        let parsed = saved.split_once(' ').and_then(|(of, used)| Some((of, used.parse().ok()?)));
        let (of, used) = parsed
            .ok_or("it is not a month and a number of bytes; delete it to count from zero")
            .map_err(state.blame(FILE))?;
        let caps = Arc::new(Mutex::new(Caps::new(limits, if of == month { used } else { 0 })));
        Ok((Self { state: state.clone(), caps: caps.clone(), month, saved }, caps))
    }

    /// Saves the count if it has changed, and starts it afresh in a new month.
    pub(crate) async fn update(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.month, this_month()) != self.month {
            lock(&self.caps).status.quota_used = 0;
        }
        let (line, state) = (self.line(), self.state.clone());
        if line != self.saved {
            self.saved = spawn_blocking(move || state.write(FILE, &line).map(|()| line)).await??;
        }
        Ok(())
    }

    fn line(&self) -> String {
        format!("{} {}", self.month, lock(&self.caps).status.quota_used)
    }
}

impl Drop for QuotaKeeper {
    fn drop(&mut self) {
        if self.line() != self.saved {
            let _ = self.state.write(FILE, self.line());
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "the one place where the transport reads a calendar")]
fn this_month() -> String {
    UnixTime::from(SystemTime::now()).to_string().chars().take("2027-01".len()).collect()
}
