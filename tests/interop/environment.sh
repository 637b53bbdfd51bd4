# shellcheck shell=bash
# Installs the peers, Python packages and npm packages under target/interop, and puts them on the path.
# `run` and `lint` source it. Each step is skipped while its list of packages is unchanged.

interop=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$interop/../.." && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
export MOONSHARD_INTEROP=$target/interop

need() {
    command -v "$1" >/dev/null || {
        echo "interop: $1 is not installed; it is needed $2" >&2
        exit 2
    }
}

# once FOLDER CONTENTS COMMAND...: runs COMMAND, unless FOLDER was made from the same CONTENTS.
once() {
    local folder=$1 contents=$2
    shift 2
    [[ -f $folder/.installed && $(<"$folder/.installed") == "$contents" ]] && return
    echo "interop: installing $folder"
    rm -rf "$folder"
    "$@"
    echo "$contents" >"$folder/.installed"
}

install_peer() {
    need micromamba "to install $2 from conda-forge (or set MOONSHARD_PEERS)"
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge "$2" </dev/null
}

install_peers() {
    local name package folder
    mkdir -p "$MOONSHARD_INTEROP/peers"
    while read -r name package; do
        folder=$MOONSHARD_INTEROP/peers/$name
        if [[ -n ${MOONSHARD_PEERS:-} && -d $MOONSHARD_PEERS/$name/bin ]]; then
            rm -rf "$folder"
            ln -s "$(realpath "$MOONSHARD_PEERS/$name")" "$folder"
        else
            once "$folder" "$package" install_peer "$folder" "$package"
        fi
    done < <(grep -v '^#' "$interop/peers.txt")
}

# Unpacks a Debian package and the libraries that it lacks. This needs no root, and starts no service.
unpack_debian() {
    need apt-get "to fetch $2 (or install $2 yourself)"
    local archive apt=(apt-get -qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1" -o Debug::NoLocking=1)
    mkdir -p "$1"/{lists,archives}/partial "$1/bin"
    "${apt[@]}" update
    "${apt[@]}" install --download-only --reinstall --no-install-recommends "$2"
    for archive in "$1"/archives/*.deb; do dpkg --extract "$archive" "$1"; done
    printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
        "$1/usr/lib/$(uname -m)-linux-gnu" "$1/usr/sbin/$2" >"$1/bin/$2"
    chmod +x "$1/bin/$2"
}

# conda-forge has neither HAProxy nor twemproxy.
install_proxies() {
    local name
    for name in haproxy nutcracker; do
        command -v "$name" >/dev/null && continue
        once "$MOONSHARD_INTEROP/$name" "$name" unpack_debian "$MOONSHARD_INTEROP/$name" "$name"
        PATH=$MOONSHARD_INTEROP/$name/bin:$PATH
    done
}

# conda-forge's Prometheus comes without promtool.
install_prometheus() {
    command -v prometheus >/dev/null && command -v promtool >/dev/null && return
    once "$MOONSHARD_INTEROP/prometheus" prometheus unpack_debian "$MOONSHARD_INTEROP/prometheus" prometheus
    PATH=$MOONSHARD_INTEROP/prometheus/usr/bin:$PATH
}

install_python() {
    need python3 "to run the suites"
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$interop/requirements.txt"
}

install_node() {
    need npm "for the JavaScript libraries"
    mkdir -p "$1"
    cp "$interop"/node/package{,-lock}.json "$1"
    npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel error
}

once "$MOONSHARD_INTEROP/python" "$(<"$interop/requirements.txt")" install_python "$MOONSHARD_INTEROP/python"
once "$MOONSHARD_INTEROP/node" "$(cksum <"$interop/node/package-lock.json")" install_node "$MOONSHARD_INTEROP/node"
ln -sfn "$MOONSHARD_INTEROP/node/node_modules" "$interop/node/node_modules"
PATH=$MOONSHARD_INTEROP/python/bin:$MOONSHARD_INTEROP/node/node_modules/.bin:$PATH
