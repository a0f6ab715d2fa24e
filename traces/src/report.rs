//! A survey as people and programs read it.

use std::collections::BTreeMap;
use std::fmt;

use mockingbird_schema::{FEWEST_CELLS, Site};
use serde::{Serialize, Serializer};

use crate::{Format, LeftOut, Reason, Survey, Visit};

/// In seconds. Crawlers give up on a page before this.
const LONGEST_LOAD: f64 = 300.0;
const MOST_EXAMPLES: usize = 3;
const MOST_BROKEN_SHOWN: usize = 20;

#[derive(Serialize)]
struct Report<'a> {
    sites: usize,
    visits: usize,
    cells: usize,
    open_world: usize,
    without_timing: usize,
    formats: &'a BTreeMap<Format, usize>,
    /// Read, but too short to be a page.
    failed_loads: Vec<&'a str>,
    /// Read, but with the same site and number as the visit before.
    repeated_labels: Vec<&'a str>,
    /// Sites that have nothing but failed loads.
    sites_without_loads: Vec<&'a str>,
    /// Read, but so sparse that their times may not be seconds.
    sparse: Vec<&'a str>,
    marked_failed: Vec<&'a str>,
    copies: Vec<&'a str>,
    not_traces: Vec<&'a str>,
    broken: Vec<Broken<'a>>,
}

#[derive(Serialize)]
struct Broken<'a> {
    file: &'a str,
    cause: String,
}

impl<'a> Report<'a> {
    fn of(survey: &'a Survey) -> Self {
        let visits = survey.visits();
        let sites: Vec<(&Site, &[Visit])> = (visits.chunk_by(|a, b| a.site == b.site))
            .filter_map(|visits| Some((visits.first()?.site.as_ref()?, visits)))
            .collect();
        let mut report = Self {
            sites: sites.len(),
            visits: visits.len(),
            cells: visits.iter().map(|visit| visit.trace.len()).sum(),
            open_world: visits.iter().filter(|visit| visit.site.is_none()).count(),
            without_timing: visits.iter().filter(|v| !v.failed() && !v.has_timing()).count(),
            formats: survey.formats(),
            failed_loads: visits.iter().filter(|v| v.failed()).map(|v| &*v.name).collect(),
            repeated_labels: (visits.array_windows())
                .filter(|[a, b]| (&a.site, a.number) == (&b.site, b.number))
                .map(|[_, repeat]| &*repeat.name)
                .collect(),
            sites_without_loads: (sites.iter())
                .filter(|(_, visits)| visits.iter().all(Visit::failed))
                .map(|(site, _)| site.as_str())
                .collect(),
            sparse: visits.iter().filter(|v| is_sparse(v)).map(|v| &*v.name).collect(),
            marked_failed: Vec::new(),
            copies: Vec::new(),
            not_traces: Vec::new(),
            broken: Vec::new(),
        };
        for LeftOut { name, reason } in survey.left_out() {
            match reason {
                Reason::MarkedFailed => report.marked_failed.push(name),
                Reason::Copy => report.copies.push(name),
                Reason::NotATrace => report.not_traces.push(name),
                Reason::Broken(fault) => {
                    report.broken.push(Broken { file: name, cause: fault.to_string() });
                }
            }
        }
        report
    }
}

impl Serialize for Survey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Report::of(self).serialize(serializer)
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = Report::of(self);
        let Report { sites, visits, cells, open_world, without_timing, .. } = report;
        write!(f, "Sites   {sites}\nVisits  {visits}")?;
        if open_world > 0 {
            write!(f, ", {open_world} of them in the open world")?;
        }
        write!(f, "\nCells   {cells}")?;
        for (format, count) in report.formats {
            write!(f, "\n{count:>8}  {format}")?;
        }
        if without_timing > 0 {
            write!(f, "\nVisits without timing: {without_timing}. ")?;
            write!(f, "They serve the `paper` profile; `flock` needs a pace, and so needs times.")?;
        }
        list(
            f,
            "Kept, though another visit has the same site and number",
            &report.repeated_labels,
        )?;
        list(
            f,
            "Long and under a cell a second, so check that the times are seconds",
            &report.sparse,
        )?;
        let failed = format!("Left out as failed loads, with under {FEWEST_CELLS} cells");
        list(f, &failed, &report.failed_loads)?;
        list(f, "Sites with only failed loads", &report.sites_without_loads)?;
        list(f, "Left out as marked .failed", &report.marked_failed)?;
        list(f, "Left out as another copy of a capture", &report.copies)?;
        list(f, "Passed over as no traces", &report.not_traces)?;
        if !report.broken.is_empty() {
            write!(f, "\nBroken, to be mended or removed: {}", report.broken.len())?;
        }
        for Broken { file, cause } in report.broken.iter().take(MOST_BROKEN_SHOWN) {
            write!(f, "\n  {}: {cause}", file.escape_debug())?;
        }
        match report.broken.len().saturating_sub(MOST_BROKEN_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more, which the JSON report lists"),
        }
    }
}

fn is_sparse(visit: &Visit) -> bool {
    !visit.failed()
        && visit.trace.duration().as_secs_f64() > LONGEST_LOAD.max(visit.trace.len() as f64)
}

fn list(f: &mut fmt::Formatter<'_>, heading: &str, names: &[&str]) -> fmt::Result {
    if names.is_empty() {
        return Ok(());
    }
    let examples: Vec<_> =
        names.iter().take(MOST_EXAMPLES).map(|name| name.escape_debug().to_string()).collect();
    let more = if names.len() > MOST_EXAMPLES { ", …" } else { "" };
    write!(f, "\n{heading}: {} ({}{more})", names.len(), examples.join(", "))
}
