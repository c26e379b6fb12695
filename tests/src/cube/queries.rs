//! Generated queries that the cube of `tables` can answer.

use fastrand::Rng;

use super::tables::{Source, pick};

const KEYS: &[&str] = &[
    "region",
    "city",
    "price::text",
    "lower(tag)",
    "flag",
    "coalesce(region, 'none')",
    "city % 3",
    "CASE WHEN flag THEN region ELSE lower(tag) END",
    "date_trunc('day', ts)",
    "ts::date",
    "date_trunc('month', ts)",
    "date_trunc('week', ts + interval '1 day') - interval '1 day'",
    "extract(dow FROM ts)",
    "to_char(ts, 'YYYY-MM-DD')",
    "date_trunc('quarter', ts + interval '1 month')",
    "ts IS NULL",
    "ts < {time}",
];

const CONDITIONS: &[&str] = &[
    "region = 'r1'",
    "region IS NULL OR city IN (2, 3)",
    "NOT flag",
    "lower(tag) LIKE 'a%' AND city > 3 OR price::text = '1.0'",
    "city <> ALL (SELECT city FROM cities WHERE weight < 2)",
    "region IS DISTINCT FROM 'r2'",
    "ts >= {time}",
    "ts < {time}",
    "ts BETWEEN {time} AND {time}",
    "ts > (SELECT {time}) - interval '1 day'",
    "ts >= {date}",
    "ts::date <> {date}",
    "date_trunc('hour', ts) <= {time}",
    "ts < {time} OR flag",
    "ts <> {time}",
    "ts::timestamp(0) > {time}",
    "ts AT TIME ZONE 'Europe/London' >= {time}",
    "EXISTS (SELECT FROM cities AS c WHERE c.city = s.city AND c.size <> 'size 1')",
];

const MEASURES: &[&str] = &[
    "count(*)",
    "count(DISTINCT user_id)",
    "count(DISTINCT device)",
    "uniq(visit)",
    "approx_count_distinct(device)",
    "approx_count_distinct(device, 5)",
    "count(user_id)",
    "sum(amount)",
    "avg(amount)",
    "min(amount)",
    "max(amount)",
    "sum(items)",
    "avg(items)",
    "max(items)",
    "sum(wait)",
    "avg(wait)",
    "min(note)",
    "max(note)",
    "sum(1)",
    "count(region)",
    "sum(city)",
    "avg(price)",
    "max(region)",
    "count(DISTINCT city)",
    "bool_or(flag)",
    "sum(coalesce(amount, 0.5))",
    "count(DISTINCT CASE WHEN {condition} THEN user_id END)",
    "sum(CASE WHEN {condition} THEN amount ELSE 0 END)",
    "avg(CASE city WHEN 1 THEN items WHEN 2 THEN 5 END)",
    "min(CASE WHEN flag THEN note ELSE 'q' END)",
    "count(DISTINCT visit::text)",
    "max(items::numeric)",
    "avg(items::bigint)",
    "sum(CASE WHEN flag THEN -amount ELSE items * 0.5 END)",
    "avg(amount * nullif(city, 2))",
    "sum(coalesce(CASE WHEN flag THEN amount END, 0))",
    "count(ts)",
    "max(CASE WHEN user_id IS NULL THEN 1 ELSE 0 END)",
    "count(CASE WHEN device IS NOT NULL AND flag THEN 1 END)",
];

/// What the aggregation reads, as `s`, and keys and measures that only this offers.
const SOURCES: &[(&str, &str, &str)] = &[
    ("sales AS s", "flag", "count(*)"),
    ("sales AS s", "flag", "count(*)"),
    (
        "(SELECT *, amount / items AS unused FROM sales AS s WHERE {condition}) AS s",
        "flag",
        "count(*)",
    ),
    (
        "(SELECT *, city + 1 AS next, 'x'::text AS label, CASE WHEN flag THEN user_id END AS buyer FROM sales) AS s",
        "next, label",
        "count(DISTINCT buyer)",
    ),
    (
        "(WITH a AS (SELECT * FROM sales), b AS (SELECT * FROM a AS s WHERE {condition}) SELECT * FROM b) AS s",
        "flag",
        "count(*)",
    ),
    ("everything AS s", "flag", "count(*)"),
    ("sales AS s JOIN cities USING (city)", "size", "sum(weight)"),
    ("sales AS s LEFT JOIN cities USING (city)", "size", "count(size)"),
    ("(SELECT * FROM sales JOIN cities USING (city) WHERE weight > 2) AS s", "size", "avg(weight)"),
    (
        "sales AS s JOIN (SELECT region, count(DISTINCT user_id) AS users FROM sales GROUP BY 1 ORDER BY 2, 1 LIMIT 2) AS top USING (region)",
        "users",
        "max(users)",
    ),
    (
        "generate_series({date}, {date} + 3, interval '1 day') AS d JOIN sales AS s ON ts >= d::date AND ts < d::date + 2",
        "d",
        "count(d)",
    ),
    (
        "generate_series({date}, {date} + 3, interval '1 day') AS d JOIN sales AS s ON ts >= d AND ts - interval '2 days' < d",
        "d",
        "count(d)",
    ),
];

/// In these the table can be replaced by NULLs.
const NULLABLE: &[&str] = &[
    "(SELECT city + 5 AS city, size FROM cities) AS c LEFT JOIN sales AS s USING (city)",
    "(SELECT city + 5 AS city, size FROM cities) AS c FULL JOIN (SELECT * FROM sales AS s WHERE {condition}) AS s USING (city)",
    "(SELECT city AS place, size FROM cities) AS c LEFT JOIN (SELECT *, coalesce(city, 3) + 5 AS town FROM sales) AS s ON place = town",
    "sales AS s RIGHT JOIN (SELECT {date} + n AS day, n AS size FROM generate_series(-9, 9, 3) AS n) AS c ON ts::date = day AND flag",
];

pub fn generate(rng: &mut Rng, source: &Source) -> String {
    let template = match rng.u32(..12) {
        0 => format!("SELECT DISTINCT {} FROM sales AS s WHERE {{condition}}", some(rng, KEYS, 1..3).join(", ")),
        1 => {
            let (key, id) = (pick(rng, KEYS), pick(rng, &["user_id", "device"]));
            let inner = pick(rng, &["SELECT DISTINCT # FROM sales AS s WHERE {condition}", "SELECT # FROM sales GROUP BY 1, 2"]);
            format!("SELECT k, count(*), count(id) FROM ({}) AS u (k, id) {} GROUP BY ROLLUP (k)", inner.replace('#', &format!("{key}, {id}")), pick(rng, &["", "WHERE id IS NOT NULL"]))
        }
        2 => format!("SELECT {}, count(*), count(DISTINCT user_id) FROM sales AS s WHERE user_id IS NOT NULL AND ({{condition}}) GROUP BY 1", pick(rng, KEYS)),
        3 => "SELECT n, (SELECT count(DISTINCT device) FROM sales WHERE city = n AND ts < {time} + n * interval '7 hours') FROM generate_series(1, 4) AS n".into(),
        4 => "SELECT min(ts), max(ts), count(ts) FROM sales WHERE ts <= {time}".into(),
        5 if rng.bool() => "WITH daily AS (SELECT DISTINCT ts::date AS day, city, device FROM sales AS s WHERE {condition}) SELECT date_trunc('week', day), max(city), count(DISTINCT device) FROM daily GROUP BY 1".into(),
        _ => aggregation(rng),
    };
    fill(rng, source, template)
}

fn aggregation(rng: &mut Rng) -> String {
    let is_nullable = rng.u32(..5) == 0;
    let (from, key, measure) =
        if is_nullable { (pick(rng, NULLABLE), "size", "count(size)") } else { pick(rng, SOURCES) };
    let mut keys = some(rng, KEYS, 0..3);
    keys.extend(
        key.split(", ").filter(|key| !keys.contains(key) && rng.bool()).collect::<Vec<_>>(),
    );
    let mut measures = vec![measure.to_owned()];
    for measure in some(rng, MEASURES, 1..5) {
        measures.push(if rng.u32(..5) == 0 {
            format!("{measure} FILTER (WHERE {{condition}})")
        } else {
            measure.into()
        });
    }
    let places = (1..=keys.len()).map(|place| place.to_string()).collect::<Vec<_>>().join(", ");
    let grouping = match rng.u32(..5) {
        _ if keys.is_empty() => String::new(),
        0 => format!("GROUP BY ROLLUP ({places})"),
        1 => format!("GROUP BY CUBE ({places})"),
        _ => format!("GROUP BY {places}"),
    };
    if rng.u32(..5) == 0 {
        measures.push("sum(count(DISTINCT user_id)) OVER ()".into());
    }
    let conditions = vec!["({condition})"; rng.usize(..3)]
        .into_iter()
        .chain(["true"])
        .collect::<Vec<_>>()
        .join(" AND ");
    let having = pick(rng, &["", "", "HAVING count(DISTINCT device) > 3"]);
    let columns =
        keys.iter().map(|&key| key.to_owned()).chain(measures).collect::<Vec<_>>().join(", ");
    format!(
        "WITH everything AS (SELECT * FROM sales) SELECT {columns} FROM {from} WHERE {conditions} {grouping} {having}"
    )
}

fn some<'a>(rng: &mut Rng, choices: &[&'a str], count: std::ops::Range<usize>) -> Vec<&'a str> {
    let count = rng.usize(count);
    rng.choose_multiple(choices.iter().copied(), count)
}

fn fill(rng: &mut Rng, source: &Source, mut sql: String) -> String {
    while let Some(start) = sql.find('{') {
        let end = start + sql[start..].find('}').unwrap() + 1;
        let date = format!("(date '{}' + {})", source.start, rng.u32(..12));
        let minutes = pick(rng, &[0, 0, 60, 90, 120, 150, 825]);
        let text = match &sql[start..end] {
            "{condition}" => pick(rng, CONDITIONS).into(),
            "{date}" => date,
            // Where clocks go forward, PostgreSQL's own plans disagree on timestamp < timestamptz.
            _ => format!(
                "({date} + interval '{minutes} min')::{}",
                pick(rng, &["timestamp", source.time_type])
            ),
        };
        sql.replace_range(start..end, &text);
    }
    sql
}
