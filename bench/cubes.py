"""What the suites of cubes share: the events with an index on `ts`, and their cube."""

from bench.sessions import unless_exists

DIMENSIONS = ("day", "province", "city", "channel", "platform", "category", "is_new")
MEASURES = (
    "count(DISTINCT user_id)",
    "count(DISTINCT device_id)",
    "count(*)",
    "sum(amount)",
    "min(amount)",
    "max(amount)",
)
LAST_DAY = "ts >= '2026-03-30Z'"


def create_cube(name: str, source: str, options: str = "") -> str:
    return f"""
        CALL tally.create_cube('{name}', '{source}', ARRAY{list(DIMENSIONS)}, ARRAY{list(MEASURES)},
            segment_by => 'ts', bucket => 'day', time_zone => 'UTC' {options})"""


INDEX = "CREATE INDEX IF NOT EXISTS events_ts ON events (ts)"
CUBE = (
    INDEX,
    unless_exists("events_cube", create_cube("events_cube", "events")),
    "CALL tally.refresh_cube('events_cube')",
)
# One row is enough to make its whole segment stale.
CHANGE_LAST_DAY = "UPDATE events SET amount = amount WHERE ts = (SELECT max(ts) FROM events)"
