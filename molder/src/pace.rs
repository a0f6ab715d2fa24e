//! The pace: when slots come in each state, and when the state may change.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Micros, Unpaced};

/// Stop points are at least this far apart, or a tenth of the time since the surge began.
const SPARSE: Micros = Micros::from_secs(4);

/// Everything about a schedule but the walks. One pace serves every site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    /// A surge or a stream is ordered this much at a time, and counts its time in ticks.
    pub tick: Micros,
    /// Between pages.
    pub murmur: Murmur,
    /// For a page.
    pub surge: Surge,
    /// For more than a page.
    pub stream: Stream,
}

/// A murmur is a row of beats, each with one slot out and one back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Murmur {
    /// The length of a beat before it thins, and the grid on which a stopped link restarts.
    pub beat: Micros,
    /// The beats from one of the murmur's stop points to the next.
    pub stretch: u16,
    /// This many waiting cells start a surge.
    pub trigger: u16,
    /// The same, in the first stretch after a surge, where they are often the rest of its page.
    pub retrigger: u16,
    /// In the first stretch after a restart, this many real cells start one, waiting or not.
    pub opening: u16,
    /// In the first stretch after a restart or a surge, a surge starts only at a multiple of this
    /// many beats. That is also the time that a page is given for its opening round trips.
    pub grid: u8,
}

/// A surge follows a walk, at rates that are set in advance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surge {
    /// Slots a second, both ways together, in each tick. The last one repeats.
    pub rates: Vec<u16>,
    /// How many of each 256 slots are outgoing.
    pub outgoing: u8,
    /// The ticks from each stop point to the next. The first is the surge's least length, and the
    /// last one repeats.
    pub stretches: Vec<u16>,
    /// How many ticks before a stop point must be quiet for the surge to end there.
    pub quiet_ticks: u8,
    /// The most real cells that those ticks may have carried.
    pub quiet_cells: u16,
}

/// A stream has even slots at a rung of a ladder. Rung 0 is the surge's usual rate, and each rung is
/// √2 times the one below.
///
/// A link is busy if real cells fill nearly all of one direction's slots. Tor keeps its queues
/// short, so their length would not show a heavy page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    /// Cells that trigger a running murmur first get this many ticks of a slow stream, and a surge
    /// only if they have not died down by its end. A late image then costs no surge. With 0, they
    /// get the surge at once.
    pub probe: u8,
    /// The percentage of slots that is nearly all.
    pub busy_percent: u8,
    /// A surge that is busy for this many ticks, right after its page's opening, becomes a stream.
    pub early_check: u8,
    /// So does one that has been busy for this many ticks at a later stop point.
    pub late_check: u8,
    /// How many rungs a busy link climbs.
    pub leap: u8,
    /// How many ticks it stays there before the next decision.
    pub stretch: u8,
    /// A page that has had its leap falls to rung 0, and stays for at least this many ticks.
    pub tail: u8,
    /// Traffic that has gone on for this many ticks is no page, and its rates follow it closely.
    pub settle: u16,
}

impl Pace {
    /// The most slots a second, both ways together: about 5 MB.
    pub const FASTEST: u32 = 10_000;
    /// The rates that a surge may have.
    pub const SURGE_RATES: RangeInclusive<u16> = 8..=5_000;
    /// The lengths that a tick may have.
    pub const TICKS: RangeInclusive<Micros> = Micros::from_millis(250)..=Micros::from_secs(1);
    /// The outgoing slots that a surge may have in each 256.
    pub const OUTGOING: RangeInclusive<u8> = 16..=128;
    /// The triggers that a client accepts. A beacon and a close together stay below the lowest,
    /// and any page reaches the highest.
    pub const TRIGGERS: RangeInclusive<u16> = 4..=32;
    /// The longest that a surge's stretch may be.
    pub const LONGEST_STRETCH: Micros = Micros::from_secs(60);
    /// The longest that a page may wait in a probe.
    pub const LONGEST_PROBE: Micros = Micros::from_millis(2_500);
    /// The most ticks that a decision looks back.
    pub const MEMORY: u8 = 32;

    /// A plain pace within the bounds: a surge has about `rate` slots a second for at least `least`.
    /// Its second stretch is `growth[0]` times that, and each later one `growth[1]` times the last.
    pub fn plain(rate: f64, least: Micros, growth: [f64; 2]) -> Self {
        let tick = Micros(least.0 / 16).clamp(*Self::TICKS.start(), *Self::TICKS.end());
        let ticks = |span: Micros| span.0.div_ceil(tick.0) as u16;
        let (sparse, longest) = (ticks(SPARSE), (Self::LONGEST_STRETCH.0 / tick.0) as u16);
        let least = ticks(least.min(Self::LONGEST_STRETCH)).clamp(2, longest);
        // Even from some point on, so that a link that stays busy still follows its traffic.
        let last = (3 * least).clamp(sparse, longest);
        let (mut stretches, mut elapsed) = (vec![least], least);
        let mut wanted = f64::from(least) * growth[0];
        while stretches.len() == 1 || stretches.last() != Some(&last) {
            let length = (wanted.round() as u16).max(elapsed / 9 + 1).clamp(2, last);
            stretches.push(length);
            (elapsed, wanted) = (elapsed + length, wanted * growth[1]);
        }
        let rate = (rate as u16).clamp(*Self::SURGE_RATES.start(), *Self::SURGE_RATES.end());
        let beat = Micros::from_millis(125);
        Self {
            tick,
            murmur: Murmur { beat, stretch: 24, trigger: 5, retrigger: 24, opening: 8, grid: 8 },
            surge: Surge {
                rates: vec![rate],
                outgoing: 48,
                stretches,
                quiet_ticks: 4,
                quiet_cells: 16,
            },
            stream: Stream {
                probe: 0,
                busy_percent: 95,
                early_check: (least / 2).clamp(2, Self::MEMORY.into()) as u8,
                late_check: (3 * least / 2).min(Self::MEMORY.into()) as u8,
                leap: 4,
                stretch: (least / 3).clamp(2, Self::MEMORY.into()) as u8,
                tail: 0,
                settle: (6 * least).clamp(ticks(Micros::from_secs(10)), 4 * longest),
            },
        }
    }

    /// How long a surge lasts at least.
    pub fn least_surge(&self) -> Micros {
        self.span(self.surge.stretches.first().copied().unwrap_or(0))
    }

    /// Checks the bounds that a client enforces, and names the first that is broken.
    pub fn check(&self) -> Result<(), Unpaced> {
        ensure(Self::TICKS.contains(&self.tick), "a tick is not from 0.25 to 1 s")?;
        self.check_murmur()?;
        self.check_surge()?;
        let Stream { probe, busy_percent, early_check, late_check, leap, stretch, settle, .. } =
            self.stream;
        ensure(self.span(probe) <= Self::LONGEST_PROBE, "a probe is over 2.5 s")?;
        // Real cells must pay for a faster rate, and a download must get one.
        ensure(
            (50..=99).contains(&busy_percent)
                && (1..=6).contains(&leap)
                && [early_check, late_check, stretch]
                    .iter()
                    .all(|ticks| (2..=Self::MEMORY).contains(ticks))
                && self.span(settle) >= self.least_surge()
                && self.span(settle) <= Micros::from_secs(300),
            "the rules for a stream could flood the link or stall it",
        )
    }

    /// The length of so many ticks.
    pub(crate) fn span(&self, ticks: impl Into<u64>) -> Micros {
        Micros(self.tick.0.saturating_mul(ticks.into()))
    }

    /// How many ticks cover `span`.
    pub(crate) fn ticks(&self, span: Micros) -> u32 {
        span.0.div_ceil(self.tick.0) as u32
    }

    fn check_murmur(&self) -> Result<(), Unpaced> {
        let Murmur { beat, stretch, trigger, retrigger, opening, grid } = self.murmur;
        ensure((100_000..=500_000).contains(&beat.0), "a beat is not from 0.1 to 0.5 s")?;
        ensure((8..=128).contains(&stretch), "a murmur's stretch is not from 8 to 128 beats")?;
        ensure(
            [trigger, retrigger, opening].iter().all(|cells| Self::TRIGGERS.contains(cells)),
            "a trigger is not from 4 to 32 cells",
        )?;
        ensure(
            (1..=4_000_000).contains(&(beat.0 * u64::from(grid))),
            "a page could wait over 4 s for its surge",
        )
    }

    fn check_surge(&self) -> Result<(), Unpaced> {
        let Surge { rates, outgoing, stretches, quiet_ticks, quiet_cells } = &self.surge;
        ensure(
            (1..=256).contains(&rates.len()) && rates.iter().all(|r| Self::SURGE_RATES.contains(r)),
            "a surge does not have 1 to 256 rates, each from 8 to 5,000 slots a second",
        )?;
        ensure(Self::OUTGOING.contains(outgoing), "outgoing slots are not 16 to 128 in 256")?;
        ensure(
            (1..=Self::MEMORY).contains(quiet_ticks) && *quiet_cells >= 4,
            "a surge could be kept up by stray cells",
        )?;
        // Stop points that are dense would tell the page's length to the tick.
        let mut elapsed = Micros::ZERO;
        for length in stretches.iter().map(|&ticks| self.span(ticks)) {
            ensure(length <= Self::LONGEST_STRETCH, "a stretch is over 60 s")?;
            let least = Micros(elapsed.0 / 10).clamp(Micros::from_millis(500), SPARSE);
            ensure(length >= least, "its stop points are too dense")?;
            elapsed += length;
        }
        ensure(
            stretches.len() <= 64
                && stretches.last().is_some_and(|&last| self.span(last) >= SPARSE),
            "its stop points are too dense",
        )
    }
}

impl Surge {
    /// The rate in the middle of its least length.
    pub fn usual_rate(&self) -> u32 {
        self.rate(self.stretches.first().map_or(0, |&least| u32::from(least) / 2))
    }

    pub(crate) fn rate(&self, tick: u32) -> u32 {
        self.rates.get(tick as usize).or(self.rates.last()).copied().unwrap_or(0).into()
    }

    pub(crate) fn is_stop_point(&self, mut tick: u32) -> bool {
        let mut last = 1;
        for &stretch in &self.stretches {
            last = stretch.into();
            if tick <= last {
                return tick == last;
            }
            tick -= last;
        }
        tick.is_multiple_of(last)
    }
}

fn ensure(holds: bool, cause: &'static str) -> Result<(), Unpaced> {
    if holds { Ok(()) } else { Err(Unpaced(cause)) }
}
