#!/usr/bin/env bash
# The live benchmark of docs/live.md. It needs root, for tcpdump, and an idle machine.
#
#   tests/tor/live.sh FOLDER [--parts PART...] [--levels LEVEL...] [--other DIR] [--short]
#
# FOLDER keeps the sites' traces between runs, and the latest run's captures and logs.
set -euo pipefail
source "$(dirname "$0")/transport.sh"
if [ -z "${TOR_FOLDER-}" ]; then
    need chromium python3 tcpdump
    python3 -B "$here/live" --check "$@"
    exec "$here/network.sh" --delay 25 --cubic --no-client "$0" "$@"
fi

collect() {
    # It holds the directory of the last run's network.
    rm -rf "$1/.collector"
    TMPDIR=$TOR_FOLDER "$MOCKINGBIRD" collect "$TOR_FOLDER/web/sites.txt" --out "$1" --parallel 4 --no-sandbox \
        --browser "$TOR_FOLDER/web/chromium" --torrc "$TOR_FOLDER/common.torrc" >&2
}

start_web
cd "$OLDPWD"
collect "$1/traces"
"$MOCKINGBIRD" init "$TOR_FOLDER/directory" > /dev/null
"$MOCKINGBIRD" publish --quiet "$TOR_FOLDER/directory" --traces "$1/traces" >&2
start_bridge "$TOR_FOLDER/directory" --total-rate 1000
MOCKINGBIRD=$MOCKINGBIRD python3 -B "$here/live" "$@"
