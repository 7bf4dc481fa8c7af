//! The little that must be read from, and changed in, DXC's SPIR-V.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Capability, Decoration, ImageFormat, MAGIC_NUMBER, Op};

use super::Features;
use crate::tools::device::{Error, Format, Result};

const HEADER_WORDS: usize = 5;
/// The header word that is greater than every id.
const ID_BOUND: usize = 3;

pub struct Module<'a> {
    header: &'a [u32],
    /// Opcodes with their operands. They stay numbers, since DXC may be newer than the list of opcodes.
    instructions: Vec<(u32, &'a [u32])>,
}

impl<'a> Module<'a> {
    pub fn parse(words: &'a [u32]) -> Result<Self> {
        let malformed = || Error::BadLaunch("the shader is not SPIR-V".to_owned());
        let (header, mut rest) = words.split_at_checked(HEADER_WORDS).ok_or_else(malformed)?;
        if header[0] != MAGIC_NUMBER {
            return Err(malformed());
        }
        let mut instructions = Vec::new();
        while let Some(&first_word) = rest.first() {
            let opcode = first_word & 0xffff;
            let word_count = (first_word >> 16) as usize;
            instructions.push((opcode, rest.get(1..word_count).ok_or_else(malformed)?));
            rest = &rest[word_count..];
        }
        Ok(Self { header, instructions })
    }

    /// The operands of each instruction of one kind.
    fn operands_of(&self, wanted: Op) -> impl Iterator<Item = &'a [u32]> {
        let matching = self.instructions.iter().filter(move |&&(opcode, _)| opcode == wanted as u32);
        matching.map(|&(_, operands)| operands)
    }

    pub fn has_entry(&self, name: &str) -> bool {
        self.operands_of(Op::EntryPoint).any(|operands| {
            let text = operands.iter().skip(2).flat_map(|word| word.to_le_bytes());
            text.take_while(|&byte| byte != 0).eq(name.bytes())
        })
    }

    /// Each resource's id and binding.
    pub fn bound_variables(&self) -> impl Iterator<Item = (u32, u32)> {
        self.operands_of(Op::Decorate).filter_map(|operands| match *operands {
            [variable, decoration, binding] if decoration == Decoration::Binding as u32 => Some((variable, binding)),
            _ => None,
        })
    }

    pub fn type_missing_from(&self, features: Features) -> Option<&'static str> {
        self.operands_of(Op::Capability).find_map(|operands| match Capability::from_u32(*operands.first()?)? {
            Capability::Int16 if !features.int16 => Some("int16"),
            Capability::Int64 if !features.int64 => Some("int64"),
            Capability::Float16 if !features.float16 => Some("float16"),
            Capability::Float64 if !features.float64 => Some("float64"),
            _ => None,
        })
    }

    /// Gives the typed resource at each binding the format in `formats`, or none if it is not listed there.
    ///
    /// In Direct3D the view alone decides the format. DXC has to declare one, and takes `RWBuffer<uint>` for `R32ui`,
    /// which is wrong for a view of bytes. It is right wherever there are atomics, and they need it, so those stay.
    pub fn with_formats(&self, formats: &FxHashMap<u32, Format>) -> Vec<u32> {
        let new_formats = self.formats_by_variable(formats);
        let mut words = self.header.to_vec();
        if !formats.is_empty() {
            emit(&mut words, Op::Capability, &[Capability::StorageImageExtendedFormats as u32]);
        } else if self.operands_of(Op::TypeImage).next().is_some() {
            emit(&mut words, Op::Capability, &[Capability::StorageImageReadWithoutFormat as u32]);
            emit(&mut words, Op::Capability, &[Capability::StorageImageWriteWithoutFormat as u32]);
        }

        // Variables share types, so each moves to a type of its own format.
        let mut image_types = ImageTypes::default();
        let mut pointee_types = FxHashMap::default();
        let mut new_types = FxHashMap::default();
        for &(opcode, operands) in &self.instructions {
            let mut operands = operands.to_vec();
            match (Op::from_u32(opcode), &mut operands[..]) {
                (Some(Op::TypeImage), [id, description @ ..]) => image_types.0.push((*id, description.to_vec())),
                (Some(Op::TypePointer), [id, _, pointee]) => _ = pointee_types.insert(*id, *pointee),
                (Some(Op::Variable), [pointer_type, variable, storage_class, ..]) => {
                    if let Some(&old_type) = pointee_types.get(pointer_type)
                        && let Some(&format) = new_formats.get(variable)
                        && let Some(new_type) = image_types.with_format(old_type, format, &mut words)
                    {
                        *pointer_type = declare(&mut words, Op::TypePointer, &[*storage_class, new_type]);
                        new_types.insert(*variable, new_type);
                    }
                }
                (Some(Op::Load), [result_type, _, variable, ..]) => {
                    if let Some(&new_type) = new_types.get(variable) {
                        *result_type = new_type;
                    }
                }
                _ => {}
            }
            emit_opcode(&mut words, opcode, &operands);
        }
        words
    }

    /// The format that each bound variable should get, for those that no atomic uses.
    fn formats_by_variable(&self, formats: &FxHashMap<u32, Format>) -> FxHashMap<u32, ImageFormat> {
        let used_by_atomics: FxHashSet<&u32> =
            self.operands_of(Op::ImageTexelPointer).filter_map(|operands| operands.get(2)).collect();
        let mut by_variable = FxHashMap::default();
        for (variable, binding) in self.bound_variables() {
            if !used_by_atomics.contains(&variable) {
                let format = formats.get(&binding).copied().map_or(ImageFormat::Unknown, image_format);
                by_variable.insert(variable, format);
            }
        }
        by_variable
    }
}

/// The image types that a module has declared so far: each id, and the other operands, which end in the format.
#[derive(Default)]
struct ImageTypes(Vec<(u32, Vec<u32>)>);

impl ImageTypes {
    /// The type that is like `old_type` but for its format, declared now if need be. `None` if that is no image.
    fn with_format(&mut self, old_type: u32, format: ImageFormat, words: &mut Vec<u32>) -> Option<u32> {
        let (_, old_description) = self.0.iter().find(|(id, _)| *id == old_type)?;
        let mut description = old_description.clone();
        *description.last_mut()? = format as u32;
        // An image type may be declared only once.
        if let Some(&(id, _)) = self.0.iter().find(|(_, declared)| *declared == description) {
            return Some(id);
        }
        let id = declare(words, Op::TypeImage, &description);
        self.0.push((id, description));
        Some(id)
    }
}

fn image_format(format: Format) -> ImageFormat {
    match format {
        Format::R32Float => ImageFormat::R32f,
        Format::R16Float => ImageFormat::R16f,
        Format::R32Sint => ImageFormat::R32i,
        Format::R16Sint => ImageFormat::R16i,
        Format::R8Sint => ImageFormat::R8i,
        Format::R32Uint => ImageFormat::R32ui,
        Format::R16Uint => ImageFormat::R16ui,
        Format::R8Uint => ImageFormat::R8ui,
    }
}

fn emit(words: &mut Vec<u32>, op: Op, operands: &[u32]) {
    emit_opcode(words, op as u32, operands);
}

fn emit_opcode(words: &mut Vec<u32>, opcode: u32, operands: &[u32]) {
    let word_count = operands.len() as u32 + 1;
    words.push(word_count << 16 | opcode);
    words.extend(operands);
}

/// Emits a type under a new id, and returns the id.
fn declare(words: &mut Vec<u32>, op: Op, operands: &[u32]) -> u32 {
    let id = words[ID_BOUND];
    words[ID_BOUND] += 1;
    emit(words, op, &[&[id], operands].concat());
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_variables_without_atomics_change_format() {
        let (uint, image, pointer, plain, counter) = (1, 2, 3, 4, 5);
        let mut words = vec![MAGIC_NUMBER, 0x10300, 0, 9, 0];
        emit(&mut words, Op::Decorate, &[plain, Decoration::Binding as u32, 0]);
        emit(&mut words, Op::Decorate, &[counter, Decoration::Binding as u32, 1]);
        emit(&mut words, Op::TypeImage, &[image, uint, 5, 2, 0, 0, 2, ImageFormat::R32ui as u32]);
        emit(&mut words, Op::TypePointer, &[pointer, 0, image]);
        emit(&mut words, Op::Variable, &[pointer, plain, 0]);
        emit(&mut words, Op::Variable, &[pointer, counter, 0]);
        emit(&mut words, Op::Load, &[image, 6, plain]);
        emit(&mut words, Op::ImageTexelPointer, &[7, 8, counter, 0, 0]);

        for (formats, expected) in [(vec![], ImageFormat::Unknown), (vec![(0, Format::R8Uint)], ImageFormat::R8ui)] {
            let changed = Module::parse(&words).unwrap().with_formats(&formats.into_iter().collect());
            let changed = Module::parse(&changed).unwrap();
            let all = |opcode| changed.operands_of(opcode).collect::<Vec<_>>();
            assert_eq!(all(Op::TypeImage)[1], [9, uint, 5, 2, 0, 0, 2, expected as u32]);
            assert_eq!(all(Op::TypePointer)[1], [10, 0, 9]);
            assert_eq!(all(Op::Variable), [[10, plain, 0], [pointer, counter, 0]]);
            assert_eq!(all(Op::Load), [[9, 6, plain]]);
            assert_eq!(changed.header[ID_BOUND], 11);
        }
    }

    #[test]
    fn malformed_modules_are_refused() {
        for words in [&[][..], &[0; 5], &[MAGIC_NUMBER, 0, 0, 0, 0, 0], &[MAGIC_NUMBER, 0, 0, 0, 0, 9 << 16]] {
            assert!(Module::parse(words).is_err(), "{words:?}");
        }
    }
}
