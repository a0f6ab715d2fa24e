#!/usr/bin/env bash
# Serving beside nginx, and under strain: server/benches/serving.sh DIR TRACES
# DIR is a directory that has published from TRACES; it is copied. Needs nginx, wrk and curl.
set -euo pipefail
[ $# = 2 ] || { echo "usage: $0 DIR TRACES" >&2; exit 2; }
PATH=$(realpath "$(dirname "$0")/../..")/target/release:$PATH:/usr/sbin
traces=$(realpath "$2")
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2> /dev/null; wait; rm -r "$scratch"' EXIT
cp -r "$1" "$scratch/dir"
cd "$scratch"
chmod -R a+rX .
ulimit -n 8192
export no_proxy='*' CURL_CA_BUNDLE=dir/tls/cert.pem
ours=127.0.0.1:18443 theirs=127.0.0.1:18444

# One worker, no logs, cached descriptors, no limit on keep-alive, and whole-file buffers.
cat > nginx.conf << EOF
daemon off; master_process off; pid pid;
events { worker_connections 4096; }
http {
    $(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
    access_log off; open_file_cache max=100; keepalive_requests 100000000; output_buffers 1 512k;
    server {
        listen $theirs ssl backlog=4096; root dir/public; add_header Cache-Control "public, max-age=60";
        ssl_certificate dir/tls/cert.pem; ssl_certificate_key dir/tls/key.pem; ssl_protocols TLSv1.3;
    }
}
EOF
nginx -e stderr -p . -c nginx.conf &
nginx=$!
mockingbird serve dir --listen $ours > /dev/null 2> log &
mockingbird=$!
for server in $ours $theirs; do
    curl -fs --retry 20 --retry-all-errors --retry-delay 1 -o /dev/null "https://$server/v1/bundle"
    curl -sv -o /dev/null "https://$server/v1/bundle" 2>&1 | grep -o 'SSL connection using.*'
done
echo "The bundle has $(wc -c < dir/public/v1/bundle) bytes."

cpu_ticks() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }

# Requests for each second of the server's CPU.
efficiency() {
    local pid=$1 url=https://$2/v1/bundle etag='"none"' before report
    [ "$3" = 200 ] || etag=$(curl -sI "$url" | sed -n 's/^etag: \(.*\)\r/\1/Ip')
    [ "$(curl -s -o /dev/null -w '%{http_code}' -H "If-None-Match: $etag" "$url")" = "$3" ] || return 1
    before=$(cpu_ticks "$pid")
    report=$(wrk -t1 -c64 -d4s -H "If-None-Match: $etag" "$url")
    ! grep -E 'Non-2xx|Socket errors' <<< "$report" >&2 || return 1
    echo $(($(awk '/requests in/ { print $1 }' <<< "$report") * $(getconf CLK_TCK) / ($(cpu_ticks "$pid") - before)))
}

for status in 200 304; do
    for _ in 1 2 3; do
        we=$(efficiency $mockingbird $ours $status)
        they=$(efficiency $nginx $theirs $status)
        echo "$status: requests a CPU second: mockingbird $we, nginx $they, $((100 * we / they))%"
    done
done

echo "Republishing under 1,000 connections:"
wrk -t1 -c1000 -d12s --timeout 10s "https://$ours/v1/bundle" | grep -E 'requests in|Non-2xx|Socket errors' &
load=$!
sleep 2
mockingbird publish dir --traces "$traces" --force --quiet > /dev/null
wait $load
grep 'serving a bundle' log

echo "A good client beside 1,000 idle and dripping connections:"
for count in $(seq 1000); do
    exec {connection}<> "/dev/tcp/${ours/://}"
    # The start of a 16 KiB TLS record that never comes.
    [ $((count % 2)) = 0 ] || printf '\26\3\1\100\0\1' >&$connection
done
curl -fsS -o /dev/null -w '%{http_code} in %{time_total} s\n' "https://$ours/v1/bundle"
grep VmHWM /proc/$mockingbird/status
