//! Writes a made-up set of any size, for measuring how the commands scale.

use std::error::Error;

use mockingbird_schema::UnixTime;
use mockingbird_traces::{synthetic, write_folder};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, sites, visits, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: generate SITES VISITS FOLDER".into());
    };
    let visits = synthetic::visits(sites.parse()?, visits.parse()?, UnixTime::default());
    Ok(write_folder(folder.as_ref(), &visits)?)
}
