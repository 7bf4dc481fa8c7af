//! Buffers as NumPy files.
//!
//! A file is a magic string, a version, the length of a header, the header, and then the elements. The header is a
//! Python dictionary, such as `{'descr': '<f4', 'fortran_order': False, 'shape': (480, 640), }`.
//!
//! `npyz` writes them. Its reader trusts a header's length, nesting and shape, so here only the dictionary is left to a
//! library, once it is known to be small.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use npyz::{DType, WriterBuilder};
use py_literal::Value;
use sylvite_ir::interp::Buffer;
use sylvite_ir::{Error, Result, Scalar};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_HEADER_BYTES: u32 = 10_000;

/// The other ways to spell a type: NumPy's code, the letter of the C type, and the name.
const SPELLINGS: [[&str; 3]; 12] = [
    ["b1", "?", "bool"],
    ["i1", "b", "int8"],
    ["u1", "B", "uint8"],
    ["i2", "h", "int16"],
    ["u2", "H", "uint16"],
    ["i4", "i", "int32"],
    ["u4", "I", "uint32"],
    ["i8", "q", "int64"],
    ["u8", "Q", "uint64"],
    ["f2", "e", "float16"],
    ["f4", "f", "float32"],
    ["f8", "d", "float64"],
];

/// NumPy's code for a type, without the byte order. It has no bfloat16, so those go as their bits.
fn type_code(ty: Scalar) -> String {
    let kind = match ty {
        Scalar::Bool => 'b',
        Scalar::F16 | Scalar::F32 | Scalar::F64 => 'f',
        _ if ty.is_signed() => 'i',
        _ => 'u',
    };
    format!("{kind}{}", ty.bytes())
}

/// The type as NumPy writes it in a header.
fn descriptor(ty: Scalar) -> String {
    let byte_order = if ty.bytes() == 1 { '|' } else { '<' };
    format!("{byte_order}{}", type_code(ty))
}

struct Header {
    descriptor: String,
    /// Whether the first axis varies fastest, and not the last.
    is_fortran_order: bool,
    shape: Vec<u32>,
}

impl Header {
    fn read(file: &mut impl Read) -> Result<Header> {
        let start = read_up_to(file, MAGIC.len() as u64 + 2)?;
        let length_field_bytes = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, minor]) => return Err(Error::new(format!("it is of the unknown version {major}.{minor}"))),
            _ => return Err(Error::new("it is not a .npy file").with_help("write it with `numpy.save`")),
        };
        let cut_short = |_| Error::new("it ends inside its header");
        let mut length = [0; 4];
        file.read_exact(&mut length[..length_field_bytes]).map_err(cut_short)?;
        let length = u32::from_le_bytes(length);
        if length > MAX_HEADER_BYTES {
            return Err(Error::new(format!("its header claims {length} bytes, and the limit is {MAX_HEADER_BYTES}")));
        }
        let mut text = vec![0; length as usize];
        file.read_exact(&mut text).map_err(cut_short)?;

        // The parser's time doubles with each level of nesting. A plain array has only the dictionary and the shape.
        if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
            let error = Error::new("its header has nested brackets, which an array of plain numbers does not need");
            return Err(error.with_help("save one field of a structured array at a time"));
        }
        Header::parse(&String::from_utf8_lossy(&text)).ok_or_else(|| {
            Error::new("its header is not a dictionary of `descr`, `fortran_order` and a `shape` of extents below 2^32")
        })
    }

    fn parse(text: &str) -> Option<Header> {
        let dictionary: Value = text.trim().parse().ok()?;
        let entry = |wanted: &str| {
            let wanted = Value::String(wanted.into());
            let (_, value) = dictionary.as_dict()?.iter().rfind(|(key, _)| *key == wanted)?;
            Some(value)
        };
        let mut shape = Vec::new();
        let extents = entry("shape")?;
        for extent in extents.as_tuple().or(extents.as_list())? {
            shape.push(u32::try_from(extent.as_integer()?).ok()?);
        }
        let descriptor = entry("descr")?.as_string()?.clone();
        Some(Header { descriptor, is_fortran_order: entry("fortran_order")?.as_boolean()?, shape })
    }

    fn holds(&self, ty: Scalar) -> bool {
        let written = self.descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(&self.descriptor);
        let code = type_code(ty);
        SPELLINGS.iter().any(|spellings| spellings[0] == code && spellings.contains(&written))
    }
}

/// Reads an array of `ty`, in any byte order and either order of axes.
pub fn read(path: &Path, ty: Scalar) -> Result<Buffer> {
    let file = File::open(path).map_err(|error| Error::new(error.to_string()));
    file.and_then(|file| decode(file, ty)).map_err(|mut error| {
        error.message = format!("cannot read {}: {}", path.display(), error.message);
        error
    })
}

fn decode(mut file: impl Read, ty: Scalar) -> Result<Buffer> {
    let header = Header::read(&mut file)?;
    if !header.holds(ty) {
        let error = Error::new(format!("it holds '{:.40}', and the buffer holds {ty}", header.descriptor));
        return Err(error.with_help(format!("save `array.astype('{}')`", descriptor(ty))));
    }
    let element_bytes = ty.bytes() as usize;
    let mut expected_bytes = element_bytes as u64;
    for &extent in &header.shape {
        expected_bytes = expected_bytes.saturating_mul(extent.into());
    }
    let mut bytes = read_up_to(&mut file, expected_bytes.saturating_add(1))?;
    if bytes.len() as u64 != expected_bytes {
        return Err(Error::new("its data is not the size that its header says"));
    }

    if header.descriptor.starts_with('>') {
        for element in bytes.chunks_mut(element_bytes) {
            element.reverse();
        }
    }
    if header.is_fortran_order {
        bytes = to_c_order(&bytes, &header.shape, element_bytes);
    }
    // A buffer lists its extents innermost first.
    Ok(Buffer::from_bytes(bytes, header.shape.into_iter().rev().collect()))
}

/// Takes memory only for the bytes that are there, whatever the `limit`.
fn read_up_to(file: &mut impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).map_err(|error| Error::new(error.to_string()))?;
    Ok(bytes)
}

/// Reorders elements whose first axis varies fastest, so that the last one does.
fn to_c_order(fortran: &[u8], shape: &[u32], element_bytes: usize) -> Vec<u8> {
    let extents: Vec<usize> = shape.iter().filter(|&&extent| extent > 1).map(|&extent| extent as usize).collect();
    let mut reordered = vec![0; fortran.len()];
    for (fortran_index, element) in fortran.chunks(element_bytes).enumerate() {
        // The coordinates are the digits of one index from its low end, and of the other from its high end.
        let mut remaining = fortran_index;
        let mut c_index = 0;
        for extent in &extents {
            c_index = c_index * extent + remaining % extent;
            remaining /= extent;
        }
        reordered[c_index * element_bytes..][..element_bytes].copy_from_slice(element);
    }
    reordered
}

pub fn encode(buffer: &Buffer, ty: Scalar) -> io::Result<Vec<u8>> {
    let shape: Vec<u64> = buffer.shape.iter().rev().map(|&extent| extent.into()).collect();
    let dtype = DType::Plain(descriptor(ty).parse().map_err(io::Error::other)?);
    let mut file = Vec::new();
    let mut writer = npyz::WriteOptions::new().dtype(dtype).shape(&shape).writer(&mut file).begin_nd()?;
    writer.extend(buffer.bytes.chunks(ty.bytes() as usize).map(Verbatim))?;
    writer.finish()?;
    Ok(file)
}

/// An element's bytes, which are already as the file wants them.
struct Verbatim<'b>(&'b [u8]);

impl<'b> npyz::Serialize for Verbatim<'b> {
    type TypeWriter = Verbatim<'b>;

    fn writer(_: &DType) -> std::result::Result<Verbatim<'b>, npyz::DTypeError> {
        Ok(Verbatim(&[]))
    }
}

impl<'b> npyz::TypeWrite for Verbatim<'b> {
    type Value = Verbatim<'b>;

    fn write_one<W: Write>(&self, mut file: W, element: &Verbatim) -> io::Result<()> {
        file.write_all(element.0)
    }
}
