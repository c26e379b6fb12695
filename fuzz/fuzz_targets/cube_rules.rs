//! Rules that are accepted must give distinct cuboids, of which the last has all the dimensions.
#![no_main]

use tally_core::cube::rules::{Rules, base_cuboid};

const NAMES: [&str; 9] = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];

libfuzzer_sys::fuzz_target!(|input: (u8, &str)| {
    let (most, groups) = (Some(usize::from(input.0 % 10)).filter(|&most| most > 0), input.1);
    let find = |name: &str| NAMES.iter().position(|&known| known == name);
    let Ok(rules) = Rules::parse(Some(groups), most, NAMES.len(), find) else { return };
    let cuboids = rules.cuboids(NAMES.len(), 511, tally_core::Standalone).unwrap();
    assert!(cuboids[0] != 0 && cuboids.windows(2).all(|pair| pair[0] != pair[1]));
    assert_eq!(cuboids.last(), Some(&base_cuboid(NAMES.len())));
});
