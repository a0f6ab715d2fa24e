//! A report as one HTML page that needs no other file.

use maud::{DOCTYPE, Html, html};
use mockingbird_schema::Cell;

use super::report::{DefenseResult, Report};
use super::table::Table;

const STYLE: &str = include_str!("page.css");
/// A visit is drawn in this many slices of time.
const SLICES: usize = 120;

impl Report {
    /// The verdict and the tables, with plots of cost and protection and of a visit before and after.
    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "Mockingbird audit" }
                style { (Html::from_already_escaped_const(STYLE)) }
                h1 { "Mockingbird audit" }
                @for warning in &self.warnings { p.warning { (warning) } }
                p.verdict { (self.verdict()) }
                p { (self.method()) }
                h2 { "Each defense at a glance" }
                p { "Shorter is better. A cell is Tor's unit of about 500 bytes, and extra cells are the dummies that a defense adds." }
                (bars(&self.defenses))
                h2 { "A visit of median size, before and after" }
                p {
                    "Time runs to the right. Cells to the network point up, and cells from it down. "
                    b.real { "Real cells" } " are blue and " b.dummy { "dummies" }
                    " orange, but an observer cannot tell them apart."
                }
                (before_and_after([&self.defenses[0], self.leading()]))
                @for one in &self.tables() { (table(one)) }
            }
        };
        page.into_string()
    }
}

fn table(table: &Table) -> Html {
    html! {
        h2 { (table.title) }
        div.scrolls {
            table {
                tr { @for column in &table.columns { th { (column.title) } } }
                @for row in table.rows() { tr { @for cell in row { td { (cell) } } } }
            }
        }
        dl { @for (term, meaning) in table.terms() { div { dt { (term) } dd { (meaning) } } } }
    }
}

/// Each defense has a line of its own, so that none can hide another.
fn bars(defenses: &[DefenseResult]) -> Html {
    let figures = |one: &DefenseResult| {
        [one.site_named, one.cost.extra_cells.overall, one.cost.extra_time.overall]
    };
    let longest =
        [0, 1, 2].map(|at| defenses.iter().map(|one| figures(one)[at]).fold(1.0, f32::max));
    html! {
        table.bars {
            tr { th { "Defense" } th { "Site named" } th { "Extra cells" } th { "Extra time" } }
            @for defense in defenses {
                tr {
                    td title=(defense.description) { (defense.name) }
                    @for (share, longest) in figures(defense).into_iter().zip(longest) {
                        td {
                            (format!("{:.0}%", 100.0 * share))
                            div style=(format!("width:{:.1}%", 100.0 * share / longest)) {}
                        }
                    }
                }
            }
        }
    }
}

/// Both have the same scales. The text is outside the pictures, so that it stays legible on a phone.
fn before_and_after(defenses: [&DefenseResult; 2]) -> Html {
    let seconds = |&(cell, _): &(Cell, bool)| cell.time().as_secs_f64();
    let end = defenses.iter().flat_map(|one| one.example.last()).map(seconds).fold(1e-3, f64::max);
    // For each slice and direction: the real cells, and all.
    let counts = defenses.map(|defense| {
        let mut counts = [[[0_i32; 2]; 2]; SLICES];
        for frame @ &(cell, real) in &defense.example {
            let slice = ((seconds(frame) / end * SLICES as f64) as usize).min(SLICES - 1);
            let [reals, all] = &mut counts[slice][cell.direction() as usize];
            (*reals, *all) = (*reals + i32::from(real), *all + 1);
        }
        counts
    });
    let [up, down] =
        [0, 1].map(|side| counts.iter().flatten().map(|slice| slice[side][1]).fold(1, i32::max));
    let outline = |counts: &[[[i32; 2]; 2]], which: usize| -> String {
        let slice = |(at, [up, down]): (usize, &[[i32; 2]; 2])| {
            format!("M{at} {}h1V{}h-1z", -up[which], down[which])
        };
        counts.iter().enumerate().map(slice).collect()
    };
    html! {
        @for (defense, counts) in defenses.into_iter().zip(&counts) {
            figure {
                figcaption { b { (defense.name) } ": " (defense.example.len()) " cells" }
                svg viewBox=(format!("0 -{up} {SLICES} {}", up + down)) preserveAspectRatio="none"
                    role="img" aria-label=(defense.description) {
                    path.dummy d=(outline(counts, 1)) {}
                    path.real d=(outline(counts, 0)) {}
                    path.zero d=(format!("M0 0H{SLICES}")) {}
                }
                div.axis { @for share in [0.0, 0.5, 1.0] { span { (format!("{:.0} s", share * end)) } } }
            }
        }
    }
}
