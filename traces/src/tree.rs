//! Goes through a folder and those below it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::WalkDir;

use crate::entry::Entry;
use crate::finding::Finding;
use crate::limits::Tally;
use crate::{Reason, file, name};

pub(crate) fn examine_folder(root: &Path, tally: &Tally) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut files: Vec<(PathBuf, String)> = Vec::new();
    let walk = WalkDir::new(root).follow_links(true).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| !name::is_hidden(&entry.file_name().to_string_lossy())) {
        if tally.add(1, 0).is_err() {
            return findings;
        }
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => {
                let name = name_below(root, entry.path());
                // Opening a pipe would wait for ever.
                let special = (!entry.file_type().is_file()).then_some(Reason::NotATrace);
                match name::reason_to_skip(&name).or(special) {
                    Some(reason) => findings.push(Finding::left_out(name, reason)),
                    None => files.push((entry.into_path(), name)),
                }
            }
            Err(error) => {
                let name = name_below(root, error.path().unwrap_or(root));
                // A link back up the tree leads only to files that are read anyway.
                if !name::is_hidden(name::last_part(&name))
                    && let Some(cause) = error.into_io_error()
                {
                    findings.push(Finding::broken(name, cause.into()));
                }
            }
        }
    }
    findings.par_extend(files.into_par_iter().flat_map_iter(|(path, name)| {
        match examine_file(&path, name.clone(), false, tally) {
            Ok(findings) => findings,
            // A collector may be at work in the folder.
            Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
            Err(cause) => vec![Finding::broken(name, cause.into())],
        }
    }));
    findings
}

pub(crate) fn examine_file(
    path: &Path,
    name: String,
    is_root: bool,
    tally: &Tally,
) -> io::Result<Vec<Finding>> {
    let source = File::open(path)?;
    let entry = Entry { name, size: source.metadata()?.len(), is_root };
    Ok(file::examine(&entry, source, tally))
}

fn name_below(root: &Path, path: &Path) -> String {
    let parts = path.strip_prefix(root).unwrap_or(path).iter().map(|part| part.to_string_lossy());
    parts.collect::<Vec<_>>().join("/")
}
