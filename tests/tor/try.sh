#!/usr/bin/env bash
# Starts a private Tor network with a directory, a bridge and a client, and loads pages through
# the transport. It needs tor, nginx and curl, and fails if any step does.
#
#   tests/tor/try.sh [--chromium]
#
# With --chromium, a headless browser loads pages too, and announces them.
set -euo pipefail
source "$(dirname "$0")/transport.sh"
[[ $* =~ ^(--chromium)?$ ]] || fail "usage: $0 [--chromium]"
if [ -z "${TOR_FOLDER-}" ]; then
    echo "Starting a private Tor network..." >&2
    exec "$here/network.sh" --no-client "$0" "$@"
fi

# Made-up visits of about two seconds. They set the pace, and say nothing of protection.
make_traces() {
    mkdir "$1"
    awk -v folder="$1" 'BEGIN {
        for (site = 1; site <= 6; site++) for (visit = 0; visit < 10; visit++) {
            file = folder "/page" site ".example-" visit
            time = 0
            for (burst = 0; burst < 12; burst++) {
                incoming = burst % 2
                cells = 1 + int(incoming ? (30 + 20 * site) * (1 + rand()) : 4 * rand())
                for (cell = 0; cell < cells; cell++)
                    printf "%.4f\t%d\n", time += 0.001, incoming ? -1 : 1 > file
                time += 0.2 * rand()
            }
            close(file)
        }
    }'
}

fetch_with_curl() {
    local file=$1
    shift
    "$@" curl -sSf --max-time 120 --socks5-hostname "$MOLDED_SOCKS" "http://page1.example/$file" |
        cmp - "$file"
}

directory=$TOR_FOLDER/directory
make_traces "$TOR_FOLDER/traces"
"$MOCKINGBIRD" init "$directory" > /dev/null
# So short that the client refreshes at once.
echo 'period = "1s"' > "$directory/mockingbird.toml"
"$MOCKINGBIRD" publish --quiet "$directory" --traces "$TOR_FOLDER/traces" > /dev/null
cp "$directory/public/v1/bundle" "$TOR_FOLDER/first-bundle"
"$MOCKINGBIRD" publish --quiet "$directory" --traces "$TOR_FOLDER/traces" > /dev/null
start_directory
start_web
start_bridge
start_molded_client --bundle "$TOR_FOLDER/first-bundle" \
    --mirror https://directory.example:8443 --socks "$MOLDED_SOCKS"
echo "The client has bootstrapped through the bridge, with the bundle of epoch 1."

fetch_with_curl page1.html
echo "curl loaded a page, unannounced."
head -c 1000000 /dev/urandom > megabyte
fetch_with_curl megabyte "$MOCKINGBIRD" announce page1.example --control "$CONTROL" --
echo "curl loaded a megabyte intact, announced."
# Only the exit can resolve the mirror's name.
await_log molded "Got the bundle of epoch 2 through Tor"
echo "The client refreshed to epoch 2 through tor's SOCKS port."

if [ "${1-}" ]; then
    start_chromium chromium 9222 "$MOLDED_SOCKS"
    # A loading tab holds a connection to the control socket.
    (await "the browser announces a visit" eval 'ss -xH src "$CONTROL" | grep -q ESTAB') &
    announced=$!
    for page in 2 5; do
        milliseconds=$(browse 9222 "http://page$page.example/page$page.html")
        echo "Chromium loaded page $page in $milliseconds ms."
    done
    wait "$announced"
    echo "Chromium announced its visits."
fi

if grep -E 'page[0-9]\.example' "$TOR_FOLDER"/{molded,bridge}/log; then
    fail "a log names the site"
fi
