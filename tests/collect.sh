#!/usr/bin/env bash
# Collects from a few pages, inside tor/network.sh. collect.rs judges what this leaves behind.
set -euo pipefail
source "$(dirname "$0")/tor/tors.sh"

cat > nginx.conf << 'END'
user root;
pid nginx.pid;
events {}
http {
    types { text/html html; }
    log_format cookies "$host$uri $http_cookie";
    access_log requests cookies;
    client_body_temp_path temporary;
    fastcgi_temp_path temporary;
    proxy_temp_path temporary;
    scgi_temp_path temporary;
    uwsgi_temp_path temporary;
    server {
        listen 127.0.0.1:80;
        root pages;
        expires 1d;
        location = /missing.html { error_page 404 /plain.html; }
        location = /busy.html { expires 1d; add_header Set-Cookie "seen=1; Max-Age=86400"; }
        location = /slow.html { limit_rate 1000; }
    }
}
END
nginx -p "$PWD" -c nginx.conf -e nginx.log

# WebRTC sends nothing on a machine with no route out. This one leads nowhere.
ip link add name lure type veth peer name lure-end
ip link set lure addrgenmode none up
ip link set lure-end addrgenmode none up
ip address add 10.9.0.1/24 dev lure
ip route add default via 10.9.0.2

# With a second control port, from which its streams are watched.
printf '#!/bin/sh\nexec tor "$@" ControlPort 9151\n' > watched-tor
chmod +x watched-tor
watch_streams() {
    await "tor listens" eval '{ exec 3<> /dev/tcp/127.0.0.1/9151; } 2> /dev/null'
    printf 'AUTHENTICATE\r\nSETEVENTS STREAM\r\n' >&3
    cat <&3 > streams
}

# As a user with no privileges, so the browser's sandbox is on.
mkdir "$TOR_FOLDER/scratch"
collect=(env TMPDIR="$TOR_FOLDER/scratch" unshare --map-user=1000 --map-group=1000
    mockingbird collect --torrc "$TOR_FOLDER/common.torrc")

"${collect[@]}" sites --out visits --visits 3 2> first-run &
until [ -e visits/plain.example-0 ]; do
    kill -0 $! || fail "$(cat first-run)"
    sleep 0.1
done
kill -TERM $!
wait $! || echo "status $?" >> first-run

watch_streams &
"${collect[@]}" sites --out visits --visits 3 --tor ./watched-tor > second-run 2>&1 ||
    fail "$(cat second-run)"
"${collect[@]}" slow-site --out slow --timeout 1 > slow-run 2>&1 || echo "status $?" >> slow-run
awk '$1 == "Udp:" && $5 ~ /^[0-9]/ { print $5 }' /proc/net/snmp > datagrams
ls -A "$TOR_FOLDER/scratch" > left-over
