//! The connections that have not yet shown the secret.
//!
//! A newcomer always gets a seat, and the oldest loses its own. So strangers who sit still lock
//! nobody out.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Mutex;

use mockingbird_plumbing::lock;
use tokio::sync::oneshot;

use crate::caps::{MOST_LINKS, network_of};

pub(crate) struct Lobby {
    seats_per_address: usize,
    /// The oldest first.
    seats: Mutex<VecDeque<(IpAddr, oneshot::Sender<()>)>>,
}

impl Lobby {
    pub(crate) fn new(seats_per_address: usize) -> Self {
        Self { seats_per_address, seats: Mutex::default() }
    }

    /// The seat is given up by dropping it, and resolves when it is taken away.
    pub(crate) fn seat(&self, address: IpAddr) -> oneshot::Receiver<()> {
        let (network, mut seats) = (network_of(address), lock(&self.seats));
        seats.retain(|(_, seat)| !seat.is_closed());
        let neighbors: Vec<_> = (0..seats.len()).filter(|&at| seats[at].0 == network).collect();
        match neighbors[..] {
            [oldest, ..] if neighbors.len() >= self.seats_per_address => drop(seats.remove(oldest)),
            _ if seats.len() >= MOST_LINKS => drop(seats.pop_front()),
            _ => {}
        }
        let (kept, seat) = oneshot::channel();
        seats.push_back((network, kept));
        seat
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn a_crowd_from_one_address_unseats_only_its_own_and_one_from_many_the_oldest() {
        let (lobby, host) = (Lobby::new(2), |number: u32| Ipv4Addr::from_bits(number).into());
        let is_seated = |seat: &mut oneshot::Receiver<()>| {
            seat.try_recv() == Err(oneshot::error::TryRecvError::Empty)
        };
        let mut client = lobby.seat(host(0));
        let mut crowd: Vec<_> = (0..2_000).map(|_| lobby.seat(host(1))).collect();
        assert!(is_seated(&mut client));
        crowd.retain_mut(is_seated);
        assert_eq!(crowd.len(), 2);

        let mut crowd: Vec<_> = (2..2_000).map(|number| lobby.seat(host(number))).collect();
        assert!(!is_seated(&mut client) && is_seated(crowd.last_mut().unwrap()));
        crowd.retain_mut(is_seated);
        assert_eq!(crowd.len(), MOST_LINKS);
    }
}
