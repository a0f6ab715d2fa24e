use mockingbird_schema::{Micros, UnixTime};
use mockingbird_traces::write_npz;

use super::archives::zip_of;
use super::*;

fn npy(kind: &str, order: &str, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let start = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()];
    start.concat().into_iter().chain(data).collect()
}

fn floats(shape: &str, values: &[f64]) -> Vec<u8> {
    npy("<f8", "False", shape, values.iter().flat_map(|value| value.to_le_bytes()))
}

fn small_integers(order: &str, shape: &str, values: &[i8]) -> Vec<u8> {
    npy("|i1", order, shape, values.iter().map(|value| value.cast_unsigned()))
}

fn npz(x: Vec<u8>, y: &[i8]) -> Vec<u8> {
    zip_of(&[("X.npy", x), ("y.npy", small_integers("False", &format!("{},", y.len()), y))])
}

#[test]
fn signed_times_give_the_visit_even_with_a_first_cell_at_zero() {
    for offset in [0.0, 1e-6] {
        let signed = |&cell: &Cell| (seconds(cell) + offset) * f64::from(cell.direction().sign());
        let row: Vec<_> = page().iter().map(signed).chain([0.0; 40]).collect();
        assert_eq!(trace_in(npz(floats(&format!("1, {}", row.len()), &row), &[0])), page());
    }
    assert_eq!(*trace_in(npz(floats("1, 3", &[-0.0, 0.5, 0.0]), &[0])).bursts(), [0, 1, 1]);
}

#[test]
fn directions_read_in_any_order_of_axes() {
    for x in [
        small_integers("False", "3, 2", &[1, -1, 1, 1, -1, 0]),
        small_integers("False", "3, 2, 1", &[1, -1, 1, 1, -1, 0]),
        small_integers("False", "3L, 2L", &[1, -1, 1, 1, -1, 0]),
        small_integers("True", "3, 2", &[1, 1, -1, -1, 1, 0]),
    ] {
        let visits = read_file(npz(x, &[4, 4, -1])).unwrap();
        assert_eq!(names(&visits), ["0", "4-0", "4-1"]);
        let bursts: Vec<_> = visits.iter().map(|visit| visit.trace.bursts().0).collect();
        assert_eq!(bursts, [vec![0, 1], vec![1, 1], vec![2]]);
        assert!(!visits.iter().any(Visit::has_timing));
    }
}

#[test]
fn labels_may_be_one_hot_and_arrays_may_have_their_longer_names() {
    let with =
        |y| zip_of(&[("data.npy", small_integers("False", "2, 1", &[1, 1])), ("labels.npy", y)]);
    for y in [
        small_integers("False", "2,", &[2, 0]),
        small_integers("False", "2, 3", &[0, 0, 1, 1, 0, 0]),
        small_integers("True", "2, 3", &[0, 1, 0, 0, 1, 0]),
        npy("|b1", "False", "2, 3", [0, 0, 1, 1, 0, 0]),
    ] {
        assert_eq!(labels(&read_file(with(y)).unwrap()), ["0 0", "2 0"]);
    }
    for y in [[1, 0, 1, 1], [1, 0, 0, 0], [1, 0, 0, 7]] {
        assert_refused(with(small_integers("False", "2, 2", &y)), "row 1 of the labels");
    }
}

#[test]
fn rows_that_a_small_file_only_claims_are_refused() {
    let count = 1_000_000;
    let of_width = |width| {
        npz(
            small_integers("False", &format!("{count}, {width}"), &vec![0; count * width]),
            &vec![0; count],
        )
    };
    assert_refused(of_width(0), "shapes [1000000, 0]");
    assert_refused(of_width(1), "expands past the limit");
}

#[test]
fn what_is_ambiguous_or_false_is_refused() {
    let row = |values: &[f64]| npz(floats(&format!("1, {}", values.len()), values), &[0]);
    assert_refused(row(&[1.0, 0.0, -1.0]), "X[0]: a zero stands before the last cell");
    assert_refused(row(&[0.0, 1.0, -1.0]), "X[0]: a zero stands before the last cell");
    assert_refused(row(&[3.0, -20.0, 2.0]), "3 is neither a direction");
    assert_refused(row(&[0.5, f64::NAN]), "not a time");
    assert_refused(npz(floats("1, 1", &[1.0]), &[0, 1]), "shapes [1, 1] and [2]");
    assert_refused(npz(floats("1, 1", &[1.0]), &[-2]), "\"-2\" is not a label");
    assert_refused(zip_of(&[("arr_0.npy", floats("1,", &[1.0]))]), "no array named X");
    assert_refused(npz(floats("1, 1000000", &[1.0]), &[0]), "claims 8000000 bytes, but it has 8");
    assert_refused(npz(floats("1000000, 1000000", &[]), &[0]), "more than the limit");
    assert_refused(npz(floats("4294967296, 4294967296", &[]), &[0]), "more than the limit");
    assert_refused(npz(b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(), &[0]), "header");
    assert_refused(npz(floats(&"(".repeat(200), &[]), &[0]), "header");
}

#[test]
fn a_pickle_or_hdf5_is_refused_with_the_way_out() {
    assert_refused(b"\x89HDF\r\n\x1a\n\0", "import h5py");
    assert_refused(b"\x80\x04\x95\x00", "numpy.savez('set.npz'");
    assert_refused(npz(npy("|O", "False", "1,", *b"\x80\x04"), &[0]), "pickled objects");
}

#[test]
fn a_conversion_spares_a_file_of_another_kind() {
    let notes = tempfile::NamedTempFile::with_suffix(".txt").unwrap();
    std::fs::write(&notes, "notes").unwrap();
    assert!(write_npz(notes.path(), &[]).unwrap_err().to_string().contains("exists"));
    assert_eq!(std::fs::read(&notes).unwrap(), b"notes");
}

#[test]
fn a_written_npz_reads_back_with_its_labels() {
    let timed =
        [synthetic::open_world(2, UnixTime(0)), synthetic::visits(3, 3, UnixTime(0))[1..].into()]
            .concat();
    let without_timing = |visit: &Visit| {
        let cells = visit.trace.iter().map(|cell| Cell::new(Micros::ZERO, cell.direction()));
        Visit { trace: Trace::new(cells.collect()), ..visit.clone() }
    };
    for visits in [timed.iter().map(without_timing).collect(), timed] {
        let out = tempfile::NamedTempFile::new().unwrap();
        write_npz(out.path(), &visits).unwrap();
        let undated = |visit| Visit { recorded: Some(UnixTime(0)), ..visit };
        assert!(read(out.path()).unwrap().into_iter().map(undated).eq(visits));
    }
}

#[test]
fn damaged_arrays_never_panic() {
    let x = floats("2, 2", &[0.5, -0.75, 0.25, 0.0]);
    for at in 0..x.len() {
        for byte in [0, b'9', b'(', 0xff] {
            let mut x = x.clone();
            x[at] = byte;
            let visits = mockingbird_traces::read_archive("set.npz", &npz(x, &[0, 1]));
            assert!(visits.is_err() || visits.is_ok_and(|visits| visits.len() == 2));
        }
    }
}
