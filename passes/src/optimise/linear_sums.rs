use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Expr, Kernel, Result, Rewriter, Scalar, Scope, ValueMap};

use crate::analysis::cost;
use crate::analysis::sums::{Sums, Term, Terms};
use crate::{Context, pass};

pass! {
    /// Rewrites `i32` sums so that they share their bases.
    ///
    /// Like terms are collected. Those that change least often come first, so that they leave loops; then those that most
    /// sums have, so that the sums start alike; and the constant comes last. The kernel is kept as it was unless this
    /// makes it cheaper.
    ///
    /// ```text
    /// out[(y + 1) * stride + x] = src[x + 1 + y * stride]
    /// ```
    /// becomes
    /// ```text
    /// let base = x + y * stride
    /// out[base + stride] = src[base + 1]
    /// ```
    pub struct LinearSums = "linear-sums", run
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Option<Kernel>> {
    let sums = Sums::of(kernel);
    // A sum is written out only if something other than a larger sum uses it.
    let mut outside_uses = kernel.use_counts();
    for value in kernel.values().filter(|&value| sums.is_expanded(kernel, value)) {
        kernel[value].operands().iter().for_each(|&operand| outside_uses[operand] -= 1);
    }
    let is_root = |value| outside_uses[value] > 0 && sums.is_expanded(kernel, value);

    let mut order = Order { sums: &sums, scopes: kernel.scopes(), frequency: FxHashMap::default() };
    let mut seen = FxHashSet::default();
    kernel.values().filter(|&value| is_root(value)).for_each(|root| order.count(&sums.get(root).terms, &mut seen));
    if seen.is_empty() {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| {
        let sum = is_root(site.old).then(|| sums.get(site.old))?;
        Some(add_scaled(order.write(site.rewriter, &sum.terms), site.rewriter.new.int(Scalar::I32, 1), sum.offset))
    })?;
    Ok((cost(&rewritten) < cost(kernel)).then_some(rewritten))
}

struct Order<'s> {
    sums: &'s Sums,
    scopes: ValueMap<Scope>,
    /// How many distinct sums have each term.
    frequency: FxHashMap<(Term, i32), u32>,
}

impl<'s> Order<'s> {
    fn count(&mut self, terms: &'s Terms, seen: &mut FxHashSet<&'s Terms>) {
        if !seen.insert(terms) {
            return;
        }
        for &entry in terms {
            *self.frequency.entry(entry).or_default() += 1;
            if let (Term::Product(left, right), _) = entry {
                [left, right].into_iter().for_each(|id| self.count(self.sums.factor(id), seen));
            }
        }
    }

    fn loop_depth(&self, term: Term) -> u32 {
        match term {
            Term::Opaque(value) => self.scopes[value].loop_depth(),
            Term::Product(left, right) => {
                let terms = self.sums.factor(left).iter().chain(self.sums.factor(right));
                terms.map(|&(term, _)| self.loop_depth(term)).max().unwrap_or(0)
            }
        }
    }

    fn write<'b>(&self, rewriter: &Rewriter<'b>, terms: &Terms) -> Expr<'b> {
        let rank = |&(term, times): &(Term, i32)| {
            (self.loop_depth(term), Reverse(self.frequency[&(term, times)]), times < 0, Reverse(times.unsigned_abs()))
        };
        let mut ranked: Vec<_> = terms.iter().map(|entry| (rank(entry), *entry)).collect();
        ranked.sort();
        let write_term = |term| match term {
            Term::Opaque(value) => rewriter.value(value),
            Term::Product(left, right) => {
                self.write(rewriter, self.sums.factor(left)) * self.write(rewriter, self.sums.factor(right))
            }
        };
        let zero = rewriter.new.int(Scalar::I32, 0);
        // Neighbours of one rank have one coefficient, and need only one multiplication.
        ranked.chunk_by(|a, b| a.0 == b.0 && a.1.1.unsigned_abs() != 1).fold(zero, |total, group| {
            let together = group.iter().fold(zero, |together, &(_, (term, _))| together + write_term(term));
            add_scaled(total, together, group[0].1.1)
        })
    }
}

fn add_scaled<'b>(total: Expr<'b>, term: Expr<'b>, times: i32) -> Expr<'b> {
    if times < 0 && term.constant().is_none() { total - term * times.wrapping_neg() } else { total + term * times }
}
