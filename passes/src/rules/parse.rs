//! Reading rule files.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use sylvite_ir::{Error, Op, Result, Scalar, Span};

use super::rule::{Form, MAX_TERMS, Number, Parameter, Rule, Term, TermId, Variable};
use super::tokens::{Token, Tokens};
use super::types::{MAX_TYPE_PARAMETERS, TypeRef, TypeSet};

/// The number after `rules`, with which a rule file starts.
pub const FORMAT_VERSION: u32 = 1;

/// Bytes in one rule file.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// Rules in one file.
pub const MAX_RULES: usize = 1000;

/// The operations whose result may differ from the exact one.
const WRAPPING: [Op; 5] = [Op::Add, Op::Sub, Op::Mul, Op::Shl, Op::Cast];

impl Rule {
    /// The rules of a file, each checked at all of its types. Whether they are true is for the prover to say.
    pub fn parse_all(text: &str) -> Result<Vec<Rule>> {
        let rules = parse_unchecked(text)?;
        rules.iter().try_for_each(Rule::check_types)?;
        Ok(rules)
    }
}

pub fn parse_unchecked(text: &str) -> Result<Vec<Rule>> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Error::new(format!("this rule file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let tokens = &mut Tokens::new(text);
    tokens.expect("rules").map_err(|error| error.with_help(format!("a rule file starts `rules {FORMAT_VERSION}`")))?;
    let version = tokens.take();
    if version.text.parse() != Ok(FORMAT_VERSION) {
        return Err(version.unexpected(&format!("the format's version, {FORMAT_VERSION}")));
    }
    let (mut rules, mut names) = (Vec::new(), FxHashSet::default());
    while !tokens.next.text.is_empty() {
        tokens.expect("rule")?;
        let name = tokens.take();
        if !is_name(name.text) {
            return Err(name.unexpected("the rule's name"));
        } else if !names.insert(name.text) {
            return Err(
                Error::new(format!("there is already a rule called `{}` in this file", name.text)).at(name.span)
            );
        } else if rules.len() == MAX_RULES {
            return Err(Error::new(format!("a file may hold at most {MAX_RULES} rules")).at(name.span));
        }
        rules.push(Parser::new(tokens, name).rule()?);
    }
    Ok(rules)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.len() <= 100 && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Left,
    Right,
    Guard,
}

struct Parser<'p, 't> {
    tokens: &'p mut Tokens<'t>,
    rule: Rule,
}

impl<'p, 't> Parser<'p, 't> {
    fn new(tokens: &'p mut Tokens<'t>, name: Token) -> Self {
        let (parameters, variables, guards) = Default::default();
        let terms = Vec::with_capacity(MAX_TERMS / 4);
        let rule = Rule { name: name.text.into(), span: name.span, parameters, variables, terms, right: 0, guards };
        Parser { tokens, rule }
    }

    fn rule(mut self) -> Result<Rule> {
        self.tokens.expect("for").map_err(|error| error.with_help("the types come next, as in `for T in int`"))?;
        let mut declared = vec![self.parameter()?];
        while self.tokens.eat(",") {
            declared.push(self.parameter()?);
        }
        self.term(Part::Left)?;
        self.settle(0, TypeRef::Parameter(0));
        for (position, parameter) in self.rule.parameters.iter_mut().enumerate() {
            let unused = || Error::new(format!("nothing on the left side has type `{}`", parameter.name));
            let first = self.rule.terms.iter().position(|term| term.ty == TypeRef::Parameter(position));
            parameter.first = first.ok_or_else(|| unused().at(declared[position]))?;
        }
        self.tokens.expect("=>")?;
        self.rule.right = self.term(Part::Right)?;
        self.settle(self.rule.right, self.rule.terms[0].ty);
        let guarded = self.tokens.eat("if");
        while guarded && (self.rule.guards.is_empty() || self.tokens.next.text == "(") {
            let guard = self.term(Part::Guard)?;
            self.rule.guards.push(guard);
        }
        Ok(self.rule)
    }

    fn parameter(&mut self) -> Result<Span> {
        let name = self.tokens.take();
        let is_new = self.rule.parameters.iter().all(|other| other.name != name.text);
        if !(is_name(name.text) && name.text.starts_with(char::is_uppercase) && is_new) {
            return Err(name.unexpected("a new type parameter that starts with a capital, as in `T in int`"));
        } else if self.rule.parameters.len() == MAX_TYPE_PARAMETERS {
            return Err(Error::new(format!("a rule has at most {MAX_TYPE_PARAMETERS} type parameters")).at(name.span));
        }
        self.tokens.expect("in")?;
        let mut types = TypeSet::default();
        while types == TypeSet::default() || !matches!(self.tokens.next.text, "," | "(") {
            let word = self.tokens.take();
            let wanted = if types == TypeSet::default() { "a type" } else { "a type, or the `(` of the left side" };
            let unknown = || word.unexpected(wanted).suggesting(word.text, TypeSet::names());
            types = types.union(TypeSet::named(word.text).ok_or_else(unknown)?);
        }
        self.rule.parameters.push(Parameter { name: name.text.into(), types, first: 0 });
        Ok(name.span)
    }

    fn term(&mut self, part: Part) -> Result<TermId> {
        let (id, opening) = (self.rule.terms.len(), self.tokens.next.span);
        if id == MAX_TERMS {
            return Err(Error::new(format!("a rule has at most {MAX_TERMS} terms")).at(opening));
        }
        let is_list = self.tokens.eat("(");
        let mut head = self.tokens.take();
        let mut written = None;
        if let Some((text, ty)) = head.text.split_once(':') {
            (head.text, written) = (text, Some(self.type_named(Token { text: ty, ..head })?));
        }
        let ty = written.unwrap_or(TypeRef::Open);
        self.rule.terms.push(Term { form: Form::Variable(0), ty, span: head.span, is_constant: true });
        let (form, ty) = match head.text {
            "never_wraps" if is_list => self.never_wraps(head, part)?,
            _ if is_list => self.operation(head, part, written)?,
            name if name.starts_with(['?', '#']) => self.variable(head, part, written)?,
            "true" | "false" => (Form::Number(Number::Int((head.text == "true").into())), TypeRef::Fixed(Scalar::Bool)),
            _ => (Form::Number(self.number(head)?), ty),
        };
        if written.is_some_and(|written| written != ty) {
            return Err(Error::new(format!("`{}` already has another type", head.text)).at(head.span));
        }
        let is_constant = !head.text.starts_with('?') && self.rule.terms[id..].iter().all(|inner| inner.is_constant);
        if is_list && is_constant && part == Part::Left {
            let error = Error::new("an operation on constants never matches, because it has been folded");
            return Err(error.with_help("match a `#` variable, and compare it in a guard").at(head.span));
        }
        self.rule.terms[id] = Term { form, ty, span: head.span, is_constant };
        Ok(id)
    }

    fn never_wraps(&mut self, head: Token, part: Part) -> Result<(Form, TypeRef)> {
        if part != Part::Guard {
            return Err(Error::new("`never_wraps` belongs in a guard").at(head.span));
        }
        let inner = self.term(part)?;
        if !self.rule.terms[inner].op().is_some_and(|op| WRAPPING.contains(&op)) {
            let error = Error::new("`never_wraps` takes an `add`, `sub`, `mul`, `shl` or `cast`");
            return Err(error.at(self.rule.terms[inner].span));
        }
        self.tokens.expect(")")?;
        Ok((Form::NeverWraps(inner), TypeRef::Fixed(Scalar::Bool)))
    }

    fn operation(&mut self, head: Token, part: Part, written: Option<TypeRef>) -> Result<(Form, TypeRef)> {
        let names = Op::ALL.iter().map(|op| op.name()).chain(["never_wraps"]);
        let unknown = || head.unexpected("an operation on scalars").suggesting(head.text, names);
        let op = Op::named(head.text).filter(|op| op.is_lanewise()).ok_or_else(unknown)?;
        if op.needs_type() && written.is_none() {
            return Err(Error::new(format!("`{op}` needs its result type, as in `{op}:u32`")).at(head.span));
        }
        let mut operands = SmallVec::<[TermId; 3]>::new();
        while operands.is_empty() || !self.tokens.eat(")") {
            if op.arity() == Some(operands.len()) {
                return Err(self.tokens.next.unexpected(&format!("the `)` that closes `{op}`")));
            }
            operands.push(self.term(part)?);
        }
        if let Some(arity) = op.arity().filter(|&arity| arity != operands.len()) {
            return Err(Error::new(format!("`{op}` takes {arity} operands")).at(head.span));
        }
        let peers = &operands[usize::from(op == Op::Select)..];
        let mut types = peers.iter().map(|&peer| self.rule.terms[peer].ty);
        let unless_converting = written.filter(|_| !op.needs_type() && !op.is_comparison());
        let shared = types.find(|&ty| ty != TypeRef::Open).or(unless_converting).unwrap_or(TypeRef::Open);
        peers.iter().for_each(|&peer| self.settle(peer, shared));
        let ty = written.unwrap_or(if op.is_comparison() { TypeRef::Fixed(Scalar::Bool) } else { shared });
        Ok((Form::Op(op, operands), ty))
    }

    /// Gives a type to a term of bare numbers.
    fn settle(&mut self, term: TermId, ty: TypeRef) {
        if self.rule.terms[term].ty == TypeRef::Open {
            self.rule.terms[term].ty = ty;
            self.rule.terms[term].operands().to_vec().into_iter().for_each(|operand| self.settle(operand, ty));
        }
    }

    fn variable(&mut self, name: Token, part: Part, written: Option<TypeRef>) -> Result<(Form, TypeRef)> {
        let Rule { variables, terms, .. } = &mut self.rule;
        if let Some(position) = variables.iter().position(|variable| variable.name == name.text) {
            return Ok((Form::Variable(position), terms[variables[position].first].ty));
        } else if !is_name(&name.text[1..]) {
            return Err(name.unexpected("a variable, such as `?x` or `#c`"));
        } else if part != Part::Left {
            let error = Error::new(format!("`{}` is not on the left side", name.text)).at(name.span);
            return Err(error.suggesting(name.text, variables.iter().map(Variable::name)));
        }
        variables.push(Variable { name: name.text.into(), first: terms.len() - 1 });
        Ok((Form::Variable(variables.len() - 1), written.unwrap_or(TypeRef::Parameter(0))))
    }

    fn number(&self, word: Token) -> Result<Number> {
        let (sign, digits) = word.text.strip_prefix('-').map_or((1, word.text), |digits| (-1, digits));
        let whole = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
        let of = |text| self.type_named(Token { text, ..word });
        match (whole, word.text.split_once('.')) {
            (Ok(size), _) => Ok(Number::Int(sign * i128::from(size))),
            (_, Some((ty, "bits"))) => of(ty).map(Number::Bits),
            (_, Some((ty, "lowest"))) => of(ty).map(Number::Lowest),
            (_, Some((ty, "highest"))) => of(ty).map(Number::Highest),
            _ => match word.text.parse::<f64>() {
                Ok(number) if number.is_finite() && digits.contains(['.', 'e']) => Ok(Number::Float(number)),
                _ => Err(word.unexpected("a term").with_help(
                    "a term is `(op ...)`, a variable `?x`, a constant variable `#c`, a number below 2^64, or `T.bits`",
                )),
            },
        }
    }

    fn type_named(&self, name: Token) -> Result<TypeRef> {
        let parameter = self.rule.parameters.iter().position(|parameter| parameter.name == name.text);
        let found = parameter.map(TypeRef::Parameter).or_else(|| name.text.parse().ok().map(TypeRef::Fixed));
        let unknown = || format!("`{}` is not a scalar type or one of this rule's type parameters", name.text);
        found.ok_or_else(|| Error::new(unknown()).at(name.span))
    }
}
