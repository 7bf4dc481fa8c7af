//! Turning any name into an identifier that is legal, recognisable and unique.

use rustc_hash::{FxHashMap, FxHashSet};

use super::reserved::{is_keyword, is_reserved};

/// The most characters that are kept of a name.
const LONGEST: usize = 80;
/// What the printer's own macros start with, and no other name does.
const OWN_PREFIX: &str = "sylvite_";

pub fn is_usable_entry(name: &str) -> bool {
    let is_identifier = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    is_identifier && !name.starts_with(OWN_PREFIX) && !is_reserved(name)
}

/// The identifiers of one kernel.
pub struct Names<'m> {
    /// The module's entry points, which no other name may hide.
    entries: &'m FxHashSet<&'m str>,
    global_suffix: String,
    taken: FxHashSet<String>,
    /// The last number that was appended to each stem.
    last_numbers: FxHashMap<String, u32>,
}

impl<'m> Names<'m> {
    pub fn new(entries: &'m FxHashSet<&'m str>, global_suffix: String) -> Names<'m> {
        Names { entries, global_suffix, taken: FxHashSet::default(), last_numbers: FxHashMap::default() }
    }

    pub fn local(&mut self, wanted: &str) -> String {
        self.claim(wanted, "")
    }

    pub fn global(&mut self, wanted: &str) -> String {
        self.claim(wanted, &self.global_suffix.clone())
    }

    fn claim(&mut self, wanted: &str, suffix: &str) -> String {
        let stem = legal_stem(wanted);
        let mut name = [&stem, suffix].concat();
        while self.entries.contains(name.as_str()) || !self.taken.insert(name.clone()) {
            let number = self.last_numbers.entry(stem.clone()).or_default();
            *number += 1;
            name = format!("{stem}_{number}{suffix}");
        }
        name
    }
}

fn legal_stem(wanted: &str) -> String {
    let letters = wanted.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
    let mut stem: String = letters.skip_while(|&letter| letter == '_').take(LONGEST).collect();
    if !stem.starts_with(|first: char| first.is_ascii_alphabetic()) || stem.starts_with(OWN_PREFIX) {
        stem.insert(0, 'v');
    }
    // Built-in objects and macros start with a capital, and none ends like this.
    if stem.starts_with(|first: char| first.is_ascii_uppercase()) || is_keyword(&stem) {
        stem.push('_');
    }
    stem
}
