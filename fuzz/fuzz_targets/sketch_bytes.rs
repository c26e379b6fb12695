//! A sketch that is accepted must merge at any precision, and be written back as a valid one.
#![no_main]

use tally_core::Standalone;
use tally_core::sketch::{Precision, Sketch, View};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(view) = View::validate(bytes) else { return };
    assert!(view.estimate() >= 0.0);
    for precision in [view.precision(), Precision::new(Precision::MIN).unwrap()] {
        let (mut sketch, mut written) =
            (Sketch::new(precision, Standalone), tally_core::Vec::new_in(Standalone));
        sketch.merge(view);
        sketch.merge(view);
        sketch.write(&mut written);
        let again = View::validate(&written).unwrap();
        assert_eq!(
            again.estimate(),
            if precision == view.precision() { view.estimate() } else { sketch.estimate() }
        );
    }
});
