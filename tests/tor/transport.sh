# Functions that add a directory, a bridge and its client under network.sh.
# shellcheck shell=bash

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
source "$here/tors.sh"
source "$here/web.sh"
: "${MOCKINGBIRD:=$here/../../target/release/mockingbird}"
[ -x "$MOCKINGBIRD" ] || fail "run \`cargo build --release --workspace\`, or set MOCKINGBIRD"

BRIDGE_PORT=4443
MOLDED_SOCKS=127.0.0.1:9150

# Serves the directory in $TOR_FOLDER/directory at https://directory.example:8443.
start_directory() {
    mkdir "$TOR_FOLDER/serve"
    "$MOCKINGBIRD" serve "$TOR_FOLDER/directory" > "$TOR_FOLDER/serve/log" 2>&1 &
    await_log serve Serving
}

# start_bridge DIR [TRANSPORT OPTION...]: it hands out the bundle that this directory has now.
start_bridge() {
    cp "$1/trust.toml" "$1/public/v1/bundle" "$TOR_FOLDER"
    start_relay bridge 5003 << END
BridgeRelay 1
PublishServerDescriptor 0
ServerTransportPlugin mockingbird exec $MOCKINGBIRD transport --trust $TOR_FOLDER/trust.toml --bundle $TOR_FOLDER/bundle ${*:2}
ServerTransportListenAddr mockingbird 0.0.0.0:$BRIDGE_PORT
ExtORPort auto
END
    await_log bridge "Clients need this line"
    await "the bridge has the consensus" test -s "$TOR_FOLDER/bridge/cached-microdesc-consensus"
}

bridge_line() {
    sed "s/<ADDRESS>/$TOR_HOST/" "$TOR_FOLDER/bridge/pt_state/mockingbird-bridge-line.txt"
}

# start_molded_client NAME SOCKS [TRANSPORT OPTION...]
start_molded_client() {
    start_tor "$1" << END
SocksPort $2
OutboundBindAddress $TOR_CLIENT_IP
UseBridges 1
ConnectionPadding 0
ClientTransportPlugin mockingbird exec $MOCKINGBIRD transport ${*:3}
$(bridge_line)
END
}
