# Functions that add made-up sites and browsers under network.sh.
# shellcheck shell=bash

web=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/web

# Serves $TOR_FOLDER/web, which is then the current folder. Its file `reports` gets a line for each
# page that has loaded.
start_web() {
    need curl nginx openssl python3 websocketd
    mkdir "$TOR_FOLDER/web" && cd "$TOR_FOLDER/web" || exit
    python3 "$web/sites.py"
    cp "$web"/{nginx.conf,video.example.html} .
    truncate --size 375000 segment
    make_certificate
    websocketd --loglevel fatal --address 127.0.0.1 --port 8080 sh -c 'while echo news; do sleep 25; done' &
    nginx -e stderr -p "$PWD" -c nginx.conf &
    await "nginx listens" curl -so /dev/null 127.0.0.1/sites.txt
}

# Firefox takes no certificate that signs itself, so there is an issuer.
make_certificate() {
    local new=(openssl req -x509 -newkey rsa:2048 -nodes)
    "${new[@]}" -subj /CN=issuer -keyout issuer-key.pem -out issuer.pem 2> /dev/null
    "${new[@]}" -subj /CN=example -keyout key.pem -out certificate.pem -CA issuer.pem -CAkey issuer-key.pem \
        -addext basicConstraints=CA:FALSE -addext "subjectAltName=$(sed s/^/DNS:/ hosts.txt | paste -sd ,)" 2> /dev/null
    # A Chromium that accepts this one key, and no other false certificate.
    printf '#!/bin/sh\nexec chromium --ignore-certificate-errors-spki-list=%s "$@"\n' \
        "$(openssl pkey -in key.pem -pubout -outform der | openssl dgst -sha256 -binary | base64)" > chromium
    chmod +x chromium
}

# run_chromium PROFILE SOCKS_PORT [ARGUMENT...]: replaces this shell.
run_chromium() {
    # What the browser asks of its maker would mix with the pages' traffic, so that goes nowhere.
    # The sandbox does not start for root, which the namespaces make of anyone.
    HOME=$1 exec "$TOR_FOLDER/web/chromium" --user-data-dir="$1" --proxy-server="socks5://127.0.0.1:$2" \
        --proxy-bypass-list='*.com;*.net;*.org' --no-sandbox --headless --disable-gpu --window-size=1400,900 \
        --no-first-run --disable-background-networking --disable-component-update "${@:3}"
}

# run_firefox PROFILE SOCKS_PORT [ARGUMENT...]: replaces this shell.
run_firefox() {
    sed "s/9150/$2/" "$web/user.js" > "$1/user.js"
    certutil -A -d "$1" -n issuer -t C,, -i "$TOR_FOLDER/web/issuer.pem"
    HOME=$1 exec firefox-esr --profile "$1" --headless --no-remote "${@:3}"
}
