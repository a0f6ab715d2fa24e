//! The status as a page, for someone who has not read the manual.

use maud::{DOCTYPE, Html, html};
use mockingbird_schema::Estimate;

use super::{ENDPOINTS, LevelSummary, Status, Summary, percent};

/// A column of the table of levels. It is left out if no level has a value for it.
struct Column {
    name: &'static str,
    meaning: &'static str,
    of_level: fn(&LevelSummary) -> Option<String>,
    undefended: fn(Estimate) -> String,
}

const COLUMNS: [Column; 4] = [
    Column {
        name: "Site named",
        meaning: "The share of test visits whose site the observer guessed right. Lower is better.",
        of_level: |level| Some(percent(level.estimate?.site_named)),
        undefended: |estimate| percent(estimate.site_named_undefended),
    },
    Column {
        name: "Extra cells",
        meaning: "Tor sends data in cells of 514 bytes. This is how many dummy cells are added, \
            for every hundred real ones.",
        of_level: |level| Some(percent(level.estimate?.cost.extra_cells)),
        undefended: |_| percent(0.0),
    },
    Column {
        name: "Extra time",
        meaning: "How much longer pages take to load.",
        of_level: |level| Some(percent(level.estimate?.cost.extra_time)),
        undefended: |_| percent(0.0),
    },
    Column {
        name: "Surge",
        meaning: "Every page crosses the link in a surge, which has one pace for all sites. This \
            is its usual cells a second, and the least time that it lasts.",
        of_level: |level| {
            Some(format!("{}/s, {:.1}\u{a0}s", level.cells_per_second, level.least_surge_seconds))
        },
        undefended: |_| "none".into(),
    },
];

pub(super) fn of(status: &Status) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width";
            title { "Mockingbird directory" }
            style { (Html::from_already_escaped_const(include_str!("page.css"))) }
            h1 { "Mockingbird directory" }
            small { "It tells Tor clients how to shape their traffic, so that its pattern does not give away the site." }
            @if !status.problems().is_empty() {
                section.failing {
                    p { b { "This directory needs its operator's attention." } }
                    ul { @for problem in status.problems() { li { (problem) } } }
                    p { small { "The server's log has the causes." } }
                }
            }
            @if let Some(bundle) = &status.bundle {
                (verdict(bundle))
                @if !bundle.levels.is_empty() { (levels(bundle)) }
                (particulars(bundle, status))
            }
            h2 { "Files" }
            dl { @for (path, what) in ENDPOINTS {
                dt { @if path.ends_with("SHA256") { "/" (path) } @else { a href=(path) { "/" (path) } } }
                dd { (what) }
            } }
        }
    }
}

fn verdict(bundle: &Summary) -> Html {
    html! { section {
        @if let Some(estimate) = bundle.estimate {
            p.figures {
                span { b { (percent(estimate.site_named)) } "of visits named, with the defense" }
                span { b { (percent(estimate.site_named_undefended)) } "without it" }
            }
        }
        p { (bundle.verdict()) }
        @if let Some(Estimate { visits, .. }) = bundle.estimate {
            p { small {
                "This is the directory's own estimate. It replayed " (visits) " recorded visits to "
                (bundle.sites) " sites over a simulated link. The observer is a random forest, trained "
                "for each case on other visits. A blind guess would name 1 in " (bundle.sites)
                ", and a better observer may name more than this one."
            } }
        }
    } }
}

fn levels(bundle: &Summary) -> Html {
    let is_filled = |column: &&Column| bundle.levels.iter().find_map(column.of_level).is_some();
    let columns: Vec<_> = COLUMNS.iter().filter(is_filled).collect();
    html! {
        h2 { "Levels" }
        p { "A level is a trade between protection and cost. A client that chooses none gets " b { (bundle.level) } "." }
        table {
            thead { tr { th { "Level" } @for column in &columns { th { (column.name) } } } }
            tbody {
                @for level in &bundle.levels { tr.default[level.level == bundle.level] {
                    th { (level.level) }
                    @for column in &columns { td { ((column.of_level)(level).unwrap_or_default()) } }
                } }
                @if let Some(estimate) = bundle.estimate { tr {
                    th { "no defense" }
                    @for column in &columns { td { ((column.undefended)(estimate)) } }
                } }
            }
        }
        dl { @for column in &columns { dt { (column.name) } dd { (column.meaning) } } }
    }
}

fn particulars(bundle: &Summary, status: &Status) -> Html {
    html! {
        h2 { "The bundle" }
        p { "A bundle is the signed file that clients download from here." }
        dl {
            @if status.health.as_ref().is_some_and(|health| health.healthy) {
                dt { "Health" } dd { "good" }
            }
            dt { "Epoch" } dd { (bundle.epoch) small { "Its number. Clients never go back to a lower one." } }
            dt { "Valid" } dd { (bundle.validity()) small { "The next is due at " (bundle.fresh_until.0) "." } }
            dt { "References" } dd {
                (bundle.sites) " sites, " (bundle.recorded())
                small { "The patterns of real visits, from which a client draws the order of its cells. Sites that are not listed get the same defense." }
            }
            @for signer in &bundle.signers {
                dt { "Signed by" } dd { code { (signer.identity) } small { "An authority, as a client's trust file names it. Its signing key expires at " (signer.expires.0) "." } }
            }
            dt { "File" } dd { (bundle.bytes) " bytes" small { "SHA-256 " code { (bundle.sha256) } } }
        }
    }
}
