//! A rule at one choice of types, and what its terms mean.

use smallvec::SmallVec;
use sylvite_ir::{Const, Error, Op, Result, Scalar, Type};

use super::rule::{Form, Number, Rule, TermId, Variable};
use super::types::{MAX_TYPE_PARAMETERS, TypeRef};
use crate::analysis::Facts;

/// Something that the terms of a rule can be evaluated in: facts, an e-graph, a solver's formulas.
pub trait Domain {
    /// What a term evaluates to.
    type Value;

    /// The variable at this position among [`Instance::variables`].
    fn variable(&mut self, position: usize) -> Self::Value;

    /// A constant.
    fn constant(&mut self, constant: Const) -> Self::Value;

    /// An operation whose result has type `ty`.
    fn operation(&mut self, op: Op, ty: Scalar, operands: &[Self::Value]) -> Self::Value;

    /// Whether the operation's exact result fits in `ty`, as a `bool`.
    fn never_wraps(&mut self, op: Op, ty: Scalar, operands: &[Self::Value]) -> Self::Value;
}

/// A function from a variable's position to its facts. On constants this is the interpreter.
impl<F: FnMut(usize) -> Facts> Domain for F {
    type Value = Facts;

    fn variable(&mut self, position: usize) -> Facts {
        self(position)
    }

    fn constant(&mut self, constant: Const) -> Facts {
        Facts::exactly(constant)
    }

    fn operation(&mut self, op: Op, ty: Scalar, operands: &[Facts]) -> Facts {
        Facts::after(op, ty, operands)
    }

    fn never_wraps(&mut self, op: Op, ty: Scalar, operands: &[Facts]) -> Facts {
        let proved = Facts::never_wraps(op, ty, operands);
        let is_settled = proved || operands.iter().all(|facts| facts.constant().is_some());
        if is_settled { Facts::exactly(proved.into()) } else { Facts::unknown(Scalar::Bool) }
    }
}

/// A rule with a type for each of its parameters. It displays as the rule's name and those types.
#[derive(Clone, Copy)]
pub struct Instance<'r> {
    pub(crate) rule: &'r Rule,
    pub(crate) types: [Scalar; MAX_TYPE_PARAMETERS],
}

impl Rule {
    /// The rule at each choice of types, but for those that a guard on types alone rules out.
    pub fn instances(&self) -> impl Iterator<Item = Instance<'_>> {
        let mut choices = vec![[Scalar::Bool; MAX_TYPE_PARAMETERS]];
        for (position, parameter) in self.parameters.iter().enumerate() {
            let chosen = |mut types: [Scalar; MAX_TYPE_PARAMETERS], ty| {
                types[position] = ty;
                types
            };
            choices =
                choices.iter().flat_map(|&types| parameter.types.iter().map(move |ty| chosen(types, ty))).collect();
        }
        choices.into_iter().map(|types| Instance { rule: self, types }).filter(|instance| !instance.is_ruled_out())
    }

    /// Checks that the rule applies at some type, and is well typed at each.
    pub(super) fn check_types(&self) -> Result<()> {
        if self.instances().next().is_none() {
            return Err(Error::new(format!("the guards of `{}` rule out every type", self.name)).at(self.span));
        }
        self.instances().try_for_each(Instance::check_types)
    }
}

impl<'r> Instance<'r> {
    /// The variables, each with its type.
    pub fn variables(self) -> impl Iterator<Item = (&'r Variable, Scalar)> {
        self.rule.variables.iter().map(move |variable| (variable, self.type_of(variable.first)))
    }

    /// The type of each parameter, as in `T=u8 U=i32`.
    pub fn type_arguments(self) -> String {
        let each =
            self.rule.parameters.iter().zip(self.types).map(|(parameter, ty)| format!("{}={ty}", parameter.name));
        each.collect::<Vec<_>>().join(" ")
    }

    /// The left side and the right.
    pub fn sides<D: Domain>(self, domain: &mut D) -> [D::Value; 2] {
        [0, self.rule.right].map(|side| self.evaluate(side, domain))
    }

    /// The guards, each a `bool`.
    pub fn guards<D: Domain>(self, domain: &mut D) -> impl Iterator<Item = D::Value> {
        self.rule.guards.iter().map(move |&guard| self.evaluate(guard, domain))
    }

    /// Whether these facts about the variables prove every guard.
    pub fn is_allowed_by(self, mut facts: impl FnMut(usize) -> Facts) -> bool {
        self.guards(&mut facts).all(|verdict| verdict.constant() == Some(true.into()))
    }

    pub(crate) fn evaluate<D: Domain>(self, term: TermId, domain: &mut D) -> D::Value {
        let mut operands = |of: TermId| -> SmallVec<[D::Value; 3]> {
            self.rule.terms[of].operands().iter().map(|&operand| self.evaluate(operand, domain)).collect()
        };
        match self.rule.terms[term].form {
            Form::Variable(position) => domain.variable(position),
            Form::Number(number) => domain.constant(self.number(number, self.type_of(term))),
            Form::Op(op, _) => {
                let operands = operands(term);
                domain.operation(op, self.type_of(term), &operands)
            }
            Form::NeverWraps(inner) => {
                let operands = operands(inner);
                let op = self.rule.terms[inner].op().expect("the parser takes only an operation here");
                domain.never_wraps(op, self.type_of(inner), &operands)
            }
        }
    }

    pub(crate) fn type_of(self, term: TermId) -> Scalar {
        self.resolve(self.rule.terms[term].ty)
    }

    pub(crate) fn number(self, number: Number, ty: Scalar) -> Const {
        match number {
            Number::Int(value) => Const::int(ty, value),
            Number::Float(value) => Const::float(ty, value),
            Number::Bits(of) => Const::int(ty, self.resolve(of).bits().into()),
            Number::Lowest(of) => Const::int(ty, self.resolve(of).lowest()),
            Number::Highest(of) => Const::int(ty, self.resolve(of).highest()),
        }
    }

    fn resolve(self, ty: TypeRef) -> Scalar {
        match ty {
            TypeRef::Fixed(ty) => ty,
            TypeRef::Parameter(position) => self.types[position],
            TypeRef::Open => Scalar::I32,
        }
    }

    fn is_ruled_out(self) -> bool {
        let mut unknown = |position: usize| Facts::unknown(self.type_of(self.rule.variables[position].first));
        let mut on_types = self.rule.guards.iter().filter(|&&guard| !self.has_variable(guard));
        on_types.any(|&guard| {
            self.check_term(guard).is_ok() && self.evaluate(guard, &mut unknown).constant() == Some(false.into())
        })
    }

    fn has_variable(self, term: TermId) -> bool {
        match &self.rule.terms[term].form {
            Form::Variable(_) => true,
            Form::NeverWraps(inner) => self.has_variable(*inner),
            _ => self.rule.terms[term].operands().iter().any(|&operand| self.has_variable(operand)),
        }
    }

    fn check_types(self) -> Result<()> {
        let expect = |term: TermId, wanted: Scalar, what: &str| {
            self.check_term(term)?;
            let found = self.type_of(term);
            let mismatch = || Error::new(format!("type error: {what} is {found}, and must be {wanted}"));
            if found == wanted { Ok(()) } else { Err(mismatch().at(self.rule.terms[term].span)) }
        };
        let checked = (self.check_term(0))
            .and_then(|()| expect(self.rule.right, self.type_of(0), "the right side"))
            .and_then(|()| self.rule.guards.iter().try_for_each(|&guard| expect(guard, Scalar::Bool, "this guard")));
        checked.map_err(|mut error| {
            error.message += &format!(", in {self}");
            error
        })
    }

    fn check_term(self, id: TermId) -> Result<()> {
        let (term, ty) = (&self.rule.terms[id], self.type_of(id));
        let refuse = |message: String| Err(Error::new(message).at(term.span));
        match &term.form {
            Form::Number(Number::Float(_)) if !ty.is_float() => refuse(format!("type error: this is not a valid {ty}")),
            Form::Op(op, operands) => {
                operands.iter().try_for_each(|&operand| self.check_term(operand))?;
                let types: SmallVec<[Type; 3]> = operands.iter().map(|&operand| self.type_of(operand).into()).collect();
                op.result_type(&types, Some(ty.into())).map(drop).map_err(|error| error.at(term.span))
            }
            Form::NeverWraps(inner) => {
                let mut involved = self.rule.terms[*inner].operands().iter().chain([inner]);
                if involved.any(|&term| self.type_of(term).is_float()) {
                    return refuse("type error: `never_wraps` is about integers".into());
                }
                self.check_term(*inner)
            }
            _ => Ok(()),
        }
    }
}

impl std::fmt::Display for Instance<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.rule.name, self.type_arguments())
    }
}
