//! A pass keeps the meaning of a kernel of one operation, for each operation and type that it changes.

use rayon::prelude::*;
use sylvite_ir::Scalar::{Bool, F64, I32, U32, U64};
use sylvite_ir::{Builder, Expr, Kernel, Memory, Op, Place, Scalar, Size, Space, Uniform};
use sylvite_passes::{Context, Feature, Features, Options, Pass};

use super::signatures::{Signature, operand_name};
use crate::tools::prove::decide::Verdict;
use crate::tools::prove::formula::Claim;
use crate::tools::prove::kernels::Comparison;
use crate::tools::prove::obligation::Obligation;
use crate::tools::prove::testing::Cover;
use crate::tools::validate::{Formula, Validator};

/// The first of each set of shader models that have the same types. One counts if it has more of a kernel's.
const SHADER_MODELS: [u8; 3] = [51, 60, 62];

/// How many arguments the formula for a library function is tried on.
const FORMULA_SAMPLES: usize = 50_000;

pub fn of(passes: &[&'static dyn Pass]) -> Vec<Obligation> {
    let probes: Vec<Probe> = Signature::all().into_iter().flat_map(Probe::variants).collect();
    let mut all: Vec<Obligation> = probes.par_iter().flat_map_iter(|probe| probe.obligations_of_all(passes)).collect();
    all.sort_by_cached_key(|obligation| passes.iter().position(|pass| pass.name() == obligation.subject));
    all
}

/// What is special about the operands. Passes take short cuts for constants and for known ranges.
#[derive(Clone, Copy, PartialEq)]
enum Operands {
    Any,
    LastIs(i128),
    /// Each fits in the lower half of its type.
    Short,
}

/// A kernel of one operation, which shows what a pass makes of that operation.
#[derive(Clone, Copy)]
struct Probe {
    signature: Signature,
    operands: Operands,
}

impl Probe {
    fn variants(signature: Signature) -> Vec<Probe> {
        use Op::*;
        let ty = signature.result;
        let width = i128::from(ty.bits());
        let mut variants = vec![Operands::Any];
        if ty.is_int() && signature.operands.iter().all(|&operand| operand == ty) {
            match signature.op {
                Mul | Div | Mod | Quot | Rem => {
                    variants.extend([0, 8, 7, -1, -8, 1 << (width - 1)].map(Operands::LastIs));
                    variants.push(Operands::Short);
                }
                Shl | Shr | RoundingShiftRight => {
                    variants.extend([1, width / 2, width - 1].map(Operands::LastIs));
                    variants.push(Operands::Short);
                }
                Add | Sub => variants.push(Operands::Short),
                _ => {}
            }
        }
        variants.into_iter().map(|operands| Probe { signature, operands }).collect()
    }

    fn obligations_of_all(&self, passes: &[&'static dyn Pass]) -> Vec<Obligation> {
        let with_features = |kernel: Kernel| (Features::of(&kernel), kernel);
        let kernel_in_own_types = self.kernel(false).map(with_features);
        let kernel_in_words = self.kernel(true).map(with_features);
        let mut obligations = Vec::new();
        for &pass in passes {
            let contract = pass.contract();
            let in_words = (contract.after | contract.removes).contains(Feature::HostTypes);
            if let Some((features, kernel)) = if in_words { &kernel_in_words } else { &kernel_in_own_types } {
                obligations.extend(self.obligations(pass, kernel, *features, in_words));
            }
        }
        obligations
    }

    /// One obligation for each distinct kernel that a pass makes of this one, at any shader model.
    fn obligations(&self, pass: &dyn Pass, before: &Kernel, features: Features, in_words: bool) -> Vec<Obligation> {
        let contract = pass.contract();
        let mut obligations = Vec::new();
        let mut seen = Vec::new();
        let mut previous = None;
        for shader_model in SHADER_MODELS {
            let mut options = Options::default();
            options.shader_model = shader_model;
            let present = features - options.native();
            let has_work = contract.only_for.is_empty() || !(contract.only_for & present).is_empty();
            let is_legal = (contract.after & present).is_empty();
            let is_as_before = previous.replace(present) == Some(present);
            if is_as_before || !has_work || !is_legal {
                continue;
            }
            // A pass may refuse what the target cannot do.
            let Ok(Some(after)) = pass.run(before, &mut Context::new(&options)) else { continue };
            if after != *before && !seen.contains(&after) {
                obligations.push(self.obligation(pass, shader_model, [before, &after], in_words));
                seen.push(after);
            }
        }
        obligations
    }

    fn obligation(
        &self,
        pass: &dyn Pass,
        shader_model: u8,
        [before, after]: [&Kernel; 2],
        in_words: bool,
    ) -> Obligation {
        let mut case = self.signature.to_string();
        match self.operands {
            Operands::Any => {}
            Operands::LastIs(number) => case += &format!(" by {number}"),
            Operands::Short => case += " on short operands",
        }
        if shader_model != SHADER_MODELS[0] {
            case += &format!(" at Shader Model {}.{}", shader_model / 10, shader_model % 10);
        }
        let (formula, pass) = (Formula::of(pass, self.signature.op, self.signature.result), pass.name());
        if let Some(formula) = formula {
            // To the solver a library function is any function, so only tests can hold a formula to its error bound.
            return Obligation::new(pass, case, move |_| match formula.check_accuracy(FORMULA_SAMPLES) {
                Ok(points) => Ok(Verdict::Unproved(Cover::Sampled(points))),
                Err(error) => Ok(Verdict::False(error.to_string())),
            });
        }
        if after.verify().is_ok()
            && let Ok(claim) = self.comparison(in_words).of([before, after], ["before", "after"])
        {
            return Obligation::to_decide(pass, case, claim);
        }
        let validator = Validator::new(before);
        let verdict = match validator.compare(after, "it") {
            Ok(()) => Verdict::Unproved(Cover::Sampled(validator.input_sets())),
            Err(error) => Verdict::False(error.to_string()),
        };
        Obligation::new(pass, case, move |_| Ok(verdict.clone()))
    }

    /// The operands that are arguments, each with its name.
    fn arguments(&self) -> impl Iterator<Item = (String, Scalar)> {
        let count = self.signature.operands.len() - usize::from(matches!(self.operands, Operands::LastIs(_)));
        self.signature.operands[..count].iter().enumerate().map(|(position, &ty)| (operand_name(position), ty))
    }

    /// `out[0] = op(a, b, ...)`. With `in_words`, everything comes and goes as `u32`s, as the later passes require.
    fn kernel(&self, in_words: bool) -> Option<Kernel> {
        let Signature { op, result, .. } = self.signature;
        let builder = Builder::new("probe");
        let argument = |name: String, ty| builder.uniform(builder.add_uniform(Uniform::new(name, ty)));
        let mut operands: Vec<Expr> = Vec::new();
        for (name, ty) in self.arguments() {
            let word = |position| argument(format!("{name}{position}"), U32);
            operands.push(if in_words { from_words(word, ty) } else { argument(name, ty) });
        }
        match self.operands {
            Operands::Any => {}
            Operands::LastIs(number) => operands.push(builder.int(result, number)),
            Operands::Short => {
                let lower_half = result.mask() >> (result.bits() / 2);
                for operand in &mut operands {
                    *operand = *operand & lower_half;
                }
            }
        }
        let value = builder.typed_op(op, result, &operands);
        let stored = if in_words { to_words(value) } else { vec![value] };
        let out = builder.add_memory(Memory::new("out", Space::Buffer, stored[0].scalar(), Size::Unknown));
        for (index, value) in (0..).zip(stored) {
            builder.store(Place::new(out, builder.int(I32, index)), value);
        }
        builder.finish().ok()
    }

    /// Words are cut from variables of the operands' own types, so that tests and counterexamples are in those.
    fn comparison(&self, in_words: bool) -> Comparison {
        let mut comparison = Comparison::default();
        for (name, ty) in self.arguments().filter(|_| in_words) {
            let claim: &mut Claim = &mut comparison.claim;
            let mut bits = claim.variable(name.as_str(), ty);
            if ty.is_float() {
                bits = claim.op(Op::Reinterpret, ty.unsigned(), &[bits]);
            }
            for position in 0..ty.bits().div_ceil(32) {
                let shifted = if position == 0 { bits } else { claim.with_number(Op::Shr, bits, 32) };
                comparison.inputs.insert(format!("{name}{position}"), claim.cast(shifted, U32));
            }
        }
        comparison
    }
}

fn from_words<'b>(word: impl Fn(u32) -> Expr<'b>, ty: Scalar) -> Expr<'b> {
    if ty == F64 {
        return word(0).binary(Op::DoubleFromWords, word(1));
    }
    let bits = if ty.bits() == 64 { word(0).cast(U64) + (word(1).cast(U64) << 32) } else { word(0) };
    match ty {
        Bool => bits.ne(0),
        _ if ty.is_float() => bits.cast(ty.unsigned()).reinterpret(ty),
        _ => bits.cast(ty),
    }
}

/// A narrow integer is extended, which shows up a register that holds more than its number.
fn to_words(value: Expr) -> Vec<Expr> {
    let ty = value.scalar();
    let bits = if ty.is_float() { value.reinterpret(ty.unsigned()) } else { value };
    match ty.bits() {
        1 => vec![value.select(value.builder().int(U32, 1), 0)],
        64 if ty == F64 => vec![value.unary(Op::LowWord), value.unary(Op::HighWord)],
        64 => vec![bits.cast(U32), (bits >> 32).cast(U32)],
        _ => vec![bits.cast(U32)],
    }
}
