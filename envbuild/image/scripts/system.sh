#!/bin/sh
# system.sh DATE PACKAGE...: install Debian packages as they were on a date.
#
# APT_MIRROR chooses the source:
#   empty     Debian's snapshot archive or, with a warning, the base's own sources if it cannot be reached
#   snapshot  the snapshot archive or nothing
#   base      the base's own sources, which are not fixed to the date
#   a URL     a mirror of the snapshot archive: the folder that holds debian/ and debian-security/
# The source that was used is recorded in /etc/envbuild/system-packages.
#
# With UNPACK_INTO, the packages may be non-free, and are unpacked there without what they depend on.
# With ONLY_NAMES, it installs nothing, and fails if a name is unknown.
set -eu
date=$1
shift
. /etc/os-release
record=/etc/envbuild/system-packages
work=$(mktemp -d)
mkdir -p "$work/lists/partial" "$work/none" "$work/own" /etc/envbuild
cd "$work"
options="-o Dir::State::Lists=$work/lists -o Dir::Cache=$work -o Acquire::Retries=3 -o APT::Sandbox::User=root"
if [ -s /run/secrets/ca ]; then options="$options -o Acquire::https::CaInfo=/run/secrets/ca"; fi
components=main${UNPACK_INTO:+ non-free}

# A distribution's Python keeps its headers in a package of their own; the compiler is no use without them.
case " $* " in *" gcc "*)
    python3 -B -c 'import os, sys, sysconfig; sys.exit(not os.path.exists(sysconfig.get_paths()["include"] + "/Python.h"))' ||
        set -- "$@" libpython3-dev ;;
esac

# A base with no digest moves on, and older packages do not install over it: libc6-dev needs its very libc6.
installed=$(awk '$1 == "snapshot" { print $2 }' "$record" 2>/dev/null || true)
installed=${installed:-$(date -u -r /var/lib/dpkg/status +%Y%m%dT%H%M%SZ)}
date=$(printf '%s\n' "$date" "$installed" | sort | tail -n 1)

# The snapshot archive limits each client's rate for longer than apt waits. What has arrived is kept between tries.
patiently() {
    for seconds in 10 20 40 80 160 ""; do
        apt-get $options "$@" >log 2>&1 && return
        cat log >&2
        [ -n "$seconds" ] && grep -Eq 'Failed to fetch .* (429|50[234]) |Connection reset' log || return 1
        echo "The archive is busy. Trying again in $seconds s." >&2
        sleep "$seconds"
    done
}

# Only a download that fails counts against the source. A name that it lacks ends the build.
fetch() {
    patiently -o APT::Update::Error-Mode=any update -qq || return 1
    if [ -n "${UNPACK_INTO:-}" ]; then
        patiently download -qq -- "$@" && return
    elif [ -n "${ONLY_NAMES:-}" ]; then
        patiently install --simulate -qq --no-install-recommends -- "$@" && exit
    else
        patiently install --download-only -y -qq --no-install-recommends -- "$@" && return
    fi
    grep -q 'Failed to fetch' log || exit 1
    return 1
}

source=${APT_MIRROR:-}
if [ "$ID" != debian ]; then source=base; fi
if [ "$source" != base ]; then
    case "$source" in "" | snapshot) archive=http://snapshot.debian.org/archive ;; *) archive=${source%/} ;; esac
    {
        echo "deb [check-valid-until=no] $archive/debian/$date $VERSION_CODENAME $components"
        echo "deb [check-valid-until=no] $archive/debian/$date $VERSION_CODENAME-updates $components"
        echo "deb [check-valid-until=no] $archive/debian-security/$date $VERSION_CODENAME-security $components"
    } >sources.list
    reachable=yes
    # A name that does not resolve is not worth apt's retries, unless a proxy would resolve it.
    if [ -z "$source${http_proxy:-}$(apt-config dump | grep -i '::proxy')" ] && ! getent hosts snapshot.debian.org >/dev/null; then
        reachable=
    fi
    undated=$options
    options="$options -o Dir::Etc::SourceList=$work/sources.list -o Dir::Etc::SourceParts=$work/none"
    if [ -n "$reachable" ] && fetch "$@"; then
        source="snapshot $date $(echo "$archive" | sed 's|://[^/]*@|://|')"
    elif [ -z "$source" ]; then
        echo "WARNING: Debian's snapshot archive is out of reach; system packages are not fixed to $date." >&2
        options=$undated
        source=base
    else
        echo "The snapshot archive is out of reach. Set APT_MIRROR to a mirror of it, or to 'base'." >&2
        exit 1
    fi
fi
if [ "$source" = base ]; then
    if [ -n "${UNPACK_INTO:-}" ] && [ "$ID" = debian ]; then
        for file in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
            [ ! -f "$file" ] || sed -E '/ non-free( |$)/! s/^((deb|Components:).* main)( |$)/\1 non-free\3/' "$file" >"own/${file##*/}"
        done
        options="$options -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=$work/own"
    fi
    fetch "$@"
fi

if [ -n "${UNPACK_INTO:-}" ]; then
    for package in *.deb; do
        dpkg-deb --extract "$package" "$UNPACK_INTO"
        printf '%s\nStatus: install ok installed\n\n' "$(dpkg-deb --field "$package")" >>"$UNPACK_INTO/status"
    done
else
    DEBIAN_FRONTEND=noninteractive apt-get $options install -y -qq --no-install-recommends \
        -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io -- "$@"
    echo "$source" >"$record"
fi
# These hold the time of the build.
rm -rf "$work" /var/log/apt /var/log/dpkg.log /var/log/alternatives.log /var/log/fontconfig.log \
    /var/cache/ldconfig/aux-cache /var/cache/debconf/*-old /var/cache/fontconfig/*
