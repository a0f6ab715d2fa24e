#!/usr/bin/env bash
# Measures the transport for docs/transport.md. It needs root, for tcpdump, and an idle machine.
#
#   tests/tor/measure.sh schedule DIR   captures two pages under one seed, and compares the plan
#   tests/tor/measure.sh download DIR   downloads 50 MB through Tor
#   tests/tor/measure.sh stream DIR     sends 50 MB through the two ends, without tor
#   tests/tor/measure.sh links DIR      runs 200 links with both ends on one core
#   tests/tor/measure.sh failures DIR   kills each end, and stalls a reader
#
# DIR is a directory that has published. DELAY sets the milliseconds each way between two tors.
set -euo pipefail
source "$(dirname "$0")/transport.sh"
: "${DELAY:=25}"
case ${1-}:$# in
schedule:2 | download:2 | stream:2 | links:2 | failures:2) [ -f "$2/public/v1/bundle" ] || fail "$2 has no bundle" ;;
*) fail "usage: $0 schedule|download|stream|links|failures DIR" ;;
esac
if [ -z "${TOR_FOLDER-}" ]; then
    exec "$here/network.sh" --delay "$DELAY" "$0" "$@"
fi
directory=$TOR_FOLDER/directory
# Its size on the wire.
FRAME=594

run_ignored() {
    cd "$here"
    MEASURED=$TOR_FOLDER "${@:2}" cargo test --quiet --offline --release --workspace --test end_to_end \
        -- --ignored --nocapture "$1"
}

start_all() {
    start_web
    start_bridge
    start_molded_client --bundle "$directory/public/v1/bundle" "$@"
}

# capture PORT: logs the client's packets with a payload to $TOR_FOLDER/packets, as lines of
# seconds, direction and bytes.
capture() {
    need tcpdump
    tcpdump -Z root -i "$TOR_LINK" -s 100 -lnqtt --immediate-mode "$(link_filter "$1")" 2> /dev/null |
        while read -r time _ from _ _ _ bytes; do
            [[ $from == "$TOR_CLIENT_IP".* ]] && direction=1 || direction=-1
            ((bytes == 0)) || echo "$time $direction $bytes"
        done >> "$TOR_FOLDER/packets" &
    sleep 1
}

is_silent() {
    [ -z "$(find "$TOR_FOLDER/packets" -newermt "-$1 seconds")" ]
}

# during FILE PAUSE COMMAND...: keeps the packets of a command, between two silences of PAUSE seconds.
during() {
    await "the link is silent" is_silent "$2"
    : > "$TOR_FOLDER/packets"
    "${@:3}"
    await "the link is silent" is_silent "$2"
    cp "$TOR_FOLDER/packets" "$1"
}

# hold_visit FILE SECONDS: loads the file in a visit that lasts at least that long.
hold_visit() {
    "$MOCKINGBIRD" announce --control "$CONTROL" -- sleep "$2" &
    sleep 0.1
    curl -sSf --socks5-hostname "$MOLDED_SOCKS" "http://any.example/$1" | cmp - "$1"
    wait $!
}

# in_units BYTES FILE: a line of seconds and direction for each so many bytes of the packets.
in_units() {
    awk -v unit="$1" '{ for (sum[$2] += $3; sum[$2] >= unit; sum[$2] -= unit) print $1, $2 }' "$2"
}

schedule() {
    echo "$DELAY" > "$TOR_FOLDER/delay"
    echo 20 > "$TOR_FOLDER/held"
    start_all --seed 1
    head -c 5000 /dev/urandom > small
    head -c 600000 /dev/urandom > large
    capture "$BRIDGE_PORT"
    for page in small large; do
        during packets 3 hold_visit "$page" 21
        awk -v page="$page" -v frame="$FRAME" '{ lone += $3 == frame }
            END { print page " page: " NR " segments, " lone " of exactly one frame" }' packets
        in_units "$FRAME" packets > "$TOR_FOLDER/$page"
    done
    run_ignored captures_follow_the_plan
}

# time_download LABEL SOCKS [ANNOUNCER...]
time_download() {
    "${@:3}" curl -sSf --socks5-hostname "$2" -w "%{stderr}$1: %{time_total} s\n" \
        http://any.example/large | cmp - large
}

download() {
    start_all
    head -c 50000000 /dev/urandom > large
    time_download "plain tor" "$TOR_SOCKS"
    # The link must have stopped, so that each download starts a visit afresh.
    sleep 30
    time_download announced "$MOLDED_SOCKS" "$MOCKINGBIRD" announce --download --control "$CONTROL" --
    sleep 30
    time_download unannounced "$MOLDED_SOCKS"
}

cp -R "$2" "$directory"
case $1 in
links) run_ignored two_hundred_links taskset --cpu-list 0 ;;
stream) run_ignored fifty_megabytes ;;
failures) run_ignored failures_close_promptly ;;
*) "$1" ;;
esac
