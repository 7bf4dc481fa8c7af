//! How each buffer is bound.

use serde::{Deserialize, Serialize};
use sylvite_ir::{Memory, Scalar, Space, WordView};
use sylvite_passes::{Bindings, Options};

/// How a buffer is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum View {
    /// A typed buffer view of the format.
    Typed,
    /// A texture of the format.
    Texture,
    /// A structured buffer with a stride of four bytes.
    Structured,
    /// A raw buffer, padded to whole words.
    Raw,
    /// A constant buffer that holds the elements end to end.
    Constant,
}

impl View {
    pub(super) fn of(memory: &Memory, options: &Options) -> View {
        match (memory.space, memory.words) {
            (Space::Texture(_), _) => View::Texture,
            (_, Some(WordView::Constant)) => View::Constant,
            (_, Some(_)) => View::Raw,
            _ if memory.needs_typed_view() => View::Typed,
            _ if options.bindings == Bindings::Native && memory.host.bits() >= 32 => View::Structured,
            _ => View::Typed,
        }
    }

    /// The letter of the register that such a view goes in.
    pub(super) fn register_class(self, memory: &Memory, is_written: bool, options: &Options) -> char {
        // A buffer that may overlap a written one must be read through a writable view too.
        let is_read_only =
            options.bindings == Bindings::Native && !options.may_alias && !is_written && !memory.needs_typed_view();
        match self {
            View::Constant => 'b',
            View::Typed | View::Structured | View::Raw if is_read_only => 't',
            View::Typed | View::Structured | View::Raw | View::Texture => 'u',
        }
    }

    /// The `DXGI_FORMAT`. A view that has none is given that of the host's elements.
    pub(super) fn format(self, memory: &Memory) -> &'static str {
        let is_seen_as_bits = matches!(self, View::Typed | View::Texture) && memory.element == Scalar::U32;
        match memory.host {
            Scalar::Bool | Scalar::U8 => "R8_UINT",
            Scalar::I8 => "R8_SINT",
            Scalar::U16 => "R16_UINT",
            Scalar::I16 => "R16_SINT",
            Scalar::F16 => "R16_FLOAT",
            Scalar::I32 => "R32_SINT",
            Scalar::F32 if !is_seen_as_bits => "R32_FLOAT",
            _ => "R32_UINT",
        }
    }
}
