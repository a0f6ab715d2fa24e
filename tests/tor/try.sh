#!/usr/bin/env bash
# Starts a private Tor network with a directory, a bridge and a client, and loads pages through
# the transport with an ordinary browser. It fails if any step does.
#
#   tests/tor/try.sh [--chromium | --firefox] [--short]
#
# It needs tor, nginx, websocketd, openssl, python3, curl and chromium. --firefox takes firefox-esr
# in its place, which needs certutil. --short loads one page, and not three.
set -euo pipefail
source "$(dirname "$0")/transport.sh"
browser=chromium sites=(1 7 13)
for option; do
    case $option in
    --chromium | --firefox) browser=${option#--} ;;
    --short) sites=(1) ;;
    *) fail "usage: $0 [--chromium | --firefox] [--short]" ;;
    esac
done
if [ "$browser" = chromium ]; then need chromium; else need firefox-esr certutil; fi
if [ -z "${TOR_FOLDER-}" ]; then
    echo "Starting a private Tor network..." >&2
    exec "$here/network.sh" --no-client "$0" "$@"
fi

# Made-up visits of about two seconds. They set the pace, and say nothing of protection.
make_traces() {
    mkdir "$1"
    awk -v folder="$1" 'BEGIN {
        for (site = 1; site <= 25; site++) for (visit = 0; visit < 10; visit++) {
            file = folder "/site" site ".example-" visit
            time = 0
            for (burst = 0; burst < 12; burst++) {
                incoming = burst % 2
                cells = 1 + int(incoming ? (50 + 4 * site) * (1 + rand()) : 4 * rand())
                for (cell = 0; cell < cells; cell++)
                    printf "%.4f\t%d\n", time += 0.001, incoming ? -1 : 1 > file
                time += 0.2 * rand()
            }
            close(file)
        }
    }'
}

# load_page NUMBER: in a new browser, which knows only tor's SOCKS port.
load_page() {
    local profile=$TOR_FOLDER/browser$1 report
    mkdir "$profile"
    "run_$browser" "$profile" "${MOLDED_SOCKS#*:}" "https://site$1.example/#$1" > "$profile/log" 2>&1 &
    await "the page has loaded" grep -q "^visit=$1&" reports
    kill $!
    report=$(grep "^visit=$1&" reports)
    [[ $report =~ seconds=([0-9.]+)\&failed=0\&protocol=h2$ ]] || fail "the page did not load properly: $report"
    printf '%s loaded site %s in %.1f s.\n' "${browser^}" "$1" "${BASH_REMATCH[1]}"
}

directory=$TOR_FOLDER/directory
make_traces "$TOR_FOLDER/traces"
"$MOCKINGBIRD" init "$directory" > /dev/null
# So short that a client refreshes at once.
echo 'period = "1s"' > "$directory/mockingbird.toml"
publish=("$MOCKINGBIRD" publish --quiet "$directory" --traces "$TOR_FOLDER/traces")
"${publish[@]}" > /dev/null
start_bridge "$directory"
"${publish[@]}" > /dev/null
start_directory
start_web
start_molded_client molded "$MOLDED_SOCKS"
start_molded_client mirrored 9250 --trust "$directory/trust.toml" \
    --mirror https://directory.example:8443 --socks 127.0.0.1:9250
await_log molded "Got the bundle of epoch 1 from the bridge"
await_log molded "Bootstrapped 100%"
echo "A client with only the Bridge line has got the bundle of epoch 1, and has bootstrapped."

for site in "${sites[@]}"; do
    load_page "$site"
done
status=("$MOCKINGBIRD" status --control "$TOR_FOLDER/molded/pt_state/mockingbird.sock")
# The lightest site has more than this before its load event, and tor's bootstrap has far less.
[[ $("${status[@]}" --json) =~ \"real_bytes\":\ ?([0-9]+) ]] && ((BASH_REMATCH[1] > 350000)) ||
    fail "the pages did not cross the link: $("${status[@]}")"
head -c 1000000 /dev/urandom > megabyte
curl -sSf --max-time 120 --socks5-hostname "$MOLDED_SOCKS" http://site1.example/megabyte | cmp - megabyte
echo "curl loaded a megabyte intact."
"${status[@]}"
# Only the exit can resolve the mirror's name.
await_log mirrored "Got the bundle of epoch 2 through Tor"
echo "A second client, which has a mirror, refreshed to epoch 2 through its tor's SOCKS port."

if grep -E 'site[0-9]+\.example' "$TOR_FOLDER"/{molded,bridge}/log; then
    fail "a log names the site"
fi
