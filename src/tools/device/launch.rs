//! One dispatch, described as Direct3D sees it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Error, Result};

/// The element format of a typed buffer or a texture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Format {
    R8Uint,
    R8Sint,
    R16Uint,
    R16Sint,
    R16Float,
    R32Uint,
    R32Sint,
    R32Float,
}

impl Format {
    pub fn bytes(self) -> u32 {
        match self {
            Self::R8Uint | Self::R8Sint => 1,
            Self::R16Uint | Self::R16Sint | Self::R16Float => 2,
            Self::R32Uint | Self::R32Sint | Self::R32Float => 4,
        }
    }
}

/// An HLSL register in space 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Register {
    /// A constant buffer.
    B(u32),
    /// A read-only shader resource.
    T(u32),
    /// An unordered-access view.
    U(u32),
}

impl Register {
    /// How many registers of each class a launch may use.
    pub const COUNT: u32 = 128;

    pub fn index(self) -> u32 {
        let (Self::B(index) | Self::T(index) | Self::U(index)) = self;
        index
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::B(index) => write!(f, "b{index}"),
            Self::T(index) => write!(f, "t{index}"),
            Self::U(index) => write!(f, "u{index}"),
        }
    }
}

/// How a shader sees a resource's bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    /// `RWBuffer` or `Buffer`.
    Typed(Format),
    /// `RWTexture1D`, `2D` or `3D`, by the number of extents. Texels are packed, with x innermost.
    Texture { format: Format, extents: Vec<u32> },
    /// `RWStructuredBuffer` or `StructuredBuffer`, of elements `stride` bytes long.
    Structured { stride: u32 },
    /// `RWByteAddressBuffer` or `ByteAddressBuffer`.
    Raw,
    /// `cbuffer`.
    Constant,
}

impl View {
    pub(super) fn format(&self) -> Option<Format> {
        match self {
            Self::Typed(format) | Self::Texture { format, .. } => Some(*format),
            Self::Structured { .. } | Self::Raw | Self::Constant => None,
        }
    }

    /// The size of the unit in which the view is addressed.
    pub(super) fn element_bytes(&self) -> u32 {
        match self {
            Self::Typed(format) | Self::Texture { format, .. } => format.bytes(),
            Self::Structured { stride } => *stride,
            Self::Raw => 4,
            Self::Constant => 16,
        }
    }

    /// The bytes that the view covers over `length` bytes of data: whole elements, and at least one.
    pub(super) fn covered_bytes(&self, length: usize) -> usize {
        length.max(1).next_multiple_of(self.element_bytes() as usize)
    }

    /// Drivers do not check their arguments, so whatever would be undefined behaviour there is refused here.
    pub(super) fn check(&self, register: Register, length: usize) -> Result<()> {
        let problem = match (self, register) {
            _ if register.index() >= Register::COUNT => "is past the last register",
            (Self::Constant, Register::B(_)) if length > 65_536 => "holds more than a constant buffer's 64 KiB",
            (Self::Constant, Register::B(_)) => return Ok(()),
            (Self::Constant, _) | (_, Register::B(_)) | (Self::Texture { .. }, Register::T(_)) => {
                "is the wrong class of register for its view"
            }
            (Self::Structured { stride }, _) if !(1..=2048).contains(stride) => "needs a stride of 1 to 2,048 bytes",
            (Self::Texture { extents, .. }, _) if !(1..=3).contains(&extents.len()) || extents.contains(&0) => {
                "needs one to three extents, none of them zero"
            }
            (Self::Texture { format, extents }, _) if texture_bytes(*format, extents) != length as u128 => {
                "does not hold as many texels as its extents say"
            }
            _ => return Ok(()),
        };
        Err(Error::BadLaunch(format!("{register} {problem}")))
    }
}

/// Data bound to a register.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resource {
    pub register: Register,
    pub view: View,
    pub bytes: Vec<u8>,
}

/// One dispatch. Running it gives back the bytes of each of `resources`, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub groups: [u32; 3],
    /// The contents of `b0`.
    pub constants: Vec<u8>,
    pub resources: Vec<Resource>,
}

impl Launch {
    /// The resources followed by `b0`, once they are known to be consistent.
    pub(super) fn checked_bindings(&self) -> Result<Vec<(Register, &View, &[u8])>> {
        if self.groups.iter().any(|&count| count > 65_535) {
            return Err(Error::BadLaunch(format!("{:?} groups is more than 65,535 in a dimension", self.groups)));
        }
        let mut bindings = Vec::new();
        for resource in &self.resources {
            bindings.push((resource.register, &resource.view, &resource.bytes[..]));
        }
        bindings.push((Register::B(0), &View::Constant, &self.constants[..]));
        for (position, &(register, view, bytes)) in bindings.iter().enumerate() {
            view.check(register, bytes.len())?;
            if bindings[..position].iter().any(|&(earlier, ..)| earlier == register) {
                return Err(Error::BadLaunch(format!("{register} is bound twice")));
            }
        }
        Ok(bindings)
    }
}

fn texture_bytes(format: Format, extents: &[u32]) -> u128 {
    let texels: u128 = extents.iter().map(|&extent| u128::from(extent)).product();
    texels * u128::from(format.bytes())
}

/// A texture's width, height and depth.
pub(super) fn three_extents(extents: &[u32]) -> [u32; 3] {
    std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(register: Register, view: View, length: usize) -> String {
        let resources = vec![Resource { register, view, bytes: vec![0; length] }];
        Launch { groups: [1; 3], constants: vec![], resources }.checked_bindings().unwrap_err().to_string()
    }

    #[test]
    fn inconsistent_launches_never_reach_a_driver() {
        let texture = View::Texture { format: Format::R16Uint, extents: vec![3, 2] };
        assert!(problem(Register::U(0), texture, 6).contains("u0 does not hold as many texels"));
        assert!(problem(Register::B(0), View::Constant, 4).contains("b0 is bound twice"));
        assert!(problem(Register::B(1), View::Raw, 4).contains("wrong class"));
        assert!(problem(Register::B(1), View::Constant, 65_537).contains("64 KiB"));
        assert!(problem(Register::T(0), View::Structured { stride: 0 }, 4).contains("stride"));
        assert!(problem(Register::T(128), View::Raw, 4).contains("past the last register"));
    }
}
