//! Target strings, and their round trip.
#![no_main]

use sylvite::target::Target;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(target) = text.parse::<Target>() {
        assert_eq!(target.to_string().parse(), Ok(target));
    }
});
