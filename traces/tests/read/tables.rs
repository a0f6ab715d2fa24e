use super::*;

const CLIENT: (&str, u16) = ("192.168.7.2", 50123);
const GUARD: (&str, u16) = ("192.0.2.50", 9001);

type End = (&'static str, u16);

/// A row for each cell and one for its acknowledgement, given the payload's length.
fn table(header: &str, row: impl Fn(f64, End, End, u32) -> String) -> String {
    let rows = lines(|t, d| {
        let (from, to) = if d > 0 { (CLIENT, GUARD) } else { (GUARD, CLIENT) };
        format!("{}\n{}\n", row(t, from, to, 536), row(t, to, from, 0))
    });
    format!("{header}\n{rows}")
}

#[test]
fn addresses_give_the_direction_of_each_packet() {
    let fields = table(
        "frame.time_relative,ip.src,ip.dst,tcp.srcport,tcp.dstport,tcp.len",
        |t, from, to, n| format!("{t:.9},{},{},{},{},{n}", from.0, to.0, from.1, to.1),
    );
    let wireshark = table(
        r#""No.","Time","Source","Destination","Protocol","Length","Info""#,
        |t, from, to, n| {
            format!(r#""1","{t:.6}","{}","{}","TCP","{}","[PSH, ACK] 7#1""#, from.0, to.0, n + 54)
        },
    );
    let others = [
        r#""2","9","Dell_12:34:56","Broadcast","ARP","42","Who has 192.168.7.1?""#,
        r#""3","9","192.168.7.2","192.168.7.1","DNS","84","Standard query""#,
        r#""4","9","192.168.7.2","192.0.2.50","TCP","590","[TCP Retransmission]""#,
    ];
    for text in [
        fields.replace(',', "\t") + "9\t\t\t\t\t\n9\t10.0.0.1\t10.0.0.2\t\t\t\n",
        fields,
        wireshark + &others.join("\n"),
        table(
            "frame.time_delta\tframe.time_epoch\tip.src\tipv6.src\tip.dst\tipv6.dst\tframe.len",
            |t, from, to, n| {
                format!(
                    "0\t{:.6}\t\tfd00::{}\t\tfd00::{}\t{}",
                    t + 1.7e9,
                    from.1 / 9,
                    to.1 / 9,
                    n + 86
                )
            },
        ),
    ] {
        assert!(trace_in(&text) == page(), "{}", &text[..200]);
    }
    let offloaded = "time,src,dst,size\n0,10.0.0.1,192.0.2.1,602\n0,10.0.0.1,192.0.2.1,602\n";
    assert_eq!(*trace_in(format!("{offloaded}1,192.0.2.1,10.0.0.1,65880")).bursts(), [2, 128]);
    let set = folder(&[(
        "a.org.csv",
        table("time,src,dst,size", |t, from, to, n| format!("{t},{},{},{n}", from.0, to.0)),
    )]);
    assert_eq!(labels(&read(set.path()).unwrap()), ["a.org 0"]);
}

#[test]
fn dates_are_times_and_date_the_visit() {
    let dates: [fn(f64) -> String; 4] = [
        |t| format!("2025-03-02 09:15:{t:09.6}"),
        |t| format!("2025-03-02T10:15:{t:09.6}+0100"),
        |t| format!("\"Mar  2, 2025 09:15:{t:012.9} UTC\""),
        |t| format!("Mar  2, 2025 09:15:{t:012.9} UTC"),
    ];
    for date in dates {
        let header = "Timestamp,Size,Source IP,Source Port,Destination IP,Destination Port";
        let text = table(header, |t, from, to, n| {
            format!("{},{},{},{},{},{}", date(t), n + 66, from.0, from.1, to.0, to.1)
        });
        let visit = &read_file(&text).unwrap()[0];
        assert!(visit.trace == page(), "{}", date(0.0));
        assert_eq!(visit.recorded.unwrap().0, 1_740_906_900);
    }
    assert_eq!(trace_in(lines(|t, d| format!("09:15:{t:09.6}\t{d}\n"))), page());
}

#[test]
fn a_table_that_does_not_show_one_clients_link_is_refused() {
    for (rows, cause) in [
        ("0,laptop,guard.example,536", "line 2: \"laptop\" is not an IP address"),
        ("0,127.0.0.1,127.0.0.1,536", "add columns with the ports"),
        ("n/a,10.0.0.1,192.0.2.1,536\n1,10.0.0.1,192.0.2.1,536", "line 2: \"n/a\" is not a time"),
        ("0,10.0.0.1,192.0.2.1,\n1,10.0.0.1,192.0.2.1,536", "line 2: \"\" is neither"),
        ("0,10.0.0.1,192.0.2.1,333", "no TCP connection"),
        ("0,10.0.0.1,192.0.2.1,536,1", "does not have the header's columns"),
        (&"0,10.0.0.1,192.0.2.1,536\n0,10.0.0.2,192.0.2.1,536\n".repeat(2), "several clients"),
    ] {
        assert_refused(format!("time,src,dst,size\n{rows}"), cause);
    }
}

#[test]
fn damaged_tables_never_panic() {
    let text = table("time,src,dst,size,info", |t, from, to, n| {
        format!("Mar  2, 2025 09:15:{t:09.6},{},{},{n},\"a, b\"", from.0, to.0)
    });
    assert_survives_damage(&text.as_bytes()[..600]);
}
