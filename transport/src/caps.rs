//! A bridge's caps, across its links: whom it admits, and how fast each may go.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};

use mockingbird_client::link::SLOT_COST;
use mockingbird_client::{Pace, Refusal};

use crate::{BridgeStatus, Traffic};

/// The most links that a bridge carries.
pub(crate) const MOST_LINKS: usize = 1024;
/// No link is capped below this many bytes a second. It is more than any murmur takes, so a link
/// that goes faster counts as busy.
const LEAST_RATE: u64 = 21 * SLOT_COST as u64;

/// What an operator allows. All of it counts dummies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Links from one IPv4 address, or one IPv6 network of 64 bits.
    pub links_per_address: usize,
    /// Bytes a second for one link, each way.
    pub link_rate: u64,
    /// Bytes a second for all links, each way.
    pub total_rate: u64,
    /// Bytes in a calendar month, both ways together.
    pub monthly_quota: u64,
}

/// Stands for an admitted link.
#[derive(Debug)]
pub(crate) struct Admission(u64);

#[derive(Debug)]
pub(crate) struct Caps {
    limits: Limits,
    /// Each link's network, and its bytes in this second.
    links: HashMap<u64, (IpAddr, u64)>,
    admitted: u64,
    /// The bytes of this second and of the last, with those of links that have closed.
    seconds: [u64; 2],
    /// In bytes a second.
    share: u64,
    pub(crate) status: BridgeStatus,
}

impl Limits {
    /// The lowest that a rate may be, which is 100 kbit/s.
    pub const LEAST_RATE: u64 = LEAST_RATE;
    /// 16 links from an address, 20 Mbit/s for a link, 100 Mbit/s for all, and 500 GB a month.
    pub const DEFAULT: Self = Self {
        links_per_address: 16,
        link_rate: 20_000_000 / 8,
        total_rate: 100_000_000 / 8,
        monthly_quota: 500_000_000_000,
    };
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Caps {
    pub(crate) fn new(limits: Limits, quota_used: u64) -> Self {
        let status = BridgeStatus { quota_used, quota: limits.monthly_quota, ..Default::default() };
        let share = limits.total_rate;
        Self { limits, links: HashMap::new(), admitted: 0, seconds: [0; 2], share, status }
    }

    pub(crate) fn admit(&mut self, address: IpAddr) -> Result<Admission, Refusal> {
        let (network, count) = (network_of(address), self.links.len());
        let neighbors = self.links.values().filter(|link| link.0 == network).count();
        // Links that keep to their caps cannot pass the total each way. Ones that close and open
        // again could, since each starts with some slots in hand.
        let is_full = count >= MOST_LINKS
            || (count as u64 + 1) * LEAST_RATE > self.limits.total_rate
            || self.seconds.iter().any(|&bytes| bytes / 2 > self.limits.total_rate);
        let (is_spent, refused) = (self.quota_is_spent(), &mut self.status.refused);
        let (refusal, counter) = if is_spent {
            (Refusal::Quota, &mut refused.quota)
        } else if neighbors >= self.limits.links_per_address {
            (Refusal::Address, &mut refused.address)
        } else if is_full {
            (Refusal::Full, &mut refused.full)
        } else {
            self.admitted += 1;
            self.links.insert(self.admitted, (network, 0));
            self.status.links = self.links.len();
            return Ok(Admission(self.admitted));
        };
        *counter += 1;
        Err(refusal)
    }

    pub(crate) fn release(&mut self, link: &Admission) {
        self.links.remove(&link.0);
        self.status.links = self.links.len();
    }

    pub(crate) fn count(&mut self, link: &Admission, more: Traffic) {
        self.links.entry(link.0).and_modify(|link| link.1 += more.wire_bytes);
        self.seconds[0] += more.wire_bytes;
        self.status.traffic += more;
        self.status.quota_used = self.status.quota_used.saturating_add(more.wire_bytes);
    }

    pub(crate) fn quota_is_spent(&self) -> bool {
        self.status.quota_used >= self.limits.monthly_quota
    }

    /// The slots a second that each link may have.
    pub(crate) fn cap(&self) -> u16 {
        let rate = self.share.min(self.limits.link_rate).max(LEAST_RATE);
        (rate / SLOT_COST as u64).min(Pace::FASTEST.into()) as u16
    }

    /// Call it each second. The busy links share equally what the others leave.
    pub(crate) fn end_second(&mut self) {
        let (mut busy, mut left) = (0, self.limits.total_rate);
        for (_, bytes) in self.links.values_mut() {
            match std::mem::take(bytes) {
                quiet @ ..LEAST_RATE => left = left.saturating_sub(quiet),
                _ => busy += 1,
            }
        }
        (self.share, self.seconds) = (left / busy.max(1), [0, self.seconds[0]]);
    }
}

/// One customer gets a whole IPv6 network.
pub(crate) fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COST: u64 = SLOT_COST as u64;
    const LIMITS: Limits = Limits {
        links_per_address: 2,
        link_rate: 600 * COST,
        total_rate: 1_000 * COST,
        monthly_quota: 10_000 * COST,
    };

    fn slots(count: u64) -> Traffic {
        Traffic { real_bytes: 0, wire_bytes: count * COST }
    }

    fn admit(caps: &mut Caps, host: u8) -> Result<Admission, Refusal> {
        caps.admit([192, 0, 2, host].into())
    }

    #[test]
    fn an_address_counts_once_however_it_is_written() {
        for addresses in [
            ["192.0.2.1", "::ffff:192.0.2.1", "192.0.2.1", "192.0.2.2"],
            ["2001:db8::1", "2001:db8::2", "2001:db8::f:0:0:3", "2001:db8:0:1::1"],
        ] {
            let mut caps = Caps::new(LIMITS, 0);
            let [first, _, third, other] = addresses.map(|text| caps.admit(text.parse().unwrap()));
            assert!(third.is_err_and(|refusal| refusal == Refusal::Address) && other.is_ok());
            caps.release(&first.unwrap());
            assert!(caps.admit(addresses[2].parse().unwrap()).is_ok());
        }
    }

    #[test]
    fn busy_links_share_what_quiet_ones_leave() {
        let mut caps = Caps::new(LIMITS, 0);
        let links = [1, 2, 3].map(|host| admit(&mut caps, host).unwrap());
        for (used, cap) in [([500, 10, 10], 600), ([500, 100, 10], 495), ([99, 99, 99], 333)] {
            links.iter().zip(used).for_each(|(link, count)| caps.count(link, slots(count)));
            caps.end_second();
            assert_eq!(caps.cap(), cap);
        }
    }

    #[test]
    fn a_bridge_is_full_when_a_link_would_starve_or_its_rate_is_overrun() {
        let mut caps = Caps::new(LIMITS, 0);
        assert_eq!((0..100).filter(|&host| admit(&mut caps, host).is_ok()).count(), 1_000 / 21);
        assert_eq!(caps.status.refused.full, 53);

        let mut caps = Caps::new(LIMITS, 0);
        let link = admit(&mut caps, 1).unwrap();
        caps.count(&link, slots(2_001));
        caps.release(&link);
        for _ in 0..2 {
            assert_eq!(admit(&mut caps, 1).err(), Some(Refusal::Full));
            caps.end_second();
        }
        assert!(admit(&mut caps, 1).is_ok());
    }
}
