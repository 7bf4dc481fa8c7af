//! A rule that testing has not refuted, and its proof.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};
use sylvite_ir::{Result, Scalar};
use sylvite_passes::Costs;
use sylvite_passes::rules::{FORMAT_VERSION, Rule};

use super::harvest::Site;
use super::term::Term;
use super::{guards, search};
use crate::tools::fuzz::Dice;
use crate::tools::prove::{Solver, Verdict, obligations};

const PARAMETERS: [&str; 3] = ["T", "U", "V"];
/// A rule is widened to more types only while it has no more cases than this to prove.
const MAX_INSTANCES: usize = 16;

pub struct Candidate {
    left: Term,
    right: Term,
    guards: Vec<Term>,
    /// The types of the site, each of which becomes a parameter.
    types: Vec<Scalar>,
}

impl Candidate {
    /// Rules that would rewrite a site, the best and most general first.
    pub fn for_site(site: &Site, costs: &Costs, seed: u64) -> Vec<Candidate> {
        // Each site has dice of its own, so neither the order of the work nor the number of cores changes the result.
        let dice = Dice::new(&[], FxBuildHasher.hash_one((seed, site.key())));
        let mut types: Vec<Scalar> = Vec::new();
        for part in site.pattern.parts().into_iter().rev().filter(|part| part.ty() != Scalar::Bool) {
            types.extend((!types.contains(&part.ty())).then_some(part.ty()));
        }
        types.extend(types.is_empty().then_some(Scalar::Bool));
        if types.len() > PARAMETERS.len() {
            return Vec::new();
        }
        let mut candidates = Vec::new();
        let rights = search::cheaper_equals(site, costs, &dice);
        for frees_constants in [true, false] {
            for right in &rights {
                let Some(guards) = guards::infer(site, right, frees_constants, &dice) else { continue };
                candidates.push(Candidate {
                    left: site.pattern.clone(),
                    right: right.clone(),
                    guards,
                    types: types.clone(),
                });
            }
        }
        candidates
    }

    /// The rule at the site's own types, unless it is too long for the language.
    pub fn as_found(&self) -> Option<Rule> {
        self.rule(&self.own_types())
    }

    /// The rule at its own types and at each other integer type where it is proved too, or `None` if it is not at those.
    pub fn prove(&self, solver: &mut Solver, should_stop: &mut dyn FnMut() -> bool) -> Result<Option<Rule>> {
        let mut proved_cases = FxHashSet::default();
        let mut proved_at = |types: &[Vec<Scalar>]| -> Result<Option<Rule>> {
            let Some(rule) = self.rule(types).filter(|rule| rule.instances().count() <= MAX_INSTANCES) else {
                return Ok(None);
            };
            for obligation in obligations::rules::of(&rule) {
                if !proved_cases.contains(&obligation.case) && obligation.check(solver)? < Verdict::Enumerated {
                    return Ok(None);
                }
                proved_cases.insert(obligation.case);
            }
            Ok(Some(rule))
        };
        let mut types = self.own_types();
        let Some(mut rule) = proved_at(&types)? else { return Ok(None) };
        use Scalar::*;
        for other in [I32, U32, I16, U16, I8, U8, I64, U64] {
            for parameter in (0..types.len()).filter(|&parameter| self.types[parameter].is_int()) {
                if types[parameter].contains(&other) || should_stop() {
                    continue;
                }
                types[parameter].push(other);
                match proved_at(&types)? {
                    Some(wider) => rule = wider,
                    None => _ = types[parameter].pop(),
                }
            }
        }
        Ok(Some(rule))
    }

    fn own_types(&self) -> Vec<Vec<Scalar>> {
        self.types.iter().map(|&ty| vec![ty]).collect()
    }

    /// With each parameter ranging over its list of types.
    fn rule(&self, types: &[Vec<Scalar>]) -> Option<Rule> {
        let type_name =
            |ty: Scalar| self.types.iter().position(|&own| own == ty).map_or(ty.name(), |at| PARAMETERS[at]);
        let mut body = format!("{} => {}", self.left.text(&type_name), self.right.text(&type_name));
        for (position, guard) in self.guards.iter().enumerate() {
            body += &format!("{} {}", if position == 0 { " if" } else { "" }, guard.text(&type_name));
        }
        let declare = |(name, types): (&&str, &Vec<Scalar>)| {
            format!("{name} in {}", types.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(" "))
        };
        let parameters: Vec<String> = PARAMETERS.iter().zip(types).map(declare).collect();
        let text = format!("rules {FORMAT_VERSION} rule {} for {} {body}", self.name(&body), parameters.join(", "));
        Rule::parse_all(&text).ok()?.pop()
    }

    /// The operations of the left side, and a hash that keeps the rules of different runs apart.
    fn name(&self, body: &str) -> String {
        let mut name = String::new();
        for part in self.left.parts() {
            if let Term::Op(op, ..) = part {
                name += &format!("{op}-");
            }
        }
        format!("{name}{:06x}", FxBuildHasher.hash_one((body, &self.types)) & 0xff_ffff)
    }
}
