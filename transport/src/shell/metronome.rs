//! Alarms whose moment does not depend on what else the process is doing.
//!
//! Tokio's timers sleep in whole milliseconds from the last I/O event. Under them a frame's
//! lateness would show when real bytes last came.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use mockingbird_client::Micros;
use tokio::sync::oneshot;

/// Alarms ring only at multiples of this, so that many links share each wake-up.
const TICK: u64 = 250;

type Alarm = (Micros, oneshot::Sender<()>);

/// A clock with a thread that rings its alarms. The thread ends with the last clone.
#[derive(Clone)]
pub(super) struct Metronome {
    origin: Instant,
    alarms: mpsc::Sender<Alarm>,
}

impl Metronome {
    pub(super) fn start() -> io::Result<Self> {
        let (origin, (alarms, requests)) = (Instant::now(), mpsc::channel());
        std::thread::Builder::new()
            .name("metronome".into())
            .spawn(move || ring(origin, &requests))?;
        Ok(Self { origin, alarms })
    }

    pub(super) fn now(&self) -> Micros {
        self.origin.elapsed().into()
    }

    /// When an alarm for `at` rings.
    pub(super) fn tick_of(at: Micros) -> Micros {
        Micros(at.0.next_multiple_of(TICK))
    }

    pub(super) fn alarm(&self, at: Micros) -> oneshot::Receiver<()> {
        let (bell, alarm) = oneshot::channel();
        let _ = self.alarms.send((Self::tick_of(at), bell));
        alarm
    }
}

fn ring(origin: Instant, requests: &mpsc::Receiver<Alarm>) {
    let mut set = BTreeMap::<Micros, Vec<oneshot::Sender<()>>>::new();
    loop {
        let now = origin.elapsed().into();
        while let Some(due) = set.first_entry().filter(|first| *first.key() <= now) {
            due.remove().into_iter().for_each(|bell| _ = bell.send(()));
        }
        let wait = set.keys().next().map_or(Duration::MAX, |next| next.since(now).into());
        match requests.recv_timeout(wait) {
            Ok((at, bell)) => set.entry(at).or_default().push(bell),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
