#!/usr/bin/env bash
# Times each feature through each interface, as whole processes: cli/benches/interfaces.sh TRACES
# It needs `cargo build --release --workspace --bins --lib --examples`, GNU time, curl and a C compiler.
set -euo pipefail
[ $# = 1 ] || { echo "usage: $0 TRACES" >&2; exit 2; }
root=$(realpath "$(dirname "$0")/../..")
traces=$(realpath "$1")
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2> /dev/null || true; wait; rm -r "$scratch"' EXIT
cd "$scratch"
cp "$root"/target/release/{mockingbird,examples/offline} .
cc "$root/client/ffi/examples/visit.c" -I"$root/client/ffi/include" -o visit \
    "$root/target/release/libmockingbird.a" -Wl,--gc-sections -lpthread -ldl -lm
export PATH=$scratch:$PATH no_proxy='*' CURL_CA_BUNDLE=dir/tls/cert.pem
url=https://localhost:18443
signed='dir/public/v1/bundle --trust dir/trust.toml'

# Prints the mean time and CPU time of so many runs, and the most memory. `$run` counts them.
measure() {
    command time -o figures -f '%e %U %S %M' bash -ec "for run in {1..$2}; do $3; done > /dev/null"
    awk -v work="$1" -v runs="$2" '{
        printf "%-42s %9.3f s %9.3f s of CPU %6.0f MB\n", work, $1 / runs, ($2 + $3) / runs, $4 / 1000
    }' figures
}

measure 'baseline: tar, reading the traces' 1 "tar -cP '$traces' | cat"
measure 'traces' 1 "mockingbird traces '$traces'"
measure 'traces --to-npz' 1 "mockingbird traces -q '$traces' --to-npz set.npz"
measure 'init' 1 'mockingbird init dir'
measure 'publish' 1 "mockingbird publish -q --force dir --traces '$traces'"
cp dir/public/v1/bundle first
measure 'publish, from the same traces' 1 "mockingbird publish -q dir --traces '$traces'"
echo "the bundle has $(stat -c %s first) bytes"
measure 'verify' 20 "mockingbird verify $signed"
measure 'inspect --json' 5 "mockingbird inspect $signed --json"

mockingbird serve dir --listen 127.0.0.1:18443 > /dev/null 2>&1 &
until curl -fs -o /dev/null $url/; do sleep 0.1; done
measure 'baseline: curl, for the bundle' 20 "curl -fsS $url/v1/bundle"
measure 'curl, for the references as JSON' 20 "curl -fsS $url/v1/references.json"
measure 'fetch' 20 "mockingbird fetch $url --trust dir/trust.toml --cache new\$run"
for run in {1..20}; do offline first dir/trust.toml "old$run" a.example > /dev/null; done
measure 'fetch, by a delta' 20 "mockingbird fetch $url --trust dir/trust.toml --cache old\$run"
measure 'mirror --once' 5 "mockingbird mirror mirror\$run --from $url --trust dir/trust.toml --once"
measure 'C: refresh, plan and mold a page' 20 "visit $url \"\$(< dir/trust.toml)\" c\$run a.example"
measure 'Rust: install, plan and mold a page' 20 'offline first dir/trust.toml rust$run a.example'
measure 'plan' 20 'mockingbird plan a.example --cache new1 --trust dir/trust.toml'
measure 'plan --count 10000' 1 "mockingbird plan a.example --bundle $signed --count 10000 --json"
measure 'defend' 1 "mockingbird defend -q '$traces' --bundle $signed --out defended"
measure 'audit --only flock' 1 "mockingbird audit -q '$traces' --bundle $signed --only flock"
