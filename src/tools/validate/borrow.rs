//! Using one kernel's inputs for another.

use sylvite_ir::interp::{self, Buffer, Dispatch};
use sylvite_ir::{Const, Kernel};

use super::climb::STEPS_TO_TRY;
use super::guess::{Guess, MAX_LENGTH};

/// Inputs that were invented for another kernel, with each buffer that is too short for this one repeated to length.
pub fn lengthened(kernel: &Kernel, mut inputs: Dispatch) -> Option<Dispatch> {
    let mut trial = inputs.clone();
    trial.max_steps = STEPS_TO_TRY;
    for (id, indices) in interp::trace(kernel, &mut trial).ok()?.reached {
        let memory = &kernel[kernel[id].place()?.memory];
        let Some(buffer) = inputs.buffers.get_mut(inputs.aliases.get(&memory.name).unwrap_or(&memory.name)) else {
            continue;
        };
        let needed = u32::try_from(*indices.end()).ok().filter(|_| *indices.end() < MAX_LENGTH)? + 1;
        if Guess::sizes(kernel, id) && memory.counts_elements() && buffer.shape[0] < needed {
            let one = Const::int(memory.host, 1);
            let elements: Vec<_> = buffer.elements(memory.host).chain([one]).collect();
            *buffer = Buffer::repeating(&elements, vec![needed]);
        }
    }
    Some(inputs)
}
