//! Walkie-Talkie (Wang and Goldberg, USENIX Security 2017): a half-duplex visit is molded into
//! the supersequence of its own bursts and a decoy's.

use std::collections::BTreeMap;

use mockingbird_schema::{Cell, Direction, Micros, Site, Trace};
use mockingbird_traces::Visit;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::half_duplex;
use crate::Defended;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WalkieTalkie {
    /// How many other sites each visit is molded with.
    pub(crate) decoys: usize,
    pub(crate) pairing: Pairing,
    pub(crate) recording: Recording,
}

/// Which sites serve as each other's decoys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pairing {
    /// Those of like size, which costs least.
    Similar,
    Random,
}

/// Which visit to a decoy site gives the bursts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recording {
    /// The one nearest in number, so that two visits get the very same bursts. The papers' figures
    /// assume that, though no client could arrange it.
    Twin,
    /// Any of the defense's own, as a client would have them.
    Earlier,
}

/// Sites in groups. Decoys must be mutual and lasting, or the pair would name the real site.
pub(crate) struct Groups {
    groups: Vec<Vec<Member>>,
    group_of: BTreeMap<Site, usize>,
    recording: Recording,
}

struct Member {
    site: Site,
    /// Half-duplex, with their visits' numbers, and in order of size.
    recordings: Vec<(u64, Trace)>,
}

impl WalkieTalkie {
    /// Groups the sites of `visits`. Those left over join the last group.
    pub(crate) fn group(self, visits: &[&Visit], rng: &mut StdRng) -> Groups {
        let mut by_site = BTreeMap::<_, Vec<_>>::new();
        for (site, visit) in visits.iter().filter_map(|visit| Some((visit.site.as_ref()?, visit))) {
            by_site.entry(site).or_default().push((visit.number, half_duplex(&visit.trace)));
        }
        let member = |(site, mut recordings): (&Site, Vec<(u64, Trace)>)| {
            recordings.sort_by_key(|(_, trace)| trace.len());
            Member { site: site.clone(), recordings }
        };
        let mut members: Vec<_> = by_site.into_iter().map(member).collect();
        let median_size = |member: &Member| member.recordings[member.recordings.len() / 2].1.len();
        match self.pairing {
            Pairing::Similar => members.sort_by_key(median_size),
            Pairing::Random => members.shuffle(rng),
        }
        let count = (members.len() / (self.decoys + 1)).max(1);
        let mut groups: Vec<_> = (0..count).map(|_| Vec::new()).collect();
        let mut group_of = BTreeMap::new();
        for (place, member) in members.into_iter().enumerate() {
            let group = (place / (self.decoys + 1)).min(count - 1);
            group_of.insert(member.site.clone(), group);
            groups[group].push(member);
        }
        Groups { groups, group_of, recording: self.recording }
    }
}

impl Groups {
    /// `visit` is half-duplex. A site without a group takes a random one's sites for decoys.
    pub(crate) fn defend(&self, visit: &Visit, rng: &mut StdRng) -> Defended {
        let site = visit.site.as_ref();
        let own = site.and_then(|site| self.group_of.get(site)).map(|&group| &self.groups[group]);
        let members = own.or_else(|| self.groups.choose(rng)).into_iter().flatten();
        let others = members.filter(|member| Some(&member.site) != site);
        let decoys = others.filter_map(|Member { recordings, .. }| match self.recording {
            Recording::Twin => {
                recordings.iter().min_by_key(|(number, _)| number.abs_diff(visit.number))
            }
            Recording::Earlier => recordings.choose(rng),
        });
        mold(&visit.trace, &decoys.map(|(_, trace)| trace).collect::<Vec<_>>())
    }
}

/// A burst's dummies follow its last cell at once. Bursts past the visit's own keep the timing of
/// the decoy that has them.
fn mold(trace: &Trace, decoys: &[&Trace]) -> Defended {
    let (real, decoys) = (cut(trace), decoys.iter().map(|decoy| cut(decoy)).collect::<Vec<_>>());
    let longest = decoys.iter().max_by_key(|bursts| bursts.len()).map_or(&[][..], |bursts| bursts);
    let parted = longest.iter().take(real.len()).rev().find_map(|burst| burst.last());
    let parted = parted.map_or(Micros::ZERO, |cell| cell.time());
    let fake = |cell: &Cell| {
        (Cell::new(trace.duration() + cell.time().since(parted), cell.direction()), false)
    };
    let mut wire: Vec<(Cell, bool)> = Vec::new();
    for position in 0..real.len().max(longest.len()) {
        let start = wire.len();
        match real.get(position) {
            Some(burst) => wire.extend(burst.iter().map(|&cell| (cell, true))),
            None => wire.extend(longest.get(position).into_iter().copied().flatten().map(fake)),
        }
        let sizes = decoys.iter().filter_map(|bursts| Some(bursts.get(position)?.len()));
        let now = wire.last().map_or(Micros::ZERO, |(cell, _)| cell.time());
        let dummy = (Cell::new(now, Direction::of_burst(position)), false);
        wire.resize(wire.len().max(start + sizes.max().unwrap_or(0)), dummy);
    }
    Defended::of(trace, wire)
}

/// The cells of each burst.
fn cut(trace: &Trace) -> Vec<&[Cell]> {
    let mut rest = &trace[..];
    trace.bursts().iter().map(|&size| rest.split_off(..size as usize).unwrap_or_default()).collect()
}
