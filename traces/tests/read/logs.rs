use super::*;

const START: u64 = 1_700_000_000_000_000_000;

fn tor_line(time: f64, source: &str, circuit: u32, event: &str) -> String {
    let time = nanoseconds(time);
    format!(
        "Mar 03 08:00:00.000 [info] circpad_trace_event(): timestamp={time} source={source} client_circ_id={circuit} event={event}\n"
    )
}

#[test]
fn wfdefproxy_gives_the_visit_from_a_dump_and_from_its_log() {
    let row = |t, d: i8| format!("{}\t{}\t0\n", START + nanoseconds(t), i32::from(d) * 536);
    let logged =
        |t, d| format!("2023/11/14 22:13:20 [INFO]: [TRACE_LOG] {}", row(t, d).replace('\t', " "));
    for text in [lines(row), "2023/11/14 22:13:19 [NOTICE]: launched\n".to_owned() + &lines(logged)]
    {
        let visit = &read_file(text).unwrap()[0];
        assert_eq!((&visit.trace, visit.defended), (&page(), false));
        assert_eq!(visit.recorded.unwrap().0, 1_700_000_000);
    }
    let visit =
        &read_file(format!("{START} 1050 0\n{START} 0 -536\n{START} -1 -535\n")).unwrap()[0];
    assert_eq!((visit.trace.bursts().0, visit.defended), (vec![2, 2], true));
    assert_refused(format!("[TRACE_LOG] {START} 536 0\n[TRACE_LOG] {START} 53"), "line 2");
}

#[test]
fn the_log_of_tor_gives_the_circuit_that_loads_the_page() {
    let cell =
        |d| format!("circpad_cell_event_nonpadding_{}", if d > 0 { "sent" } else { "received" });
    let stream = |circuit, host| {
        tor_line(0.0, "client", circuit, &format!("connection_ap_handshake_send_begin {host}"))
    };
    let log = [
        "Mar 03 08:00:00.000 [notice] Tor can't help you if you use it \"wrong\n".repeat(100),
        stream(1, "10.0.0.1"),
        lines(|t, d| tor_line(t, "client", 1, &cell(d)).repeat(2)),
        stream(2, "a.org"),
        lines(|t, d| tor_line(t, "client", 2, &cell(d)) + &tor_line(t, "relay", 2, &cell(-d))),
    ];
    let set = folder(&[("a.org.log", log.concat()), ("tor.log", log[0].clone())]);
    let visits = read(set.path()).unwrap();
    assert_eq!((labels(&visits), &visits[0].trace), (vec!["a.org 0".into()], &page()));
    assert_refused(tor_line(0.0, "relay", 2, &cell(1)), "only a relay's events");
    assert_refused(&log[2][..log[2].len() - 5], "line");
}
