use mockingbird_schema::{Micros, UnixTime};
use mockingbird_traces::write_defended;

use super::*;

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    let clean = lines(|t, d| format!("{t}\t{d}\n"));
    for saved in [
        clean.clone(),
        clean.trim_end().to_owned(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "\n\n"),
        clean.replace('\t', "   "),
        clean.replace('\t', ", "),
        clean.replace('\t', ";").replace('.', ","),
        format!("\u{feff}{clean}"),
        format!("# load time 4200 ms\nMy first crawl\ntime\tdirection\n{clean}# end\n"),
        lines(|t, d| format!("{t:.18e} {:.18e}\n", f64::from(d))),
        lines(|t, d| format!("  {t}\t{d:+}.0 \n")),
        lines(|t, d| format!("\"{t}\",\"{d}\",\n")),
        lines(|t, d| format!("{:.6}\t{d}\n", t + 1_700_000_000.25)),
        "direction,time\n".to_owned() + &lines(|t, d| format!("{d},{t}\n")),
        ",time,direction,note\n".to_owned() + &lines(|t, d| format!("7,{t},{d},ok\n")),
        "time,direction,note\n".to_owned() + &lines(|t, d| format!("{t},{d},\"late, #2\n\"\n")),
        "sep=|\nnote|time|dir\n".to_owned() + &lines(|t, d| format!("a, b|{t}|{d}\n")),
        "\ttime\tnote\tdir\n".to_owned() + &lines(|t, d| format!("7\t{t}\t\t{d}\n")),
        "Time and direction\n".to_owned() + &clean.replace('\t', "\t\t"),
        "elapsedMs,isOutgoing\n".to_owned() + &lines(|t, d| format!("{},{}\n", t * 1e3, d > 0)),
        "cellid,exampleid,ingoing,length,t_trace\n".to_owned()
            + &lines(|t, d| format!("1,5,{},498,{t}\n", d < 0)),
        "# time_ms dir\n".to_owned() + &lines(|t, d| format!("{} {d}\n", t * 1e3)),
    ] {
        assert!(trace_in(&saved) == page(), "{:?}", &saved[..80]);
    }
    let utf16 =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(trace_in(utf16), page());
}

#[test]
fn every_text_format_gives_the_same_visit() {
    let way = |d, out, back| if d > 0 { out } else { back };
    let circpad = lines(|t, d| {
        let (time, event) = (nanoseconds(t), way(d, "nonpadding_sent", "padding_received"));
        format!(
            "{time:016} circpad_cell_event_{event}\n{time} connection_ap_handshake_send_begin a.org\n"
        )
    });
    for text in [
        lines(|t, d| format!("{t}\t{}\n", i32::from(d) * 512)),
        lines(|t, d| format!("{t}\t{}\n", i32::from(d) * 543)),
        lines(|t, d| format!("{t}\t{d}\t514\n")),
        lines(|t, d| format!("{},{},514\n", nanoseconds(t), way(d, "s", "r"))),
        lines(|t, d| format!("{},{}\n", nanoseconds(t), way(d, "sn", "rp"))),
        circpad,
    ] {
        assert!(trace_in(&text) == page(), "{:?}", &text[..80]);
    }
    let untimed = trace_in(lines(|_, d| format!("{d}\n")));
    assert_eq!((untimed.bursts(), untimed.duration()), (page().bursts(), Micros::ZERO));
}

#[test]
fn defended_output_reads_with_its_dummies() {
    let mut text = Vec::new();
    write_defended(&mut text, page().iter().copied().zip([true, false].into_iter().cycle()))
        .unwrap();
    for text in [[b"time\tdirection\tkind\n", &*text].concat(), text] {
        let visit = &read_file(text).unwrap()[0];
        assert_eq!((&visit.trace, visit.defended), (&page(), true));
    }
}

#[test]
fn dummies_of_888_count_as_cells_and_mark_the_visit_as_defended() {
    for (text, bursts, defended) in [
        ("0 1\n0.1 -888\n0.2 -1\n", [1, 2], true),
        ("0 888\n0.1 888\n0.2 -1\n", [2, 1], true),
        ("888\n-1\n", [1, 1], true),
        ("0 888\n0.1 -543\n", [1, 1], false),
    ] {
        let visit = &read_file(text).unwrap()[0];
        assert_eq!((&*visit.trace.bursts().0, visit.defended), (&bursts[..], defended), "{text}");
    }
}

#[test]
fn only_times_by_the_calendar_date_a_visit() {
    let start = UnixTime(1_400_000_000);
    let mut dated = Vec::new();
    mockingbird_traces::write_dated(&mut dated, &page(), start).unwrap();
    let visit = &read_file(dated).unwrap()[0];
    assert_eq!((visit.recorded, &visit.trace), (Some(start), &page()));
    assert_eq!(read_file(page_text()).unwrap()[0].recorded, None);
}

#[test]
fn sizes_count_as_the_cells_that_they_hold() {
    assert_eq!(*trace_in("0 543\n1 -1057\n1 -512\n2 1028\n").bursts(), [1, 3, 2]);
    assert_eq!(*trace_in("0 543\n1 -1448\n1 52\n1 -1448\n1 -731\n").bursts(), [1, 7]);
    let frames = lines(|t, d| format!("{t} {}\n{t} {}\n", i32::from(d) * 602, -i32::from(d) * 66));
    assert_eq!(trace_in(frames), page());
}

#[test]
fn a_broken_file_is_refused_with_its_line_and_cause() {
    for (text, cause) in [
        ("0\t1\n\n0.1\tup\n", "line 3: \"up\" is neither a direction"),
        ("0\t1\r\n0.1\t1\r\n0.2\t0\r\n", "line 3: \"0.2\\t0\" does not fit"),
        ("0\t1\n0.1\t1\n0.2", "line 3"),
        ("0\t1\nnan\t1\n", "line 2: \"NaN\" is not a time"),
        ("0\t1\n-0.5\t1\n", "line 2: \"-0.5\" is not a time"),
        ("O.0\t1\n0.1\t1\n", "line 1: \"O.0\" is not a time"),
        ("0,1\n#N/A,1\n", "line 2: \"#N/A\" is not a time"),
        ("0\t1\n9\t-1\n0\t1\n", "line 3: time goes back by 9.000 s"),
        ("0 1\n97209755 -1\n", "line 2: the times are too large"),
        ("1700000000000 1\n", "line 1: the times are too large"),
        (&lines(|t, d| format!("{:.0} {d}\n", t * 500.0)), "may be milliseconds"),
        (&("0.9 1\n".to_owned() + &"0.01 -1\n".repeat(60)), "not since the cell before"),
        ("time,dir,note\n0,1,\"a\n0.1,1,b\n", "line 2: a quote is not closed"),
        ("time,dir,note\n0,1,a\n0.1,1,b,c\n", "line 3: \"0.1,1,b,c\" does not have the header's"),
        ("visit,time,dir\n1,0.1,1\n2,0.2,1\n", "line 3: the column \"visit\" changes"),
        (&"1,-1,".repeat(100), "the line holds a whole visit"),
        ("2025-03-02 09:15,1\n", "is not a time"),
        ("0.5,s,514\n", "line 1: \"0.5\" is not whole nanoseconds"),
        ("0 circpad_cell_event_padding_sent\n5 circpad_cell_eve", "line 2"),
        ("0 3\n1 -40\n", "line 1: 3 is not a direction"),
        ("0 1 2 3\n", "line 1: expected a time"),
        ("not a trace\n", "line 1: expected a time"),
        (&"0.5 543\n".repeat(60), "no size is negative"),
        ("\0\x01\x02", "it is not text"),
    ] {
        assert_refused(text, cause);
    }
}

#[test]
fn text_past_the_limits_is_refused() {
    assert_refused(format!("0\t1\n{}\t1\n", "0".repeat(5000)), "line 2: the line is longer");
    assert_refused("1".repeat(100_000), "line 1: the line is longer");
    assert_refused("0 -65278\n".repeat(16_000), "more than the limit of 2000000 cells");
    let set = folder(&[("0-0", "0\t1\n".repeat(2000))]);
    let file = fs::File::options().write(true).open(set.path().join("0-0")).unwrap();
    file.set_len(1 << 30).unwrap();
    assert!(read(set.path()).unwrap_err().to_string().contains("larger than the limit of 256 MiB"));
}

#[test]
fn damaged_text_never_panics() {
    assert_survives_damage(&page_text()[..400]);
}

#[test]
fn a_visit_of_over_an_hour_reads_back_as_it_was_written() {
    let long = trace_in("0,s,514\n4000000000000,r,514\n");
    let [mut plain, mut defended] = [Vec::new(), Vec::new()];
    mockingbird_traces::write_text(&mut plain, &long).unwrap();
    mockingbird_traces::write_defended(&mut defended, long.iter().map(|&cell| (cell, true)))
        .unwrap();
    assert_eq!([trace_in(plain), trace_in(defended)], [long.clone(), long]);

    let beacons =
        trace_in((0..60_u64).map(|n| format!("{},s\n", n * 30_000_000_000)).collect::<String>());
    let mut text = Vec::new();
    mockingbird_traces::write_text(&mut text, &beacons).unwrap();
    assert_eq!(trace_in(text), beacons);
}
