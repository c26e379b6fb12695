//! Bytes that come from or go to other programs: the format's own samples, COPY, dumps and damage.

use std::io::{Read, Write};

use fastrand::Rng;
use postgres::Client;
use postgres::error::SqlState;

use super::{WIDTHS, Width};
use crate::support::{Database, shared_file};

const MULTIPLES: &str = "
    SELECT generate_series(0, 99999, 1000) UNION SELECT generate_series(300000, 599999, 3)
    UNION SELECT generate_series(700000, 799999)";

/// Each sample of the Roaring format specification: its width, its set, and its canonical form.
const SAMPLES: [(&str, Width, &str, &str); 4] = [
    ("bitmapwithruns.bin", WIDTHS[0], MULTIPLES, "bitmapwithruns.bin"),
    ("bitmapwithoutruns.bin", WIDTHS[0], MULTIPLES, "bitmapwithruns.bin"),
    (
        "bitmap64.bin",
        WIDTHS[1],
        "SELECT generate_series(0, 65535, 2) UNION ALL SELECT 1::bigint << 48
         UNION ALL SELECT generate_series(4294967296, 4294967296 + 999999)",
        "bitmap64.bin",
    ),
    (
        "portable_bitmap64.bin",
        WIDTHS[1],
        "SELECT high + x FROM unnest('{0,4294967296}'::bigint[]) high, generate_series(0, 589823) x
         WHERE x <= 36864 OR x BETWEEN 40960 AND 65536 OR x IN (131072, 131077)
            OR x >= 524288 AND x % 2 = 0",
        "portable_bitmap64.bin",
    ),
];

#[test]
fn samples_of_the_format_specification_are_read_and_written_byte_for_byte() {
    let Some(directory) = shared_file("compat/format") else { return };
    let mut client = Database::fresh().connect();
    for (file, width, members, canonical) in SAMPLES {
        let [bytes, canonical] =
            [file, canonical].map(|it| std::fs::read(directory.join(it)).unwrap());
        let sql = width.sql(&format!(
            "SELECT rb_to_array($1::bytea::roaringbitmap) = array_agg(id ORDER BY id),
                    $1::bytea::roaringbitmap::bytea, rb_build_agg(id)::bytea
             FROM ({members}) AS members(id)"
        ));
        let row = client.query_one(&sql, &[&bytes]).unwrap();
        assert!(row.get::<_, bool>(0), "{file} holds other elements");
        assert!(row.get::<_, &[u8]>(1) == canonical, "{file} comes back changed");
        assert!(row.get::<_, &[u8]>(2) == canonical, "{file} is not what its elements build");
    }
}

/// Creates `rb_sets` or its twin, with random bitmaps, their elements, and a row of NULLs.
fn create_sets(client: &mut Client, width: Width) {
    let create = "CREATE TABLE rb_sets (ids integer[], b roaringbitmap);
                  INSERT INTO rb_sets VALUES (NULL, NULL)";
    client.batch_execute(&width.sql(create)).unwrap();
    let insert = "INSERT INTO rb_sets SELECT $1::bigint[], rb_build($1::bigint[]::integer[])";
    let mut rng = Rng::with_seed(1);
    for _ in 0..40 {
        let ids: Vec<i64> = width.random_set(&mut rng).iter().map(|it| width.signed(*it)).collect();
        client.execute(&width.sql(insert), &[&ids]).unwrap();
    }
}

#[track_caller]
fn assert_sets_are_whole(database: &Database, width: Width) {
    let count = "SELECT count(*) FROM rb_sets WHERE rb_to_array(b) IS NOT DISTINCT FROM ids";
    assert_eq!(database.psql(&width.sql(count)), "41");
}

#[test]
fn dumps_restore_under_any_output_settings() {
    let database = Database::fresh();
    for width in WIDTHS {
        create_sets(&mut database.connect(), width);
        database.execute(&width.sql(
            "CREATE INDEX ON rb_sets USING hash (b);
             ALTER TABLE rb_sets ADD tags roaringbitmap DEFAULT '{1,-1}' CHECK (1 <@ tags);
             CREATE INDEX ON rb_sets (tags);
             CREATE MATERIALIZED VIEW rb_total AS SELECT rb_or_agg(tags << 1) FROM rb_sets",
        ));
    }
    for setting in ["bytea_output = 'escape'", "roaringbitmap.output_format = 'array'"] {
        database.execute(&format!("ALTER DATABASE {} SET {setting}", database.name()));
        let copy = Database::empty();
        database.restore_into(&copy);
        for width in WIDTHS {
            assert_sets_are_whole(&copy, width);
            let total = "SELECT rb_to_array(rb_or_agg) FROM rb_total";
            assert_eq!(copy.psql(&width.sql(total)), "{0,-2}");
        }
    }
}

fn copy_out(client: &mut Client, query: &str) -> Vec<u8> {
    let mut stream = Vec::new();
    let copy = format!("COPY ({query}) TO STDOUT (FORMAT binary)");
    client.copy_out(&copy).unwrap().read_to_end(&mut stream).unwrap();
    stream
}

fn copy_in(client: &mut Client, table: &str, stream: &[u8]) -> Result<u64, postgres::Error> {
    let mut copy = client.copy_in(&format!("COPY {table} FROM STDIN (FORMAT binary)"))?;
    copy.write_all(stream).unwrap();
    copy.finish()
}

#[test]
fn binary_copy_carries_the_portable_bytes_and_checks_them() {
    let database = Database::fresh();
    let mut client = database.connect();
    for width in WIDTHS {
        create_sets(&mut client, width);
        let table = width.sql("rb_sets");
        let stream = copy_out(&mut client, &format!("TABLE {table}"));
        assert!(stream == copy_out(&mut client, &format!("SELECT ids, b::bytea FROM {table}")));
        client.batch_execute(&format!("TRUNCATE {table}")).unwrap();
        copy_in(&mut client, &table, &stream).unwrap();
        assert_sets_are_whole(&database, width);

        for (bytes, outcome) in [
            (r"''::bytea", Err("22P03")),
            (r"substr(rb_build('{1,2}')::bytea, 1, 19)", Err("22004")),
            (r"replace(rb_build('{9,10}')::bytea::text, '0900', '0b00')::bytea", Err("22P02")),
            (r"rb_build('{1,2}')::bytea || '\xffff'", Ok(1)),
        ] {
            let stream = copy_out(&mut client, &width.sql(&format!("SELECT {bytes}")));
            let copied = copy_in(&mut client, &format!("{table} (b)"), &stream);
            assert_eq!(copied.as_ref().copied().map_err(|it| it.code().unwrap().code()), outcome);
        }
    }
}

/// Changes, cuts, inserts or removes bytes, most often in the header, where they matter most.
fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.usize(1..3) {
        let reach = rng.choice([24, 80, usize::MAX]).unwrap().min(bytes.len());
        let Some(place) = rng.choice(0..reach) else { return };
        match rng.u8(0..10) {
            0 => bytes.truncate(place),
            1 => bytes.insert(place, rng.u8(..)),
            2 => drop(bytes.remove(place)),
            3 | 4 => bytes[place] = rng.choice([0, 0xff]).unwrap(),
            _ => bytes[place] ^= 1 << rng.u8(0..8),
        }
    }
}

#[test]
fn damaged_bytes_are_refused_or_give_a_sound_bitmap() {
    let mut client = Database::fresh().connect();
    client.batch_execute("SET statement_timeout = '20s'; SET log_min_messages = fatal").unwrap();
    let mut rng = Rng::with_seed(2);
    for width in WIDTHS {
        create_sets(&mut client, width);
        let originals = width.sql("SELECT b::bytea FROM rb_sets WHERE b IS NOT NULL");
        let originals = client.query(&originals, &[]).unwrap();
        let is_sound = width.sql(
            "SELECT rb_build(ids)::bytea = b::bytea AND cardinality(ids) = rb_cardinality(b)
             FROM CAST($1::bytea AS roaringbitmap) AS b, rb_to_array(b) AS ids",
        );
        let is_sound = client.prepare(&is_sound).unwrap();
        let (mut accepted, mut refused) = (0, 0);
        for _ in 0..4000 {
            let mut bytes: Vec<u8> = rng.choice(&originals).unwrap().get(0);
            damage(&mut bytes, &mut rng);
            match client.query_one(&is_sound, &[&bytes]) {
                Ok(row) => {
                    assert!(row.get::<_, bool>(0), "unsound: {bytes:02x?}");
                    accepted += 1;
                }
                Err(error) => {
                    let malformed =
                        [SqlState::NULL_VALUE_NOT_ALLOWED, SqlState::INVALID_TEXT_REPRESENTATION];
                    let code = error.code();
                    assert!(
                        code.is_some_and(|it| malformed.contains(it)),
                        "{error:?}: {bytes:02x?}"
                    );
                    refused += 1;
                }
            }
        }
        assert!(accepted > 200 && refused > 200, "{accepted} accepted, {refused} refused");
    }
}

/// Each line is a width, ranges as `first:last:step`, and the bytes that pyroaring 1.2 wrote for
/// them, where `55*8192` is a byte repeated.
#[test]
fn stored_bitmaps_are_written_and_read_as_they_always_were() {
    let database = Database::fresh();
    for line in include_str!("../../data/bitmaps_portable.txt").lines() {
        let [bits, ranges, bytes] = line.split('|').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let expand = |part: &str| match part.split_once('*') {
            Some((byte, count)) => byte.repeat(count.parse().unwrap()),
            None => part.to_owned(),
        };
        let bytes = format!("'\\x{}'::bytea", bytes.split(' ').map(expand).collect::<String>());
        let (prefix, bitmap, element) = match bits {
            "32" => ("rb", "roaringbitmap", "bit(32)::integer"),
            _ => ("rb64", "roaringbitmap64", "bigint"),
        };
        let members = format!(
            "ARRAY(SELECT n::{element}
                   FROM string_to_table('{ranges}', ',') AS range,
                   CAST(string_to_array(range, ':') AS bigint[]) AS at,
                   generate_series(at[1], at[2], at[3]) AS n)"
        );
        let both_ways = format!(
            "SELECT {prefix}_build({members})::bytea = {bytes},
                    {prefix}_to_array({bytes}::{bitmap}) = {members}"
        );
        assert_eq!(database.psql(&both_ways), "t|t", "{ranges}");
    }
}
