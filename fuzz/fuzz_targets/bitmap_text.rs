//! A list that is accepted must be the numbers that the standard library reads in it.
#![no_main]

use std::collections::BTreeSet;

use tally_core::Standalone;
use tally_core::bitmap::{Element, parse_list};

fn check<E: Element>(text: &[u8]) {
    let Ok(accepted) = parse_list::<E, _>(text, Standalone) else { return };
    let items = str::from_utf8(text).unwrap().split(['{', ',', '}']).map(str::trim);
    let expected: BTreeSet<i64> =
        items.filter(|it| !it.is_empty()).map(|it| it.parse().unwrap()).collect();
    assert_eq!(accepted.view().values().map(E::signed).collect::<BTreeSet<_>>(), expected);

    let mut printed = tally_core::Vec::new_in(Standalone);
    printed.push(b'{');
    assert!(accepted.view().append_text(b",", &mut printed, usize::MAX));
    printed.push(b'}');
    assert_eq!(
        parse_list::<E, _>(&printed, Standalone).unwrap().view().as_bytes(),
        accepted.view().as_bytes()
    );
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    check::<u32>(text);
    check::<u64>(text);
});
