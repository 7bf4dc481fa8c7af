//! Step 4: which loads share a tile.
//!
//! The taps `src[x - 1]` and `src[x + stride]` share one, because their indices differ by whole strides. So do
//! `src[clamp(x - 1)]` and `src[clamp(x)]`, whose nonlinear parts are one function of arguments a constant apart. Taps with
//! different functions do not. Nor do the planes of an image whose distance
//! is known only at launch, since no counter steps from one to the next and so that stride is never found. But their
//! tiles have the same shape, so they become the *layers* of one tile, which one piece of code fills.

use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use sylvite_ir::{Kernel, Op, Type, Value};

use super::basis::Basis;
use super::index::SplitIndex;
use super::loads::{Candidate, LoadFinder};
use super::tile::{Dimension, Direction, Part, Tile};
use crate::Remarks;
use crate::analysis::Affine;

/// The tiles of at most `max_entries` that some of these loads read several times over.
pub fn find_tiles(finder: &LoadFinder, loads: &[Candidate], max_entries: usize, remarks: &Remarks) -> Vec<Tile> {
    let tuning = finder.tuning;
    let mut patterns = Patterns { kernel: finder.kernel, numbers: IndexSet::default() };
    let indices = loads.iter().map(|load| SplitIndex::of(finder, load));
    let mut tiles = Vec::new();
    for same_formula in group_by(indices, |index| patterns.formula_of(index)) {
        let basis = Basis::of(&same_formula, tuning.stage_max_strides() as usize);
        for whole_strides_apart in group_by(same_formula, |index| basis.decompose(&index.linear.base).remainder) {
            let tile = Tile::covering(&whole_strides_apart, &basis, max_entries);
            if tile.is_none() {
                let span = finder.kernel.stmt_span(whole_strides_apart[0].load.stmt);
                remarks
                    .missed(span, format_args!("not staged: the loads lie in no box of at most {max_entries} entries"));
            }
            tiles.extend(tile);
        }
    }
    tiles.retain(|tile| finder.may_speculate() || !tile.is_speculative);
    tiles.retain(|tile| {
        let gives_up_faster_view = tile.is_speculative && !finder.has_typed_views;
        let min_reuse = if gives_up_faster_view { tuning.stage_min_native_reuse() } else { tuning.stage_min_reuse() };
        let is_reused = tile.loads_replaced >= u64::from(min_reuse) * tile.entry_count() as u64;
        if !is_reused {
            let span = finder.kernel.stmt_span(tile.readers[0].load);
            remarks.missed(span, format_args!("not staged: the block reads each entry fewer than {min_reuse} times"));
        }
        is_reused
    });

    let mut layered = Vec::new();
    for same_shape in group_by(tiles, shape_of) {
        let max_layers = (max_entries / same_shape[0].entry_count()).min(tuning.stage_max_layers() as usize);
        layered.extend(as_layers(same_shape, max_layers));
    }
    // Threads that all load one element already get it from the cache together.
    layered.retain(|tile| tile.entry_count() > 1);
    layered
}

/// An expression in which the arguments have lost their names. Operands are the numbers of their own patterns.
#[derive(PartialEq, Eq, Hash)]
enum Pattern {
    Argument(usize),
    Fixed(Value),
    Op(Op, Type, Vec<usize>),
}

/// Numbers patterns, so that equal ones get one number.
struct Patterns<'k> {
    kernel: &'k Kernel,
    numbers: IndexSet<Pattern, FxBuildHasher>,
}

impl Patterns<'_> {
    /// What indices must have in common for one formula to give them all.
    fn formula_of(&mut self, index: &SplitIndex) -> impl Hash + Eq + use<> {
        let mut known = FxHashMap::default();
        let mut bases = Vec::new();
        for (position, argument) in index.arguments.iter().enumerate() {
            known.insert(argument.value, self.numbers.insert_full(Pattern::Argument(position)).0);
            bases.push(argument.linear.base.without_offset());
        }
        let mut terms = Vec::new();
        for term in index.nonlinear.terms() {
            let mut factors: Vec<usize> = term.factors.iter().map(|&factor| self.number(factor, &mut known)).collect();
            factors.sort_unstable();
            terms.push((factors, term.coefficient));
        }
        terms.sort_unstable();
        (index.load.buffer, terms, bases)
    }

    fn number(&mut self, value: Value, known: &mut FxHashMap<Value, usize>) -> usize {
        if let Some(&number) = known.get(&value) {
            return number;
        }
        let pattern = match self.kernel.op(value) {
            Some((op, operands)) => {
                let operands = operands.iter().map(|&operand| self.number(operand, known)).collect();
                Pattern::Op(op, self.kernel.ty(value), operands)
            }
            None => Pattern::Fixed(value),
        };
        let number = self.numbers.insert_full(pattern).0;
        known.insert(value, number);
        number
    }
}

/// All of a tile but its origin.
fn shape_of(tile: &Tile) -> impl Hash + Eq + use<> {
    (tile.buffer, tile.nonlinear.clone(), tile.arguments.clone(), tile.dimensions.clone())
}

/// The items that have each key, in the order of their first.
fn group_by<T, K: Hash + Eq>(items: impl IntoIterator<Item = T>, mut key_of: impl FnMut(&T) -> K) -> Vec<Vec<T>> {
    let mut groups: IndexMap<K, Vec<T>, FxBuildHasher> = IndexMap::default();
    for item in items {
        groups.entry(key_of(&item)).or_default().push(item);
    }
    groups.into_values().collect()
}

/// Joins tiles of one shape, up to `max_layers` at a time.
fn as_layers(mut tiles: Vec<Tile>, max_layers: usize) -> Vec<Tile> {
    // Evenly spaced origins then come in order, whatever the order of their loads.
    tiles.sort_by_cached_key(|tile| sum_of_coefficients(&tile.origins[0]));
    let mut joined = Vec::new();
    let mut remaining = tiles.into_iter();
    while let Some(mut tile) = remaining.next() {
        let further_layers: Vec<Tile> = remaining.by_ref().take(max_layers - 1).collect();
        if !further_layers.is_empty() {
            add_layers(&mut tile, further_layers);
        }
        joined.push(tile);
    }
    joined
}

fn sum_of_coefficients(form: &Affine) -> i64 {
    i64::from(form.offset()) + form.terms().iter().map(|term| i64::from(term.coefficient)).sum::<i64>()
}

/// Gives a tile one more dimension, along which it is followed by other tiles of its shape.
fn add_layers(tile: &mut Tile, further_layers: Vec<Tile>) {
    for reader in &mut tile.readers {
        reader.subscripts.push_fixed_axis(0);
    }
    for mut layer in further_layers {
        for reader in &mut layer.readers {
            reader.subscripts.push_fixed_axis(tile.origins.len());
        }
        tile.readers.append(&mut layer.readers);
        tile.is_speculative |= layer.is_speculative;
        tile.origins.append(&mut layer.origins);
        tile.loads_replaced = tile.loads_replaced.saturating_add(layer.loads_replaced);
    }

    let extent = tile.origins.len() as u32;
    let stride = &tile.origins[1] - &tile.origins[0];
    let is_evenly_spaced = tile.origins.windows(2).all(|pair| &pair[1] - &pair[0] == stride);
    if is_evenly_spaced {
        // A multiplication then takes the place of a select for each layer.
        tile.origins.truncate(1);
        tile.dimensions.push(Dimension { direction: Direction::Stride { part: Part::Linear, stride }, extent });
    } else {
        tile.dimensions.push(Dimension { direction: Direction::NextOrigin, extent });
    }
}
