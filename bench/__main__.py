"""The command line: picks cases, runs them and prints the report as Markdown.

A whole suite at one of the page's sizes also rewrites its figures in docs/benchmarks.md.
The libpq variables (PGHOST, PGPORT, PGUSER) must name a throwaway server and its superuser.
Progress goes to standard error. Answers that differ end the run; a missed target does not.
"""

import argparse
import re
import sys

from bench import page, report
from bench.engines import Lab, progress
from bench.measure import DisagreementError, measure
from bench.model import Case, Query, Result
from bench.suites import all_suites


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, default=10_000_000, help="rows of events (default: %(default)s)")
    add("--seed", type=int, default=1, help="seed of all generated data (default: %(default)s)")
    add("--suite", type=re.compile, default="", metavar="REGEX", help="only these suites")
    add("--case", type=re.compile, default="", metavar="REGEX", help="only these cases")
    add("--skip", type=re.compile, metavar="REGEX", help="not these peers; . times ours alone")
    add("--slow", action="store_true", help="also run the peers that take minutes")
    add("--repeats", type=int, default=3, help="runs of each query (default: %(default)s)")
    add("--workers", type=int, default=0, help="parallel workers a query (default: %(default)s)")
    add("--full", action="store_true", help="list every case of a summarised suite")
    add("--sql", action="store_true", help="print the cases and their SQL; run nothing")
    add("--load", action="store_true", help="load the data that the cases need; time nothing")
    arguments = parser.parse_args()
    if arguments.rows < 1000 or arguments.repeats < 1:
        parser.error("--rows must be at least 1000, and --repeats at least 1")
    return arguments


def wanted(case: Case, arguments: argparse.Namespace) -> list[Query]:
    """The case's queries, less the peers that the options leave out."""
    left_out = [
        peer
        for peer in case.peers
        if (arguments.skip and arguments.skip.search(peer.engine.name))
        or (peer.takes_minutes and not arguments.slow)
    ]
    return [query for query in case.queries if query not in left_out]


def main() -> None:
    arguments = parse_arguments()
    lab = Lab(arguments.rows, arguments.seed, arguments.workers)
    suites = list(all_suites(lab))
    chosen = [
        (suite, cases)
        for suite in suites
        if arguments.suite.search(suite.name)
        and (cases := [case for case in suite.cases if arguments.case.search(case.name)])
    ]
    if not chosen:
        sys.exit("No case matches --suite and --case. Use --sql alone to see them all.")

    if arguments.sql:
        for suite, cases in chosen:
            for case in cases:
                print(f"-- {suite.name}: {case.name}\n{case.ours.sql};")
        return
    if not lab.tally.installed:
        sys.exit("pg_tally is not installed on this server. Run `make bench`.")

    queries = [query for _, cases in chosen for case in cases for query in wanted(case, arguments)]
    for query in queries:
        if query.engine.installed:
            query.engine.load(query.tables)
    if arguments.load:
        return

    is_standard = (arguments.seed, arguments.workers) == (1, 0) and arguments.repeats >= 3
    missing = {query.engine.name for query in queries if not query.engine.installed}
    print(report.heading(lab, arguments.repeats, missing))
    for suite, cases in chosen:
        results: list[Result] = []
        for number, case in enumerate(cases, 1):
            progress(f"{suite.name} {number}/{len(cases)}: {case.name}")
            present = [query for query in wanted(case, arguments) if query.engine.installed]
            try:
                results += measure(case, present, arguments.repeats)
            except DisagreementError as error:
                sys.exit(f"{suite.name}: {case.name}: {error}")
        print(report.section(suite, results, full=arguments.full), flush=True)
        if is_standard and len(cases) == len(suite.cases):
            page.record(lab, suites, suite, results)


main()
