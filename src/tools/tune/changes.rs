//! The changes that the search tries, in order.

use crate::tuned::{Choice, optional_passes};

/// Settings that go together are changed together. The shape of the block comes first, since the others depend on it.
const SETTINGS: &[&[(&str, u32)]] = &[
    &[("word-loads.as-halide", 1)],
    &[("word-loads.min-load-share", 0)],
    &[("jam-threads.rounds", 1)],
    &[("jam-threads.rounds", 2), ("jam-threads.max-total-size", 4096)],
    &[("jam-threads.rounds", 4), ("jam-threads.max-total-size", 4096), ("jam-threads.min-threads", 32)],
    &[("jam-threads.rounds", 8), ("jam-threads.max-total-size", 8192)],
    &[("jam-threads.min-threads", 128)],
    &[("machine.shared-words", 16384)],
    &[("machine.shared-words", 65536), ("stage-loads.max-words-per-thread", 64)],
    &[("stage-loads.speculate", 0)],
    &[("stage-loads.min-native-reuse", 2)],
    &[("stage-loads.min-saving", 2), ("stage-loads.min-small-block-saving", 2), ("stage-loads.min-tile-saving", 2)],
    &[("stage-loads.max-chunk", 32)],
    &[("stage-loads.max-chunk", 512)],
    &[("stage-loads.banks", 64)],
    &[("batch-loops.iterations", 4)],
    &[("batch-loops.iterations", 16)],
    &[("batch-loops.deep-stores", 16)],
    &[("batch-loops.deep-stores", 64), ("batch-loops.deep-loads", 128), ("batch-loops.deep-size", 2048)],
    &[("delay-stores.max-loads", 12), ("delay-stores.max-stores", 8)],
    &[("delay-stores.max-loads", 48), ("delay-stores.max-stores", 32)],
    &[("unroll.short-trips", 8), ("unroll.short-size", 1024)],
    &[("combine-atomics.min-reuse", 0)],
    &[("lanes.max-shuffles", 0)],
];

pub enum Change {
    Settings(&'static [(&'static str, u32)]),
    WithoutPass(&'static str),
}

pub fn all() -> Vec<Change> {
    let settings = SETTINGS.iter().map(|&group| Change::Settings(group));
    settings.chain(optional_passes().into_iter().map(Change::WithoutPass)).collect()
}

impl Change {
    pub fn applied_to(&self, choice: &Choice) -> Choice {
        let mut changed = choice.clone();
        match *self {
            Change::Settings(group) => changed.settings.extend(group.iter().map(|&(name, value)| (name.into(), value))),
            Change::WithoutPass(name) => changed.disabled_passes.push(name.into()),
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use sylvite_passes::Tuning;

    #[test]
    fn every_setting_exists_and_is_in_range() {
        for &(name, value) in super::SETTINGS.iter().copied().flatten() {
            assert_eq!(Tuning::default().set(name, value).map_err(|error| error.to_string()), Ok(()));
        }
    }
}
