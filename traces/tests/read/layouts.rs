use mockingbird_schema::UnixTime;
use mockingbird_traces::{survey, write_folder};

use super::*;

fn labels_of(paths: &[&str]) -> Vec<String> {
    let files: Vec<_> = paths.iter().map(|&path| (path, page_text())).collect();
    labels(&read(folder(&files).path()).unwrap())
}

#[test]
fn visits_come_by_site_and_number_with_the_open_world_first() {
    assert_eq!(
        labels_of(&[
            "my-site.org-10.txt",
            "my-site.org-9",
            "3-0.cell",
            "12",
            "2.log",
            "b.org.trace"
        ]),
        ["- 2", "- 12", "3 0", "b.org 0", "my-site.org 9", "my-site.org 10"]
    );
}

#[test]
fn a_folder_can_stand_for_a_site() {
    assert_eq!(labels_of(&["my-site.org/1.txt"]), ["my-site.org 1"]);
    assert_eq!(labels_of(&["set/0/0", "set/0/1", "set/1/visit-4"]), ["0 0", "0 1", "1 4"]);
    assert_eq!(labels_of(&["news/0", "shop/0", "unmonitored/0"]), ["- 0", "news 0", "shop 0"]);
    assert_eq!(labels_of(&["a.org/first.txt", "a.org/second.txt"]), ["a.org 0", "a.org 1"]);
    assert_eq!(labels_of(&["0_a.org_3/capture.pcap"]), ["a.org 3"]);
    assert_eq!(
        labels_of(&["a.org/0/capture.pcap", "a.org/1/capture.pcap"]),
        ["a.org 0", "a.org 1"]
    );
}

#[test]
fn a_capture_counts_once_beside_its_unfiltered_copy() {
    let crawl =
        ["0_0_1/capture.pcap", "0_0_1/capture.pcap.original", "0_1_0/capture.pcap.original"];
    assert_eq!(labels_of(&crawl), ["0 1", "1 0"]);
    assert_eq!(labels_of(&["3-4.pcap", "3-4.pcap.filtered", "3-5.pcap.filtered"]), ["3 4", "3 5"]);
    let set = folder(&[("0-0.pcap", page_text()), ("0-0.pcap.original", b"\0".into())]);
    assert!(survey(set.path()).unwrap().to_string().contains("copy of a capture: 1"));
}

#[test]
fn a_visit_too_sparse_for_seconds_is_reported() {
    let set = folder(&[("0-0", lines(|t, d| format!("{} {d}\n", t * 500.0)))]);
    assert!(survey(set.path()).unwrap().to_string().contains("check that the times are seconds"));
}

#[test]
fn a_folder_that_holds_a_set_is_no_site() {
    assert_eq!(labels_of(&["2014/0-1", "2014/7"]), ["- 7", "0 1"]);
    assert_eq!(labels_of(&["crawl/1", "crawl/2"]), ["- 1", "- 2"]);
}

#[test]
fn two_files_with_one_label_are_both_kept_and_reported() {
    let set = folder(&[("a/0-0", page_text()), ("b/0-0", page_text())]);
    assert_eq!(names(&read(set.path()).unwrap()), ["a/0-0", "b/0-0"]);
    assert!(survey(set.path()).unwrap().to_string().contains("same site and number: 1 (b/0-0)"));
}

#[test]
fn a_survey_accounts_for_every_file_where_reading_stops() {
    let page_text = String::from_utf8(page_text()).unwrap();
    let set = folder(&[
        ("a.org-0", &*page_text),
        ("a.org-0.png", "picture"),
        ("a.org-1.failed", &page_text),
        (".a.org-2", "0\t1\n0."),
        (".git/0-0", "?"),
        (".DS_Store", "\0"),
        ("README", "Version\n1\n"),
        ("LICENSE-2", "Free"),
        ("b.org-0", "0\t1\n"),
        ("b.org-1", "0\t1\n?\n"),
        ("5", "1\n-1\n"),
        ("copy of a.org-0", &page_text),
    ]);
    let survey = survey(set.path()).unwrap();
    assert!(
        survey
            .left_out()
            .iter()
            .any(|file| matches!(file.reason, mockingbird_traces::Reason::Broken(_)))
    );
    let report = serde_json::to_value(&survey).unwrap();
    let counts = ["sites", "visits", "cells"].map(|key| report[key].as_u64().unwrap() as usize);
    assert_eq!(counts, [2, 3, page().len() + 3]);
    assert_eq!(report["failed_loads"], serde_json::json!(["5", "b.org-0"]));
    assert_eq!(report["marked_failed"], serde_json::json!(["a.org-1.failed"]));
    assert_eq!(report["not_traces"], serde_json::json!(["LICENSE-2", "README", "a.org-0.png"]));
    assert_eq!(report["broken"][1]["file"], "copy of a.org-0");
    assert!(read(set.path()).unwrap_err().to_string().contains("b.org-1: line 2"));

    for broken in ["b.org-1", "copy of a.org-0"] {
        fs::remove_file(set.path().join(broken)).unwrap();
    }
    assert_eq!(names(&read(set.path()).unwrap()), ["5", "a.org-0", "b.org-0"]);
    std::assert_matches!(read(&set.path().join("a.org-1.failed")), Err(ReadError::Empty(_)));
}

#[test]
fn a_set_without_timing_is_told_what_it_cannot_do() {
    let set = folder(&[("0-0", "1\n-1\n".repeat(30))]);
    assert!(survey(set.path()).unwrap().to_string().contains("`flock` needs a pace"));
}

#[test]
fn a_written_folder_reads_back_and_is_never_overwritten() {
    let recorded = UnixTime(1_700_000_000);
    let mut visits =
        [synthetic::open_world(2, recorded), synthetic::visits(2, 2, recorded)].concat();
    visits.push(Visit { name: "site1.example-1.copy2".into(), ..visits[5].clone() });
    let out = tempfile::tempdir().unwrap();
    write_folder(out.path(), &visits).unwrap();
    let undated = visits.iter().map(|visit| Visit { recorded: None, ..visit.clone() });
    assert!(undated.eq(read(out.path()).unwrap()));
    assert!(write_folder(out.path(), &visits).unwrap_err().to_string().contains("is not empty"));
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_circles() {
    let set = folder(&[("set/0-0", page_text())]);
    std::os::unix::fs::symlink(set.path(), set.path().join("set/up")).unwrap();
    std::os::unix::fs::symlink("set/0-0", set.path().join("1-0")).unwrap();
    assert_eq!(names(&read(set.path()).unwrap()), ["set/0-0", "1-0"]);
}
