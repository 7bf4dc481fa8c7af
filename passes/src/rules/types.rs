//! The types that a rule speaks of.

use std::fmt;

use sylvite_ir::Scalar;

/// Type parameters of one rule. Each multiplies the number of proofs.
pub const MAX_TYPE_PARAMETERS: usize = 3;

/// The type of a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeRef {
    Fixed(Scalar),
    Parameter(usize),
    /// That of a number which the parser has not yet seen beside anything typed.
    Open,
}

/// The types that a parameter ranges over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TypeSet(u16);

type Family = (&'static str, fn(Scalar) -> bool);

/// Larger ones first, so that a set prints in the fewest words.
const FAMILIES: [Family; 5] = [
    ("any", |_| true),
    ("int", Scalar::is_int),
    ("signed", Scalar::is_signed),
    ("unsigned", Scalar::is_unsigned),
    ("float", Scalar::is_float),
];

impl TypeSet {
    /// Each family and scalar type, by name.
    pub fn names() -> impl Iterator<Item = &'static str> {
        FAMILIES.iter().map(|family| family.0).chain(Scalar::ALL.iter().map(|ty| ty.name()))
    }

    pub fn named(name: &str) -> Option<TypeSet> {
        match FAMILIES.iter().find(|family| family.0 == name) {
            Some((_, has)) => Some(TypeSet(Scalar::ALL.iter().filter(|&&ty| has(ty)).map(|&ty| 1 << ty as u16).sum())),
            None => name.parse().ok().map(|ty: Scalar| TypeSet(1 << ty as u16)),
        }
    }

    pub fn union(self, other: TypeSet) -> TypeSet {
        TypeSet(self.0 | other.0)
    }

    pub fn contains(self, ty: Scalar) -> bool {
        self.0 >> ty as u16 & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Scalar> {
        Scalar::ALL.iter().copied().filter(move |&ty| self.contains(ty))
    }
}

impl fmt::Display for TypeSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut left = self.0;
        let mut take = |set: TypeSet| (left & set.0 == set.0).then(|| left &= !set.0);
        let words: Vec<_> =
            TypeSet::names().filter(|name| TypeSet::named(name).and_then(&mut take).is_some()).collect();
        f.write_str(&words.join(" "))
    }
}
