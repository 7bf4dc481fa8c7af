//! Writing a rule as text that reads back the same.

use std::fmt::{self, Formatter};

use sylvite_ir::{Op, Scalar};

use super::rule::{Form, Number, Rule, TermId};
use super::types::TypeRef;

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let parameters: Vec<_> =
            self.parameters.iter().map(|each| format!("{} in {}", each.name, each.types)).collect();
        let (left, right) = (self.text_of(0, TypeRef::Open), self.text_of(self.right, self.terms[0].ty));
        write!(f, "rule {} for {}\n  {left} => {right}", self.name, parameters.join(", "))?;
        let guards: Vec<_> = self.guards.iter().map(|&guard| self.text_of(guard, TypeRef::Open)).collect();
        if guards.is_empty() { Ok(()) } else { write!(f, "\n  if {}", guards.join(" ")) }
    }
}

impl Rule {
    /// A term, with its type wherever the parser would find another. A bare number here would be of type `context`.
    fn text_of(&self, id: TermId, context: TypeRef) -> String {
        const BOOL: TypeRef = TypeRef::Fixed(Scalar::Bool);
        let term = &self.terms[id];
        let typed = |text: &str, implied: bool| match implied {
            true => text.to_string(),
            false => format!("{text}:{}", self.type_name(term.ty)),
        };
        match &term.form {
            Form::Variable(position) => {
                let variable = &self.variables[*position];
                typed(&variable.name, variable.first != id || term.ty == TypeRef::Parameter(0))
            }
            Form::Number(Number::Int(value @ (0 | 1))) if term.ty == BOOL => (*value == 1).to_string(),
            Form::Number(number) => typed(&self.number_text(*number), term.ty == context),
            Form::NeverWraps(inner) => format!("(never_wraps {})", self.text_of(*inner, TypeRef::Open)),
            Form::Op(op, operands) => {
                let peers = &operands[usize::from(*op == Op::Select)..];
                let anchor = peers.iter().find(|&&peer| !self.is_bare(peer));
                let inherited = if op.needs_type() || op.is_comparison() { TypeRef::Open } else { context };
                let shared = anchor.map_or(inherited, |&peer| self.terms[peer].ty);
                // One number with a type of its own would lend it to the rest.
                let agree = peers.iter().all(|&peer| !self.is_bare(peer) || self.terms[peer].ty == shared);
                let inner = if agree { shared } else { TypeRef::Open };
                let operands: Vec<_> = operands.iter().map(|&operand| self.text_of(operand, inner)).collect();
                let implied = op.is_comparison() || (!op.needs_type() && term.ty == inner);
                format!("({} {})", typed(op.name(), implied), operands.join(" "))
            }
        }
    }

    /// Whether a term takes its type from what is beside it.
    fn is_bare(&self, id: TermId) -> bool {
        match &self.terms[id].form {
            Form::Number(_) => true,
            Form::Op(op, _) if op.needs_type() || op.is_comparison() => false,
            Form::Op(op, operands) => {
                operands[usize::from(*op == Op::Select)..].iter().all(|&inner| self.is_bare(inner))
            }
            Form::Variable(_) | Form::NeverWraps(_) => false,
        }
    }

    fn number_text(&self, number: Number) -> String {
        match number {
            Number::Int(value) => value.to_string(),
            Number::Float(value) => format!("{value:?}"),
            Number::Bits(ty) => format!("{}.bits", self.type_name(ty)),
            Number::Lowest(ty) => format!("{}.lowest", self.type_name(ty)),
            Number::Highest(ty) => format!("{}.highest", self.type_name(ty)),
        }
    }

    fn type_name(&self, ty: TypeRef) -> &str {
        match ty {
            TypeRef::Fixed(ty) => ty.name(),
            TypeRef::Parameter(position) => &self.parameters[position].name,
            TypeRef::Open => Scalar::I32.name(),
        }
    }
}
