#!/usr/bin/env bash
# The measurements of docs/onion.md: 25 of the sample's sites as an onion service, served plain, with
# random padding and with the walk.
#
#   tests/tor/onion.sh FOLDER look [PADDING...]   compares screenshots, requests and load times
#   tests/tor/onion.sh FOLDER record [ARGUMENT_FOR_COLLECT...]
#   tests/tor/onion.sh FOLDER score               retrains the attackers on what was recorded
#
# It resumes from what FOLDER holds. It needs what cli/sample/record needs.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
PATH=$PATH:/usr/sbin
source "$here/tors.sh"
source "$here/../../cli/sample/pages.sh"
declare -A ports=([plain]=8001 [random]=8002 [walk]=8003)
bundle=(--bundle directory/public/v1/bundle --trust directory/trust.toml)

# Every other site of the sample, as its name and page.
measured_sites() {
    column '$1, $3' | awk 'NR % 2 && NR < 50'
}

# From the other sites, since a directory does not list an operator's onion service.
publish() {
    mkdir -p references
    tar --extract --file "$sample/visits.tar.xz" --directory references
    measured_sites | while read -r site _; do rm "references/$site".example-*; done
    mockingbird init directory > /dev/null
    mockingbird publish --quiet directory --traces references > /dev/null
}

start_service() {
    cat > nginx.conf << END
user root;
pid nginx.pid;
events {}
http {
    include /etc/nginx/mime.types;
    access_log off;
    add_header Content-Security-Policy "default-src 'self' 'unsafe-inline' 'unsafe-eval' data:";
    $(printf '%s_temp_path temporary; ' client_body fastcgi proxy scgi uwsgi)
    server {
        listen 127.0.0.1:${ports[plain]};
        root pages/usr/share;
        location = /favicon.ico { return 204; }
    }
}
END
    nginx -p "$PWD" -c nginx.conf -e error.log
    for padding in random walk; do
        mockingbird onion --quiet --upstream "http://127.0.0.1:${ports[plain]}" --padding $padding \
            --listen "127.0.0.1:${ports[$padding]}" "${bundle[@]}" > /dev/null &
    done
    start_tor service << END
SocksPort 0
HiddenServiceDir $PWD/service
$(printf 'HiddenServicePort %s\n' "${ports[@]}")
END
    await_log service "Bootstrapped 100%"
    onion=$(cat service/hostname)
    start_tor visitor <<< "$(printf 'SocksPort %s\n' {9100..9175})"
    await "the service answers" reach 9175
}

reach() {
    curl -so /dev/null --max-time 30 --socks5-hostname "127.0.0.1:$1" "http://$onion:${ports[plain]}/favicon.ico"
}

# A line for each site, with its address under each padding.
addresses() {
    measured_sites | while read -r site page; do
        for padding; do printf 'http://%s:%s/%s ' "$site.$padding.$onion" "${ports[$padding]}" "$page"; done
        echo
    done
}

# Each load has a SOCKS port, and so a circuit, of its own. That is built first, so that the times
# leave out the rendezvous, which no padding changes.
look() {
    (($#)) || set -- random walk
    local port built=()
    for port in $(seq 9100 $((9099 + 25 * ($# + 1)))); do
        await "port $port has a circuit" reach "$port" &
        built+=($!)
        sleep 0.1
    done
    wait "${built[@]}"
    addresses plain "$@" | python3 -B "$here/onion/look.py" --first-socks-port 9100 --browsers 3
}

# The three take turns, so that they share the machine's noise.
record() {
    addresses plain random walk | xargs -n 1 > sites.txt
    # It holds the directory of the last run's network.
    rm -rf visits/.collector
    TMPDIR=$TOR_FOLDER mockingbird collect sites.txt --out visits --no-sandbox \
        --torrc "$TOR_FOLDER/common.torrc" "$@"
}

[[ ${2-} =~ ^(look|record|score)$ ]] || fail "usage: $0 FOLDER look|record|score [ARGUMENT...]"
need apt-get chromium curl mockingbird nginx python3
mkdir -p -- "$1"
cd -- "$1"
if [ "$2" = score ]; then
    exec python3 -B "$here/onion/score.py" visits "${bundle[@]}"
elif [ -z "${TOR_FOLDER-}" ]; then
    [ -d pages ] || unpack_pages
    [ -d directory ] || publish
    exec "$here/network.sh" --delay 25 --onion --no-client "$here/onion.sh" . "${@:2}"
fi
start_service
"${@:2}"
