//! The root signature that goes into each entry's bytecode.
//!
//! It has up to two parameters. The first is one descriptor table: constant buffers from `b1`, then `t` registers, then
//! `u` registers. The second is `b0`: root constants if they fit, or else a root descriptor.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::Module;
use crate::reflect::{BufferInfo, KernelInfo};

/// A root signature holds 64 words, of which a table takes one.
const MAX_ROOT_CONSTANTS: u32 = 63;

/// The letter, the kind of view and the first register of each range in the table.
const RANGES: [(char, &str, &str); 3] = [('b', "CBV", "b1"), ('t', "SRV", "t0"), ('u', "UAV", "u0")];

pub struct RootSignature<'k> {
    /// In the order of the table. A scratch buffer follows them.
    pub buffers: Vec<&'k BufferInfo>,
    has_scratch: bool,
    constant_words: u32,
}

impl<'k> RootSignature<'k> {
    pub fn of(kernel: &'k KernelInfo) -> RootSignature<'k> {
        let mut buffers = Vec::new();
        for (letter, ..) in RANGES {
            buffers.extend(kernel.buffers.iter().filter(|buffer| buffer.register.starts_with(letter)));
        }
        RootSignature { buffers, has_scratch: kernel.scratch.is_some(), constant_words: kernel.constant_bytes / 4 }
    }

    pub fn has_root_constants(&self) -> bool {
        self.constant_words <= MAX_ROOT_CONSTANTS
    }
}

/// In HLSL's language for root signatures.
impl fmt::Display for RootSignature<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut ranges = Vec::new();
        for (letter, kind, first_register) in RANGES {
            let mut count = self.buffers.iter().filter(|buffer| buffer.register.starts_with(letter)).count();
            count += usize::from(letter == 'u' && self.has_scratch);
            if count > 0 {
                // A driver may turn a static descriptor into a root descriptor, which has no bounds.
                ranges.push(format!("{kind}({first_register}, numDescriptors={count}, flags=DESCRIPTORS_VOLATILE)"));
            }
        }
        let mut parameters = Vec::new();
        if !ranges.is_empty() {
            parameters.push(format!("DescriptorTable({})", ranges.join(", ")));
        }
        if !self.has_root_constants() {
            parameters.push("CBV(b0)".into());
        } else if self.constant_words > 0 {
            parameters.push(format!("RootConstants(num32BitConstants={}, b0)", self.constant_words));
        }
        if parameters.is_empty() {
            parameters.push("RootFlags(0)".into());
        }
        formatter.write_str(&parameters.join(", "))
    }
}

/// The module's HLSL, with each entry's root signature as an attribute.
pub fn with_root_signatures(module: &Module) -> String {
    let mut kernels = FxHashMap::default();
    for kernel in &module.reflection.kernels {
        kernels.insert(kernel.entry.as_str(), kernel);
    }
    let mut text = String::new();
    for line in module.hlsl.split_inclusive('\n') {
        if let Some((function, _)) = line.strip_prefix("void ").and_then(|rest| rest.split_once('('))
            && let Some(kernel) = kernels.get(function)
        {
            text += &format!("[RootSignature(\"{}\")]\n", RootSignature::of(kernel));
        }
        text += line;
    }
    text
}
