//! The kernels of cubes, against sets and maps of the standard library.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use proptest::collection::vec;
use proptest::prelude::*;
use tally_core::Standalone;
use tally_core::cube::cells::{Cells, Codes, for_each_cuboid};
use tally_core::cube::idsets::{self, Counter, SetPlace, SortedIds};
use tally_core::cube::packed::{self, Packed};
use tally_core::cube::rules::{RuleError, Rules};
use tally_core::cube::splitting::{self, SLOTS, Spread};
use tally_core::cube::{Extent, IdSpace, Keys, Lifetime, NO_ID, Numbering, Same, Storage};
use tally_core::decimal::{Decimal, MAX_BYTES};

/// One blob, with pages so small that a dictionary has many.
#[derive(Default)]
struct Memory {
    bytes: Vec<u8>,
    read: u64,
}

impl Storage for Memory {
    const PAGE: usize = 100;

    fn read(&mut self, extent: Extent) -> &[u8] {
        self.read += extent.length;
        &self.bytes[extent.offset as usize..][..extent.length as usize]
    }

    fn append(&mut self, _: Lifetime, bytes: &[u8]) -> Extent {
        self.bytes.extend(bytes);
        Extent {
            blob: 0,
            offset: (self.bytes.len() - bytes.len()) as u64,
            length: bytes.len() as u64,
        }
    }

    fn start_page(&mut self, _: Lifetime) {
        self.bytes.resize(self.bytes.len().next_multiple_of(Self::PAGE), 0);
    }
}

fn cuboids(
    dimensions: usize,
    groups: Option<&str>,
    most: Option<usize>,
) -> Result<usize, RuleError> {
    let find = |name: &str| "ABCDEFGH"[..dimensions].find(name);
    Ok(Rules::parse(groups, most, dimensions, find)?
        .cuboids(dimensions, 200, tally_core::Standalone)?
        .len())
}

#[test]
fn rules_allow_as_many_cuboids_as_kylin_counts() {
    assert_eq!(cuboids(4, None, None), Ok(15));
    assert_eq!(cuboids(4, Some(r#"[{"mandatory": ["A"]}]"#), None), Ok(8));
    assert_eq!(cuboids(4, Some(r#"[{"hierarchies": [["A", "B", "C"]]}]"#), None), Ok(7));
    assert_eq!(cuboids(4, Some(r#"[{"joints": [["A", "B", "C"]]}]"#), None), Ok(3));
    assert_eq!(
        cuboids(4, Some(r#"[{"include": ["A", "B"]}, {"include": ["C", "D"]}]"#), None),
        Ok(7)
    );
    assert_eq!(cuboids(8, None, Some(4)), Ok(163));
    // A, AB, ABC, ADE, AF and the base cuboid.
    let mixed = r#"{"mandatory": ["A"], "hierarchies": [["B", "C"]], "joints": [["D", "E"]]}"#;
    assert_eq!(cuboids(6, Some(mixed), Some(1)), Ok(6));
    assert_eq!(cuboids(8, None, None), Err(RuleError::TooMany(200)));
}

fn keys_of(batch: &[Option<Vec<u8>>]) -> Keys<Standalone> {
    let mut keys = Keys::new(Standalone);
    batch.iter().for_each(|key| keys.push(key.as_deref()));
    keys
}

/// The ids that a refresh gives to `rows`, when it has memory for a small share of `pretended` ones.
fn number(
    (rows, pretended): (&[Option<Vec<u8>>], u64),
    space: &mut IdSpace,
    same: Same,
    memory: &mut Memory,
) -> Vec<u32> {
    let (mut numbering, mut ids) = (
        Numbering::new((pretended, 10 * pretended), same.is_some(), 1 << 20, Standalone),
        Vec::new(),
    );
    for batch in rows.chunks(40) {
        numbering.add(&keys_of(batch), space, 0, memory);
    }
    numbering.finish(space, same, memory, |more| ids.extend(more));
    space.dictionary.store(memory, Standalone);
    ids
}

/// Batches of keys get ids as a map would give them, whichever way each of them comes.
fn check_ids(batches: Vec<Vec<Option<Vec<u8>>>>, is_integer: bool, is_folded: bool) {
    let (mut space, mut memory) = (IdSpace::new(is_integer), Memory::default());
    let (mut id_of, mut key_of) = (HashMap::new(), HashMap::new());
    for (index, batch) in batches.iter().enumerate() {
        let mut fold = |a: &[u8], b: &[u8]| a.eq_ignore_ascii_case(b);
        let same: Same = if is_folded { Some(&mut fold) } else { None };
        let ids = if index % 4 == 0 {
            space.dictionary.store(&mut memory, Standalone);
            number((batch, 1000 * batch.len() as u64), &mut space, same, &mut memory)
        } else {
            space.assign(&keys_of(batch), 0, same, &mut memory).to_vec()
        };
        assert_eq!(ids.len(), batch.len());
        for (key, id) in batch.iter().zip(ids) {
            let key = key
                .as_ref()
                .map(|key| if is_folded { key.to_ascii_lowercase() } else { key.clone() });
            assert!(if key.is_none() { id == NO_ID } else { u64::from(id) < space.limit() });
            assert_eq!(*id_of.entry(key.clone()).or_insert(id), id);
            assert_eq!(*key_of.entry(id).or_insert(key.clone()), key);
        }
        if index % 3 == 1 {
            space.dictionary.store(&mut memory, Standalone);
        }
    }
}

#[test]
fn numbering_many_keys_reads_little_and_keeps_the_ids_dense_and_in_order() {
    const KEYS: usize = 150_000;
    let rows: Vec<_> =
        (0..2 * KEYS).map(|row| Some(format!("key {}", row % KEYS).into_bytes())).collect();
    let (mut space, mut memory) = (IdSpace::new(false), Memory::default());
    let ids = number((&rows, rows.len() as u64), &mut space, None, &mut memory);
    assert_eq!(ids[..KEYS], ids[KEYS..]);
    assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), KEYS);
    assert!((0..KEYS).all(|row| row.abs_diff(ids[row] as usize) < KEYS / 30));
    assert!(memory.read < 80 * rows.len() as u64, "{} bytes", memory.read);

    let limit = space.limit();
    assert_eq!(number((&rows, rows.len() as u64), &mut space, None, &mut memory), ids);
    assert_eq!(space.limit(), limit);
}

#[test]
fn large_cuboids_share_splits_and_the_others_are_merged() {
    let even = |values: usize| -> Spread {
        std::array::from_fn(|slot| if slot < values { 1_000_000 / values as u64 } else { 0 })
    };
    let mut skewed = [100; SLOTS];
    skewed[7] = 900_000;
    let spreads = [even(1), even(500), even(200), even(20), skewed];
    let cuboids = [0b00001, 0b00011, 0b00111, 0b01011, 0b01101, 0b01001, 0b10001, 0b00101];
    let mut wanted: Vec<_> = (0..cuboids.len()).collect();
    let splits = splitting::plan(&cuboids, &mut wanted, &spreads, 20_000);
    let served: Vec<_> = splits.iter().map(|it| (it.dimension, it.cuboids.as_slice())).collect();
    assert_eq!(served, [(1, &[1, 2, 3][..]), (2, &[4, 7])]);
    assert_eq!(wanted, [0, 5, 6]);
    for split in splits {
        let mut rows = vec![0; split.piles];
        (0..SLOTS).for_each(|slot| {
            rows[usize::from(split.pile_of_slot[slot])] += spreads[split.dimension][slot]
        });
        assert!(rows.iter().all(|rows| (1..=1_000_000 / 32).contains(rows)), "{rows:?}");
    }
}

#[test]
fn the_last_id_is_given_out_and_one_more_is_refused() {
    let mut stored = serde_json::to_value(IdSpace::new(false)).unwrap();
    stored["limit"] = (u32::MAX - 1).into();
    let (mut space, mut memory) =
        (serde_json::from_value::<IdSpace>(stored).unwrap(), Memory::default());
    let mut assign = |key: &[u8]| {
        let mut keys = Keys::new(Standalone);
        keys.push(Some(key));
        space.assign(&keys, 0, None, &mut memory)[0]
    };
    assert_eq!([assign(b"last"), assign(b"last")], [u32::MAX - 1; 2]);
    let refusal = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| assign(b"one more")));
    assert_eq!(
        refusal.unwrap_err().downcast_ref(),
        Some(&tally_core::Limit::DistinctIds.to_string())
    );
}

fn batches(
    key: impl Strategy<Value = Vec<u8>>,
) -> impl Strategy<Value = Vec<Vec<Option<Vec<u8>>>>> {
    vec(vec(proptest::option::weighted(0.9, key), 0..150), 1..9)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(6), ..ProptestConfig::default() })]

    #[test]
    fn integers_keep_their_ids_when_they_turn_out_scattered(
        batches in batches(prop_oneof![0..300_000i64, -9..9i64, (0..120i64).prop_map(|it| it << 30)].prop_map(|it| it.to_le_bytes().to_vec())),
    ) {
        check_ids(batches, true, false);
    }

    #[test]
    fn strings_get_one_id_each(batches in batches("[ab]{0,9}|x{90,120}".prop_map(String::into_bytes))) {
        check_ids(batches, false, false);
    }

    #[test]
    fn keys_with_one_hash_are_told_apart_by_their_equality(batches in batches("[12]{2}0{6}[aAbB]{0,4}".prop_map(String::into_bytes))) {
        check_ids(batches, false, true);
    }

    #[test]
    fn packed_arrays_read_back(values in vec(any::<u64>(), 0..40), shift in 0..64u32, base in any::<u32>()) {
        let values: Vec<u64> = values.iter().map(|value| (value >> shift).saturating_add(base.into())).collect();
        let mut bytes = tally_core::Vec::new_in(Standalone);
        packed::write(&values, &mut bytes);
        let (mut rest, mut read) = (&bytes[..], Vec::new());
        let array = Packed::take(&mut rest);
        read.extend((0..array.count()).map(|index| array.get(index)));
        prop_assert_eq!((read, rest.len()), (values, 0));
    }

    #[test]
    fn decimals_read_back(units in any::<i64>(), shift in 0..64u32, zeros in 0..9u32, scale in 0..=18u32) {
        let decimal = Decimal { units: (units >> shift) / 10i64.pow(zeros) * 10i64.pow(zeros), scale };
        let mut bytes = [0; MAX_BYTES];
        let length = decimal.write_numeric(&mut bytes);
        prop_assert_eq!(Decimal::from_numeric(&bytes[..length]), Some(decimal));
    }

    #[test]
    fn cells_are_the_sorted_combinations(rows in vec([0..3u32, 0..40u32, 0..2u32, 0..900u32, 0..2u32, 0..3u32, 0..2u32], 1..300), masks in vec(0..128u64, 1..30)) {
        let columns: Vec<Vec<u32>> = (0..7).map(|at| rows.iter().map(|row| row[at]).collect()).collect();
        let codes = |at: usize| (at, Codes { of_row: &columns[at], cardinality: *columns[at].iter().max().unwrap() as usize + 1 });
        let mut seen = 0;
        for_each_cuboid(&masks, &(0..7).map(codes).collect::<Vec<_>>(), Cells::single(rows.len(), Standalone), |index, cells| {
            let key = |row: &[u32; 7]| (0..7).filter(|at| masks[index] >> at & 1 == 1).map(|at| row[at]).collect::<Vec<_>>();
            let keys: Vec<_> = rows.iter().map(key).collect::<BTreeSet<_>>().into_iter().collect();
            assert_eq!(cells.count, keys.len());
            assert!(rows.iter().zip(&cells.of_row).all(|(row, &cell)| keys[cell as usize] == key(row)));
            seen += 1;
        });
        prop_assert_eq!(seen, masks.len());
    }

    #[test]
    fn unions_of_cells_count_their_distinct_ids(rows in vec((0..6u32, any::<u32>()), 1..3000), limit in prop_oneof![Just(200u32), Just(70_000), Just(20_000_000)]) {
        // The first cell is dense, and some rows have no id.
        let id = |&(cell, id): &(u32, u32)| if id % 7 == 0 { NO_ID } else if cell == 0 { id % limit.min(900) } else { id % limit };
        let (codes, ids): (Vec<u32>, Vec<u32>) = rows.iter().map(|row| (row.0, id(row))).unzip();
        let cells = Cells::single(rows.len(), Standalone).split(Codes { of_row: &codes, cardinality: 6 });
        let mut expected = BTreeMap::<u32, BTreeSet<u32>>::new();
        cells.of_row.iter().zip(&ids).filter(|it| *it.1 != NO_ID).for_each(|(&cell, &id)| _ = expected.entry(cell).or_default().insert(id));

        let (sorted, mut memory, mut places) = (SortedIds::new(&ids, Standalone), Memory::default(), Vec::new());
        sorted.for_each_cell(&cells, |ids| {
            let mut bytes = tally_core::Vec::new_in(Standalone);
            idsets::write(ids, sorted.width(), &mut bytes);
            places.push(SetPlace::new(memory.append(Lifetime::Stored, &bytes), ids.len() as u32, sorted.width() as u8));
        });
        let mut counter = Counter::new(limit.into(), Standalone);
        for count in 0..=places.len() {
            let union: BTreeSet<_> = expected.range(..count as u32).flat_map(|cell| cell.1).collect();
            prop_assert_eq!(counter.count(&places[..count], &mut memory), union.len() as u64);

            let (mut united, mut direct) = (tally_core::Vec::new_in(Standalone), tally_core::Vec::new_in(Standalone));
            let found = idsets::write_union(places[..count].iter().copied(), sorted.width(), &mut memory, &mut united);
            idsets::write(&union.iter().map(|id| **id).collect::<Vec<_>>(), sorted.width(), &mut direct);
            prop_assert_eq!((found as usize, united), (union.len(), direct));
        }
    }
}
