//! From a point at which one thread goes wrong to a whole launch that the interpreter can judge.

use sylvite_ir::interp::{self, Buffer, Dispatch};
use sylvite_ir::{Axis, Const, Kernel, Param, Size};

use super::graph::{Graph, Source};
use super::samples::Point;

const MAX_STEPS: u64 = 8_000_000;
const MAX_LENGTH: u32 = 1 << 22;

/// The smallest launch that has the point's thread, with buffers as long as the kernel needs. It may not be defined.
pub fn launch_at(graph: &Graph, kernel: &Kernel, point: &Point) -> Option<Dispatch> {
    let position = |source: Source| graph.sources.get_index_of(&source).map(|position| position as u32);
    let input = |source: Source| Some(point.value(graph, position(source)?, None));
    let mut inputs = Dispatch::of(kernel);
    inputs.max_steps = MAX_STEPS;
    for axis in Axis::ALL {
        let number = |source: Source| input(source).map(|value| value.bits() as u32);
        let (blocks, threads) = (&kernel.grid.blocks[axis as usize], &kernel.grid.threads[axis as usize]);
        let enough_threads = number(Source::ThreadCount(axis)).or(number(Source::Thread(axis)).map(|id| id + 1));
        inputs.blocks[axis as usize] = blocks.fixed().unwrap_or(number(Source::Block(axis)).unwrap_or(0) + 1);
        inputs.threads[axis as usize] = threads.fixed().or(enough_threads).unwrap_or(1);
    }
    for &param in &kernel.params {
        let name = kernel.param_name(param).to_owned();
        match param {
            Param::Uniform(id) => {
                let promised = Const::int(kernel[id].host, kernel[id].alignment.remainder.into());
                inputs.scalars.insert(name.clone(), input(Source::Scalar(name)).unwrap_or(promised));
            }
            Param::Memory(_) => _ = inputs.buffers.insert(name, Buffer::default()),
        }
    }
    let threads =
        inputs.blocks.iter().chain(&inputs.threads).fold(1u64, |total, &count| total.saturating_mul(count.into()));
    if threads > MAX_STEPS / 8 || !interp::check_launch(kernel, &inputs, false).is_empty() {
        return None;
    }
    // What is loaded may decide what else is.
    for _ in 0..3 {
        let trace = interp::trace(kernel, &mut inputs.clone()).ok()?;
        for (id, memory) in kernel.memories().filter(|(_, memory)| memory.space.is_argument()) {
            let reached =
                trace.reached.iter().filter(|(stmt, _)| kernel[**stmt].place().is_some_and(|place| place.memory == id));
            let needed = reached.map(|(_, indices)| u32::try_from(*indices.end()).map(|last| last + 1).ok());
            let length =
                if let Size::Fixed(length) = memory.size { length } else { needed.max().unwrap_or(Some(0))? };
            if length > MAX_LENGTH {
                return None;
            }
            let source = position(Source::Memory { name: memory.name.clone(), phase: 0 });
            let element = |index: u32| match source {
                Some(source) => point.value(graph, source, Some(index.into())),
                None => Const::int(memory.host, 0),
            };
            if inputs.buffers[&memory.name].shape != [length] {
                inputs.buffers.insert(memory.name.clone(), Buffer::of((0..length).map(element)));
            }
        }
    }
    Some(inputs)
}
