//! The one form of a rule.

use smallvec::SmallVec;
use sylvite_ir::{Op, Span};

use super::types::{TypeRef, TypeSet};

/// Terms in one rule, guards included.
pub const MAX_TERMS: usize = 64;

/// A position among a rule's terms.
pub type TermId = usize;

/// A claim that two expressions are equal whenever its guards hold, at each of some types.
#[derive(Clone, Debug)]
pub struct Rule {
    pub(super) name: String,
    pub(super) span: Span,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) variables: Vec<Variable>,
    /// The left side, the right side, then the guards. An operation comes before its operands.
    pub(crate) terms: Vec<Term>,
    pub(crate) right: TermId,
    pub(crate) guards: Vec<TermId>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub types: TypeSet,
    /// The first term of the left side that has this type.
    pub first: TermId,
}

/// A name that the left side of a rule binds.
#[derive(Clone, Debug)]
pub struct Variable {
    pub(super) name: String,
    pub(crate) first: TermId,
}

#[derive(Clone, Debug)]
pub struct Term {
    pub form: Form,
    pub ty: TypeRef,
    pub span: Span,
    /// Whether numbers and constant variables are all that it is made of.
    pub is_constant: bool,
}

#[derive(Clone, Debug)]
pub enum Form {
    Variable(usize),
    Number(Number),
    Op(Op, SmallVec<[TermId; 3]>),
    NeverWraps(TermId),
}

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i128),
    Float(f64),
    Bits(TypeRef),
    Lowest(TypeRef),
    Highest(TypeRef),
}

impl Rule {
    /// The name, unique in a file and in a [`RuleSet`](super::RuleSet).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its file names it.
    pub fn span(&self) -> Span {
        self.span
    }

    /// The terms of the left side, the outermost first.
    pub(crate) fn left(&self) -> &[Term] {
        &self.terms[..self.right]
    }

    pub(super) fn may_be_float(&self, term: &Term) -> bool {
        match term.ty {
            TypeRef::Fixed(ty) => ty.is_float(),
            TypeRef::Parameter(position) => self.parameters[position].types.iter().any(|ty| ty.is_float()),
            TypeRef::Open => false,
        }
    }

    /// How many operations of the right side are left once constants have folded.
    pub(super) fn right_size(&self) -> usize {
        let right = &self.terms[self.right..self.guards.first().copied().unwrap_or(self.terms.len())];
        right.iter().filter(|term| term.op().is_some() && !term.is_constant).count()
    }

    /// Whether the right side is never worse, however much of the left is shared: it is a leaf, or the same outermost
    /// operation straight on the leaves.
    pub(crate) fn collapses(&self) -> bool {
        let is_nested = || self.left()[1..].iter().any(|term| term.op().is_some());
        match self.right_size() {
            0 => true,
            size => size == 1 && self.terms[self.right].op() == self.terms[0].op() && is_nested(),
        }
    }
}

impl Variable {
    /// The name, with its `?` or `#`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it matches only constants.
    pub fn is_constant(&self) -> bool {
        self.name.starts_with('#')
    }
}

impl Term {
    pub fn op(&self) -> Option<Op> {
        if let Form::Op(op, _) = self.form { Some(op) } else { None }
    }

    pub fn operands(&self) -> &[TermId] {
        if let Form::Op(_, operands) = &self.form { operands } else { &[] }
    }
}
