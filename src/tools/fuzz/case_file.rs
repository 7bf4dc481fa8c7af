//! A case as a `.syl` file, with its setup and its inputs in two comments.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sylvite_ir::interp::{Buffer, Dispatch};
use sylvite_ir::{Const, Error, Kernel, Param, Result, Scalar, print};

use super::case::Case;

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
}

impl Case {
    /// A kernel with the setup and inputs that the comments in `text` record. What they leave out is as for [`Case::of`].
    pub fn recorded(kernel: Kernel, text: &str) -> Result<Case> {
        let setup = comment(text, SETUP)?.unwrap_or_default();
        let Some(stored) = comment::<StoredInputs>(text, INPUTS)? else {
            return Ok(Case { setup, ..Case::of(kernel) });
        };
        let mut inputs = Dispatch::of(&kernel);
        (inputs.blocks, inputs.threads, inputs.aliases) = (stored.blocks, stored.threads, stored.aliases);
        for &param in &kernel.params {
            let name = kernel.param_name(param);
            let missing = || Error::new(format!("the recorded inputs have no usable `{name}`")).with_help(DELETE);
            match param {
                Param::Uniform(id) => {
                    let word = stored.scalars.get(name).ok_or_else(missing)?;
                    inputs.scalars.insert(name.into(), read(kernel[id].host, word)?);
                }
                Param::Memory(id) => {
                    let size =
                        |shape: &[u32]| shape.iter().fold(1, |size: u64, &n| size.saturating_mul(n.max(1).into()));
                    let stored = stored.buffers.get(name).filter(|(shape, _)| size(shape) <= MAX_ELEMENTS);
                    let (shape, words) = stored.ok_or_else(missing)?;
                    let pattern: Result<Vec<_>> =
                        words.split_whitespace().map(|it| read(kernel[id].host, it)).collect();
                    inputs.buffers.insert(name.into(), Buffer::repeating(&pattern?, shape.clone()));
                }
            }
        }
        Ok(Case { setup, ..Case::new(kernel, inputs) })
    }
}

const DELETE: &str = "delete that comment, and Sylvite chooses for itself";

fn comment<T: DeserializeOwned>(text: &str, prefix: &str) -> Result<Option<T>> {
    let json = text.lines().find_map(|line| line.trim_start().strip_prefix(prefix));
    json.map(serde_json::from_str).transpose().map_err(|error| {
        Error::new(format!("the comment `{}` cannot be read: {error}", prefix.trim())).with_help(DELETE)
    })
}

/// A decimal, or `#` and the bits of an infinity or a NaN.
fn spell(value: Const) -> String {
    value.decimal().unwrap_or_else(|| format!("#{:x}", value.bits()))
}

fn read(ty: Scalar, word: &str) -> Result<Const> {
    let bits = word.strip_prefix('#').and_then(|digits| u64::from_str_radix(digits, 16).ok());
    bits.map_or_else(|| Const::parse(ty, word), |bits| Ok(Const::from_bits(ty, bits)))
}

fn spell_pattern(buffer: &Buffer, ty: Scalar) -> String {
    let all: Vec<Const> = buffer.elements(ty).collect();
    let period = (1..all.len()).find(|&shift| all[shift..] == all[..all.len() - shift]).unwrap_or(all.len());
    all[..period].iter().map(|&element| spell(element)).collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Dispatch { blocks, threads, scalars, buffers, aliases, .. } = &self.inputs;
        let buffers = self.kernel.memories().filter_map(|(_, memory)| {
            let buffer = buffers.get(&memory.name)?;
            Some((memory.name.clone(), (buffer.shape.clone(), spell_pattern(buffer, memory.host))))
        });
        let inputs = StoredInputs {
            blocks: *blocks,
            threads: *threads,
            scalars: scalars.iter().map(|(name, &value)| (name.clone(), spell(value))).collect(),
            buffers: buffers.collect(),
            aliases: aliases.clone(),
        };
        f.write_str(&print([&self.kernel]))?;
        writeln!(f, "{SETUP}{}", serde_json::to_string(&self.setup).map_err(|_| fmt::Error)?)?;
        if inputs.scalars.len() + inputs.buffers.len() < self.kernel.params.len() {
            return Ok(());
        }
        writeln!(f, "{INPUTS}{}", serde_json::to_string(&inputs).map_err(|_| fmt::Error)?)
    }
}
