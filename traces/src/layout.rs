//! Labels files by their names and by the folders that they are in.

use std::collections::HashMap;

use mockingbird_schema::Site;

use crate::finding::Label;
use crate::name::{self, Name, folder_of, is_host_or_number, last_part};

const OPEN_WORLD_FOLDERS: &[&str] =
    &["background", "open", "open-world", "open_world", "openworld", "unmon", "unmonitored"];
/// In a site's folder, `visit-3` is its third visit and not a site named "visit".
const WORDS_FOR_A_VISIT: &[&str] =
    &["capture", "instance", "load", "run", "sample", "trace", "visit"];

/// The label of each of `paths`, which are the traces of a set, in order of name.
pub(crate) fn labels(paths: &[&str]) -> Vec<Option<Label>> {
    let names: Vec<_> = paths.iter().map(|path| Name::of(path)).collect();
    let sites = site_folders(paths, &names);
    let mut files = HashMap::<&str, usize>::new();
    paths.iter().for_each(|path| *files.entry(folder_of(path)).or_default() += 1);
    let mut unnumbered = HashMap::<&str, u64>::new();
    let label = |(path, name): (&&str, Name)| {
        let (folder, folder_site) = sites.get_key_value(folder_of(path)).unzip();
        let (site, number) = match (name, folder.zip(folder_site)) {
            (Name::SiteAndNumber(_, number) | Name::Number(number), Some((_, site))) => {
                (Some(site.clone()), number)
            }
            (Name::Word(_), Some((folder, site))) => match Name::of(folder) {
                // tor-browser-crawler makes a folder for each visit.
                Name::SiteAndNumber(site, number) if is_host_or_number(&site) => {
                    (Some(site), number)
                }
                Name::Number(number)
                    if let Some(site) = site_above(folder)
                        && files[folder] == 1 =>
                {
                    (Some(site), number)
                }
                _ => {
                    let count = unnumbered.entry(folder).or_default();
                    (Some(site.clone()), std::mem::replace(count, *count + 1))
                }
            },
            (Name::SiteAndNumber(site, number), None) => (Some(site), number),
            (Name::Number(number), None) => (None, number),
            (Name::Word(site), None) => (Some(site?), 0),
        };
        Some(Label { site, number })
    };
    paths.iter().zip(names).map(label).collect()
}

/// The folders that stand for a site.
///
/// No file in such a folder names a site itself. The folder is named as a host or a number, or else
/// has others like it beside it; a lone folder with a word for a name is a set of the open world.
fn site_folders<'a>(paths: &[&'a str], names: &[Name]) -> HashMap<&'a str, Site> {
    let mut has_own_sites = HashMap::<&str, bool>::new();
    for (path, name) in paths.iter().zip(names) {
        *has_own_sites.entry(folder_of(path)).or_default() |= names_a_site(name);
    }
    let mut candidates: HashMap<_, _> = (has_own_sites.into_iter())
        .filter(|&(folder, has_own_sites)| !has_own_sites && !name::is_packed(folder))
        .filter_map(|(folder, _)| Some((folder, name::site(last_part(folder))?)))
        .filter(|(_, site)| !OPEN_WORLD_FOLDERS.contains(&site.as_str()))
        .collect();
    let mut siblings = HashMap::<&str, usize>::new();
    for folder in candidates.keys() {
        *siblings.entry(folder_of(folder)).or_default() += 1;
    }
    candidates.retain(|folder, site| {
        is_host_or_number(site)
            || matches!(Name::of(folder), Name::SiteAndNumber(site, _) if site.as_str().contains('.'))
            || siblings.get(folder_of(folder)).is_some_and(|&count| count > 1)
    });
    candidates
}

/// The site in a path such as `example.org/3`, where each visit has a folder.
fn site_above(folder: &str) -> Option<Site> {
    name::site(last_part(folder_of(folder))).filter(is_host_or_number)
}

fn names_a_site(name: &Name) -> bool {
    match name {
        Name::SiteAndNumber(site, _) => !WORDS_FOR_A_VISIT.contains(&site.as_str()),
        Name::Word(site) => site.as_ref().is_some_and(is_host_or_number),
        Name::Number(_) => false,
    }
}
