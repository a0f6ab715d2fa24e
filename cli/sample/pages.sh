# Functions for the sample's pages. `unpack_pages` makes the folder `pages`, from Debian 12.
# shellcheck shell=bash

sample=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# What the pages' scripts, styles and fonts link to.
shared_packages=(fonts-font-awesome libjs-jquery libjs-sphinxdoc libjs-underscore sphinx-rtd-theme-common)

column() {
    awk '!/^#/ { print '"$1"' }' "$sample/pages.txt"
}

unpack_pages() {
    mkdir -p packages
    (cd packages && { column '$2' && printf '%s\n' "${shared_packages[@]}"; } | xargs apt-get download -qq)
    for package in packages/*.deb; do
        dpkg-deb --extract "$package" pages.incomplete
    done
    mv pages.incomplete pages
}
