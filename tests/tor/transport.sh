# Functions that add a web server, a directory, a bridge and its client under network.sh.
# shellcheck shell=bash

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
source "$here/tors.sh"
: "${MOCKINGBIRD:=$here/../../target/release/mockingbird}"
[ -x "$MOCKINGBIRD" ] || fail "run \`cargo build --release --workspace\`, or set MOCKINGBIRD"

BRIDGE_PORT=4443
MOLDED_SOCKS=127.0.0.1:9150

# Serves $TOR_FOLDER/web, which is then the current folder, with pageN.html for N from 1 to 6.
start_web() {
    need nginx curl
    mkdir "$TOR_FOLDER/web" && cd "$TOR_FOLDER/web" || exit
    local page kind scratch=
    for page in 1 2 3 4 5 6; do
        make_page "$page"
    done
    for kind in client_body proxy fastcgi uwsgi scgi; do
        scratch+="${kind}_temp_path scratch; "
    done
    echo "daemon off; master_process off; user root; pid pid; events {} http { $scratch
        access_log off; keepalive_timeout 1h; types { text/html html; text/javascript js; }
        server { listen 127.0.0.1:80; root .; add_header Cache-Control no-store; } }" > nginx.conf
    nginx -e stderr -p "$PWD" -c nginx.conf &
    await "nginx listens" curl -so /dev/null 127.0.0.1/page1.html
}

# make_page N: scripts of 2 to 50 kB that load in rounds, each round named by the one before.
# Once loaded, the page puts the milliseconds that it took in its title.
make_page() {
    local page=$1 round script tags
    RANDOM=$page
    for ((round = 2 + page / 2; round > 0; round--)); do
        local next=${tags-}
        tags=
        for ((script = 0; script < 1 + page; script++)); do
            local size=$((2000 + RANDOM % 48000)) file=$page-$round-$script.js
            printf '//%*s\ndocument.write("%s")' "$size" '' "$next" > "$file"
            tags+="<script src=$file></script>" next=
        done
    done
    echo "<link rel=icon href=data:,><body onload=\"document.title = 'loaded in ' +
        Math.round(performance.now())\">$tags" > "page$page.html"
}

# Serves the directory in $TOR_FOLDER/directory at https://directory.example:8443.
start_directory() {
    mkdir "$TOR_FOLDER/serve"
    "$MOCKINGBIRD" serve "$TOR_FOLDER/directory" > "$TOR_FOLDER/serve/log" 2>&1 &
    await_log serve Serving
}

start_bridge() {
    start_relay bridge 5003 << END
BridgeRelay 1
PublishServerDescriptor 0
ServerTransportPlugin mockingbird exec $MOCKINGBIRD transport
ServerTransportListenAddr mockingbird 0.0.0.0:$BRIDGE_PORT
ExtORPort auto
END
    await_log bridge "Clients need this line"
    await "the bridge has the consensus" test -s "$TOR_FOLDER/bridge/cached-microdesc-consensus"
}

# start_molded_client [TRANSPORT OPTION...]: its control socket is then $CONTROL.
start_molded_client() {
    local directory=$TOR_FOLDER/directory
    CONTROL=$TOR_FOLDER/molded/pt_state/mockingbird.sock
    start_tor molded << END
SocksPort $MOLDED_SOCKS
OutboundBindAddress $TOR_CLIENT_IP
UseBridges 1
ConnectionPadding 0
ClientTransportPlugin mockingbird exec $MOCKINGBIRD transport --trust $directory/trust.toml $*
$(sed "s/<ADDRESS>/$TOR_HOST/" "$TOR_FOLDER/bridge/pt_state/mockingbird-bridge-line.txt")
END
    await_log molded "Bootstrapped 100%"
}

# start_chromium NAME DEBUG_PORT SOCKS: a headless browser that announces on $CONTROL.
start_chromium() {
    need chromium
    mkdir "$TOR_FOLDER/$1"
    # What the browser asks of its maker would mix with the pages' traffic.
    "$MOCKINGBIRD" browse --control "$CONTROL" --socks "$3" --profile "$TOR_FOLDER/$1/profile" -- \
        --headless --disable-gpu --remote-debugging-port="$2" \
        --proxy-bypass-list='*.com;*.net;*.org' > "$TOR_FOLDER/$1/log" 2>&1 &
    await "the browser runs the extension" browser_lists "$2" /announce.js
}

browser_lists() {
    [[ $(curl -s "127.0.0.1:$1/json/list") == *"$2"* ]]
}

# browse DEBUG_PORT URL: loads one of the pages in a new tab, and prints the milliseconds it took.
browse() {
    local devtools=127.0.0.1:$1/json tab
    tab=$(curl -sSX PUT "$devtools/new?$2" | sed -n 's/.*"id": "\(.*\)".*/\1/p')
    await "$2 has loaded" browser_lists "$1" "loaded in "
    curl -sS "$devtools/list" | sed -n 's/.*"loaded in \([0-9]*\)".*/\1/p'
    curl -sSo /dev/null "$devtools/close/$tab"
}
