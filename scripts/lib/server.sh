# shellcheck shell=bash disable=SC2154
# Private servers. Each has a name, and under $state/NAME its own copy of PostgreSQL's directories
# (files/), its cluster (cluster/) and any further ones that tests make (clusters/). Nothing that
# the user already has is written to.

# use_server NAME: points PATH and libpq's variables at that server, whether or not it runs.
use_server() {
    server=$state/$1
    local parent=${state%/*}
    mkdir -m 711 "$parent" 2>/dev/null || true
    [[ -O $parent && ! -L $parent ]] || die "$parent belongs to another user; remove it and try again"
    install -d -m 711 "$state" "$server" "$server/clusters"

    # PGOPTIONS, PGSERVICE, PGHOSTADDR and the like would change results or lead to another server.
    local variable
    for variable in "${!PG@}"; do
        [[ $variable == PG_* || $variable == PGRX_* ]] || unset "$variable"
    done
    export PGHOST=$server/cluster PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
    export PG_TALLY_CLUSTERS=$server/clusters
    PATH=$server/bin:$PATH
    export LD_LIBRARY_PATH=$server/libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# copy_server alias|peers: copies PostgreSQL's directories, unless the copy is current. PostgreSQL
# finds its files relative to its programs, so the copy keeps the layout. With "peers", $PEERS is
# laid over it and pg_roaringbitmap stays; with "alias", ours takes its place.
copy_server() {
    local kind=$1 roots=("$unpacked" "") sources=() targets=() option directory root
    if [[ $kind == peers && -n ${PEERS:-} ]]; then
        [[ -d $PEERS ]] || die "PEERS=$PEERS is not a directory"
        roots+=("$PEERS")
    fi
    for option in --bindir --pkglibdir --sharedir; do
        directory=$("$PG_CONFIG" $option)
        directory=${directory#"$unpacked"}
        for root in "${roots[@]}"; do
            if [[ -d $root$directory ]]; then
                sources+=("$root$directory/.")
                targets+=("$server/files$directory")
            fi
        done
    done
    local libraries=()
    for directory in "${unpacked_libraries[@]}"; do
        libraries+=("$directory"/*.so.*)
    done

    local listing index
    listing="$kind $(find "${sources[@]}" "${libraries[@]}" -printf '%p %s %T@\n' | cksum)"
    [[ -f $server/listing && $(<"$server/listing") == "$listing" ]] && return

    stop_server
    rm -rf "${server:?}"/{files,bin,libraries,listing}
    mkdir -p "${targets[@]}" "$server/libraries"
    for index in "${!sources[@]}"; do
        cp -R --remove-destination "${sources[index]}" "${targets[index]}"
    done
    ((${#libraries[@]} == 0)) || cp -P "${libraries[@]}" "$server/libraries"
    ln -s "${targets[0]}" "$server/bin"
    repoint_conda_programs
    for option in --pkglibdir --sharedir; do
        [[ $("$server/bin/pg_config" $option) -ef $("$PG_CONFIG" $option) ]] &&
            die "a copy of $PG_CONFIG still uses the original's directories, so it cannot be kept private"
    done

    find "$server/files" -name 'pg_tally[.-]*' ! -type d -delete
    [[ $kind == peers ]] || find "$server/files" -name 'roaringbitmap[.-]*' ! -type d -delete
    echo "$listing" >"$server/listing"
}

# conda's programs have their directories written into them, each followed by room for a longer name.
repoint_conda_programs() {
    local prefix=${PG_CONFIG%/bin/pg_config}
    [[ -d $prefix/conda-meta ]] || return 0
    prefix=$prefix copy=$server/files perl -0777 -pi -e '
        my $room = length $ENV{copy};
        s{(?<=\0)(\Q$ENV{prefix}\E/(?:bin|lib|share)[^\0]*)\0{$room}(?=\0)}{$ENV{copy}$1}g;
    ' "$server"/bin/{initdb,pg_config,pg_ctl,postgres}
}

# install_in_server alias|peers: builds pg_tally and installs it in the server's private copy.
install_in_server() {
    copy_server "$1"
    install_extension "$server/bin/pg_config"
    chmod -R a+rX "$server"/{files,libraries}
}

# start_server [SETTING...]: starts the cluster, creating it with those settings if there is none.
start_server() {
    [[ -d $PGHOST/data ]] || scripts/cluster create "$PGHOST" "$@"
    scripts/cluster start "$PGHOST"
}

stop_server() {
    local cluster
    for cluster in "$server/cluster" "$server"/clusters/*; do
        scripts/cluster stop "$cluster"
    done
}

# Stops the server when this script ends, however it ends.
stop_server_on_exit() {
    # A second signal cuts a trap short, and SIGKILL skips it. Job control gives the watcher a
    # process group of its own, which signals to ours do not reach.
    set -m
    { tail --pid=$$ --sleep-interval=0.1 --follow /dev/null && stop_server; } </dev/null &>/dev/null &
    set +m
    watcher=$!
    disown "$watcher"
    trap 'stop_server; kill -- "-$watcher"' EXIT
}

remove_clusters() {
    stop_server
    rm -rf "$server/cluster" "$server"/clusters/*
}

# start_throwaway_server NAME [peers]: starts an empty cluster with pg_tally freshly installed, and
# stops it when the script ends.
start_throwaway_server() {
    use_server "$1"
    remove_clusters
    install_in_server "${2:-alias}"
    stop_server_on_exit
    start_server 'fsync = off'
}
