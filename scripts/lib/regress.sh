# shellcheck shell=bash disable=SC2154
# Runs the files under pg_regress/, each in a fresh database that has pg_tally.

# run_sql_tests regress|isolation [PATTERN...]: runs the tests whose names match, or all of them.
run_sql_tests() {
    local kind=$1 program files pattern
    shift
    case $kind in
    regress) program=regress/pg_regress pattern=sql/%s.sql ;;
    isolation) program=isolation/pg_isolation_regress pattern=specs/%s.spec ;;
    esac
    program=$(dirname "$(pg_config --pgxs)")/../test/$program

    local wanted file name output failed=()
    for wanted in "${@:-*}"; do
        mapfile -t files < <(compgen -G "pg_regress/${pattern/\%s/$wanted}" | sort)
        ((${#files[@]} || $# == 0)) || die "no file matches pg_regress/${pattern/\%s/$wanted}"
        for file in "${files[@]}"; do
            name=$(basename "${file%.*}")
            if grep -qi 'provider = icu' "$file" && [[ $(pg_config --configure) == *--without-icu* ]]; then
                say "Skipped $name: this PostgreSQL has no ICU"
                continue
            fi
            output=target/$kind/$name
            rm -rf "$output"
            mkdir -p "$output"
            if "$program" --bindir="$server/bin" --inputdir=pg_regress --outputdir="$output" \
                --dbname=regression --load-extension=pg_tally "$name" >"$output/log" 2>&1; then
                grep -E '[0-9]+ ms$' "$output/log"
            elif [[ -n ${ACCEPT:-} && -f $output/results/$name.out ]]; then
                cp "$output/results/$name.out" pg_regress/expected/
                say "Wrote pg_regress/expected/$name.out; read it before you commit it"
            else
                cat "$output/log" "$output"/*.diffs
                failed+=("$name")
            fi
        done
    done
    ((${#failed[@]} == 0)) || die "failed: ${failed[*]} (output in target/$kind, server log in $PGHOST/log)"
}
