//! Seeded tables, whose keys and ids have types that tell bytes apart from equality.

use fastrand::Rng;

pub const KEYS: usize = 4;
pub const IDS: usize = 3;

/// What the tables' types need, once in each database.
pub const TYPES: &str = "
    CREATE EXTENSION citext;
    DO $$ BEGIN
        CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    EXCEPTION WHEN feature_not_supported THEN
        -- This server has no ICU, so the column is compared like any other text.
        CREATE COLLATION caseless FROM ucs_basic;
    END $$;
    CREATE DOMAIN price AS numeric;
    CREATE DOMAIN label AS text COLLATE caseless;
    CREATE DOMAIN serial_number AS integer;
    CREATE TYPE pair AS (amount numeric, name citext);
    CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
    ALTER TYPE mood ADD VALUE 'calm' BEFORE 'fine';
    CREATE FUNCTION draw(i bigint, stream bigint, below bigint) RETURNS integer IMMUTABLE
        RETURN (hashint8extended(i, stream) & 9007199254740991) % below;
    CREATE FUNCTION cased(word text, s integer) RETURNS text IMMUTABLE
        RETURN CASE s WHEN 0 THEN word WHEN 1 THEN upper(word) ELSE initcap(word) END";

/// Each type, and its value number `v` in spelling `s`. Spellings 0 to 2 are equal values.
const KINDS: &[(&str, &str)] = &[
    ("bigint", "v"),
    ("text", "coalesce((ARRAY['', 'ALL', 'a#b', 'a', 'a ', 'A', 'é', 'NULL'])[v + 1], 'id' || v)"),
    (
        "numeric",
        "CASE v WHEN 2 THEN 'NaN' WHEN 3 THEN 'Infinity' ELSE round((v - 1) * 100.0, s) END",
    ),
    ("integer", "v - 2"),
    ("float8", FLOAT),
    ("bpchar", "CASE v WHEN 0 THEN '' ELSE v::text END || repeat(' ', s)"),
    (
        "interval",
        "make_interval(months => v * (s = 0)::int, days => v * 30 * (s = 1)::int, hours => v * 720 * (s = 2)::int)",
    ),
    ("citext", "cased('word' || v, s)"),
    ("text COLLATE caseless", "cased('word' || v, s)"),
    ("price", "round(v / 2.0, s + 1)"),
    (
        "numeric[]",
        "CASE v WHEN 0 THEN '{}' WHEN 1 THEN '{NULL}' ELSE ARRAY[round(v / 2, s), v % 2] END",
    ),
    ("pair", "ROW(round(nullif(v / 2, 0), s), cased(nullif('n' || v % 2, 'n0'), s))"),
    ("text", LONG),
    (
        "bigint",
        "coalesce((ARRAY[0, -1, 9223372036854775807, -9223372036854775808])[v + 1], v::bigint << 32)",
    ),
    ("uuid", "lpad(to_hex(v % 2), 16, '0') || lpad(to_hex(v / 2), 16, '0')"),
    ("boolean", "v % 2 = 0"),
    ("date", "CASE v WHEN 0 THEN 'infinity' ELSE date '1999-12-29' + v END"),
    ("smallint", "v - 2"),
    ("float4", FLOAT),
    ("char(3)", "to_hex(v % 4096) || repeat(' ', s)"),
    ("label", "cased('word' || v, s)"),
    (
        "integer[]",
        "(ARRAY['{%s,1}', '{{%s},{1}}', '{{%s,1}}', '[0:1]={%s,1}', '{%s,NULL}'])[v % 5 + 1]",
    ),
    ("citext[]", "ARRAY[cased('a' || v / 2, s), repeat('b', v % 2)]"),
    ("jsonb", "jsonb_build_object('k', round(v, s))"),
    ("timestamptz", "timestamptz '2026-03-01' + v * interval '1 microsecond'"),
    (
        "bytea",
        "decode(repeat('00', v % 20) || repeat(md5((v / 20)::text), least(v / 20, 1)), 'hex')",
    ),
    ("varchar(40)", "repeat('x', v % 30) || v / 30"),
    ("mood", "(enum_range(NULL::mood))[v % 4 + 1]"),
    ("numrange", "numrange(round(0, s), round(v, s))"),
    ("serial_number", "-v"),
    ("timetz", "(time '12:00' + v / 2 * interval '1 s' + v % 2 * interval '1 h') || '+0' || v % 2"),
    ("inet", "set_masklen(inet '10.0.0.0' + v / 2, 32 - v % 2)"),
    ("name", "'name' || v"),
    ("money", "v::numeric"),
    ("varbit", "substring((v / 2)::bit(16) || B'0' FOR 16 + v % 2)"),
];

const FLOAT: &str = "CASE v WHEN 0 THEN 0 * (s - 1)::float8
    WHEN 1 THEN CASE s WHEN 0 THEN 'NaN' ELSE -'NaN'::float8 END WHEN 2 THEN '-Infinity' ELSE v / 4.0 END";
/// The long values differ only at their ends, and are stored in each way of `STORAGE`.
const LONG: &str = "repeat('long', CASE WHEN v % 8 < 2 THEN 700 ELSE v % 40 END) || v";
const STORAGE: [&str; 3] = ["EXTENDED", "EXTERNAL", "MAIN"];

/// The same rows, or some of them, behind each kind of input.
pub const SOURCES: &[&str] = &[
    "facts",
    "facts",
    "partitioned",
    "joined",
    "(TABLE facts UNION ALL SELECT * FROM partitioned WHERE n < 0) AS twice",
    "regions LEFT JOIN facts USING (region)",
    "(SELECT * FROM facts ORDER BY i LIMIT 700) AS first",
];

/// SQL that replaces the tables. They have the keys `k0...`, the ids `d0...`, the row's number
/// `i`, and the plain values `n`, `amount` and `region`.
///
/// Consecutive seeds take consecutive kinds, so a few of them use each kind as a key and as an id.
pub fn create(seed: u64, random: &mut Rng) -> String {
    let rows = [3000, 40, 1500, 5000, 400, 2500, 1, 4000, 900, 0, 2000][seed as usize % 11];
    let (mut columns, mut values, mut long) = (Vec::new(), Vec::new(), Vec::new());
    for column in 0..KEYS + IDS {
        let (name, kind, sizes) = match column.checked_sub(KEYS) {
            None => (format!("k{column}"), seed as usize * KEYS + column, [1, 3, 5, 8, 9, 40, 700]),
            Some(id) => {
                (format!("d{id}"), seed as usize * IDS + id, [2, 9, 70, 300, 900, 3000, 9000])
            }
        };
        let (sql_type, value) = KINDS[kind % KINDS.len()];
        let value =
            if value.contains("%s") { format!("format({value}, v / 5)") } else { value.into() };
        let mut draw = |below: u32| format!("draw(i, {}, {below})", random.u32(..));
        let (spelling, percent, size) = (draw(3), draw(100), draw(u32::MAX >> 1));
        let size = format!("{size} % {}", random.choice(sizes).unwrap());
        let nulls = random.choice([0, 0, 2, 2, 10, 10, 10, 60]).unwrap();
        let one_value = random.choice([0, 0, 0, 50]).unwrap();
        values.push(format!(
            "(SELECT ({value})::{sql_type} FROM (SELECT CASE WHEN {percent} < 100 - {one_value}
                THEN {size} ELSE 0 END AS v, {spelling} AS s) AS drawn WHERE {percent} >= {nulls})"
        ));
        columns.push(format!("{name} {sql_type}"));
        if value == LONG {
            long.push(name);
        }
    }

    let (columns, values) = (columns.join(", "), values.join(",\n"));
    let mut sql = format!(
        "DROP TABLE IF EXISTS facts, partitioned, regions CASCADE;
         CREATE TABLE facts (i integer, n integer, amount numeric, region integer, {columns});\n"
    );
    for (batch, storage) in STORAGE.iter().enumerate() {
        for name in &long {
            sql += &format!("ALTER TABLE facts ALTER {name} SET STORAGE {storage};\n");
        }
        sql += &format!(
            "INSERT INTO facts SELECT i, nullif(draw(i, {seed}, 100) - 30, 7),
                nullif(draw(i, -{seed}, 999), 0) * 0.25, draw(i, 1000 + {seed}, 5), {values}
             FROM generate_series(1 + {batch}, {rows}, 3) AS i;\n"
        );
    }
    sql += "CREATE TABLE partitioned (LIKE facts) PARTITION BY LIST (region);
        CREATE TABLE region_0 PARTITION OF partitioned FOR VALUES IN (0);
        CREATE TABLE region_1 PARTITION OF partitioned FOR VALUES IN (1, 2);
        CREATE TABLE region_9 PARTITION OF partitioned FOR VALUES IN (9);
        CREATE TABLE other_regions PARTITION OF partitioned DEFAULT;
        INSERT INTO partitioned TABLE facts;
        CREATE TABLE regions AS SELECT unnest(ARRAY[0, 1, 1, 2, 3, 8]) AS region;
        CREATE VIEW joined AS SELECT * FROM facts JOIN regions USING (region);";
    // Without statistics the planner's estimates are far off, which the node must survive.
    if random.u8(..4) > 0 {
        sql += "ANALYZE facts, partitioned, regions;";
    }
    sql
}

/// How many seeds it takes to use every kind as an id.
pub const SEEDS_FOR_ALL_KINDS: u64 = KINDS.len().div_ceil(IDS) as u64;
