//! A value's plainest spelling must mean the same as the value.
#![no_main]

use tally_core::properties::PROPERTIES;

libfuzzer_sys::fuzz_target!(|value: &str| {
    for property in PROPERTIES {
        if let Some(setting) = property.parse(value) {
            assert_eq!(property.parse(&setting.text).as_ref(), Some(&setting));
        }
    }
});
