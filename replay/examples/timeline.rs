//! Draws docs/timeline.svg on standard output: a made-up heavy page, plain and molded.

use std::error::Error;
use std::io::{Write, stdout};

use mockingbird_molder::{Bursts, Choice, Decision, Schedule};
use mockingbird_replay::{Hints, Model, Page};
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Cell, Micros, Pace, Trace};

const SECONDS: usize = 60;
const BARS_A_SECOND: usize = 2;
const BAR_WIDTH: usize = 7;
const LEFT: f64 = 70.0;
const WIDTH: f64 = 940.0;
const REAL: &str = "#0b5394";
const DUMMY: &str = "#b4bcc6";

fn main() -> Result<(), Box<dyn Error>> {
    let page = made_up_page();
    let pace = Pace::plain(160.0, Micros::from_secs(9), [0.3, 1.25]);
    let schedule = Schedule::new(Some(pace), || Bursts(vec![2, 9]), 0);
    let mut wire = Vec::new();
    let record = |cell, is_real| wire.push((cell, is_real));
    let replayed = Page::new(&page).replay(schedule, Model::Causal, Hints::None, record)?;

    let ticks =
        (0..SECONDS).step_by(5).map(|s| label(x(s as f64), 385, "middle", format!("{s} s")));
    let parts = [
        label(12.0, 22, "start", "Plain tor: the page's own pattern".into()),
        bars(page.iter().copied(), 140, REAL),
        label(12.0, 178, "start", "Molded: an observer sees only the outline".into()),
        states(&replayed.decisions),
        bars(wire.iter().map(|&(cell, _)| cell), 365, DUMMY),
        bars(wire.iter().filter(|(_, is_real)| *is_real).map(|&(cell, _)| cell), 365, REAL),
        ticks.collect(),
        label(WIDTH - 12.0, 22, "end", "Blue: real cells. Grey: dummies. Height: √cells".into()),
    ];
    let svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} 400' font-family='sans-serif' \
         font-size='15'>\n<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
        parts.concat()
    );
    Ok(stdout().write_all(svg.as_bytes())?)
}

/// Rounds of requests and their answers, and then a beacon.
fn made_up_page() -> Trace {
    let rounds = [(0.0, 1, 1), (0.4, 3, 9), (0.8, 6, 1_300), (1.7, 12, 900)];
    let later = [(3.0, 10, 300), (4.2, 8, 120), (5.5, 4, 60), (14.0, 2, 1)];
    let at = |seconds, direction| Cell::new(Micros::from_secs_f64(seconds), direction);
    let round = |(start, requests, answers): (f64, u32, u32)| {
        let answers = (0..answers).map(move |n| at(start + 0.31 + f64::from(n) / 2e3, Incoming));
        (0..requests).map(move |_| at(start, Outgoing)).chain(answers)
    };
    Trace::new(rounds.into_iter().chain(later).flat_map(round).collect())
}

fn x(seconds: f64) -> f64 {
    LEFT + seconds * (BARS_A_SECOND * BAR_WIDTH) as f64
}

fn label(x: f64, y: u32, anchor: &str, words: String) -> String {
    format!("<text x='{x:.0}' y='{y}' text-anchor='{anchor}'>{words}</text>\n")
}

fn bars(cells: impl Iterator<Item = Cell>, floor: u32, colour: &str) -> String {
    let mut counts = [0_u32; SECONDS * BARS_A_SECOND];
    for cell in cells {
        let bar = (cell.time().as_secs_f64() * BARS_A_SECOND as f64) as usize;
        counts.get_mut(bar).into_iter().for_each(|count| *count += 1);
    }
    let tops = counts.map(|count| {
        format!("V{:.0}h{BAR_WIDTH}", f64::from(floor) - 3.4 * f64::from(count).sqrt())
    });
    format!(
        "<path fill='{colour}' d='M{LEFT} {floor}{}V{floor}z'/>\n\
         <path stroke='#444' d='M12 {floor}H{}'/>\n",
        tops.concat(),
        WIDTH - 12.0
    )
}

/// A line at each change of state, and the state's name.
fn states(decisions: &[Decision]) -> String {
    let name = |choice| match choice {
        Choice::Murmur { .. } => "murmur",
        Choice::Surge => "surge",
        Choice::Probe { .. } | Choice::Stream { .. } => "stream",
        _ => "stopped",
    };
    let mut changes = vec![(8.0, "stopped")];
    changes.extend(
        decisions.iter().map(|one| (x(one.at.since_origin().as_secs_f64()), name(one.choice))),
    );
    changes.dedup_by_key(|&mut (_, name)| name);
    let draw = |(index, (x, name)): (usize, (f64, &str))| {
        // Short states would have their names overlap on one line.
        let y = 205 + 20 * ((index as u32 + 2) % 3);
        let line =
            format!("<path stroke='#444' stroke-dasharray='3' d='M{x:.0} {}V365'/>\n", y - 12);
        label(x + 4.0, y, "start", name.into()) + if index > 0 { &line } else { "" }
    };
    changes.into_iter().enumerate().map(draw).collect()
}
