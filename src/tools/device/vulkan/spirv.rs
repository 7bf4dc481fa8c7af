//! The little that must be read from, and changed in, DXC's SPIR-V.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Features;
use crate::tools::device::{Error, Format, Result};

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
const EXTENDED_FORMATS: u32 = 49;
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

    /// Each resource's id and binding.
    pub fn bound_variables(&self) -> impl Iterator<Item = (u32, u32)> {
        self.operands_of(DECORATE).filter_map(|operands| match *operands {
            [variable, BINDING, binding] => Some((variable, binding)),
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

    /// Gives the typed resource at each binding the format in `formats`, or none if it is not listed there.
    ///
    /// In Direct3D the view alone decides the format. DXC has to declare one, and takes `RWBuffer<uint>` for `R32ui`,
    /// which is wrong for a view of bytes. It is right wherever there are atomics, and they need it, so those stay.
    pub fn with_formats(&self, formats: &FxHashMap<u32, Format>) -> Vec<u32> {
        let atomic: FxHashSet<_> =
            self.operands_of(IMAGE_TEXEL_POINTER).filter_map(|operands| operands.get(2).copied()).collect();
        let wanted: FxHashMap<_, _> = self
            .bound_variables()
            .filter(|(variable, _)| !atomic.contains(variable))
            .map(|(variable, binding)| (variable, formats.get(&binding).map_or(UNKNOWN_FORMAT, |&f| image_format(f))))
            .collect();

        let mut words = self.header.to_vec();
        if !formats.is_empty() {
            emit(&mut words, CAPABILITY, &[EXTENDED_FORMATS]);
        } else if self.operands_of(TYPE_IMAGE).next().is_some() {
            emit(&mut words, CAPABILITY, &[READ_WITHOUT_FORMAT]);
            emit(&mut words, CAPABILITY, &[WRITE_WITHOUT_FORMAT]);
        }

        // Variables share types, so each moves to a type of its own format. An image type may be declared only once.
        let mut images: Vec<(u32, Vec<u32>)> = Vec::new();
        let mut pointees = FxHashMap::default();
        let mut moved_to = FxHashMap::default();
        for &(opcode, operands) in &self.instructions {
            let mut operands = operands.to_vec();
            match (opcode, &mut operands[..]) {
                (TYPE_IMAGE, [id, shape @ ..]) => images.push((*id, shape.to_vec())),
                (TYPE_POINTER, [id, _, pointee]) => pointees.extend([(*id, *pointee)]),
                (VARIABLE, [ty, id, class, ..]) => {
                    let image = images.iter().find(|(image, _)| pointees.get(ty) == Some(image));
                    if let (Some((_, shape)), Some(&format)) = (image, wanted.get(id)) {
                        let shape = [&shape[..shape.len() - 1], &[format]].concat();
                        let known = images.iter().find(|(_, other)| *other == shape).map(|&(image, _)| image);
                        let image = known.unwrap_or_else(|| declare(&mut words, TYPE_IMAGE, &shape));
                        images.push((image, shape));
                        *ty = declare(&mut words, TYPE_POINTER, &[*class, image]);
                        moved_to.insert(*id, image);
                    }
                }
                (LOAD, [ty, _, variable, ..]) => *ty = moved_to.get(variable).copied().unwrap_or(*ty),
                _ => {}
            }
            emit(&mut words, opcode, &operands);
        }
        words
    }
}

fn image_format(format: Format) -> u32 {
    match format {
        Format::R32Float => 3,
        Format::R16Float => 9,
        Format::R32Sint => 24,
        Format::R16Sint => 28,
        Format::R8Sint => 29,
        Format::R32Uint => 33,
        Format::R16Uint => 38,
        Format::R8Uint => 39,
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

    #[test]
    fn only_variables_without_atomics_change_format() {
        let (uint, image, pointer, plain, counter) = (1, 2, 3, 4, 5);
        let mut words = vec![MAGIC, 0x10300, 0, 9, 0];
        emit(&mut words, DECORATE, &[plain, BINDING, 0]);
        emit(&mut words, DECORATE, &[counter, BINDING, 1]);
        emit(&mut words, TYPE_IMAGE, &[image, uint, 5, 2, 0, 0, 2, image_format(Format::R32Uint)]);
        emit(&mut words, TYPE_POINTER, &[pointer, 0, image]);
        emit(&mut words, VARIABLE, &[pointer, plain, 0]);
        emit(&mut words, VARIABLE, &[pointer, counter, 0]);
        emit(&mut words, LOAD, &[image, 6, plain]);
        emit(&mut words, IMAGE_TEXEL_POINTER, &[7, 8, counter, 0, 0]);

        for (formats, expected) in [(vec![], UNKNOWN_FORMAT), (vec![(0, Format::R8Uint)], 39)] {
            let changed = Module::parse(&words).unwrap().with_formats(&formats.into_iter().collect());
            let changed = Module::parse(&changed).unwrap();
            let all = |opcode| changed.operands_of(opcode).collect::<Vec<_>>();
            assert_eq!(all(TYPE_IMAGE)[1], [9, uint, 5, 2, 0, 0, 2, expected]);
            assert_eq!(all(TYPE_POINTER)[1], [10, 0, 9]);
            assert_eq!(all(VARIABLE), [[10, plain, 0], [pointer, counter, 0]]);
            assert_eq!(all(LOAD), [[9, 6, plain]]);
            assert_eq!(changed.header[ID_BOUND], 11);
        }
    }

    #[test]
    fn malformed_modules_are_refused() {
        for words in [&[][..], &[0; 5], &[MAGIC, 0, 0, 0, 0, 0], &[MAGIC, 0, 0, 0, 0, 9 << 16]] {
            assert!(Module::parse(words).is_err(), "{words:?}");
        }
    }
}
