# shellcheck shell=bash disable=SC2154
# Gets missing Debian and Ubuntu packages. Installing PostgreSQL's would create a cluster, or
# upgrade and restart a running one, so they are only unpacked, under the cache. That needs no root.
# Where there is no apt, these functions do nothing and the user provides the programs.

unpacked=$cache/packages

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]; }

is_unpacked() { [[ -f $unpacked/.done/$1 ]]; }

# private_apt get|cache ARG...: apt with the machine's sources, and package lists of our own.
private_apt() { "apt-$1" --config-file "$cache/apt/config" "${@:2}"; }

update_package_lists() {
    [[ -z ${lists_are_current:-} ]] || return 0
    mkdir -p "$cache"/apt/{lists,cache/archives}/partial
    cat >"$cache/apt/config" <<END
Dir::State::Lists "$cache/apt/lists";
Dir::Cache "$cache/apt/cache";
APT::Sandbox::User "$(id -un)";
#clear APT::Update;
END
    # One unreachable source should not stop us; a package that is really missing fails later.
    private_apt get -qq update >&2 || true
    lists_are_current=1
}

# unpack_packages NAME...: unpacks exactly these, without their dependencies.
unpack_packages() {
    local name downloads
    say "Unpacking into $unpacked (nothing is installed): $*"
    update_package_lists
    downloads=$(mktemp -d "$cache/apt/debs.XXXXXX")
    (cd "$downloads" && private_apt get -qq download "$@")
    mkdir -p "$unpacked/.done"
    for name in "$@"; do
        dpkg-deb --extract "$downloads/$name"_*.deb "$unpacked"
    done
    (cd "$unpacked/.done" && touch "$@")
    rm -r "$downloads"
}

# need_packages NAME...: unpacks those that are missing, and what they need that is missing too.
need_packages() {
    have apt-get || return 0
    local name plan missing=() wanted=()
    for name in "$@"; do
        is_installed "$name" || is_unpacked "$name" || missing+=("$name")
    done
    ((${#missing[@]})) || return 0

    update_package_lists
    plan=$(LC_ALL=C private_apt get --simulate --no-install-recommends install "${missing[@]}") ||
        die "apt cannot provide ${missing[*]}"
    # An upgrade has the old version in brackets after the name; a new package does not.
    while read -r name; do
        is_unpacked "$name" || wanted+=("$name")
    done < <(awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }' <<<"$plan")
    unpack_packages "${wanted[@]}"
}

# need_listed_packages test|bench: the packages of that list in scripts/packages/.
need_listed_packages() {
    local name names=()
    while read -r name; do
        case $name in
        # Debian's extensions fit only Debian's servers.
        optional:postgresql-*) [[ $PG_CONFIG == */usr/lib/postgresql/* ]] || continue ;;&
        optional:*) (need_packages "${name#*:}") || say "Going on without ${name#*:}" ;;
        *) names+=("$name") ;;
        esac
    done < <(sed -E "/^(#|$)/d; s/MAJOR/$pg_major/" "scripts/packages/$1.txt")
    need_packages "${names[@]}"
}

# install_system_packages NAME...: for the few that work only where the system puts them.
install_system_packages() {
    have apt-get || return 0
    local sudo=()
    if ((EUID != 0)); then
        have sudo || die "missing packages; ask an administrator to run: apt-get install $*"
        sudo=(sudo)
    fi
    say "Installing with apt-get: $*"
    "${sudo[@]}" apt-get -qq update || true
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -qq install --no-install-recommends "$@" >/dev/null
}
