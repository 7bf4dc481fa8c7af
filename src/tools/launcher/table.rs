//! Writes the table that describes a pipeline's kernels to the launcher. `cpp/table.h` declares its records.
//!
//! It is made of little-endian words, and starts with the list of kernels. It travels as Base64 in a comment, so that
//! what Halide embeds, prints and saves as device code is still HLSL.

use base64::prelude::{BASE64_STANDARD, Engine};
use sylvite_ir::{Error, Result};

use super::scalars::ScalarSource;
use crate::reflect::{BufferInfo, KernelInfo, View};
use crate::tools::bytecode::RootSignature;

/// Three bytes make four letters, so this gives lines of 120.
const BYTES_PER_LINE: usize = 90;

/// Where some items lie in the table, and how many they are.
#[derive(Clone, Copy, Default)]
pub struct List {
    first_byte: u32,
    count: u32,
}

impl List {
    fn words(self) -> [u32; 2] {
        [self.first_byte, self.count]
    }
}

/// One kernel, for one shader model.
pub struct Kernel<'k> {
    pub info: &'k KernelInfo,
    pub shader_model: u32,
    /// Empty for the HLSL that comes before the table.
    pub source: List,
    /// Empty unless it is precompiled.
    pub bytecode: &'k [u8],
    pub scalar_sources: &'k [ScalarSource],
}

pub struct Table {
    bytes: Vec<u8>,
    kernels: Vec<Vec<u32>>,
}

impl Default for Table {
    fn default() -> Table {
        // The list of kernels is filled in last.
        Table { bytes: vec![0; size_of::<List>()], kernels: Vec::new() }
    }
}

impl Table {
    pub fn add_text(&mut self, text: &str) -> List {
        self.add_bytes(format!("{text}\0").as_bytes(), text.len())
    }

    pub fn add_kernel(&mut self, kernel: &Kernel) -> Result<()> {
        let info = kernel.info;
        let signature = RootSignature::of(info);
        let mut bindings = Vec::new();
        for buffer in &signature.buffers {
            bindings.push(binding_record(buffer)?);
        }
        let mut constants = Vec::new();
        for source in kernel.scalar_sources {
            constants.push(vec![source.argument as u32, source.first_byte, source.bytes, source.is_signed.into()]);
        }
        // The launcher refuses a scratch buffer long before its size saturates.
        let scratch_words = info.scratch.as_ref().map_or(0, |scratch| scratch.words_per_thread);

        let mut record = Vec::new();
        record.extend(self.add_text(&info.entry).words());
        record.push(kernel.shader_model);
        record.extend(kernel.source.words());
        record.extend(self.add_bytes(kernel.bytecode, kernel.bytecode.len()).words());
        record.push(info.threads.iter().all(Option::is_some).into());
        record.push(info.shared_bytes.is_some().into());
        record.extend(self.add_records(&bindings).words());
        record.extend(self.add_records(&constants).words());
        record.push(signature.has_root_constants().into());
        record.push(u32::try_from(scratch_words).unwrap_or(u32::MAX));
        self.kernels.push(record);
        Ok(())
    }

    pub fn into_comment(mut self) -> String {
        let kernels = std::mem::take(&mut self.kernels);
        let header = bytes_of(&self.add_records(&kernels).words());
        self.bytes[..header.len()].copy_from_slice(&header);

        let mut comment = String::from("\n/* launch table\n");
        for line in self.bytes.chunks(BYTES_PER_LINE) {
            BASE64_STANDARD.encode_string(line, &mut comment);
            comment.push('\n');
        }
        comment + "*/\n"
    }

    fn add_records(&mut self, records: &[Vec<u32>]) -> List {
        self.add_bytes(&bytes_of(&records.concat()), records.len())
    }

    /// Every list starts on a word.
    fn add_bytes(&mut self, bytes: &[u8], count: usize) -> List {
        let list = List { first_byte: self.bytes.len() as u32, count: count as u32 };
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        list
    }
}

fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn binding_record(buffer: &BufferInfo) -> Result<Vec<u32>> {
    const UNKNOWN: u32 = 0;
    const R32_TYPELESS: u32 = 39;
    let (view, format) = match (buffer.view, buffer.format.as_str()) {
        (View::Typed, "R32_FLOAT") => (0, 41),
        (View::Typed, "R32_UINT") => (0, 42),
        (View::Typed, "R32_SINT") => (0, 43),
        (View::Typed, "R16_FLOAT") => (0, 54),
        (View::Typed, "R16_UINT") => (0, 57),
        (View::Typed, "R16_SINT") => (0, 59),
        (View::Typed, "R8_UINT") => (0, 62),
        (View::Typed, "R8_SINT") => (0, 64),
        (View::Structured, _) => (1, UNKNOWN),
        (View::Raw, _) => (2, R32_TYPELESS),
        // A constant view is for a buffer of known size, and Halide hands over no sizes.
        (view, _) => return Err(Error::new(format!("the launcher cannot give `{}` a {view:?} view", buffer.name))),
    };
    Ok(vec![buffer.argument as u32, view, format, buffer.register.starts_with('u').into()])
}
