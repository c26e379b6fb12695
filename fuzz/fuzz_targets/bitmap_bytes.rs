//! Bytes that pass validation must be canonical, and the same set to the roaring crate.
#![no_main]

use roaring::{RoaringBitmap, RoaringTreemap};
use tally_core::Standalone;
use tally_core::bitmap::{Element, Operation, validate};

/// A few bytes of runs can hold billions of elements.
const COMPARED: usize = 5000;

fn check<E: Element>(bytes: &[u8], oracle: impl Fn(&[u8]) -> (u64, Vec<E>)) {
    let Ok(accepted) = validate::<E, _>(bytes, Standalone) else { return };
    let set = accepted.view();
    assert_eq!(
        validate::<E, _>(set.as_bytes(), Standalone).unwrap().view().as_bytes(),
        set.as_bytes()
    );
    assert_eq!((set.cardinality(), set.values().take(COMPARED).collect()), oracle(set.as_bytes()));
    assert_eq!(set.combine(Operation::Or, &set).view().as_bytes(), set.as_bytes());
    assert!(set.combine(Operation::Xor, &set).view().is_empty());
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(bytes, |bytes| {
        let set = RoaringBitmap::deserialize_from(bytes).unwrap();
        (set.len(), set.iter().take(COMPARED).collect())
    });
    check(bytes, |bytes| {
        let set = RoaringTreemap::deserialize_from(bytes).unwrap();
        (set.len(), set.iter().take(COMPARED).collect())
    });
});
