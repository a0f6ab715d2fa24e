//! How a link moves through its four states, under a pace with round numbers.

#![cfg(test)]

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use mockingbird_molder::Direction::{Incoming, Outgoing};
use mockingbird_molder::{
    BridgeMolder, Bursts, Choice, ClientMolder, Direction, Frame, Micros, Moment, Murmur, Order,
    OrderError, Pace, Run, Schedule, State, Stream, Surge,
};

const MURMUR: Choice = Choice::Murmur { thinning: 0 };

fn seconds(seconds: f64) -> Micros {
    Micros::from_secs_f64(seconds)
}

fn second(second: f64) -> Moment {
    Moment::at(seconds(second))
}

/// A surge has 100 slots a second out and 300 in, with stop points after 4, 6, 10, 14 s and so on.
fn pace() -> Pace {
    Pace {
        tick: seconds(0.5),
        murmur: Murmur {
            beat: seconds(0.1),
            stretch: 20,
            trigger: 5,
            retrigger: 20,
            opening: 8,
            grid: 10,
        },
        surge: Surge {
            rates: vec![400],
            outgoing: 64,
            stretches: vec![8, 4, 8],
            quiet_ticks: 2,
            quiet_cells: 8,
        },
        stream: Stream {
            probe: 0,
            busy_percent: 90,
            early_check: 4,
            late_check: 12,
            leap: 4,
            stretch: 2,
            tail: 6,
            settle: 60,
        },
    }
}

/// Both ends with no delay between them.
struct Link {
    client: ClientMolder<()>,
    bridge: BridgeMolder<()>,
    now: Moment,
    wire: Vec<(Moment, Direction)>,
    decisions: Vec<(f64, Choice)>,
    walks: Arc<AtomicU32>,
    /// Like tor, each end keeps its queue short, and holds the rest back.
    unqueued: [u32; 2],
    last_delivery: Moment,
}

impl Link {
    fn new(pace: Pace) -> Self {
        let walks = Arc::new(AtomicU32::new(0));
        let made = walks.clone();
        let walk = move || Bursts(vec![1, 2 + made.fetch_add(1, Ordering::Relaxed) % 2, 1, 3]);
        let now = Moment::ZERO;
        Self {
            client: ClientMolder::new(Schedule::new(Some(pace), walk, 7), now).unwrap(),
            bridge: BridgeMolder::default(),
            now,
            wire: Vec::new(),
            decisions: Vec::new(),
            walks,
            unqueued: [0; 2],
            last_delivery: now,
        }
    }

    /// In a thin murmur, with its record cleared and its clock at 10 s.
    fn murmuring(pace: Pace) -> Self {
        let mut link = Self::new(pace);
        link.send(Outgoing, 0).until(7.0).send(Outgoing, 1).until(10.0);
        link.decisions.clear();
        link
    }

    fn send(&mut self, direction: Direction, cells: u32) -> &mut Self {
        self.unqueued[direction as usize] += cells;
        self
    }

    /// Sends `rate` cells a second until `end`, in a burst every `period`.
    fn trickle(&mut self, direction: Direction, rate: u32, period: f64, end: f64) -> &mut Self {
        while self.now < second(end) {
            let next = self.now.since_origin().as_secs_f64() + period;
            self.send(direction, (f64::from(rate) * period) as u32).until(next);
        }
        self
    }

    fn until(&mut self, end: f64) -> &mut Self {
        loop {
            let has_room = |room| room + 200 > mockingbird_molder::QUEUE_LIMIT as usize;
            while self.unqueued[0] > 0 && has_room(self.client.room()) {
                self.client.push(self.now, ()).unwrap();
                self.unqueued[0] -= 1;
            }
            while self.unqueued[1] > 0 && has_room(self.bridge.room()) {
                self.bridge.push(self.now, ()).unwrap();
                self.unqueued[1] -= 1;
            }
            let due = self.client.next_poll().min(self.bridge.next_poll());
            self.now = due.clamp(self.now, second(end));
            if due >= second(end) {
                assert!(self.client.poll(self.now - Micros(1)).is_none());
                return self;
            }
            let (direction, cell) = if let Some(frame) = self.bridge.poll(self.now) {
                (Incoming, self.client.receive(self.now, frame))
            } else if let Some(frame) = self.client.poll(self.now) {
                (Outgoing, self.bridge.receive(self.now, frame).unwrap())
            } else {
                continue;
            };
            self.wire.push((self.now, direction));
            self.last_delivery = cell.map_or(self.last_delivery, |()| self.now);
            let decision = self.client.take_decision();
            self.decisions
                .extend(decision.map(|one| (one.at.since_origin().as_secs_f64(), one.choice)));
            assert!(self.wire.len() < 2_000_000);
        }
    }

    /// The decisions, with their times counted from the first, to a tenth of a second.
    fn story(&self) -> Vec<(f64, Choice)> {
        let since_first = |at: f64| (10.0 * (at - self.decisions[0].0)).round() / 10.0;
        self.decisions.iter().map(|&(at, choice)| (since_first(at), choice)).collect()
    }

    /// Slots a second each way.
    fn rates(&self, from: f64, to: f64) -> [u32; 2] {
        let within = self.wire.iter().filter(|(at, _)| (second(from)..second(to)).contains(at));
        [Outgoing, Incoming].map(|way| {
            (within.clone().filter(|frame| frame.1 == way).count() as f64 / (to - from)).round()
                as u32
        })
    }
}

fn stream(outgoing: i8, incoming: i8) -> Choice {
    Choice::Stream { rungs: [outgoing, incoming] }
}

#[test]
fn a_murmur_thins_twice_and_stops_after_a_stretch_of_silence() {
    let thin = |thinning| Choice::Murmur { thinning };
    let mut link = Link::new(pace());
    assert_eq!(link.until(1.0).client.state(), State::Murmur);
    assert_eq!(
        link.until(100.0).story(),
        [(0.0, MURMUR), (2.0, thin(1)), (6.0, thin(2)), (14.0, Choice::Stop)]
    );
    assert_eq!(
        [link.rates(0.0, 2.0), link.rates(2.0, 6.0), link.rates(15.0, 99.0)],
        [[10, 10], [5, 5], [0, 0]]
    );

    for direction in [Outgoing, Incoming] {
        let mut link = Link::new(pace());
        link.trickle(direction, 1, 2.0, 20.0).until(100.0);
        assert_eq!(link.story()[1..], [(2.0, thin(1)), (6.0, thin(2)), (30.0, Choice::Stop)]);
    }
    let mut link = Link::murmuring(pace());
    assert_eq!(link.send(Outgoing, 4).until(13.0).story(), []);
}

#[test]
fn a_surge_lasts_its_least_length_and_ends_at_the_first_quiet_stop_point() {
    for (busy_until, length) in [(10.0, 4.0), (14.0, 6.0), (16.0, 10.0), (21.0, 14.0), (25.0, 18.0)]
    {
        let mut link = Link::murmuring(pace());
        link.send(Outgoing, 5).trickle(Incoming, 20, 0.1, busy_until).until(busy_until + 5.0);
        assert_eq!(link.story()[..2], [(0.0, Choice::Surge), (length, MURMUR)], "{busy_until}");
        // Each tick starts with one more frame from the client.
        assert_eq!(link.rates(11.0, 14.0), [102, 300]);
    }
}

#[test]
fn a_surge_follows_its_contour() {
    let mut pace = pace();
    pace.surge.rates = vec![40, 40, 80, 80, 400];
    let mut link = Link::new(pace);
    link.client.begin_visit(link.now);
    link.until(5.0);
    assert_eq!(
        [0.0, 1.0, 2.0].map(|from| link.rates(from + 0.02, from + 1.02).iter().sum::<u32>()),
        [42, 82, 402]
    );
}

#[test]
fn each_surge_follows_a_fresh_walk_that_was_made_ahead() {
    let mut link = Link::new(pace());
    let mut orders = Vec::new();
    for (number, start) in [(1, 0.0), (2, 5.0)] {
        link.until(start + 0.1);
        assert_eq!(link.walks.load(Ordering::Relaxed), number);
        link.client.begin_visit(link.now);
        link.until(start + 0.5);
        let first = link.wire.iter().filter(|frame| frame.0 >= second(start + 0.12)).take(16);
        orders.push(
            first.map(|frame| if frame.1 == Outgoing { '+' } else { '-' }).collect::<String>(),
        );
    }
    // The first walk has too few incoming slots for the pace, so some are added once the
    // outgoing ones are a slot ahead of their share.
    assert_eq!(orders, ["+--+---+---+---+", "+---+---+---+---"].map(String::from));
}

#[test]
fn a_restart_surges_on_the_grid_once_a_few_cells_have_crossed() {
    for (rate, expected) in [(9, Some(1.0)), (5, Some(2.0)), (2, None)] {
        let mut link = Link::new(pace());
        link.until(20.0).decisions.clear();
        link.trickle(Outgoing, rate, 1.0 / f64::from(rate) + 1e-6, 22.0).until(23.0);
        let surge = link.story().into_iter().find(|decision| decision.1 == Choice::Surge);
        assert_eq!(surge.map(|(at, _)| at), expected, "{rate}");
    }
}

#[test]
fn the_rest_of_a_page_takes_more_cells_to_start_a_second_surge() {
    for (cells, again) in [(19, false), (60, true)] {
        let mut link = Link::murmuring(pace());
        link.send(Outgoing, 5).until(14.05).send(Outgoing, cells).until(15.9);
        assert_eq!(link.story().get(2), again.then_some(&(5.0, Choice::Surge)));
    }
}

#[test]
fn a_probe_carries_a_late_image_and_gives_a_page_its_surge() {
    let mut pace = pace();
    pace.stream.probe = 4;
    for (cells, next) in [(60, MURMUR), (600, Choice::Surge)] {
        let mut link = Link::murmuring(pace.clone());
        link.send(Outgoing, 5).send(Incoming, cells).until(12.5);
        let probes = [true, false].map(|is_slow| Choice::Probe { is_slow });
        assert_eq!(link.story(), [(0.0, probes[0]), (0.5, probes[1]), (2.0, next)]);
        assert_eq!(link.rates(11.0, 12.0), [72, 106]);
    }
}

#[test]
fn a_beacon_that_is_large_enough_for_a_probe_gets_only_a_slow_one() {
    let mut pace = pace();
    pace.stream.probe = 4;
    let mut link = Link::murmuring(pace);
    link.send(Outgoing, 6).send(Incoming, 3).until(12.5);
    let thinner = Choice::Murmur { thinning: 1 };
    assert_eq!(link.story(), [(0.0, Choice::Probe { is_slow: true }), (2.0, thinner)]);
    assert_eq!(link.rates(10.5, 11.5), [32, 30]);
}

#[test]
fn a_heavy_page_leaps_once_though_the_queue_is_short_and_the_next_page_is_no_slower() {
    let mut link = Link::murmuring(pace());
    link.send(Outgoing, 5).send(Incoming, 1_350).until(25.0);
    let story = link.story();
    assert_eq!(
        story[..4],
        [(0.0, Choice::Surge), (3.0, stream(4, 4)), (4.0, stream(0, 0)), (10.0, MURMUR)]
    );
    assert_eq!(link.rates(13.1, 13.6)[1], 1_200);
    let first = link.last_delivery.since(second(10.0));
    link.send(Outgoing, 5).send(Incoming, 1_350).until(40.0);
    assert!(link.last_delivery.since(second(25.0)) <= first + seconds(0.2));
}

#[test]
fn a_page_that_turns_heavy_late_leaps_at_a_stop_point() {
    let mut link = Link::murmuring(pace());
    link.send(Outgoing, 5).until(13.0).send(Incoming, 2_500).until(22.0);
    assert_eq!(link.story()[..2], [(0.0, Choice::Surge), (10.0, stream(4, 4))]);
}

#[test]
fn a_download_or_an_upload_climbs_to_the_top_in_its_own_direction() {
    for (direction, least) in [(Incoming, 9_000), (Outgoing, 9_000)] {
        let mut link = Link::murmuring(pace());
        link.send(Outgoing, 5).send(direction, 600_000).until(50.0);
        assert_eq!(link.client.state(), State::Stream);
        let rates = link.rates(46.0, 50.0);
        assert!(rates[direction as usize] > least && rates[0] + rates[1] < 10_100, "{rates:?}");
    }
}

#[test]
fn a_video_settles_at_a_rate_that_fits_it_and_a_page_ends_that() {
    let mut link = Link::murmuring(pace());
    link.trickle(Incoming, 40, 1.0, 80.0);
    assert_eq!(link.decisions.last().unwrap().1, stream(-10, -5));
    assert_eq!(link.rates(70.0, 80.0), [6, 54]);
    link.send(Incoming, 1_000).until(81.0);
    assert_eq!(link.client.state(), State::Surge);
    assert_eq!(link.until(140.0).client.state(), State::Stopped);
}

#[test]
fn a_page_ends_a_stream_that_is_too_fast_for_a_queue_to_show_it() {
    let mut pace = pace();
    pace.surge.rates = vec![2_000];
    let mut link = Link::murmuring(pace);
    link.trickle(Incoming, 400, 0.25, 60.0).decisions.clear();
    link.send(Incoming, 9_000).until(68.0);
    assert!(link.decisions.iter().any(|decision| decision.1 == Choice::Surge));
}

#[test]
fn what_outruns_a_surge_after_its_leap_stays_fast_without_full_slots() {
    let mut link = Link::murmuring(pace());
    link.send(Outgoing, 5).trickle(Incoming, 700, 0.1, 20.0).trickle(Incoming, 700, 0.1, 40.0);
    assert!(link.story().iter().all(|decision| decision.1 != stream(0, 0)), "{:?}", link.story());
    assert_eq!((link.unqueued, link.rates(36.0, 40.0)[1]), ([0, 0], 1_200));
}

#[test]
fn a_visit_that_begins_gets_a_fresh_surge_unless_a_stream_is_faster() {
    for (cells, fresh) in [(100, true), (90_000, false)] {
        let mut link = Link::murmuring(pace());
        link.send(Outgoing, 5).send(Incoming, cells).until(13.6).decisions.clear();
        link.client.begin_visit(link.now);
        assert_eq!(link.until(14.2).story() == [(0.0, Choice::Surge)], fresh, "{cells}");
    }
}

#[test]
fn a_visit_that_never_ends_is_forgotten_when_the_link_stops() {
    let mut link = Link::new(pace());
    link.client.begin_visit(link.now);
    link.until(40.0).decisions.clear();
    let visit = link.client.begin_visit(link.now);
    link.until(40.5).trickle(Incoming, 50, 0.1, 43.9).client.end_visit(visit);
    assert_eq!(link.until(45.0).story(), [(0.0, Choice::Surge), (4.0, MURMUR)]);
}

#[test]
fn a_cell_at_the_bridge_wakes_a_stopped_link_and_a_dropped_one_does_not() {
    let mut link = Link::new(pace());
    link.until(20.03).decisions.clear();
    link.bridge.push(link.now, ()).and(link.client.push(link.now, ())).unwrap();
    link.bridge.clear();
    link.client.clear();
    assert_eq!(link.until(30.03).rates(20.0, 21.0), [0, 0]);
    link.send(Incoming, 1).until(31.0);
    assert_eq!(link.decisions, [(30.1, Choice::Wake), (30.2, MURMUR)]);
}

#[test]
fn a_leg_is_ordered_a_round_trip_ahead() {
    let mut link = Link::new(pace());
    link.client.set_round_trip(seconds(0.3));
    link.client.begin_visit(link.now);
    link.until(0.45);
    let first_slot =
        |way| link.wire.iter().find(|frame| frame.0 > Moment::ZERO && frame.1 == way).unwrap().0;
    assert_eq!(first_slot(Outgoing).since(first_slot(Incoming)), seconds(0.2975));
}

#[test]
fn the_bridge_caps_what_a_client_can_order() {
    let order = |bridge: &mut BridgeMolder<()>, header| {
        bridge.receive(Moment::ZERO, Frame { header, cell: None })
    };
    let run = Run { offset: 0, gap: 100, incoming: u64::MAX };
    for (header, outcome) in [
        (Order::Begin(Run { gap: 99, ..run }), Err(OrderError::Rate)),
        (Order::Begin(Run { gap: 1_000_001, ..run }), Err(OrderError::Rate)),
        (Order::Begin(Run { offset: 120_000_000, ..run }), Ok(None)),
        (Order::Begin(Run { offset: 120_000_001, ..run }), Err(OrderError::Length)),
        (Order::Stop { grid: Micros::ZERO }, Err(OrderError::Rate)),
    ] {
        assert_eq!(order(&mut BridgeMolder::default(), header), outcome);
    }
    // Runs that overlap are laid end to end, and cannot pile up behind a slow one.
    for (first, until) in [(run, 0.999_999), (Run { gap: 1_000_000, ..run }, 62.999_999)] {
        let mut bridge = BridgeMolder::default();
        order(&mut bridge, Order::Begin(first)).unwrap();
        let taken =
            (0..100_000).take_while(|_| order(&mut bridge, Order::Begin(run)).is_ok()).count();
        let sent = std::iter::from_fn(|| bridge.poll(second(until))).count();
        assert!(taken <= 18_751 && sent <= 10_000, "{taken} runs, {sent} frames");
    }
    let mut bridge = BridgeMolder::default();
    let lone = Order::Begin(Run { incoming: 1, ..run });
    assert_eq!((0..100_000).take_while(|_| order(&mut bridge, lone).is_ok()).count(), 18_751);
}

#[test]
fn traffic_that_keeps_starting_surges_settles_too() {
    let mut link = Link::murmuring(pace());
    link.trickle(Incoming, 40, 4.9, 30.0);
    let choices: Vec<_> = link.decisions.iter().map(|decision| decision.1).take(6).collect();
    assert_eq!(choices[..5], [Choice::Surge, MURMUR, Choice::Surge, MURMUR, Choice::Surge]);
    assert!(matches!(choices[5], Choice::Stream { rungs: [_, ..0] }), "{choices:?}");
}

#[test]
fn an_ended_visit_stops_without_waiting_for_quiet_and_a_late_end_cannot_end_another() {
    for (ends_own, length) in [(true, 4.0), (false, 6.0)] {
        let mut link = Link::murmuring(pace());
        let earlier = link.client.begin_visit(link.now);
        link.client.end_visit(earlier);
        assert_eq!(link.until(11.0).story(), []);
        let visit = link.client.begin_visit(link.now);
        link.trickle(Incoming, 50, 0.1, 14.9);
        link.client.end_visit(if ends_own { visit } else { earlier });
        assert_eq!(link.until(18.0).story()[..2], [(0.0, Choice::Surge), (length, MURMUR)]);
    }
}

#[test]
fn a_ceiling_caps_each_direction_and_keeps_a_busy_link_from_climbing() {
    let mut link = Link::murmuring(pace());
    link.client.set_ceiling([10, 200]);
    link.send(Outgoing, 5).send(Incoming, 5_000).until(25.0);
    assert_eq!((link.story(), link.rates(15.0, 25.0)), (vec![(0.0, Choice::Surge)], [12, 200]));
}

#[test]
fn a_newer_schedule_takes_over_between_pages_and_wakes_nothing() {
    let faster = || {
        let mut pace = pace();
        pace.surge.rates = vec![800];
        Schedule::new(Some(pace), Bursts::default, 8)
    };
    let mut link = Link::murmuring(pace());
    link.send(Outgoing, 5).until(11.0).client.renew(faster()).unwrap();
    assert_eq!((link.until(13.0).rates(12.0, 13.0)[1], link.client.seed()), (300, 7));
    link.until(20.0).send(Outgoing, 9).until(23.0);
    assert_eq!((link.rates(22.0, 23.0)[1], link.client.seed()), (600, 8));
    link.until(60.0).client.renew(faster()).unwrap();
    assert_eq!(link.client.next_poll(), Moment::NEVER);
}

#[test]
fn a_suspended_client_drops_the_slots_that_it_missed() {
    for (pause, least, most) in [(1.0, 40, 60), (30.0, 1, 1)] {
        let mut link = Link::murmuring(pace());
        link.send(Outgoing, 5).until(10.55);
        let late = link.now + seconds(pause);
        let sent = std::iter::from_fn(|| link.client.poll(late)).count();
        assert!((least..=most).contains(&sent), "{sent}");
    }
}

#[test]
fn each_bound_on_a_pace_is_enforced() {
    assert_eq!(pace().check(), Ok(()));
    let breaks: [fn(&mut Pace); 25] = [
        |pace| pace.tick = seconds(1.1),
        |pace| pace.murmur.beat = seconds(0.09),
        |pace| pace.murmur.stretch = 7,
        |pace| pace.murmur.trigger = 3,
        |pace| pace.murmur.retrigger = 33,
        |pace| pace.murmur.opening = 3,
        |pace| pace.murmur.grid = 0,
        |pace| pace.murmur.grid = 41,
        |pace| pace.surge.rates.clear(),
        |pace| pace.surge.rates.push(5_001),
        |pace| pace.surge.outgoing = 15,
        |pace| pace.surge.quiet_ticks = 0,
        |pace| pace.surge.quiet_cells = 3,
        |pace| pace.surge.stretches = vec![8, 121],
        |pace| pace.surge.stretches = vec![40, 3, 8],
        |pace| pace.surge.stretches = vec![8, 7],
        |pace| pace.surge.stretches = vec![8; 65],
        |pace| pace.stream.probe = 6,
        |pace| pace.stream.busy_percent = 49,
        |pace| pace.stream.leap = 0,
        |pace| pace.stream.early_check = 1,
        |pace| pace.stream.late_check = 33,
        |pace| pace.stream.stretch = 0,
        |pace| pace.stream.settle = 7,
        |pace| pace.stream.settle = 601,
    ];
    for (number, change) in breaks.into_iter().enumerate() {
        let mut pace = pace();
        change(&mut pace);
        assert!(
            ClientMolder::<()>::new(Schedule::new(Some(pace), Bursts::default, 0), Moment::ZERO)
                .is_err(),
            "{number}"
        );
    }
    for least in [0.0, 0.3, 5.0, 17.0, 61.0, 1e9] {
        assert_eq!(Pace::plain(least * 100.0, seconds(least), [0.3, 1.1]).check(), Ok(()));
    }
    let plain = Pace::plain(200.0, seconds(8.0), [0.5, 2.0]);
    assert_eq!(
        (plain.tick, plain.least_surge(), plain.surge.usual_rate()),
        (seconds(0.5), seconds(8.0), 200)
    );
    assert_eq!(plain.surge.stretches, [16, 8, 16, 32, 48]);
}
