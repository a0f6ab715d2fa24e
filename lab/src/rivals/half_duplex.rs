//! Simulates a half-duplex browser from a full-duplex recording.

use mockingbird_replay::Model;
use mockingbird_schema::{Micros, Trace};

use super::link::Link;
use super::{BOTH_WAYS, Rules};

/// The ends take turns. Each sends all that does not depend on a cell that the other has yet to
/// send, so requests pile up behind a response, and what they ask for comes that much later.
pub(crate) fn half_duplex(trace: &Trace) -> Trace {
    let defended =
        Link::run(trace, Rules { model: Model::Causal, quiet: None }, |link, mut now| {
            while !link.is_over(now) {
                for talker in BOTH_WAYS {
                    while link.ready(talker) != Micros::NEVER {
                        now = now.max(link.ready(talker));
                        link.send(talker, now);
                    }
                }
            }
            now
        });
    Trace::new(defended.wire.into_iter().map(|(cell, _)| cell).collect())
}
