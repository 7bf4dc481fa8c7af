//! A case as a `.syl` file, with its setup and its inputs in two comments.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sylvite_ir::interp::{Buffer, Dispatch, WaveOrder};
use sylvite_ir::{Const, Error, Kernel, Param, Result, Scalar, print};

use super::case::Case;
use super::setup::Setup;

const SETUP: &str = "// setup: ";
const INPUTS: &str = "// inputs: ";
const MAX_ELEMENTS: u64 = 1 << 24;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredInputs {
    blocks: [u32; 3],
    threads: [u32; 3],
    scalars: BTreeMap<String, String>,
    /// The shape of each, and the elements that repeat to fill it.
    buffers: BTreeMap<String, (Vec<u32>, String)>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    aliases: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wave_size: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wave_order: Option<String>,
}

const WAVE_ORDERS: [(&str, WaveOrder); 2] = [("columns", WaveOrder::Columns), ("even lanes", WaveOrder::EvenLanes)];

impl Setup {
    /// The setup that a comment in `text` records, if one does.
    pub(crate) fn recorded(text: &str) -> Result<Option<Setup>> {
        comment(text, SETUP)
    }
}

impl Case {
    #[cfg(feature = "cli")]
    pub(crate) fn has_inputs(text: &str) -> bool {
        text.lines().any(|line| line.trim_start().starts_with(INPUTS))
    }

    /// A kernel with the setup and inputs that the comments in `text` record. What they leave out is as for [`Case::of`].
    pub fn recorded(kernel: Kernel, text: &str) -> Result<Case> {
        let setup = Setup::recorded(text)?.unwrap_or_default();
        let Some(stored) = comment::<StoredInputs>(text, INPUTS)? else {
            return Ok(Case { setup, ..Case::of(kernel) });
        };
        let mut inputs = Dispatch::of(&kernel);
        inputs.blocks = stored.blocks;
        inputs.threads = stored.threads;
        inputs.aliases = stored.aliases;
        inputs.wave_size = stored.wave_size.unwrap_or(inputs.wave_size);
        if let Some(word) = stored.wave_order {
            let Some(&(_, order)) = WAVE_ORDERS.iter().find(|(name, _)| *name == word) else {
                return Err(Error::new(format!("`{word}` is not an order of waves")).with_help(DELETE));
            };
            inputs.wave_order = order;
        }
        for &param in &kernel.params {
            let name = kernel.param_name(param);
            let missing = || Error::new(format!("the recorded inputs have no usable `{name}`")).with_help(DELETE);
            match param {
                Param::Uniform(id) => {
                    let word = stored.scalars.get(name).ok_or_else(missing)?;
                    inputs.scalars.insert(name.into(), read(kernel[id].host, word)?);
                }
                Param::Memory(id) => {
                    let (shape, words) = stored.buffers.get(name).ok_or_else(missing)?;
                    if is_too_large(shape) {
                        return Err(missing());
                    }
                    let mut pattern = Vec::new();
                    for word in words.split_whitespace() {
                        pattern.push(read(kernel[id].host, word)?);
                    }
                    inputs.buffers.insert(name.into(), Buffer::repeating(&pattern, shape.clone()));
                }
            }
        }
        Ok(Case { setup, ..Case::new(kernel, inputs) })
    }
}

const DELETE: &str = "delete that comment, and Sylvite chooses for itself";

fn is_too_large(shape: &[u32]) -> bool {
    let extents = shape.iter().map(|&extent| u64::from(extent.max(1)));
    extents.fold(1, u64::saturating_mul) > MAX_ELEMENTS
}

/// The JSON on the first line that starts with `prefix`.
fn comment<T: DeserializeOwned>(text: &str, prefix: &str) -> Result<Option<T>> {
    let Some(json) = text.lines().find_map(|line| line.trim_start().strip_prefix(prefix)) else { return Ok(None) };
    serde_json::from_str(json).map(Some).map_err(|error| {
        Error::new(format!("the comment `{}` cannot be read: {error}", prefix.trim())).with_help(DELETE)
    })
}

/// A decimal, or `#` and the bits of an infinity or a NaN.
fn spell(value: Const) -> String {
    value.decimal().unwrap_or_else(|| format!("#{:x}", value.bits()))
}

fn read(ty: Scalar, word: &str) -> Result<Const> {
    if let Some(digits) = word.strip_prefix('#')
        && let Ok(bits) = u64::from_str_radix(digits, 16)
    {
        return Ok(Const::from_bits(ty, bits));
    }
    Const::parse(ty, word)
}

/// The shortest list of elements that repeats to fill a buffer.
fn spell_pattern(buffer: &Buffer, ty: Scalar) -> String {
    let elements: Vec<Const> = buffer.elements(ty).collect();
    let period = (1..elements.len()).find(|&shift| elements.starts_with(&elements[shift..])).unwrap_or(elements.len());
    let words: Vec<String> = elements[..period].iter().copied().map(spell).collect();
    words.join(" ")
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Dispatch { blocks, threads, scalars, buffers, aliases, .. } = &self.inputs;
        let mut stored_buffers = BTreeMap::new();
        for (_, memory) in self.kernel.memories() {
            if let Some(buffer) = buffers.get(&memory.name) {
                stored_buffers.insert(memory.name.clone(), (buffer.shape.clone(), spell_pattern(buffer, memory.host)));
            }
        }
        let has_usual_waves = self.inputs.wave_size == Dispatch::of(&self.kernel).wave_size;
        let wave_order = WAVE_ORDERS.iter().find(|(_, order)| *order == self.inputs.wave_order);
        let inputs = StoredInputs {
            blocks: *blocks,
            threads: *threads,
            scalars: scalars.iter().map(|(name, &value)| (name.clone(), spell(value))).collect(),
            buffers: stored_buffers,
            aliases: aliases.clone(),
            wave_size: (!has_usual_waves).then_some(self.inputs.wave_size),
            wave_order: wave_order.map(|(name, _)| name.to_string()),
        };
        f.write_str(&print([&self.kernel]))?;
        writeln!(f, "{SETUP}{}", serde_json::to_string(&self.setup).map_err(|_| fmt::Error)?)?;
        // A kernel for which no inputs were found has none to record.
        if inputs.scalars.len() + inputs.buffers.len() < self.kernel.params.len() {
            return Ok(());
        }
        writeln!(f, "{INPUTS}{}", serde_json::to_string(&inputs).map_err(|_| fmt::Error)?)
    }
}
