# shellcheck shell=bash disable=SC2154
# Finds or fetches what a build needs: PostgreSQL, a C toolchain, cargo-pgrx and Python.

majors=(15 16 17 18)
cargo_pgrx=$cache/tools/bin/cargo-pgrx
venv=$cache/venv

major_of() { "$1" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'; }

is_supported_server() {
    [[ -x $("$1" --bindir 2>/dev/null)/postgres && " ${majors[*]} " == *" $(major_of "$1") "* ]]
}

# find_server PG_CONFIG...: sets PG_CONFIG to the user's choice, or else to the first of these that
# belongs to a supported server, of version $PG_MAJOR if that is set. Fails if there is none.
find_server() {
    if [[ -n ${PG_CONFIG:-} ]]; then
        is_supported_server "$PG_CONFIG" ||
            die "PG_CONFIG=$PG_CONFIG is not the pg_config of a PostgreSQL ${majors[0]} to ${majors[-1]} server"
        [[ ${PG_MAJOR:-} == "" || $(major_of "$PG_CONFIG") == "$PG_MAJOR" ]] ||
            die "PG_CONFIG is of PostgreSQL $(major_of "$PG_CONFIG"), but PG_MAJOR is $PG_MAJOR"
        set -- "$PG_CONFIG"
    fi
    local candidate
    for candidate in "$@"; do
        if is_supported_server "$candidate" && [[ ${PG_MAJOR:-} == "" || $(major_of "$candidate") == "$PG_MAJOR" ]]; then
            PG_CONFIG=$("$candidate" --bindir)/pg_config
            return
        fi
    done
    return 1
}

find_installed_server() {
    find_server "/usr/lib/postgresql/${majors[0]}/bin/pg_config" pg_config /usr/lib/postgresql/*/bin/pg_config
}

# unpack_server MAJOR...: sets PG_CONFIG to the first of these versions that apt offers, if any.
unpack_server() {
    have apt-get || return 0
    update_package_lists
    local major
    for major in "$@"; do
        if [[ $(private_apt cache show "postgresql-$major" 2>/dev/null) ]]; then
            need_packages "postgresql-$major"
            # pg_config must lie beside the server, even if the machine has the client programs.
            is_unpacked "postgresql-client-$major" || unpack_packages "postgresql-client-$major"
            PG_CONFIG=$unpacked/usr/lib/postgresql/$major/bin/pg_config
            return
        fi
    done
}

# need_conda_server MAJOR: sets PG_CONFIG to conda-forge's build of that version.
need_conda_server() {
    PG_CONFIG=$cache/conda/$1/bin/pg_config
    [[ ! -x $PG_CONFIG ]] || return 0
    say "Installing conda-forge's PostgreSQL $1 into $cache/conda/$1"
    micromamba create --quiet --yes --prefix "$cache/conda/$1" --channel conda-forge "postgresql=$1" >&2
}

# Sets PG_CONFIG to the user's choice, or to a server of version $PG_MAJOR, or else to any.
need_server() {
    local major=${PG_MAJOR:-}
    if [[ -z $major ]]; then
        find_installed_server || find_server "$unpacked"/usr/lib/postgresql/*/bin/pg_config ||
            unpack_server "${majors[@]}"
    elif [[ " ${majors[*]} " != *" $major "* ]]; then
        die "PG_MAJOR must be one of ${majors[*]}"
    elif ! find_server {"","$unpacked"}"/usr/lib/postgresql/$major/bin/pg_config" "$cache/conda/$major/bin/pg_config" pg_config; then
        unpack_server "$major"
        [[ -n ${PG_CONFIG:-} ]] || ! have micromamba || need_conda_server "$major"
    fi
    [[ -n ${PG_CONFIG:-} ]] || die "found no PostgreSQL ${major:-${majors[0]} to ${majors[-1]}} to use;" \
        "add the repository described at https://wiki.postgresql.org/wiki/Apt,${major:+ install micromamba,}" \
        "or pass PG_CONFIG=/path/to/pg_config"
    pg_major=$(major_of "$PG_CONFIG")
}

need_server_headers() {
    [[ ! -f $("$PG_CONFIG" --includedir-server)/postgres.h || $PG_CONFIG == "$unpacked"/* ]] || return 0
    have apt-get || die "the server headers of $PG_CONFIG are missing; install its development package"
    # This package depends on all of LLVM, for bitcode that we do not build.
    is_unpacked "postgresql-server-dev-$pg_major" || unpack_packages "postgresql-server-dev-$pg_major"
    export PGRX_INCLUDEDIR_SERVER=$unpacked/usr/include/postgresql/$pg_major/server
}

# A server built against an old glibc, as conda-forge's are, includes a header that glibc has dropped.
need_xlocale_header() {
    grep -qs '^#define HAVE_XLOCALE_H' "$("$PG_CONFIG" --includedir-server)/pg_config.h" || return 0
    mkdir -p "$cache/include"
    [[ -f $cache/include/xlocale.h ]] || echo '#include <locale.h>' >"$cache/include/xlocale.h"
    export CPATH=${CPATH:+$CPATH:}$cache/include
}

# bindgen needs the library and clang's own headers, but not the compiler.
need_libclang() {
    have apt-get && [[ -z ${LIBCLANG_PATH:-} ]] || return 0
    local root library version
    for root in "" "$unpacked"; do
        for library in "$root"/usr/lib/llvm-*/lib/libclang*.so.1; do
            if compgen -G "${library%/*}/clang/*/include/stddef.h" >/dev/null; then
                [[ -z $root ]] || export LIBCLANG_PATH=${library%/*}
                return
            fi
        done
    done
    update_package_lists
    version=$(private_apt cache depends libclang-dev | sed -nE 's/.* libclang-([0-9]+)-dev$/\1/p')
    need_packages "libclang1-$version" "libclang-common-$version-dev"
    export LIBCLANG_PATH=$unpacked/usr/lib/llvm-$version/lib
}

# Lets programs, compilers and the loader find what is unpacked.
use_unpacked_packages() {
    local triplet
    triplet=$(cc -print-multiarch)
    unpacked_libraries=("$unpacked"{/usr,}/lib/"$triplet")
    PATH=$PATH:$unpacked/usr/bin
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${unpacked_libraries[0]}:${unpacked_libraries[1]}
    # Changing CPATH rebuilds pgrx's bindings, so it is set only when it has to be.
    if is_unpacked libssl-dev || is_unpacked libicu-dev; then
        export CPATH=${CPATH:+$CPATH:}$unpacked/usr/include:$unpacked/usr/include/$triplet
    fi
}

need_cargo_pgrx() {
    local version root=
    version=$(sed -nE 's/^pgrx = "=(.*)"$/\1/p' Cargo.toml)
    [[ $("$cargo_pgrx" pgrx --version 2>/dev/null) != "cargo-pgrx $version" ]] || return 0
    say "Building cargo-pgrx $version into $cache/tools (a few minutes, once)"
    (
        # Naming OpenSSL's directories spares us pkg-config.
        if have apt-get; then
            is_installed libssl-dev || root=$unpacked
            export OPENSSL_STATIC=1 OPENSSL_INCLUDE_DIR=$root/usr/include
            OPENSSL_LIB_DIR=$root/usr/lib/$(cc -print-multiarch)
            export OPENSSL_LIB_DIR
        fi
        # The tool does little work of its own, and builds several times faster unoptimized.
        CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --root "$cache/tools" "cargo-pgrx@$version"
    )
}

# Sets PG_CONFIG, pg_major and the environment that cargo needs to build for that server.
set_up_build() {
    have cargo || die "Rust is missing; install it from https://rustup.rs"
    local missing=()
    have cc && [[ -f /usr/include/stdio.h ]] || missing+=(gcc libc6-dev)
    [[ -e /usr/share/zoneinfo/UTC ]] || missing+=(tzdata)
    ((${#missing[@]} == 0)) || install_system_packages "${missing[@]}"

    need_server
    need_server_headers
    need_xlocale_header
    need_packages libssl-dev libicu-dev
    need_libclang
    use_unpacked_packages
    need_cargo_pgrx

    export PGRX_PG_CONFIG_PATH=$PG_CONFIG
    # Each further server builds apart, so that going back and forth recompiles nothing.
    export CARGO_TARGET_DIR=$checkout/target
    [[ $pg_major == "${majors[0]}" && $PG_CONFIG != "$cache"/conda/* ]] || CARGO_TARGET_DIR+=/pg$pg_major
    features=(--no-default-features --features "pg$pg_major")
    # cargo-pgrx adds a linker flag that only other processors need. With it, cargo and cargo-pgrx
    # would each compile every dependency.
    [[ $HOSTTYPE != x86_64 ]] || export CARGO_PGRX_DISABLE_GC_SECTIONS_WORKAROUND=1
}

# Puts a virtual environment on PATH.
need_python() {
    if [[ ! -x $venv/bin/python || ! -x $venv/bin/pip ]]; then
        have python3 || need_packages python3
        say "Creating a Python environment in $venv"
        if python3 -c 'import ensurepip' 2>/dev/null; then
            python3 -m venv --clear "$venv"
        else
            # Debian and Ubuntu keep pip apart from Python.
            is_unpacked python3-pip-whl || unpack_packages python3-pip-whl
            local wheels=("$unpacked"/usr/share/python-wheels/pip-*.whl)
            python3 -m venv --clear --without-pip "$venv"
            "$venv/bin/python" "${wheels[0]}/pip" install --quiet --no-index "${wheels[0]}"
        fi
    fi
    PATH=$venv/bin:$PATH
    export PIP_DISABLE_PIP_VERSION_CHECK=1
}

# need_python_packages FILE: the environment, with the packages that the file lists.
need_python_packages() {
    need_python
    if ! pip install --quiet --no-index --requirement "$1" 2>/dev/null; then
        say "Installing $1 into $venv"
        pip install --quiet --requirement "$1"
    fi
}

# run_cargo_pgrx ARG...: without its own progress lines, which are the coloured ones.
run_cargo_pgrx() { "$cargo_pgrx" pgrx "$@" "${features[@]}" 2>&1 >/dev/null | sed -u '/^\x1b\[32m/d' >&2; }

# install_extension PG_CONFIG: builds pg_tally and installs it in that server's directories.
install_extension() {
    run_cargo_pgrx install --release --pg-config "$1"
    alias/install "$("$1" --sharedir)/extension"
}
