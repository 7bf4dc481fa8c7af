//! Buffers as NumPy files.

use std::io::{self, Write};
use std::path::Path;

use npyz::{DType, NpyHeader, Order};
use sylvite_ir::interp::Buffer;
use sylvite_ir::{Error, Result, Scalar};

/// NumPy's code for a type. It has no bfloat16, so those go as their bits.
fn descriptor(ty: Scalar) -> String {
    let kind = match ty {
        Scalar::Bool => 'b',
        Scalar::F16 | Scalar::F32 | Scalar::F64 => 'f',
        _ if ty.is_signed() => 'i',
        _ => 'u',
    };
    format!("{}{kind}{}", if ty.bytes() == 1 { '|' } else { '<' }, ty.bytes())
}

pub fn read(path: &Path, ty: Scalar) -> Result<Buffer> {
    let problem = |what: String| Error::new(format!("cannot read {}: {what}", path.display()));
    let file = std::fs::read(path).map_err(|error| problem(error.to_string()))?;
    let mut data = &file[..];
    let header = NpyHeader::from_reader(&mut data).map_err(|error| problem(error.to_string()))?;
    let (found, wanted) = (header.dtype(), descriptor(ty));
    if !matches!(&found, DType::Plain(plain) if plain.to_string() == wanted) {
        let help = format!("save `array.astype('{wanted}')`");
        return Err(problem(format!("it holds {}, and the buffer holds {ty}", found.descr())).with_help(help));
    }
    if header.order() == Order::Fortran && header.shape().len() > 1 {
        return Err(problem("it is in Fortran order".into()).with_help("save `numpy.ascontiguousarray(array)`"));
    }
    let size = header.shape().iter().try_fold(u64::from(ty.bytes()), |size, &extent| size.checked_mul(extent));
    match header.shape().iter().rev().map(|&extent| u32::try_from(extent).ok()).collect() {
        Some(shape) if size == Some(data.len() as u64) => Ok(Buffer::from_bytes(data.to_vec(), shape)),
        _ => Err(problem("its data is not the size that its header says".into())),
    }
}

pub fn encode(buffer: &Buffer, ty: Scalar) -> Result<Vec<u8>> {
    use npyz::WriterBuilder;
    let shape: Vec<u64> = buffer.shape.iter().rev().map(|&extent| extent.into()).collect();
    let mut file = Vec::new();
    let mut write = || {
        let dtype = DType::Plain(descriptor(ty).parse().map_err(io::Error::other)?);
        let mut writer = npyz::WriteOptions::new().dtype(dtype).shape(&shape).writer(&mut file).begin_nd()?;
        writer.extend(buffer.bytes.chunks(ty.bytes() as usize).map(Verbatim))?;
        writer.finish()
    };
    write().map_err(|error| Error::new(error.to_string()))?;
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
