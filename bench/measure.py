"""Runs one case: sizes it, takes turns between its queries and checks that they agree."""

import time
from dataclasses import replace
from itertools import count

from bench.model import Case, Query, Result, Rows, Sizing

# A slow query stops repeating once it has run twice and used this much time.
SLOW_QUERY_BUDGET_MS = 3000
# A peer that takes this long runs once: a second run would change little.
SLOW_PEER_MS = 1500
# A quick case goes on for this long, since one short run is mostly noise.
LEAST_SECONDS = 0.1


class DisagreementError(Exception):
    """A peer's answer is not ours, so its time means nothing."""


def measure(case: Case, queries: list[Query], repeats: int) -> list[Result]:
    """Runs those of the case's queries that are given."""
    rows = choose_rows(queries, case.sizing) if case.sizing else 0
    costs: dict[Query, list[float]] = {query: [] for query in queries}
    answers: dict[Query, Rows] = {}
    for query in queries:
        if query.warm_up:
            replace(query, sql=query.warm_up).run(rows)
    deadline = time.monotonic() + LEAST_SECONDS
    for turn in count():
        if turn >= max(repeats, case.least_repeats) and time.monotonic() > deadline:
            break
        # Alternate the order, so that neither side always runs in the other's wake.
        for query in reversed(queries) if turn % 2 else queries:
            if query in case.peers and min(costs[query], default=0) > SLOW_PEER_MS:
                continue
            if turn < 2 or sum(costs[query]) < SLOW_QUERY_BUDGET_MS:
                cost, answers[query] = query.run(rows)
                costs[query].append(cost)

    for query in queries:
        if query.check:
            query.engine.configure(query.settings)
            answers[query] += query.engine.fetch(query.check)
    for peer in case.peers:
        if peer in answers and peer.same_answer and answers[peer] != answers[case.ours]:
            raise DisagreementError(
                f"{case.ours.engine.name} answers {answers[case.ours][:5]}, "
                f"but {peer.engine.name} answers {answers[peer][:5]}"
            )

    best = {query: min(each) for query, each in costs.items()}
    floor = best[case.floor] if case.floor else None
    return [
        Result(case, peer.engine.name, best[case.ours], best.get(peer), floor)
        for peer in case.peers
    ]


def choose_rows(queries: list[Query], sizing: Sizing) -> int:
    """One number of rows for all the queries. The trial runs also warm the caches."""
    rows = sizing.first_rows
    while True:
        times = [query.run(rows)[0] for query in queries]
        room = (sizing.cap_ms / max(times)) ** (1 / sizing.exponent)
        growth = min(sizing.enough_ms / min(times), room)
        if growth < 1.3 or rows == sizing.most_rows:
            return rows
        rows = min(sizing.most_rows, max(rows + 1, int(rows * growth)))
