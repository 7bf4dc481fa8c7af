//! Named terms of an SMT-LIB script.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Write};

use rustc_hash::FxHashMap;
use sylvite_ir::Scalar;

/// What a term holds. A float is its bits, and a `bool` is one bit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Of(Scalar),
    /// An integer with so many bits that nothing done to it wraps.
    Roomy {
        bits: u32,
        signed: bool,
    },
}

impl Kind {
    pub fn bits(self) -> u32 {
        match self {
            Kind::Of(ty) => ty.bits(),
            Kind::Roomy { bits, .. } => bits,
        }
    }

    pub fn is_signed(self) -> bool {
        match self {
            Kind::Of(ty) => ty.is_signed(),
            Kind::Roomy { signed, .. } => signed,
        }
    }

    /// The IR's type, unless this is roomy.
    pub fn scalar(self) -> Option<Scalar> {
        if let Kind::Of(ty) = self { Some(ty) } else { None }
    }
}

impl From<Scalar> for Kind {
    fn from(ty: Scalar) -> Kind {
        Kind::Of(ty)
    }
}

/// Displays as its name.
#[derive(Clone, Copy, PartialEq)]
pub struct Term {
    name: u32,
    pub kind: Kind,
    /// The number, if it is a literal.
    pub literal: Option<i128>,
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "t{}", self.name)
    }
}

/// Terms that are made in the same way get the same name, so two sides that share a hard part need not solve it.
#[derive(Default)]
pub struct Script {
    text: RefCell<String>,
    count: Cell<u32>,
    names: RefCell<FxHashMap<String, u32>>,
}

impl Script {
    pub fn command(&self, command: fmt::Arguments) {
        _ = writeln!(self.text.borrow_mut(), "({command})");
    }

    /// A term that nothing constrains.
    pub fn declare(&self, sort: &str, kind: Kind) -> Term {
        let term = self.new_term(kind);
        self.command(format_args!("declare-fun {term} () {sort}"));
        term
    }

    pub fn define(&self, sort: &str, kind: Kind, body: &str) -> Term {
        self.once(body, kind, || {
            let term = self.new_term(kind);
            self.command(format_args!("define-fun {term} () {sort} {body}"));
            term
        })
    }

    /// The term that `make` gave the first time that this key was used.
    pub fn once(&self, key: &str, kind: Kind, make: impl FnOnce() -> Term) -> Term {
        if let Some(&name) = self.names.borrow().get(key) {
            return Term { name, kind, literal: None };
        }
        let term = make();
        self.names.borrow_mut().insert(key.into(), term.name);
        term
    }

    pub fn into_text(self) -> String {
        self.text.into_inner()
    }

    fn new_term(&self, kind: Kind) -> Term {
        let term = Term { name: self.count.replace(self.count.get() + 1), kind, literal: None };
        self.names.borrow_mut().insert(term.to_string(), term.name);
        term
    }
}
