//! A generated source with a cube, and generated changes to it.

use fastrand::Rng;

pub const ZONES: &[&str] =
    &["UTC", "America/New_York", "Asia/Kolkata", "America/Havana", "Australia/Lord_Howe"];

/// Twelve days. New York and Havana change their clocks in the first two, and Lord Howe in the last.
const STARTS: &[&str] = &["2026-03-03", "2026-10-27", "2026-03-29"];

pub struct Source {
    pub zone: &'static str,
    pub start: &'static str,
    pub is_partitioned: bool,
    pub time_type: &'static str,
    bucket: &'static str,
    /// How a number becomes a `user_id`.
    id: &'static str,
    rules: &'static str,
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Source {
    pub fn new(rng: &mut Rng) -> Self {
        let zone = pick(rng, ZONES);
        // Where clocks change by half an hour, hours straddle midnight for half the year.
        let finest = if zone.contains("Lord_Howe") { "day" } else { "hour" };
        Self {
            zone,
            start: pick(rng, STARTS),
            is_partitioned: rng.bool(),
            time_type: pick(rng, &["timestamptz", "timestamptz", "timestamp"]),
            bucket: pick(rng, &["day", "day", finest]),
            id: pick(
                rng,
                &[
                    "n",
                    "n * 997 - 100000",
                    "hashint8extended(n, 1)",
                    "CASE WHEN n % 50 = 0 THEN n << 40 ELSE n END",
                ],
            ),
            rules: pick(
                rng,
                &[
                    "max_dimensions => 1",
                    r#"aggregation_groups => '[{"hierarchies": [["region", "city"]], "joints": [["price", "lower(tag)", "flag"]]}]'"#,
                ],
            ),
        }
    }

    pub fn create(&self, rng: &mut Rng, rows: usize) -> String {
        let Self { zone, start, time_type, bucket, rules, .. } = self;
        let partitions = match self.is_partitioned {
            true => format!(
                "PARTITION BY RANGE (ts);
                 CREATE TABLE early PARTITION OF sales FOR VALUES FROM ('{start}') TO (date '{start}' + 4);
                 CREATE TABLE other PARTITION OF sales DEFAULT;
                 -- Its columns lie in other places than the parent's.
                 CREATE TABLE late (dropped integer, LIKE sales);
                 ALTER TABLE late DROP dropped;
                 ALTER TABLE sales ATTACH PARTITION late FOR VALUES FROM (date '{start}' + 4) TO (date '{start}' + 9)"
            ),
            false => String::new(),
        };
        format!(
            "SET TimeZone = '{zone}';
             CREATE TABLE sales (
                 ts {time_type}, region varchar(8), city integer, price numeric, tag text, flag boolean,
                 user_id bigint, device text, visit uuid, amount numeric, items integer, wait interval, note text
             ) {partitions};
             CREATE INDEX ON sales (ts);
             CREATE TABLE cities AS
             SELECT n % 9 AS city, 'size ' || n % 3 AS size, n * 0.5 AS weight FROM generate_series(2, 13) AS n;
             {};
             ANALYZE;
             CALL tally.create_cube('sales_cube', 'sales', ARRAY['region', 'city', 'price', 'lower(tag)', 'flag'],
                 ARRAY['count(DISTINCT user_id)', 'count(DISTINCT device)', 'count(DISTINCT visit)',
                       'approx_count_distinct(device)', 'avg(amount)', 'min(amount)', 'max(amount)', 'sum(items)',
                       'max(items)', 'sum(wait)', 'min(note)', 'max(note)'],
                 segment_by => 'ts', bucket => '{bucket}', storage_budget => 1000, {rules})",
            self.insert(rng, rows, (0, 12))
        )
    }

    fn insert(&self, rng: &mut Rng, count: usize, days: (u32, u32)) -> String {
        format!("INSERT INTO sales {}", self.rows(rng, count, days, true))
    }

    /// Rows in some of the days, with `has_strays` also at no time and at infinity.
    fn rows(
        &self,
        rng: &mut Rng,
        count: usize,
        (first, days): (u32, u32),
        has_strays: bool,
    ) -> String {
        let (start, id, seed, users) = (self.start, self.id, rng.u32(..1 << 20), rng.u32(20..3000));
        let big = pick(rng, &["1", "1", "1", "1e25"]);
        format!(
            "SELECT CASE WHEN {has_strays} AND r[1] % 97 = 0 THEN (ARRAY[NULL, 'infinity', '-infinity'])[1 + r[2] % 3]::timestamp
                         ELSE date '{start}' + {first} + r[1] % ({days} * 96) * interval '15 min' + r[2] % 2 * interval '1 s' END,
                    nullif('r' || r[3] % 4, 'r0'), nullif(r[4] % 11, 0), (ARRAY[1.0, 1.00, 2.5])[r[5] % 4],
                    (ARRAY['a', 'A', 'b'])[r[6] % 4], r[7] % 3 = 0,
                    CASE WHEN r[8] % 9 > 0 THEN {id} END, CASE WHEN r[9] % 9 > 0 THEN repeat('d', (n % 30)::integer) || n END,
                    md5(n::text)::uuid,
                    CASE r[10] % 5 WHEN 0 THEN NULL WHEN 1 THEN r[11] % 50 * {big} + 100 ELSE r[11] % 900 * 0.01 - 2.001 END,
                    nullif(r[11] % 7, 0), nullif(r[10] % 40, 0) * interval '1 day 7 min', nullif(chr(97 + r[9] % 26), 'm')
             FROM generate_series(1, {count}) AS i,
                  LATERAL (SELECT ARRAY(SELECT hashint4extended(i * 16 + k, {seed}) & 1073741823 FROM generate_series(1, 12) AS k)::integer[] AS r) AS draws,
                  LATERAL (SELECT (r[12] % {users})::bigint AS n) AS ids"
        )
    }

    /// Statements that change the source, or the cube. They make sense in any order.
    pub fn change(&self, rng: &mut Rng) -> String {
        let (start, day, city) = (self.start, rng.u32(..12), rng.u32(1..11));
        let in_day = format!("ts >= date '{start}' + {day} AND ts < date '{start}' + {day} + 1");
        let count = rng.usize(1..60);
        match rng.u32(..if self.is_partitioned { 14 } else { 9 }) {
            0 | 1 => self.insert(rng, count, (day, 1)),
            2 => format!("DELETE FROM sales WHERE city = {city} AND {in_day}"),
            3 => format!("UPDATE sales SET ts = ts + interval '50 hours', user_id = user_id / 2 WHERE city = {city} AND {in_day}"),
            4 => format!(
                "MERGE INTO sales USING (SELECT {city} AS number) AS given ON city = number AND {in_day}
                 WHEN MATCHED AND flag THEN DELETE WHEN MATCHED THEN UPDATE SET amount = amount + 1000, device = 'merged'"
            ),
            5 => format!("BEGIN; SAVEPOINT s; {0}; ROLLBACK TO s; {0}; COMMIT", self.insert(rng, count, (day, 1))),
            6 | 7 => "CALL tally.refresh_cube('sales_cube')".into(),
            8 => pick(rng, &["CALL tally.refresh_cube('sales_cube', full => true)", "CALL tally.maintain()"]).into(),
            9 => format!("INSERT INTO early {}", self.rows(rng, count, (0, 3), false)),
            10 => format!("TRUNCATE early; INSERT INTO early {}", self.rows(rng, 300, (0, 3), false)),
            11 => format!(
                "CREATE TABLE batch_{0} (LIKE sales); INSERT INTO batch_{0} {1};
                 CALL tally.swap_partition('sales', 'batch_{0}', date '{start}' + 5)",
                rng.u64(..),
                self.rows(rng, 300, (5, 3), false)
            ),
            12 => format!(
                "ALTER TABLE sales DETACH PARTITION early; DELETE FROM early WHERE city = {city};
                 ALTER TABLE sales ATTACH PARTITION early FOR VALUES FROM ('{start}') TO (date '{start}' + 4)"
            ),
            _ => format!("ALTER TABLE late DISABLE TRIGGER ALL; DELETE FROM late WHERE city = {city}; ALTER TABLE late ENABLE TRIGGER ALL"),
        }
    }
}
