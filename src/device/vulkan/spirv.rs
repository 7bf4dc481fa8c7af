//! The little that must be read from, and changed in, DXC's SPIR-V.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Features;
use crate::device::{Error, Result};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
/// The header word that is greater than every id.
const ID_BOUND: usize = 3;

// Opcodes.
const ENTRY_POINT: u32 = 15;
const CAPABILITY: u32 = 17;
const TYPE_IMAGE: u32 = 25;
const TYPE_POINTER: u32 = 32;
const VARIABLE: u32 = 59;
const IMAGE_TEXEL_POINTER: u32 = 60;
const LOAD: u32 = 61;
const DECORATE: u32 = 71;

// Operands.
const BINDING: u32 = 33;
const FLOAT16: u32 = 9;
const FLOAT64: u32 = 10;
const INT64: u32 = 11;
const INT16: u32 = 22;
const READ_WITHOUT_FORMAT: u32 = 55;
const WRITE_WITHOUT_FORMAT: u32 = 56;
const UNKNOWN_FORMAT: u32 = 0;

pub struct Module<'a> {
    header: &'a [u32],
    /// Opcodes with their operands.
    instructions: Vec<(u32, &'a [u32])>,
}

impl<'a> Module<'a> {
    pub fn parse(words: &'a [u32]) -> Result<Self> {
        let malformed = || Error::BadLaunch("the shader is not SPIR-V".to_owned());
        let split = words.split_at_checked(HEADER_WORDS).filter(|(header, _)| header[0] == MAGIC);
        let (header, mut rest) = split.ok_or_else(malformed)?;
        let mut instructions = Vec::new();
        while let Some(&first) = rest.first() {
            let length = (first >> 16) as usize;
            instructions.push((first & 0xffff, rest.get(1..length).ok_or_else(malformed)?));
            rest = &rest[length..];
        }
        Ok(Self { header, instructions })
    }

    fn operands_of(&self, wanted: u32) -> impl Iterator<Item = &'a [u32]> {
        self.instructions.iter().filter(move |&&(opcode, _)| opcode == wanted).map(|&(_, operands)| operands)
    }

    pub fn has_entry(&self, name: &str) -> bool {
        self.operands_of(ENTRY_POINT).any(|operands| {
            let text = operands.iter().skip(2).flat_map(|word| word.to_le_bytes());
            text.take_while(|&byte| byte != 0).eq(name.bytes())
        })
    }

    pub fn bindings(&self) -> impl Iterator<Item = u32> {
        self.operands_of(DECORATE).filter_map(|operands| match *operands {
            [_, BINDING, binding] => Some(binding),
            _ => None,
        })
    }

    pub fn type_missing_from(&self, features: Features) -> Option<&'static str> {
        self.operands_of(CAPABILITY).find_map(|operands| match operands {
            [INT16] if !features.int16 => Some("int16"),
            [INT64] if !features.int64 => Some("int64"),
            [FLOAT16] if !features.float16 => Some("float16"),
            [FLOAT64] if !features.float64 => Some("float64"),
            _ => None,
        })
    }

    /// Lets each typed resource take its format from its view, as it does in Direct3D.
    ///
    /// DXC declares `RWBuffer<uint>` as `R32ui`, which is wrong for a view of bytes. Atomics do need that declaration,
    /// and variables share types, so the other variables move to copies of their types that name no format.
    pub fn with_unknown_formats(&self) -> Vec<u32> {
        let atomic: FxHashSet<_> =
            self.operands_of(IMAGE_TEXEL_POINTER).filter_map(|operands| operands.get(2)).collect();
        let mut words = self.header.to_vec();
        emit(&mut words, CAPABILITY, &[READ_WITHOUT_FORMAT]);
        emit(&mut words, CAPABILITY, &[WRITE_WITHOUT_FORMAT]);

        // An image type may be declared only once, so equal copies are shared.
        let mut declared = FxHashMap::default();
        let mut copy_of = FxHashMap::default();
        let mut moved = FxHashSet::default();
        for &(opcode, operands) in &self.instructions {
            let mut operands = operands.to_vec();
            match (opcode, &mut operands[..]) {
                (TYPE_IMAGE, &mut [id, ref shape @ .., format]) if format != UNKNOWN_FORMAT => {
                    let copy = *declared
                        .entry(shape.to_vec())
                        .or_insert_with(|| declare(&mut words, TYPE_IMAGE, &[shape, &[UNKNOWN_FORMAT]].concat()));
                    copy_of.insert(id, copy);
                }
                (TYPE_POINTER, &mut [id, class, image]) if copy_of.contains_key(&image) => {
                    copy_of.insert(id, declare(&mut words, TYPE_POINTER, &[class, copy_of[&image]]));
                }
                (VARIABLE, [ty, id, ..]) if copy_of.contains_key(ty) && !atomic.contains(&*id) => {
                    *ty = copy_of[ty];
                    moved.insert(*id);
                }
                (LOAD, [ty, _, variable, ..]) if moved.contains(variable) => *ty = *copy_of.get(ty).unwrap_or(ty),
                _ => {}
            }
            emit(&mut words, opcode, &operands);
        }
        words
    }
}

fn emit(words: &mut Vec<u32>, opcode: u32, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | opcode);
    words.extend(operands);
}

/// Emits a type under a new id, and returns the id.
fn declare(words: &mut Vec<u32>, opcode: u32, operands: &[u32]) -> u32 {
    let id = words[ID_BOUND];
    words[ID_BOUND] += 1;
    emit(words, opcode, &[&[id], operands].concat());
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    const R32UI: u32 = 33;

    #[test]
    fn only_variables_without_atomics_lose_their_format() {
        let (uint, image, pointer, plain, counter) = (1, 2, 3, 4, 5);
        let mut words = vec![MAGIC, 0x10300, 0, 9, 0];
        emit(&mut words, TYPE_IMAGE, &[image, uint, 5, 2, 0, 0, 2, R32UI]);
        emit(&mut words, TYPE_POINTER, &[pointer, 0, image]);
        emit(&mut words, VARIABLE, &[pointer, plain, 0]);
        emit(&mut words, VARIABLE, &[pointer, counter, 0]);
        emit(&mut words, LOAD, &[image, 6, plain]);
        emit(&mut words, IMAGE_TEXEL_POINTER, &[7, 8, counter, 0, 0]);

        let changed = Module::parse(&words).unwrap().with_unknown_formats();
        let changed = Module::parse(&changed).unwrap();
        let all = |opcode| changed.operands_of(opcode).collect::<Vec<_>>();
        assert_eq!(all(TYPE_IMAGE)[0], [9, uint, 5, 2, 0, 0, 2, UNKNOWN_FORMAT]);
        assert_eq!(all(TYPE_POINTER)[0], [10, 0, 9]);
        assert_eq!(all(VARIABLE), [[10, plain, 0], [pointer, counter, 0]]);
        assert_eq!(all(LOAD), [[9, 6, plain]]);
        assert_eq!(changed.header[ID_BOUND], 11);
    }

    #[test]
    fn malformed_modules_are_refused() {
        for words in [&[][..], &[0; 5], &[MAGIC, 0, 0, 0, 0, 0], &[MAGIC, 0, 0, 0, 0, 9 << 16]] {
            assert!(Module::parse(words).is_err(), "{words:?}");
        }
    }
}
