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

    /// The threads that a core of the GPU can hold at once.
    machine_threads: "machine.threads" = 2048 in 32..=65536;
    /// The blocks that it can hold.
    machine_blocks: "machine.blocks" = 32 in 1..=1024;
    /// The words of shared memory that it can give them without starving its cache.
    machine_shared_words: "machine.shared-words" = 36864 in 1024..=1048576;
    /// The registers that it has for all its threads.
    machine_registers: "machine.registers" = 65536 in 1024..=1048576;
    /// What an access to a buffer costs, in instructions, beyond one to shared memory.
    machine_access: "machine.access" = 12 in 0..=1024;
    /// The same through a typed, writable view, which is how Halide binds every buffer.
    machine_typed_access: "machine.typed-access" = 24 in 0..=1024;
    /// What a barrier costs, in instructions.
    machine_barrier: "machine.barrier" = 24 in 0..=1024;

    /// The most threads whose work one thread takes on, where most would idle.
    jam_max_rounds: "jam-threads.max-rounds" = 4 in 1..=16;
    /// The same where none would idle. With 1, such a block stays as it is.
    jam_rounds: "jam-threads.rounds" = 4 in 1..=16;
    /// The fewest threads that a block is left with. A short kernel without loops or barriers may have half as many.
    jam_min_threads: "jam-threads.min-threads" = 64 in 1..=1024;
    /// The most values that a kernel with no idle threads may have once it is jammed. Large kernels gain nothing.
    jam_max_total_size: "jam-threads.max-total-size" = 1600 in 0..=16384;
    /// The most accesses at loaded indices that such a kernel may make in each thread, through typed views.
    jam_max_lookups: "jam-threads.max-lookups" = 7 in 0..=65536;
    /// The most values in a kernel that is copied for each round.
    jam_max_size: "jam-threads.max-size" = 1024 in 0..=4096;

    /// How much less shared memory, in percent, a new layout must take.
    shrink_min_percent: "shrink-shared.min-percent" = 10 in 0..=100;

    /// The most trips of a loop that is unrolled for the sake of its accesses alone.
    unroll_short_trips: "unroll.short-trips" = 4 in 0..=64;
    /// The most instructions that such a loop may unroll to.
    unroll_short_size: "unroll.short-size" = 256 in 0..=16384;
    /// The longest private array that is worth holding in registers.
    unroll_max_elements: "unroll.max-elements" = 64 in 0..=4096;
    /// The most instructions that a loop may unroll to.
    unroll_max_size: "unroll.max-size" = 1024 in 0..=16384;

    /// The most loops that become one. Each brings its accumulators along.
    fuse_max_loops: "fuse-loops.max-loops" = 8 in 1..=64;

    /// The most elements of one memory that a loop holds in registers.
    accumulators_max_elements: "accumulators.max-elements" = 32 in 0..=256;
    /// The most instructions in a loop that gets a second version, here or in `hold-bins`, for when its elements do not differ.
    accumulators_max_size: "accumulators.max-size" = 512 in 0..=16384;

    /// The most bins of a histogram that is held in registers. Each access costs a select for each.
    bins_max_bins: "hold-bins.max-bins" = 16 in 0..=31;
    /// The most elements in all its bins together.
    bins_max_elements: "hold-bins.max-elements" = 96 in 0..=256;

    /// The most loads that leave one loop. Each holds a register throughout it.
    carry_max_loads: "carry-loads.max-loads" = 32 in 0..=256;
    /// The most accesses in a loop that gets a second version, for when its rows turn out not to differ.
    carry_max_tested_size: "carry-loads.max-tested-size" = 8 in 0..=256;
    /// The most stores to one memory in a loop's body that a load is compared with. With more, the load stays.
    carry_max_stores: "carry-loads.max-stores" = 64 in 0..=1024;

    /// The iterations whose loads are issued together.
    batch_iterations: "batch-loops.iterations" = 8 in 2..=64;
    /// The most threads in a block that counts as small, and so has deeper batches.
    batch_small_block: "batch-loops.small-block" = 64 in 0..=1024;
    /// The most stores in such a batch.
    batch_deep_stores: "batch-loops.deep-stores" = 32 in 2..=128;
    /// The most instructions in such a batch.
    batch_deep_size: "batch-loops.deep-size" = 1024 in 0..=8192;
    /// The most loads in such a batch. Each holds a register.
    batch_deep_loads: "batch-loops.deep-loads" = 64 in 2..=256;
    /// The most instructions in a body that is copied for each iteration of a batch.
    batch_max_size: "batch-loops.max-size" = 32 in 0..=256;
    /// The most loads in such a body. One with more already keeps the memory system busy.
    batch_max_loads: "batch-loops.max-loads" = 3 in 0..=32;
    /// The most instructions that all the batches of a kernel may add to it. FXC's time grows faster than a kernel does.
    batch_max_growth: "batch-loops.max-growth" = 8192 in 0..=1000000;

    /// The most stores that wait for later loads. Each holds two registers.
    delay_max_stores: "delay-stores.max-stores" = 16 in 1..=256;
    /// The most loads that are issued before the waiting stores. Each holds one register.
    delay_max_loads: "delay-stores.max-loads" = 24 in 0..=256;
    /// The fewest loads that must move above stores, to be worth a test at run time that their elements differ.
    delay_min_tested_loads: "delay-stores.min-tested-loads" = 2 in 1..=256;

    /// The most words of shared memory that a block may have once its atomics are combined there.
    atomics_max_words: "combine-atomics.max-words" = 4096 in 0..=8192;
    /// The fewest atomics that a block must make for each element that they can reach.
    atomics_min_reuse: "combine-atomics.min-reuse" = 2 in 0..=65536;

    /// Whether native bindings use the same views as Halide's do, whatever the model says: 1 or 0.
    views_as_halide: "word-loads.as-halide" = 0 in 0..=1;
    /// The share of a kernel's work, in percent, that loads must have for faster views to pay.
    views_min_load_share: "word-loads.min-load-share" = 30 in 0..=100;

    /// The fewest loads that a branch must be able to skip.
    lazy_min_loads: "lazy-selects.min-loads" = 2 in 1..=256;

    /// The most words of shared memory that a block may have once it is staged. More would crowd other blocks out.
    stage_max_words: "stage-loads.max-words" = 7168 in 0..=8192;
    /// The same, for each thread of the block.
    stage_max_words_per_thread: "stage-loads.max-words-per-thread" = 36 in 0..=8192;
    /// How much of the kernel's estimated time, in percent, the tiles that are filled together must save.
    stage_min_gain: "stage-loads.min-gain" = 5 in 0..=100;
    /// Whether a tile may have entries that no load reads: 1 or 0.
    stage_speculate: "stage-loads.speculate" = 1 in 0..=1;
    /// How many times over the loads must read a tile.
    stage_min_reuse: "stage-loads.min-reuse" = 2 in 1..=1024;
    /// The same for a speculative tile under native bindings, whose buffer then cannot have a faster view.
    stage_min_native_reuse: "stage-loads.min-native-reuse" = 16 in 1..=1024;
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
