//! The list of passes, and their standard order.

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{Error, Result};

use crate::Level::{self, O0, O1, O2};
use crate::avoid::*;
use crate::fit::*;
use crate::lanes::Lanes;
use crate::lower::*;
use crate::optimise::*;
use crate::simplify::Simplify;
use crate::{Pass, Pipeline};

/// Each pass with the least level that runs it. Their contracts say which other orders are possible.
const STANDARD: &[(&dyn Pass, Level)] = &[
    (&scalarize::Scalarize, O0),
    (&predicates::Predicates, O0),
    (&Lanes, O0),
    (&atomics::Atomics, O0),
    (&wide_atomics::WideAtomics, O0),
    (&narrow_atomics::NarrowAtomics, O0),
    (&byte_arrays::ByteArrays, O0),
    (&intrinsics::Intrinsics, O0),
    (&float_ops::FloatOps, O0),
    (&double_functions::DoubleFunctions, O0),
    (&zero_init::ZeroInit, O0),
    (&unroll::Unroll, O2),
    (&promote_arrays::PromoteArrays, O1),
    (&jam_threads::JamThreads, O2),
    (&Simplify, O1),
    (&dead_code::DeadCode, O1),
    (&promote_shared::PromoteShared, O2),
    (&barriers::Barriers, O1),
    (&shrink_shared::ShrinkShared, O2),
    (&fuse_loops::FuseLoops, O2),
    (&reuse_loads::ReuseLoads, O1),
    (&accumulators::Accumulators, O2),
    (&hold_bins::HoldBins, O2),
    (&promote_arrays::PromoteArrays, O2),
    (&carry_loads::CarryLoads, O2),
    (&batch_loops::BatchLoops, O2),
    (&interior_first::InteriorFirst, O1),
    (&delay_stores::DelayStores, O1),
    (&lazy_selects::LazySelects, O1),
    (&combine_atomics::CombineAtomics, O2),
    (&stage_loads::StageLoads, O2),
    (&merge_arms::MergeArms, O1),
    (&merge_loads::MergeLoads, O1),
    (&merge_arms::MergeArms, O1),
    (&merge_loads::MergeLoads, O1),
    (&fold_threads::FoldThreads, O0),
    (&views::Views, O0),
    (&shared_words::SharedWords, O0),
    (&half_floats::HalfFloats, O0),
    (&bools::Bools, O0),
    (&narrow_ints::NarrowInts, O0),
    (&powers_of_two::PowersOfTwo, O0),
    (&euclid::Euclid, O0),
    (&demanded_bits::DemandedBits, O1),
    (&wide_division::WideDivision, O0),
    (&wide_conversions::WideConversions, O0),
    (&wide_ints::WideInts, O0),
    (&Simplify, O1),
    (&dead_code::DeadCode, O0),
    (&spill_arrays::SpillArrays, O0),
    (&exchange_loops::ExchangeLoops, O0),
    (&library_functions::LibraryFunctions, O0),
    (&strict_division::StrictDivision, O0),
    (&double_words::DoubleWords, O0),
    (&double_results::DoubleResults, O0),
    (&swaps::Swaps, O0),
    (&signed_bits::SignedBits, O0),
    (&bit_fields::BitFields, O0),
    (&overflows::Overflows, O0),
    (&opposed_comparisons::OpposedComparisons, O0),
    (&loaded_conditions::LoadedConditions, O0),
    (&shuffled_stores::ShuffledStores, O0),
    (&equal_stores::EqualStores, O0),
    (&word_loads::WordLoads, O0),
];

/// The passes that can be asked for by name. The default has the built-in ones.
#[derive(Clone)]
pub struct Registry {
    standard: Vec<(&'static dyn Pass, Level)>,
}

impl Default for Registry {
    fn default() -> Registry {
        Registry { standard: STANDARD.to_vec() }
    }
}

impl Registry {
    /// Adds a pass, which the standard pipeline runs at every level just before the first run of the pass `before`.
    pub fn insert(&mut self, pass: &'static dyn Pass, before: &str) -> Result<()> {
        if self.find(pass.name()).is_ok() {
            return Err(Error::new(format!("there is already a pass called `{}`", pass.name())));
        }
        let before = self.find(before)?.name();
        let position = self.standard.iter().take_while(|(other, _)| other.name() != before).count();
        self.standard.insert(position, (pass, O0));
        Ok(())
    }

    /// Every pass once, in the order in which they first run.
    pub fn passes(&self) -> Vec<&'static dyn Pass> {
        let mut seen = FxHashSet::with_capacity_and_hasher(self.standard.len(), FxBuildHasher);
        self.standard.iter().map(|entry| entry.0).filter(|pass| seen.insert(pass.name())).collect()
    }

    /// The pass with this name.
    pub fn find(&self, name: &str) -> Result<&'static dyn Pass> {
        self.standard.iter().map(|entry| entry.0).find(|pass| pass.name() == name).ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> Error {
        let names = self.standard.iter().map(|entry| entry.0.name());
        let error = Error::new(format!("there is no pass called `{name}`"));
        error.with_help("`sylvite passes` lists them").suggesting(name, names)
    }

    /// The passes that lower any kernel for the printer, and optimise it at this level.
    pub fn standard(&self, level: Level) -> Pipeline {
        let passes = self.standard.iter().filter(|entry| entry.1 <= level).map(|entry| entry.0).collect();
        Pipeline { passes, deferred: Vec::new(), idle: Vec::new(), known: self.passes() }
    }

    /// The named passes, in that order.
    pub fn pipeline(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Pipeline> {
        let known = self.passes();
        let by_name: FxHashMap<&str, &dyn Pass> = known.iter().map(|&pass| (pass.name(), pass)).collect();
        let find = |name: &str| by_name.get(name).copied().ok_or_else(|| self.unknown(name));
        let passes = names.into_iter().map(|name| find(name.as_ref())).collect::<Result<_>>()?;
        Ok(Pipeline { passes, deferred: Vec::new(), idle: Vec::new(), known })
    }
}
