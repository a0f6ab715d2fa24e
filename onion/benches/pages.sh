#!/usr/bin/env bash
# The time for a page, beside nginx as a plain proxy: onion/benches/pages.sh DIR PAGE...
# DIR is a directory that has published, and each PAGE an HTML file. Needs nginx and curl.
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 DIR PAGE..." >&2; exit 2; }
PATH=$PATH:$(realpath "$(dirname "$0")/../..")/target/release:/usr/sbin
directory=$(realpath "$1")
shift
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2> /dev/null; wait; rm -r "$scratch"' EXIT
cp -- "$@" "$scratch"
cd "$scratch"
export no_proxy='*'
declare -A ports=([nginx]=18081 [random]=18082 [walk]=18083)
loads=500

start_nginx() {
    cat > "$1.conf" << END
daemon off; master_process off; pid $1.pid;
events {}
http {
    $(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
    access_log off; default_type text/html; keepalive_requests 1000000;
    $2
}
END
    nginx -e stderr -p . -c "$1.conf" &
}

# The server compresses nothing while it is timed, or that would hide the proxies' own time.
gzip --keep -- "${@##*/}"
start_nginx server "server { listen 127.0.0.1:18080; root .; gzip_static on; }"
start_nginx proxy "upstream server { server 127.0.0.1:18080; keepalive 4; }
    server { listen 127.0.0.1:${ports[nginx]}; location / { proxy_pass http://server;
        proxy_http_version 1.1; proxy_set_header Connection ''; proxy_buffer_size 64k; proxy_buffers 64 64k; } }"
for padding in random walk; do
    mockingbird onion --quiet --upstream http://127.0.0.1:18080 --listen "127.0.0.1:${ports[$padding]}" \
        --bundle "$directory/public/v1/bundle" --trust "$directory/trust.toml" --padding $padding > /dev/null &
done

# median_microseconds URL CODING: to the last byte, on one connection.
median_microseconds() {
    curl -fs --retry 20 --retry-all-errors --retry-delay 1 -o /dev/null "$1"
    curl -fsS --fail-early -H "Accept-Encoding: $2" -o /dev/null -w '%{time_total}\n' "$1#[1-$loads]" |
        sort -n | awk "NR == $loads / 2 { printf \"%d\", \$1 * 1e6 }"
}

for page in "${@##*/}"; do
    for coding in identity gzip; do
        printf '%s, %d bytes, %s:' "$page" "$(wc -c < "$page")" $coding
        for proxy in nginx random walk; do
            time=$(median_microseconds "http://127.0.0.1:${ports[$proxy]}/$page" $coding)
            printf ' %s %d µs' $proxy "$time"
        done
        echo
    done
done
