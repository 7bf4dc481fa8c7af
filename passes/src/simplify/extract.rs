//! Choosing one node of each class, so that the whole DAG is cheap.
//!
//! This is the method of technology mapping. A first guess shares the cost of a class among its users in the input.
//! Then each choice is revised by what it really adds to the DAG, given all the others.

use sylvite_ir::Kernel;

use super::candidates::{Candidate, Candidates, Choices};
use super::saturate::Saturated;

/// Classes that one revision may bring into or out of use. Without it, a long chain would take quadratic time.
const MAX_DISTURBANCE: usize = 64;

pub struct Extraction<'g> {
    pub all: Candidates<'g>,
    chosen: Vec<usize>,
    /// How many statements, operations outside the graph and chosen nodes in use have each class as an operand.
    pub uses: Vec<u32>,
    /// The classes that are used outside the graph, in program order.
    pub roots: Vec<usize>,
}

impl<'g> Extraction<'g> {
    /// The choice for the classes that `kernel` uses outside the graph.
    pub fn of(all: Candidates<'g>, kernel: &Kernel, saturated: &Saturated) -> Extraction<'g> {
        let (mut expected, mut uses) = (vec![0; all.classes.len()], vec![0; all.classes.len()]);
        let mut from_outside = kernel.use_counts();
        let mut roots = Vec::new();
        let position = |value| all.position(saturated.nodes[value]?);
        for value in kernel.values().rev() {
            let Some(class) = position(value) else { continue };
            roots.extend((from_outside[value] > 0).then_some(class));
            // Its users among the values are later, and have been taken off already.
            uses[class] += from_outside[value];
            expected[class] += from_outside[value];
            for &operand in kernel[value].operands().iter().filter(|_| saturated.is_member[value]) {
                from_outside[operand] -= 1;
                if let Some(used) = position(operand).filter(|&used| used != class) {
                    expected[used] += 1;
                }
            }
        }
        roots.reverse();
        let mut extraction = Extraction { chosen: first_guess(&all, &expected), all, uses, roots };
        for class in (0..extraction.chosen.len()).rev() {
            if extraction.uses[class] > 0 {
                let operands = &extraction.all.classes[class].candidates[extraction.chosen[class]].operands;
                operands.iter().for_each(|&operand| extraction.uses[operand] += 1);
            }
        }
        (0..extraction.chosen.len()).for_each(|class| extraction.revise(class));
        extraction
    }

    pub fn choice(&self, class: usize) -> &Candidate<'g> {
        &self.all.classes[class].candidates[self.chosen[class]]
    }

    fn revise(&mut self, class: usize) {
        for other in 0..self.all.classes[class].candidates.len() {
            let current = self.chosen[class];
            if self.uses[class] == 0 || other == current {
                continue;
            }
            // Adding first keeps what the two share in use, so the work stays local.
            let mut log = Vec::new();
            let added = self.adjust(class, other, 1, &mut log);
            let saved = added.and_then(|_| self.adjust(class, current, -1, &mut log));
            if saved > added {
                self.chosen[class] = other;
            } else {
                log.into_iter().rev().for_each(|(class, uses)| self.uses[class] = uses);
            }
        }
    }

    /// Starts or stops using a candidate, and returns the cost of all that comes into or goes out of use.
    fn adjust(&mut self, class: usize, candidate: usize, change: i32, log: &mut Vec<(usize, u32)>) -> Option<f64> {
        let (mut cost, mut pending) = (0.0, vec![&self.all.classes[class].candidates[candidate]]);
        for _ in 0..MAX_DISTURBANCE {
            let Some(candidate) = pending.pop() else { return Some(cost) };
            cost += candidate.cost;
            for &operand in &candidate.operands {
                let before = self.uses[operand];
                log.push((operand, before));
                self.uses[operand] = before.saturating_add_signed(change);
                if before == 0 || self.uses[operand] == 0 {
                    pending.push(&self.all.classes[operand].candidates[self.chosen[operand]]);
                }
            }
        }
        None
    }
}

fn first_guess(all: &Candidates, expected_uses: &[u32]) -> Vec<usize> {
    let mut shares: Vec<f64> = Vec::with_capacity(all.classes.len());
    let choose = |(choices, &uses): (&Choices, &u32)| {
        let total = |each: &Candidate| each.cost + each.operands.iter().map(|&operand| shares[operand]).sum::<f64>();
        let totals = choices.candidates.iter().map(total).enumerate();
        let (best, cost) = totals.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        shares.push(cost / f64::from(uses.max(1)));
        best
    };
    all.classes.iter().zip(expected_uses).map(choose).collect()
}
