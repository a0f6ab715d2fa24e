//! Reads fixtures that are made here, through the public interface.

#![cfg(test)]

mod archives;
mod arrays;
mod captures;
mod layouts;
mod logs;
mod tables;
mod text;

use std::fs;

use mockingbird_schema::{Cell, Trace};
use mockingbird_traces::{ReadError, Visit, read, synthetic, write_text};
use tempfile::TempDir;

/// The visit that every format has to give back.
fn page() -> Trace {
    synthetic::load(1, 1)
}

fn page_text() -> Vec<u8> {
    let mut text = Vec::new();
    write_text(&mut text, &page()).unwrap();
    text
}

fn seconds(cell: Cell) -> f64 {
    cell.time().as_secs_f64()
}

fn lines(line: impl Fn(f64, i8) -> String) -> String {
    page().iter().map(|&cell| line(seconds(cell), cell.direction().sign())).collect()
}

fn nanoseconds(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}

fn folder<C: AsRef<[u8]>>(files: &[(&str, C)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn read_file(content: impl AsRef<[u8]>) -> Result<Vec<Visit>, ReadError> {
    read(&folder(&[("a.org-0", content)]).path().join("a.org-0"))
}

#[track_caller]
fn trace_in(content: impl AsRef<[u8]>) -> Trace {
    let [visit] = read_file(content).unwrap().try_into().unwrap();
    visit.trace
}

#[track_caller]
fn assert_refused(content: impl AsRef<[u8]>, cause: &str) {
    let message = read_file(content).map(|visits| visits.len()).unwrap_err().to_string();
    assert!(message.contains("a.org-0") && message.contains(cause), "{message}");
}

/// `SITE NUMBER` for each visit, with `-` for the open world.
fn labels(visits: &[Visit]) -> Vec<String> {
    let site = |visit: &Visit| visit.site.as_ref().map_or("-".into(), ToString::to_string);
    visits.iter().map(|visit| format!("{} {}", site(visit), visit.number)).collect()
}

fn names(visits: &[Visit]) -> Vec<&str> {
    visits.iter().map(|visit| &*visit.name).collect()
}

/// Damages `sound` at random. Each result must be an error that names the file, or safe visits.
fn assert_survives_damage(sound: &[u8]) {
    use rand::{RngExt, SeedableRng};
    let mut random = rand::rngs::StdRng::seed_from_u64(7);
    for _ in 0..300 {
        let mut bytes = sound.to_vec();
        for _ in 0..random.random_range(1..4) {
            let reach = if random.random() { bytes.len().min(200) } else { bytes.len() };
            bytes[random.random_range(0..reach)] = random.random();
        }
        if random.random_bool(0.2) {
            bytes.truncate(random.random_range(0..bytes.len()));
        }
        match mockingbird_traces::read_archive("damaged", &bytes) {
            Ok(visits) => assert!(names(&visits).iter().all(|name| !name.starts_with(['/', '.']))),
            Err(error) => assert!(error.to_string().starts_with("damaged"), "{error}"),
        }
    }
}
