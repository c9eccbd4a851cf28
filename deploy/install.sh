#!/usr/bin/env bash
# Install or upgrade plantwatch as a service, on 64-bit Raspberry Pi OS or Debian (12 or later).
#
#   sudo deploy/install.sh [--wheels FOLDER] [--agent-only]
#
#   --wheels FOLDER  use no network: install from a folder that deploy/wheels.sh made
#   --agent-only     leave out the trainer, and with it the daily refit
#
# It is safe to run again, and keeps the config and the state. A new version is built beside the
# running one, which stays or comes back if the new one fails.
set -euo pipefail
umask 022
export TMPDIR=/var/tmp # /tmp may be in memory, and pip unpacks hundreds of megabytes

here=$(dirname "$(realpath "$0")")
prefix=/opt/plantwatch
config=/etc/plantwatch/plantwatch.toml
state=/var/lib/plantwatch
units=(plantwatch.service plantwatch-refit.service plantwatch-refit.timer)
wheels='' extra='[trainer]'

refuse() {
    echo "install.sh: $*" >&2
    exit 2
}

read_options() {
    while (($#)); do
        case $1 in
        --wheels)
            compgen -G "${2-}/plantwatch-*.whl" >/dev/null ||
                refuse "--wheels '${2-}' must be a folder that deploy/wheels.sh made"
            wheels=$(realpath "$2")
            shift
            ;;
        --agent-only) extra='' ;;
        -h | --help) sed -n '2,10s/^# \?//p' "$0" && exit ;;
        *) refuse "unknown option '$1'; the options are --wheels FOLDER and --agent-only" ;;
        esac
        shift
    done
}

check_machine() {
    ((EUID == 0)) || refuse "run this with sudo"
    [[ -d /run/systemd/system ]] || refuse "this machine does not run systemd"
    [[ $(getconf LONG_BIT) == 64 ]] || refuse "this OS is 32-bit; plantwatch needs a 64-bit one"
    /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        refuse "plantwatch needs Python 3.11 or later, as in Debian 12"
    if [[ -z $wheels ]]; then
        [[ -f $here/../pyproject.toml ]] || refuse "there is no source here; give --wheels FOLDER"
        /usr/bin/python3 -c 'import ensurepip' 2>/dev/null ||
            refuse "Python's venv is missing; run: sudo apt install python3-venv"
    fi
}

build() {
    local venv=$1 options=(install --quiet --no-cache-dir --only-binary :all:)
    if [[ -n $wheels ]]; then
        # pip runs from its own wheel, since a plain Debian has none.
        local pip=("$wheels"/pip-*.whl)
        /usr/bin/python3 -m venv --without-pip "$venv"
        "$venv/bin/python" "${pip[0]}/pip" "${options[@]}" --no-index --find-links "$wheels" \
            "plantwatch$extra"
    else
        /usr/bin/python3 -m venv "$venv"
        "$venv/bin/pip" "${options[@]}" "$(dirname "$here")$extra"
    fi
    "$venv/bin/plantwatch" run --help >/dev/null
    # Each version keeps its own units, so that going back restores them too.
    cp "${units[@]/#/$here/}" "$venv"
    chmod 755 "$venv"
    sync --file-system "$venv"
}

make_folders() {
    id plantwatch &>/dev/null ||
        useradd --system --user-group --home-dir "$state" --shell /usr/sbin/nologin plantwatch
    install -d -m 750 -o plantwatch -g plantwatch "$state"
    chown -R -h plantwatch: "$state" # a run by hand as root leaves files of root's
    install -d -m 2750 -g plantwatch "${config%/*}"
    install -m 644 "$here/plantwatch.toml" "${config%/*}/example.toml"
    install -m 644 "$here/../docs/operations.md" "$prefix"
    # A config's default state_dir is "state", beside it.
    [[ -e ${config%/*}/state ]] || ln -sfn "$state" "${config%/*}/state"
}

switch_to() {
    ln -sfn "$1" "$prefix/venv.next"
    mv -T "$prefix/venv.next" "$prefix/venv"
    ln -sfn "$prefix/venv/bin/plantwatch" /usr/local/bin/plantwatch
    install -m 644 "${units[@]/#/$1/}" /etc/systemd/system
    sync
    systemctl daemon-reload
}

# Only once, since the user may have turned the unit off.
enable_once() {
    [[ -e $prefix/.enabled-$1 ]] || systemctl enable --quiet "$@"
    touch "$prefix/.enabled-$1"
}

schedule_refits() {
    if [[ $extra ]]; then
        enable_once plantwatch-refit.timer --now
    else
        systemctl disable --quiet --now plantwatch-refit.timer
        rm -f "$prefix/.enabled-plantwatch-refit.timer"
    fi
}

main() {
    read_options "$@"
    check_machine
    install -d "$prefix"
    exec 9<"$prefix"
    flock --nonblock 9 || refuse "another install is running"

    local before running=''
    before=$(readlink "$prefix/venv" || true)
    systemctl is-active --quiet plantwatch && running=yes
    fresh=$(mktemp -d "$prefix/venv-XXXXXX")
    trap '[[ $prefix/venv -ef $fresh ]] || rm -rf "$fresh"' EXIT

    echo "Installing into $fresh. On a Pi this takes a few minutes." >&2
    build "$fresh"
    if [[ $running ]]; then # with a config that has since gone wrong, neither version would start
        "$fresh/bin/plantwatch" status >/dev/null || (($? != 2)) ||
            refuse "nothing was changed; correct $config and run this again"
    fi
    make_folders
    switch_to "$fresh"
    enable_once plantwatch.service
    if [[ $running || -z $before ]] && ! systemctl restart plantwatch; then
        journalctl --unit plantwatch --lines 10 --no-pager >&2
        if [[ -n $before ]]; then
            echo "The new version did not start. Going back to the one before." >&2
            switch_to "$before"
            systemctl restart plantwatch
        fi
        exit 1
    fi
    schedule_refits
    for venv in "$prefix"/venv-*; do # a refit may still be running from the one before
        [[ $venv == "$fresh" || $venv == "$before" ]] || rm -rf "$venv"
    done

    echo "Installed $("$fresh/bin/plantwatch" --version)."
    if [[ ! -e $config ]]; then
        echo "Next: sudo plantwatch init -o $config --model ${config%/*}/MODEL.onnx"
    fi
    systemctl is-active --quiet plantwatch || echo "To start it: sudo systemctl start plantwatch"
}

main "$@"
