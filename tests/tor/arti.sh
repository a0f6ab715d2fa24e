#!/usr/bin/env bash
# Runs Arti through the transport on a private Tor network, and fails unless a body of a
# consensus's size arrives within the 10 s that Arti allows for one.
#
#   cargo install --locked arti
#   tests/tor/arti.sh DIR
#
# DIR is a directory that has published. ARTI names the program, if it is not on the path.
#
# With --in-process, it has the example in client/arti fetch that body instead, with no transport on
# the client's side. ARTI then names that program, if it is not the one that this makes:
#
#   cargo build --manifest-path client/arti/Cargo.toml
#   tests/tor/arti.sh DIR --in-process
set -euo pipefail
source "$(dirname "$0")/transport.sh"
[ -f "${1-}/public/v1/bundle" ] && [[ "${*:2}" =~ ^(--in-process)?$ ]] ||
    fail "usage: $0 DIR [--in-process], where DIR has a bundle"
[ $# = 1 ] || : "${ARTI:=$here/../../client/arti/target/debug/mockingbird-arti-example}"
need "${ARTI:=arti}"
if [ -z "${TOR_FOLDER-}" ]; then
    exec "$here/network.sh" --delay 25 --cubic --no-client "$0" "$@"
fi

folder=$TOR_FOLDER/arti
start_bridge "$1"
start_web
mkdir -m 700 "$folder"
cat > "$folder/network.toml" << END
[tor_network]
fallback_caches = []
authorities.v3idents = ["$(sed -n 's/^fingerprint //p' "$TOR_FOLDER/authority/keys/authority_certificate")"]

[path_rules]
ipv4_subnet_family_prefix = 33

[address_filter]
allow_local_addrs = true
END
head -c 600000 /dev/urandom > consensus

if [ $# = 2 ]; then
    timeout 180 "$ARTI" "$(bridge_line)" "$folder" 127.0.0.1 /consensus "$folder/network.toml" > answer
    tail -c 600000 answer | cmp - consensus
    echo "Arti has fetched 600 kB over a molded stream, in one process."
    exit
fi

cat "$folder/network.toml" - > "$folder/arti.toml" << END
[application]
allow_running_as_root = true

[bridges]
enabled = true
bridges = ["$(bridge_line)"]

[[bridges.transports]]
protocols = ["mockingbird"]
path = "$MOCKINGBIRD"
arguments = ["transport"]
run_on_startup = true

[channel]
padding = "none"
END
HOME=$folder "$ARTI" proxy --config "$folder/arti.toml" > "$folder/log" 2>&1 &
await_log arti "Sufficiently bootstrapped"
echo "Arti has bootstrapped through the bridge."

# Straight away, as a client would, and then from a link that has had time to slow down.
for pause in 0 60; do
    sleep "$pause"
    curl -sSf --max-time 10 --socks5-hostname "$MOLDED_SOCKS" http://127.0.0.1/consensus \
        -w "%{stderr}After $pause s of quiet, 600 kB took %{time_total} s.\n" | cmp - consensus
done
