# Functions for scripts that run under network.sh.
# shellcheck shell=bash

fail() {
    echo "error: $*" >&2
    exit 1
}

need() {
    local program
    for program; do
        command -v "$program" > /dev/null || fail "$program is not installed"
    done
}

# await WHAT COMMAND...: waits until the command succeeds, or shows the logs and fails.
await() {
    local what=$1 deadline=$((SECONDS + 120))
    shift
    until "$@"; do
        if ((SECONDS > deadline)); then
            tail -n 15 "$TOR_FOLDER"/*/log >&2
            fail "gave up waiting until $what"
        fi
        sleep 0.2
    done
}

# await_log NAME TEXT
await_log() {
    await "$1 logs \"$2\"" grep -qsF "$2" "$TOR_FOLDER/$1/log"
}

# fingerprint NAME
fingerprint() {
    cut -d ' ' -f 2 "$TOR_FOLDER/$1/fingerprint"
}

# link_filter PORT: a capture filter for a client's connections to that port, as it sees them.
link_filter() {
    echo "(src host $TOR_CLIENT_IP and tcp dst port $1) or (dst host $TOR_CLIENT_IP and tcp src port $1)"
}

# start_tor NAME < TORRC_LINES: starts a tor, whose process is then $!.
start_tor() {
    local folder=$TOR_FOLDER/$1
    [ -d "$folder" ] || mkdir -m 700 "$folder"
    cat - <(echo "DataDirectory $folder") > "$folder/torrc"
    tor --defaults-torrc "$TOR_FOLDER/common.torrc" -f "$folder/torrc" > "$folder/log" 2>&1 &
}

# start_relay NAME PORT < TORRC_LINES
start_relay() {
    start_tor "$1" << END
Nickname $1
Address $TOR_HOST
ORPort $2 IPv4Only
ContactInfo nobody
SocksPort 0
$(cat)
END
}
