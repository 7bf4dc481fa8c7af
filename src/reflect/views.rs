//! Choosing how each buffer is bound.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use sylvite_ir::{Kernel, MemoryId, Space};
use sylvite_passes::{Bindings, Options, analysis};

/// What a kernel's constant buffers may hold together, and how many there are besides `b0`.
const CONSTANT_BYTES: u64 = 64 << 10;
const CONSTANT_REGISTERS: usize = 13;

/// How a buffer is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum View {
    /// A typed buffer view of the format.
    Typed,
    /// A texture of the format.
    Texture,
    /// A structured buffer with a stride of four bytes.
    Structured,
    /// A raw buffer, padded to whole words.
    Raw,
    /// A constant buffer that holds the elements end to end.
    Constant,
}

/// Each buffer's or texture's view, and the letter of its register.
pub fn choose(kernel: &Kernel, options: &Options, written: &FxHashSet<MemoryId>) -> FxHashMap<MemoryId, (View, char)> {
    let native = options.bindings == Bindings::Native;
    // A buffer that may overlap a written one must be read through a writable view too.
    let read_only = native && !options.may_alias;
    let (constant, dense) =
        if read_only { (constant_buffers(kernel), read_densely(kernel)) } else { Default::default() };
    let arguments = kernel.memories().filter(|(_, memory)| memory.space.is_argument());
    let views = arguments.map(|(id, memory)| {
        let class = if read_only && !written.contains(&id) { 't' } else { 'u' };
        let view = match memory.space {
            Space::Texture(_) => (View::Texture, 'u'),
            _ if constant.contains(&id) => (View::Constant, 'b'),
            _ if dense.contains(&id) => (View::Raw, 't'),
            _ if native && memory.host.bits() >= 32 => (View::Structured, class),
            _ => (View::Typed, class),
        };
        (id, view)
    });
    views.collect()
}

/// The buffers that wide loads pay for. A typed view unpacks narrow elements for nothing, so those need more: a third of
/// their loads in groups of three or more.
fn read_densely(kernel: &Kernel) -> Vec<MemoryId> {
    let mut balance: FxHashMap<MemoryId, i64> = FxHashMap::default();
    let is_narrow = |memory: MemoryId| kernel[memory].host.bits() < 32;
    for group in analysis::dense_loads(kernel).iter().filter(|it| it.loads.len() >= 3 || !is_narrow(it.memory)) {
        *balance.entry(group.memory).or_default() += 3 * group.loads.len() as i64;
    }
    for memory in kernel.stmts().filter_map(|(_, stmt)| stmt.reads()).filter(|&memory| is_narrow(memory)) {
        balance.entry(memory).and_modify(|balance| *balance -= 1);
    }
    balance.into_iter().filter(|&(_, balance)| balance >= 0).map(|(memory, _)| memory).collect()
}

/// The buffers of known size that a whole block reads in step, smallest first, as many as fit.
fn constant_buffers(kernel: &Kernel) -> Vec<MemoryId> {
    let varying = analysis::varying_memories(kernel);
    let buffers = kernel.memories().filter(|(id, memory)| memory.space == Space::Buffer && !varying.contains(id));
    let mut sized: Vec<_> =
        buffers.filter_map(|(id, memory)| Some((memory.fixed_bytes()?.next_multiple_of(16), id))).collect();
    sized.sort();
    let totals = sized.into_iter().scan(0, |total, (bytes, id)| {
        *total += bytes;
        (*total <= CONSTANT_BYTES).then_some(id)
    });
    totals.take(CONSTANT_REGISTERS).collect()
}
