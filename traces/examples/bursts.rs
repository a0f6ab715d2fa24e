//! Prints the label, cells, duration and bursts of each visit in a set.

#![expect(clippy::print_stdout, reason = "printing is this program's job")]

use std::path::PathBuf;

fn main() -> Result<(), String> {
    let path = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: bursts PATH")?);
    for visit in mockingbird_traces::read(&path).map_err(|error| error.to_string())? {
        let site = visit.site.as_ref().map_or("(open world)", |site| site.as_str());
        let (cells, seconds) = (visit.trace.len(), visit.trace.duration().as_secs_f64());
        println!("{site} {} {cells} {seconds} {:?}", visit.number, visit.trace.bursts().0);
    }
    Ok(())
}
