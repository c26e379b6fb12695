//! Seeded queries with distinct counts, over the tables of [`super::tables`].

use fastrand::Rng;

use super::tables::{IDS, KEYS, SOURCES};

const KEY_EXPRESSIONS: &[&str] =
    &["region", "n % 3", "n > 10", "round(amount / 100, i % 2)", "length(k1::text)", "k0 IS NULL"];
const ID_EXPRESSIONS: &[&str] = &[
    "i",
    "i / 2",
    "k0",
    "d0::text",
    "(d0, d1)",
    "(region, d2)",
    "ARRAY[n, region]",
    "CASE WHEN n > 0 THEN d1 END",
    "amount * n",
    "1",
];
const CONDITIONS: &[&str] =
    &["n > 0", "region <> 1", "i % 7 = 0", "k0 IS NOT NULL", "amount < 200", "n < 60", "n > 1000"];
/// Their results are exact, so the order of the rows cannot change them.
const ORDINARY: &[&str] = &[
    "count(*)",
    "count(d0)",
    "sum(n)",
    "sum(i::bigint)",
    "sum(amount)",
    "sum(amount::float8)",
    "sum(amount * (1 - n * 0.01))",
    "avg(amount + i / 7.0)",
    "avg(n)",
    "avg(amount)",
    "avg(n::float8)",
    "var_pop(n)",
    "min(amount)",
    "max('x' || n)",
    "bool_or(n > 50)",
    "sum(n * interval '1 hour')",
];
/// These need their input sorted or whole.
const UNCOMBINABLE: &[&str] = &[
    "sum(DISTINCT n)",
    "string_agg(n::text, ',' ORDER BY i)",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY n)",
    "cardinality(array_agg(n))",
];

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

fn one_in(random: &mut Rng, times: u8) -> bool {
    random.u8(..times) == 0
}

pub fn condition(random: &mut Rng) -> &'static str {
    pick(random, CONDITIONS)
}

pub fn id_column(random: &mut Rng) -> String {
    format!("d{}", random.usize(..IDS))
}

/// What follows GROUP BY.
pub struct Grouping {
    pub clause: String,
    /// In order of first appearance.
    pub keys: Vec<String>,
}

impl Grouping {
    pub fn new(random: &mut Rng) -> Self {
        let mut grouping = Self { clause: String::new(), keys: Vec::new() };
        grouping.clause = match random.u8(..10) {
            0 => "()".into(),
            1..=3 => grouping.list(random, 3, Self::key),
            4..=6 => grouping.item(random),
            7 => format!("DISTINCT {}", grouping.list(random, 2, Self::item)),
            _ => format!("{}, {}", grouping.key(random), grouping.item(random)),
        };
        grouping
    }

    /// `GROUPING()` over all the keys.
    pub fn id(&self) -> String {
        if self.keys.is_empty() {
            "0".into()
        } else {
            format!("GROUPING({})", self.keys.join(", "))
        }
    }

    fn list(
        &mut self,
        random: &mut Rng,
        most: u8,
        of: fn(&mut Self, &mut Rng) -> String,
    ) -> String {
        (0..random.u8(1..=most)).map(|_| of(self, random)).collect::<Vec<_>>().join(", ")
    }

    fn item(&mut self, random: &mut Rng) -> String {
        match random.u8(..3) {
            0 => format!("ROLLUP({})", self.list(random, 4, Self::unit)),
            1 => format!("CUBE({})", self.list(random, 3, Self::unit)),
            _ => format!("GROUPING SETS ({})", self.list(random, 4, Self::set)),
        }
    }

    fn set(&mut self, random: &mut Rng) -> String {
        match random.u8(..6) {
            0 => "()".into(),
            1 => format!("ROLLUP({})", self.list(random, 2, Self::key)),
            _ => format!("({})", self.list(random, 3, Self::key)),
        }
    }

    fn unit(&mut self, random: &mut Rng) -> String {
        if one_in(random, 6) {
            format!("({}, {})", self.key(random), self.key(random))
        } else {
            self.key(random)
        }
    }

    fn key(&mut self, random: &mut Rng) -> String {
        let key = match random.u8(..16) {
            0 => id_column(random),
            1..=3 => pick(random, KEY_EXPRESSIONS).into(),
            _ => format!("k{}", random.usize(..KEYS)),
        };
        if !self.keys.contains(&key) {
            self.keys.push(key.clone());
        }
        key
    }
}

/// How the rows get from the query into a table.
#[derive(Clone, Copy, Debug)]
pub enum Delivery {
    CreateTableAs,
    /// With a generic plan, in which `$1` is 0.
    Prepared,
    Cursor,
}

pub struct Query {
    pub sql: String,
    pub delivery: Delivery,
    /// Queries for rows of `ours` that show a key in a spelling that their own group lacks.
    pub foreign_spellings: Vec<String>,
}

impl Query {
    pub fn new(random: &mut Rng) -> Self {
        let grouping = Grouping::new(random);
        let shows_keys = !one_in(random, 8);
        let delivery = match random.u8(..8) {
            0 => Delivery::Prepared,
            1 => Delivery::Cursor,
            _ => Delivery::CreateTableAs,
        };

        let mut aggregates = Vec::new();
        for _ in 0..random.choice([1, 1, 1, 2, 2, 4]).unwrap() {
            aggregates.push(distinct_count(random));
        }
        for _ in 0..random.choice([0, 0, 1, 2, 5]).unwrap() {
            let choices = if one_in(random, 30) { UNCOMBINABLE } else { ORDINARY };
            let aggregate = pick(random, choices);
            let takes_filter = !aggregate.starts_with("cardinality");
            aggregates.push(
                aggregate.to_owned() + &if takes_filter { filter(random) } else { "".into() },
            );
        }
        let first = aggregates[0].clone();
        match random.u8(..12) {
            0 => aggregates.push(format!("{first} * 1000 / greatest(count(*), 1)")),
            1 => aggregates.push(format!("rank() OVER (ORDER BY {first})")),
            2 => aggregates
                .push(format!("(SELECT count(*) FROM regions r WHERE r.region < 3) + {first}")),
            _ => {}
        }
        if matches!(delivery, Delivery::Prepared) {
            aggregates.push("count(DISTINCT i / ($1 + 3)) FILTER (WHERE n > $1) + $1".into());
        }
        random.shuffle(&mut aggregates);

        let mut outputs = Vec::new();
        if shows_keys {
            outputs.push(format!("{} AS g", grouping.id()));
            outputs.extend(named(&grouping.keys, "key"));
        }
        outputs.extend(named(&aggregates, "value"));

        let mut input = format!("FROM {} WHERE ", pick(random, SOURCES));
        input += if one_in(random, 3) { condition(random) } else { "true" };
        let group_by = match grouping.clause.as_str() {
            "()" if random.bool() => String::new(),
            clause => format!("GROUP BY {clause}"),
        };
        let having = match (random.u8(..12), grouping.keys.first()) {
            (0, _) => format!("HAVING {first} > 1"),
            (1, _) => format!("HAVING {} <> count(*)", distinct_count(random)),
            (2, Some(key)) => format!("HAVING GROUPING({key}) = 1 OR sum(n) > 0"),
            (3, Some(key)) => format!("HAVING num_nonnulls({key}) = 1"),
            _ => String::new(),
        };

        let list = outputs.join(", ");
        let select = |also: &str| format!("SELECT {list} {input} {also} {group_by} {having}");
        let every_column: Vec<_> = (1..=outputs.len()).map(|column| column.to_string()).collect();
        let sql = match random.u8(..14) {
            0 => format!("SELECT * FROM ({}) AS cells WHERE value0 IS NOT NULL", select("")),
            1 => format!(
                "WITH cells AS MATERIALIZED ({}) TABLE cells UNION ALL TABLE cells",
                select("")
            ),
            2 => format!("{} ORDER BY {} LIMIT 25", select(""), every_column.join(", ")),
            3 => select("").replacen("SELECT", "SELECT DISTINCT", 1),
            4 => format!(
                "SELECT cells.* FROM generate_series(0, 2) AS turn, LATERAL ({}) AS cells",
                select("AND i % 3 >= turn")
            ),
            _ => select(""),
        };

        let keys = if shows_keys { &grouping.keys[..] } else { &[] };
        let names: Vec<_> = (0..keys.len()).map(|index| format!("key{index}")).collect();
        let foreign_spellings = keys.iter().zip(&names).map(|(key, name)| {
            format!(
                "SELECT g, {}, format('%s', {name}) COLLATE \"C\" FROM ours WHERE num_nonnulls({name}) = 1
                 EXCEPT SELECT {}, {}, unnest(array_agg(format('%s', {key}) COLLATE \"C\")) {input} {group_by}",
                names.join(", "),
                grouping.id(),
                keys.join(", "),
            )
        });
        Self { sql, delivery, foreign_spellings: foreign_spellings.collect() }
    }
}

fn named(expressions: &[String], prefix: &str) -> impl Iterator<Item = String> {
    expressions.iter().enumerate().map(move |(index, sql)| format!("{sql} AS {prefix}{index}"))
}

fn distinct_count(random: &mut Rng) -> String {
    let id =
        if one_in(random, 4) { pick(random, ID_EXPRESSIONS).into() } else { id_column(random) };
    format!("count(DISTINCT {id}){}", filter(random))
}

fn filter(random: &mut Rng) -> String {
    if one_in(random, 4) { format!(" FILTER (WHERE {})", condition(random)) } else { String::new() }
}
