//! What the two ends tell each other.

use mockingbird_schema::Micros;

/// What to send in one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<Header, T> {
    /// For the molder at the other end: an [`Order`] or a [`Report`].
    pub header: Header,
    /// A real cell, or `None` for a dummy.
    pub cell: Option<T>,
}

/// What the client tells the bridge: slots, and never the site or the flock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Nothing new.
    None,
    /// The first slots of a stretch. Its runs are timed from this frame's arrival, so the ends
    /// need no common clock, and drift never builds up.
    Begin(Run),
    /// More slots of the same stretch.
    Continue(Run),
    /// No more slots will come. Cells that wait after the last one may ask for a restart, at a
    /// multiple of `grid` from this frame's arrival.
    Stop {
        /// The spacing of the moments at which the bridge may wake the link.
        grid: Micros,
    },
    /// Under the `paper` profile: hold a burst, pad it to this many cells, and send it.
    Burst(u32),
}

/// Up to 64 evenly spaced slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Microseconds from the [`Order::Begin`] to the first slot.
    pub offset: u32,
    /// Microseconds between slots.
    pub gap: u32,
    /// Bit `n` is set if slot `n` is the bridge's.
    pub incoming: u64,
}

/// What the bridge tells the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    /// How many cells still wait at the bridge.
    pub waiting: u16,
    /// The bridge will send no more until it gets new orders, and wants them. This ends a burst
    /// under the `paper` profile, and wakes a stopped link.
    pub your_turn: bool,
}
