"""Keeps the table and the chart of docs/benchmarks.md.

The table is the only record. A run rewrites the cells that it has measured, so the page can be
filled a suite at a time; a run on another kind of machine first clears the others.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

from bench import chart
from bench.engines import Lab
from bench.model import Result, Suite
from bench.report import number, ratio, times

DOCS = Path(__file__).parent.parent / "docs"
GENERATED = re.compile(r"(?<=<!-- make bench -->\n).*(?=<!-- end -->)", re.DOTALL)
ROW = re.compile(r"^\|[^|]*\| `([\w-]+)` \| ([^|]+) \|(.*)\|$", re.MULTILINE)
RATIO = re.compile(r"([\d,.]+)x")

SIZES = (1000, 10_000_000, 100_000_000)
# What users would pick in place of pg_tally. The other peers are floors and baselines.
RIVALS = {"ClickHouse", "DuckDB", "ON CONFLICT", "PostgreSQL"}
RIVALS |= {"periods", "pg_roaringbitmap", "plain SQL", "postgresql-hll", "row_number() rebuild"}

Cells = dict[tuple[str, str], list[str]]
"""For a suite's name and a peer's, a cell for each size."""


def record(lab: Lab, suites: Sequence[Suite], suite: Suite, results: Sequence[Result]) -> None:
    if lab.rows not in (SIZES[1:2] if suite.has_fixed_size else SIZES):
        return
    page = DOCS / "benchmarks.md"
    text, heading = page.read_text(), machine(lab)
    cells: Cells = {
        (name, peer): [cell.strip() for cell in row.split("|")]
        for name, peer, row in ROW.findall(text if heading in text else "")
    }
    beside = {peer: [it for it in results if it.peer == peer] for peer in peers_of(suite)}
    measured = [peer for peer in beside if beside[peer][0].theirs is not None]
    # With no peer at all, our own time goes in the first row, unless that has a comparison.
    for peer in measured or list(beside)[:1]:
        row, column = cells.setdefault((suite.name, peer), [""] * len(SIZES)), SIZES.index(lab.rows)
        if measured or not RATIO.search(row[column]):
            row[column] = cell(suite, beside[peer])

    generated = "\n".join(["", heading, "", *table(suites, cells), "", ""])
    page.write_text(GENERATED.sub(lambda _: generated, text))
    chart.draw(DOCS / "benchmarks.svg", list(bars(suites, cells)))


def machine(lab: Lab) -> str:
    (processor, *_) = re.findall(
        r"^model name\s*: (.*)|\Z", Path("/proc/cpuinfo").read_text(), re.M
    )
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    version = lab.server.info.parameter_status("server_version")
    return f"PostgreSQL {version} on {os.cpu_count()} cores ({processor}) with {memory:.0f} GB."


def peers_of(suite: Suite) -> list[str]:
    return list(dict.fromkeys(peer.engine.name for case in suite.cases for peer in case.peers))


def cell(suite: Suite, results: Sequence[Result]) -> str:
    ours = f"{number(geometric_mean(it.ours for it in results))} {suite.unit}"
    ratios = [ratio(suite, it) for it in results if it.theirs is not None]
    if not ratios:
        return ours

    def shown(value: float) -> str:
        is_loss = round(value, 2) < 1 and results[0].peer in RIVALS
        return f"**{times(value)}**" if is_loss else times(value)

    worst = f" ({shown(min(ratios))})" if len(ratios) > 1 else ""
    return f"{ours}, {shown(geometric_mean(ratios))}{worst}"


def table(suites: Sequence[Suite], cells: Cells) -> Iterator[str]:
    yield f"| Work | Suite | Beside | {' | '.join(f'{size:,} rows' for size in SIZES)} |"
    yield "|---|---|---|" + "--:|" * len(SIZES)
    for suite in suites:
        title = suite.title + (" (ratio above the floor)" if suite.above_floor else "")
        for peer in peers_of(suite):
            if row := cells.get((suite.name, peer)):
                yield f"| {title} | `{suite.name}` | {peer} | {' | '.join(row)} |"
                title = ""


def bars(suites: Sequence[Suite], cells: Cells) -> Iterator[chart.Bar]:
    for suite in suites:
        for peer in filter(RIVALS.__contains__, peers_of(suite)):
            row = cells.get((suite.name, peer), [""] * len(SIZES))
            if ratios := [float(it.replace(",", "")) for it in RATIO.findall(row[1])]:
                yield chart.Bar(f"{suite.name}, beside {peer}", ratios[0], ratios[-1])
