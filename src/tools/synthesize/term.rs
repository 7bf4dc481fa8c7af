//! The terms of a rule that is being put together.

use smallvec::SmallVec;
use sylvite_ir::{Const, Op, Scalar, eval};
use sylvite_passes::Costs;
use sylvite_passes::analysis::Facts;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// The rule's variable at this position, which is written `?x`.
    Variable(usize, Scalar),
    /// The same, for one that is written `#a` and matches only constants.
    Constant(usize, Scalar),
    Number(Const),
    /// The width of this type, as a number of it.
    Width(Scalar),
    Op(Op, Scalar, Vec<Term>),
    NeverWraps(Op, Scalar, Vec<Term>),
}

impl Term {
    pub fn number(ty: Scalar, number: i128) -> Term {
        Term::Number(Const::int(ty, number))
    }

    pub fn binary(&self, op: Op, right: &Term) -> Term {
        Term::Op(op, if op.is_comparison() { Scalar::Bool } else { self.ty() }, vec![self.clone(), right.clone()])
    }

    pub fn with_number(&self, op: Op, number: i128) -> Term {
        self.binary(op, &Term::number(self.ty(), number))
    }

    pub fn not(&self) -> Term {
        Term::Op(Op::Not, self.ty(), vec![self.clone()])
    }

    pub fn cast(&self, ty: Scalar) -> Term {
        if self.ty() == ty { self.clone() } else { Term::Op(Op::Cast, ty, vec![self.clone()]) }
    }

    pub fn ty(&self) -> Scalar {
        match *self {
            Term::Variable(_, ty) | Term::Constant(_, ty) | Term::Width(ty) | Term::Op(_, ty, _) => ty,
            Term::Number(number) => number.ty(),
            Term::NeverWraps(..) => Scalar::Bool,
        }
    }

    pub fn operands(&self) -> &[Term] {
        if let Term::Op(.., operands) | Term::NeverWraps(.., operands) = self { operands } else { &[] }
    }

    /// This and the terms inside it, the outermost first, each once.
    pub fn parts(&self) -> Vec<&Term> {
        let mut parts = vec![self];
        for part in self.operands().iter().flat_map(Term::parts) {
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        parts
    }

    pub fn is_constant(&self) -> bool {
        !matches!(self, Term::Variable(..)) && self.operands().iter().all(Term::is_constant)
    }

    /// What it costs once constants have folded, where its variables have the values of this point.
    pub fn cost(&self, costs: &Costs, point: &[Const]) -> f64 {
        let cost_of_part = |part: &Term| match part {
            Term::Op(op, ty, operands) if !part.is_constant() => {
                let last = operands.last().filter(|last| last.is_constant()).map(|last| last.value_at(point));
                costs.of_operation(*op, operands[0].ty(), *ty, last)
            }
            _ => 0.0,
        };
        self.parts().into_iter().map(cost_of_part).sum()
    }

    pub fn value_at(&self, point: &[Const]) -> Const {
        match self {
            Term::Variable(position, _) | Term::Constant(position, _) => point[*position],
            Term::Number(number) => *number,
            Term::Width(ty) => Const::int(*ty, ty.bits().into()),
            Term::Op(op, ty, operands) => {
                let values: SmallVec<[Const; 3]> = operands.iter().map(|operand| operand.value_at(point)).collect();
                eval::apply(*op, *ty, &values)
            }
            Term::NeverWraps(op, ty, operands) => {
                let exact = operands.iter().map(|operand| Facts::exactly(operand.value_at(point)));
                Facts::never_wraps(*op, *ty, &exact.collect::<SmallVec<[Facts; 2]>>()).into()
            }
        }
    }

    /// What the simplifier would know of it, from these facts about the variables.
    pub fn facts(&self, variables: &[Facts]) -> Facts {
        let operands: Vec<Facts> = self.operands().iter().map(|operand| operand.facts(variables)).collect();
        match *self {
            Term::Variable(position, _) | Term::Constant(position, _) => variables[position],
            Term::Op(op, ty, _) => Facts::after(op, ty, &operands),
            Term::NeverWraps(op, ty, _) if Facts::never_wraps(op, ty, &operands) => Facts::exactly(true.into()),
            Term::NeverWraps(..) => Facts::unknown(Scalar::Bool),
            Term::Number(_) | Term::Width(_) => Facts::exactly(self.value_at(&[])),
        }
    }

    /// In the language of rules, with the type of every term. `type_name` gives a type's parameter.
    pub fn text(&self, type_name: &dyn Fn(Scalar) -> &'static str) -> String {
        let applied = |op: Op, ty: Scalar, operands: &[Term]| {
            let operands: Vec<String> = operands.iter().map(|operand| operand.text(type_name)).collect();
            let result = if op.needs_type() { format!(":{}", type_name(ty)) } else { String::new() };
            format!("({op}{result} {})", operands.join(" "))
        };
        match *self {
            Term::Variable(position, ty) => format!("?{}:{}", char::from(b"xyzuvw"[position]), type_name(ty)),
            Term::Constant(position, ty) => format!("#{}:{}", char::from(b"abcdef"[position]), type_name(ty)),
            Term::Number(number) if number.ty() == Scalar::Bool => (number.bits() == 1).to_string(),
            // All ones are the same at every width only when they are written so.
            Term::Number(number) if number.bits() == number.ty().mask() => format!("-1:{}", type_name(number.ty())),
            Term::Number(number) => format!("{}:{}", number.as_int(), type_name(number.ty())),
            Term::Width(ty) => format!("{0}.bits:{0}", type_name(ty)),
            Term::Op(op, ty, ref operands) => applied(op, ty, operands),
            Term::NeverWraps(op, ty, ref operands) => format!("(never_wraps {})", applied(op, ty, operands)),
        }
    }
}
