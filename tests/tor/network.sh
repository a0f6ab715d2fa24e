#!/usr/bin/env bash
# Runs a command beside a private Tor network, and removes the network when the command ends.
#
#   tests/tor/network.sh [--delay MS [--cubic]] [--onion] [--no-client] COMMAND [ARGUMENT...]
#
# The network is an authority (also a middle relay), an entry relay, an exit and a plain client.
# It has its own network, process and mount namespaces, so it reaches nothing else and no process
# outlives it. It needs tor and iproute2, and either root or unprivileged user namespaces.
#
#   --delay MS    Delays every packet between two tors by MS (1 to 250) each way, so a circuit's
#                 round trip is 6 x MS. This needs python3.
#   --cubic       Delayed connections use CUBIC, whatever the kernel's own congestion control is.
#   --onion       Adds two middle relays and descriptor directories, which onion services need.
#   --no-client   Leaves out the plain client.
#
# The command runs in the current folder, as root of the namespaces. It starts its own servers on
# 127.0.0.1, where the exit takes every host name under `.example`. It gets these variables:
#
#   TOR_SOCKS     the plain client's SOCKS port, as ADDRESS:PORT
#   TOR_CONTROL   its control port, which asks for no password
#   TOR_ENTRY     its entry relay, which carries all its circuits
#   TOR_LINK      the interface that carries that traffic
#   TOR_FILTER    a capture filter for that traffic as the client sees it
#   TOR_CLIENT_IP the client's own address in such a capture
#   TOR_HOST      the address at which tors reach each other
#   TOR_FOLDER    a scratch folder, with each tor's torrc and log in a folder of its name
#
# tcpdump needs `-Z root` and the real root: in a user namespace it cannot drop its privileges.
# A bash script can add tors of its own with the functions in tors.sh.
#
#   tests/tor/network.sh sh -c 'python3 -m http.server 80 & sleep 1
#       curl --socks5-hostname $TOR_SOCKS http://any.example/'
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
PATH=$PATH:/usr/sbin:/sbin
source "$here/tors.sh"

if [ "${1-}" != --inside ]; then
    need tor tor-gencert ip unshare
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(--map-root-user)
    exec unshare "${as_root[@]}" --net --pid --fork --kill-child=TERM --mount-proc "$0" --inside "$@"
fi
shift
[ $$ = 1 ] || fail "--inside is for this script's own use"

delay=0 cubic= client=yes middles=() descriptors=
while true; do
    case ${1-} in
    --delay)
        delay=${2-}
        [[ $delay =~ ^(0|[1-9][0-9]{0,2})$ ]] && ((delay <= 250)) ||
            fail "--delay takes 0 to 250 milliseconds"
        shift 2
        ;;
    --cubic) cubic=yes && shift ;;
    --onion) middles=(5003 5004) descriptors='TestingDirAuthVoteHSDir *' && shift ;;
    --no-client) client= && shift ;;
    "" | -*) fail "usage: $0 [--delay MS [--cubic]] [--onion] [--no-client] COMMAND [ARGUMENT...]" ;;
    *) break ;;
    esac
done

TOR_FOLDER=$(mktemp -d -t tor-network.XXXXXX)
export TOR_FOLDER
# The kernel ends the namespace's processes when this shell exits, and their files go with them.
mount -t tmpfs -o mode=700 scratch "$TOR_FOLDER"
trap 'umount --lazy "$TOR_FOLDER" && rmdir "$TOR_FOLDER"' EXIT
trap 'exit 130' INT TERM
unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY

make_links() {
    ip link set lo up
    # A client has an address of its own, which tells its packets from the relays'.
    export TOR_LINK=lo TOR_HOST=10.0.0.2 TOR_CLIENT_IP=10.0.0.3
    if ((delay == 0)); then
        ip address add "$TOR_HOST" dev lo
        ip address add "$TOR_CLIENT_IP" dev lo
        return
    fi
    need python3
    TOR_LINK=near
    # One segment to a packet, so that a capture shows what a real wire would.
    ip link add name near gso_max_segs 1 type veth peer name far
    ip address add 10.0.0.1/24 dev near
    ip address add "$TOR_CLIENT_IP/24" dev near
    ip link set near arp off up
    ip link set far arp off up
    [ -z "$cubic" ] || ip route change 10.0.0.0/24 dev near src 10.0.0.1 congctl cubic
    python3 "$here/delay.py" far "$delay" &
}

# Writes the lines that every tor of this network shares.
make_authority() {
    local folder=$TOR_FOLDER/authority identity
    mkdir -m 700 "$folder" "$folder/keys"
    (cd "$folder/keys" && tor-gencert --create-identity-key --passphrase-fd 0 <<< "" > /dev/null)
    identity=$(awk '$1 == "fingerprint" { print $2 }' "$folder/keys/authority_certificate")
    touch "$folder/torrc"
    tor --hush --list-fingerprint -f "$folder/torrc" --defaults-torrc "$folder/torrc" \
        DataDirectory "$folder" ORPort 5000 Nickname authority > "$folder/log" ||
        fail "tor made no keys: $(cat "$folder/log")"
    cat > "$TOR_FOLDER/common.torrc" << END
TestingTorNetwork 1
DirAuthority authority orport=5000 no-v2 v3ident=$identity $TOR_HOST:7000 $(fingerprint authority)
AssumeReachable 1
MapAddress *.example 127.0.0.1
# Three relays are too few for these, and tor would build circuits without end.
ConfluxEnabled 0
LearnCircuitBuildTimeout 0
VanguardsLiteEnabled 0
# As on the real network. A testing one has clients ask their bridge every few seconds.
TestingBridgeDownloadInitialDelay 10800
NumCPUs 1
ShutdownWaitLength 0
END
    # A consensus lasts an hour, as a real one does, or downloads would keep the links busy. So
    # the first vote must not come before every relay is known, and is put 15 minutes away.
    start_relay authority 5000 << END
DirPort 7000
AuthoritativeDirectory 1
V3AuthoritativeDirectory 1
V3AuthVotingInterval 1 hour
V3AuthVoteDelay 2
V3AuthDistDelay 2
TestingV3AuthInitialVoteDelay 2
TestingV3AuthInitialDistDelay 2
TestingDirAuthVoteGuard *
AuthDirVoteStableGuaranteeMinUptime 0
TestingDirAuthVoteExit exit
$descriptors
TestingV3AuthInitialVotingInterval 30 minutes
TestingV3AuthVotingStartOffset $((($(date +%s) + 900) % 1800))
END
    authority=$!
    await_log authority "Opened Directory listener"
}

knows_all_relays() {
    [ "$(grep -sh '^router ' "$TOR_FOLDER"/authority/cached-descriptors* | sort -u | wc -l)" = $((3 + ${#middles[@]})) ]
}

hold_first_vote() {
    await "the authority knows every relay" knows_all_relays
    sed -i -e 's/\(InitialVotingInterval\).*/\1 5/' -e '/VotingStartOffset/d' \
        "$TOR_FOLDER/authority/torrc"
    kill -HUP "$authority"
    await "there is a consensus" test -s "$TOR_FOLDER/authority/cached-microdesc-consensus"
}

make_links
make_authority
start_relay entry 5001 < /dev/null
relays=($!)
for port in "${middles[@]}"; do
    start_relay "middle$port" "$port" < /dev/null
    relays+=($!)
done
# A policy that names only 127.0.0.0/8 would be summarized as "reject all".
start_relay exit 5002 <<< $'ExitRelay 1\nExitPolicy accept *:*\nServerDNSDetectHijacking 0\nConfluxEnabled auto'
relays+=($!)
hold_first_vote
# They have been failing to get a consensus, and would wait a while before trying again.
kill -HUP "${relays[@]}"
for relay in entry exit "${middles[@]/#/middle}"; do
    await "$relay has the consensus" test -s "$TOR_FOLDER/$relay/cached-microdesc-consensus"
done

if [ "$client" ]; then
    export TOR_SOCKS=127.0.0.1:9050 TOR_CONTROL=127.0.0.1:9051 TOR_ENTRY=$TOR_HOST:5001
    TOR_FILTER=$(link_filter 5001)
    export TOR_FILTER
    start_tor client << END
SocksPort $TOR_SOCKS
ControlPort $TOR_CONTROL
OutboundBindAddress $TOR_CLIENT_IP
EntryNodes $(fingerprint entry)
END
    await_log client "Bootstrapped 100%"
fi

# In the background, so that a signal is acted on at once.
"$@" <&0 &
wait $!
