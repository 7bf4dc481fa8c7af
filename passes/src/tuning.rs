//! The thresholds of the optimising passes, as named settings.

use std::ops::RangeInclusive;

use sylvite_ir::{Error, Result};

/// The description of one field of [`Tuning`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// The name for `--tune`. What comes before the dot is the pass that it belongs to.
    pub name: &'static str,
    /// What it decides.
    pub doc: &'static str,
    /// Its value unless it is set.
    pub default: u32,
    /// The values that it may take.
    pub range: RangeInclusive<u32>,
}

macro_rules! settings {
    ($(#[doc = $doc:literal] $field:ident: $name:literal = $default:literal in $range:expr;)*) => {
        /// The thresholds of the optimising passes. They change how fast a kernel is, never what it computes.
        ///
        /// ```
        /// let mut options = sylvite_passes::Options::default();
        /// options.tuning.set("batch-loops.iterations", 16)?;
        /// assert_eq!(options.tuning.batch_iterations(), 16);
        /// assert!(options.tuning.set("batch-loops.iterations", 0).is_err());
        /// # Ok::<(), sylvite_passes::ir::Error>(())
        /// ```
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Tuning {
            $($field: u32,)*
        }

        impl Default for Tuning {
            fn default() -> Tuning {
                Tuning { $($field: $default,)* }
            }
        }

        impl Tuning {
            /// Every setting.
            pub const SETTINGS: &[Setting] = &[
                $(Setting { name: $name, doc: $doc.trim_ascii(), default: $default, range: $range },)*
            ];

            $(
                #[doc = $doc]
                pub fn $field(&self) -> u32 {
                    self.$field
                }
            )*

            /// The value of each of the [`SETTINGS`](Tuning::SETTINGS).
            pub fn values(&self) -> Vec<u32> {
                vec![$(self.$field,)*]
            }

            fn field_mut(&mut self, name: &str) -> Option<&mut u32> {
                match name {
                    $($name => Some(&mut self.$field),)*
                    _ => None,
                }
            }
        }
    };
}

settings! {
    /// How often a pass that works on one level of a nest at a time is repeated.
    rounds: "rounds" = 3 in 1..=16;

    /// The longest private array that is worth holding in registers.
    unroll_max_elements: "unroll.max-elements" = 64 in 0..=4096;
    /// The most instructions that a loop may unroll to.
    unroll_max_size: "unroll.max-size" = 1024 in 0..=16384;

    /// The most loops that become one. Each brings its accumulators along.
    fuse_max_loops: "fuse-loops.max-loops" = 8 in 1..=64;

    /// The most elements of one memory that a loop holds in registers.
    accumulators_max_elements: "accumulators.max-elements" = 32 in 0..=256;

    /// The most loads that leave one loop. Each holds a register throughout it.
    carry_max_loads: "carry-loads.max-loads" = 32 in 0..=256;
    /// The most stores to one memory in a loop's body that a load is compared with. With more, the load stays.
    carry_max_stores: "carry-loads.max-stores" = 64 in 0..=1024;

    /// The iterations whose loads are issued together.
    batch_iterations: "batch-loops.iterations" = 8 in 2..=64;
    /// The most instructions in a body that is copied for each iteration of a batch.
    batch_max_size: "batch-loops.max-size" = 24 in 0..=256;
    /// The most loads in such a body. One with more already keeps the memory system busy.
    batch_max_loads: "batch-loops.max-loads" = 3 in 0..=32;

    /// The most stores that wait for later loads. Each holds two registers.
    delay_max_stores: "delay-stores.max-stores" = 16 in 1..=256;
    /// The most loads that are issued before the waiting stores. Each holds one register.
    delay_max_loads: "delay-stores.max-loads" = 24 in 0..=256;

    /// The fewest loads that a branch must be able to skip.
    lazy_min_loads: "lazy-selects.min-loads" = 2 in 1..=256;

    /// The most words of shared memory that a block may have once it is staged. More would crowd other blocks out.
    stage_max_words: "stage-loads.max-words" = 4096 in 0..=8192;
    /// The same, for each thread of the block.
    stage_max_words_per_thread: "stage-loads.max-words-per-thread" = 18 in 0..=8192;
    /// How many times over the loads must read a tile.
    stage_min_reuse: "stage-loads.min-reuse" = 2 in 1..=1024;
    /// The loads that a tile must save each thread, to be worth the code that fills it.
    stage_min_tile_saving: "stage-loads.min-tile-saving" = 4 in 1..=1024;
    /// The loads that the tiles which are filled together must save each thread, to be worth their barrier.
    stage_min_saving: "stage-loads.min-saving" = 7 in 1..=1024;
    /// The same for a small block, whose time goes mostly into launching it.
    stage_min_small_block_saving: "stage-loads.min-small-block-saving" = 12 in 1..=1024;
    /// The most threads in a block that counts as small.
    stage_small_block: "stage-loads.small-block" = 64 in 0..=1024;
    /// The most iterations of a loop that one copy serves. Its halves, quarters and so on are tried too.
    stage_max_chunk: "stage-loads.max-chunk" = 128 in 2..=1024;
    /// The fewest iterations that one copy serves.
    stage_min_chunk: "stage-loads.min-chunk" = 4 in 2..=1024;
    /// The trip count that is assumed for a loop whose bounds are not constants. No chunk of it is longer.
    stage_assumed_trip_count: "stage-loads.assumed-trip-count" = 16 in 2..=1024;
    /// The most tiles of one shape that one piece of code fills. Each costs that code a select.
    stage_max_layers: "stage-loads.max-layers" = 16 in 1..=64;
    /// The banks of shared memory, which is also how many threads read it at once.
    stage_banks: "stage-loads.banks" = 32 in 1..=128;
    /// The words for each thread that padding against bank conflicts may add to a tile.
    stage_padding_per_thread: "stage-loads.padding-per-thread" = 4 in 0..=64;
    /// The most strides of a buffer, besides 1, along which a tile extends.
    stage_max_strides: "stage-loads.max-strides" = 4 in 0..=8;
    /// The most thread ids and loop indices in the index of a staged load.
    stage_max_counters: "stage-loads.max-counters" = 8 in 1..=16;
    /// The deepest expression for the index of a staged load.
    stage_max_depth: "stage-loads.max-depth" = 64 in 1..=200;

    /// The most wave reads for one load. Past that, as in a large table, the array goes to shared memory.
    lanes_max_shuffles: "lanes.max-shuffles" = 8 in 0..=1024;

    /// The most values that the arms hand on. Each holds a register where they meet.
    merge_max_values: "merge-arms.max-values" = 48 in 0..=1024;
    /// How deep the expressions of the two arms are compared.
    merge_max_depth: "merge-arms.max-depth" = 200 in 0..=400;
}

impl Tuning {
    /// Changes the setting with this name. Fails if there is none, or if the value is outside its range.
    pub fn set(&mut self, name: &str, value: u32) -> Result<()> {
        let setting = Tuning::SETTINGS.iter().find(|setting| setting.name == name);
        let (Some(setting), Some(field)) = (setting, self.field_mut(name)) else {
            let names = Tuning::SETTINGS.iter().map(|setting| setting.name);
            let error = Error::new(format!("there is no setting called `{name}`"));
            return Err(error.with_help("`sylvite passes` lists them").suggesting(name, names));
        };
        if !setting.range.contains(&value) {
            let (least, most) = (setting.range.start(), setting.range.end());
            return Err(Error::new(format!("`{name}` must be from {least} to {most}, not {value}")));
        }
        *field = value;
        Ok(())
    }
}
