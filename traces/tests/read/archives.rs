use std::io::{Cursor, Write};

use mockingbird_traces::read_archive;

use super::*;

fn tar_of(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        // `set_path` would refuse the names that the reader has to guard against.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mtime(1_600_000_000);
        header.set_cksum();
        tar.append(&header, &**content).unwrap();
    }
    tar.into_inner().unwrap()
}

pub(crate) fn zip_of(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut out = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    out.write_all(bytes).unwrap();
    out.finish().unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut out =
        lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    out.write_all(bytes).unwrap();
    out.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

#[test]
fn every_kind_of_archive_reads_as_its_folder_would() {
    let files = [
        ("./set/a.org-1", page_text()),
        ("set/7", page_text()),
        ("set/a.org-2.failed", page_text()),
        ("set/README", b"Traces".into()),
        ("__MACOSX/set/7", b"\0".into()),
    ];
    let tar = tar_of(&files);
    for archive in [gzip(&tar), xz(&tar), zstd(&tar), zip_of(&files), tar] {
        let visits = read_archive("sample", &archive).unwrap();
        assert_eq!(names(&visits), ["set/7", "set/a.org-1"]);
        assert_eq!(labels(&visits), ["- 7", "a.org 1"]);
        assert!(visits.iter().all(|visit| visit.trace == page()));
    }
}

#[test]
fn archives_in_a_tree_count_as_folders() {
    let tar = tar_of(&[("3", page_text())]);
    let set = folder(&[("old.tar.gz", gzip(&tar)), ("1-1.gz", gzip(&page_text()))]);
    let visits = read(set.path()).unwrap();
    assert_eq!(names(&visits), ["old.tar.gz/3", "1-1.gz"]);
    assert_eq!(labels(&visits), ["- 3", "1 1"]);
    assert_eq!(visits[0].recorded, None);
}

#[test]
fn names_are_safe_and_unique_whatever_an_archive_says() {
    let with =
        |names: &[&str]| tar_of(&names.iter().map(|&name| (name, page_text())).collect::<Vec<_>>());
    assert_eq!(names(&read_file(with(&["/abs/0-0"])).unwrap()), ["abs/0-0"]);
    assert_refused(with(&["a/../../0-0"]), "leads out of the archive");
    assert_refused(zip_of(&[("..\\0-0", page_text())]), "leads out of the archive");
    assert_refused(with(&["0-0", "./0-0"]), "same name");
    assert_refused(with(&["0-0", "0-0/1"]), "same name");
}

#[test]
fn a_damaged_archive_is_refused() {
    let tar = tar_of(&[("0-0", page_text())]);
    assert_refused(&tar[..1000], "cut short in \"0-0\"");
    let mut packed = gzip(&tar);
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    assert_refused(packed, "checksum");
    assert_refused(tar_of(&[("0-0", b"0\t1\n?\n".into())]), "0-0: line 2");
}

#[test]
fn an_archive_that_expands_or_nests_without_end_is_refused() {
    assert_refused(zstd(&vec![b'\n'; 1 << 20]).repeat(10_000), "expands past the limit");
    assert_refused((0..5).fold(page_text(), |bytes, _| gzip(&bytes)), "nested deeper");
}

#[test]
fn a_tar_with_an_endless_name_or_pax_header_is_refused() {
    use tar::EntryType::{GNULongLink, GNULongName, XHeader};
    for kind in [GNULongName, GNULongLink, XHeader] {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(1 << 30);
        header.set_cksum();
        let first = tar_of(&[("notes.png", vec![0; 2 << 20])]);
        let tar = [&first[..first.len() - 1024], header.as_bytes(), &vec![b'a'; 2 << 20]].concat();
        assert_refused(tar, "past the limit of 1024 KiB");
    }
    let skipped = [("a.png", vec![0; 2 << 20]), ("0-0", page_text())];
    assert_eq!(trace_in(tar_of(&skipped)), page());
}

#[test]
fn damaged_archives_never_panic() {
    let files = [("0-0", page_text()[..200].to_vec())];
    let tar = tar_of(&files);
    for archive in [xz(&tar), zstd(&tar), zip_of(&files), tar] {
        assert_survives_damage(&archive);
    }
}
