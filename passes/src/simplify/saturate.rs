//! Growing the e-graph of a kernel, within counted budgets.
//!
//! Each node is rewritten as it is added, operands first, so one round carries a simplification along a chain of any
//! length. Later rounds look again only above classes that changed after they had been used.

use egg::{Id, Language};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Const, Kernel, Op, Scalar, Value, ValueMap, eval};

use super::algebra::Algebra;
use super::firings::{FIRINGS_KEPT, Firing};
use super::graph::{self, ENode, Graph, Knowledge, unite};
use super::matcher::{self, Match};
use super::members::{Extent, members};
use super::scoped::{Known, settled_values};
use crate::analysis::FactsInScope;
use crate::rules::{Domain, Form, RuleSet, TermId};
use crate::{Budget, Features, Options};

/// How far above a changed class the next round looks: as deep as left sides usually are.
const REVISITED_LEVELS: usize = 3;

/// Room for the rules in even the smallest kernel, as a number of values.
const SPARE_VALUES: usize = 8;

/// Rewrites nest on the stack no deeper than this, whatever the budget.
const MAX_DEPTH: u32 = 16;

/// The reason that explanations give for what the algebra finds.
pub const NORMAL_FORM: &str = "normal form";

pub struct Saturated {
    pub graph: Graph,
    /// The node of each of the kernel's values that has entered the graph, as an operation or as a leaf.
    pub nodes: ValueMap<Option<Id>>,
    /// Which entered as operations.
    pub is_member: ValueMap<bool>,
    /// How many times each rule of the set merged two classes.
    pub fired: Vec<u64>,
    /// The first few of those times for each rule.
    pub firings: Vec<Firing>,
    /// Whether any two classes were merged, or any value was settled.
    pub learned: bool,
    /// How many values the conditions around them settled.
    pub settled: u64,
    /// What the kernel has. Anything else may have been lowered away already.
    pub allowed: Features,
    /// `saturated`, or the budget that ran out.
    pub stopped: &'static str,
}

/// The e-graph of a scalar kernel. If it is to have everything, it also remembers why its classes were merged.
pub fn saturate(kernel: &Kernel, options: &Options, extent: Extent) -> Saturated {
    let explained = extent == Extent::Everything;
    let facts = FactsInScope::of(kernel);
    let settled = if extent == Extent::Urgent { FxHashMap::default() } else { settled_values(kernel, &facts) };
    let seeds = facts.into_everywhere();
    let mut is_member = members(kernel, &seeds, &options.rules, extent);
    settled.keys().for_each(|&value| is_member[value] = true);
    let graph = Graph::new(Knowledge {
        seeds,
        changed: Vec::new(),
        folded: 0,
        algebra: Algebra::with_capacity(kernel.values().len()),
        by_form: FxHashMap::with_capacity_and_hasher(kernel.values().len(), FxBuildHasher),
    });
    let mut grower = Grower {
        graph: if explained { graph.with_explanations_enabled() } else { graph },
        rules: &options.rules,
        budget: options.budget,
        allowed: Features::of(kernel),
        fired: vec![0; options.rules.iter().len()],
        firings: Vec::new(),
        node_limit: SPARE_VALUES * options.budget.growth as usize,
        depth: 0,
        postponed: Vec::new(),
        exhausted: None,
    };
    let mut nodes = kernel.value_map(None);
    for value in kernel.values() {
        // The limit grows with the input, so that the start of a kernel cannot spend the share of its end.
        grower.node_limit += options.budget.growth as usize;
        nodes[value] = match (settled.get(&value), kernel.op(value)) {
            (Some(&Known::Operand(operand)), _) => Some(grower.operand(kernel, operand, &mut nodes)),
            (Some(&Known::Truth(truth)), _) => Some(grower.insert(ENode::Const(truth.into()))),
            (None, Some((op, operands))) if is_member[value] => {
                let operands = operands.iter().map(|&operand| grower.operand(kernel, operand, &mut nodes)).collect();
                Some(grower.insert(ENode::Op(op, kernel.ty(value).scalar, operands)))
            }
            _ if explained || grower.graph.analysis.seeds[value].constant() != kernel.constant(value) => {
                Some(grower.operand(kernel, value, &mut nodes))
            }
            _ => None,
        };
    }
    let stopped = grower.finish();
    let Grower { graph, fired, firings, allowed, .. } = grower;
    let learned = graph.number_of_classes() < graph.nodes().len() || !settled.is_empty();
    Saturated { graph, nodes, is_member, fired, firings, learned, settled: settled.len() as u64, allowed, stopped }
}

struct Grower<'r> {
    graph: Graph,
    rules: &'r RuleSet,
    budget: Budget,
    /// What the kernel has. Anything else may have been lowered away already.
    allowed: Features,
    fired: Vec<u64>,
    firings: Vec<Firing>,
    node_limit: usize,
    /// How many rewrites are under way, each adding the right side of the one before.
    depth: u32,
    /// Classes that were made too deep to rewrite in this round.
    postponed: Vec<Id>,
    exhausted: Option<&'static str>,
}

impl Grower<'_> {
    /// Runs the later rounds, and says why they stopped.
    fn finish(&mut self) -> &'static str {
        if self.graph.number_of_classes() == self.graph.nodes().len() && self.postponed.is_empty() {
            // Nothing has been merged, so there is nothing to restore or to look at again.
            return self.exhausted.unwrap_or("saturated");
        }
        for round in 1.. {
            graph::rebuild(&mut self.graph);
            let stale = self.stale_classes();
            if stale.is_empty() {
                break;
            } else if round >= self.budget.rounds {
                return self.exhausted.unwrap_or("round limit");
            }
            for class in stale {
                self.graph[class].nodes.clone().iter().for_each(|node| self.rewrite(class, node));
            }
        }
        self.exhausted.unwrap_or("saturated")
    }

    fn stale_classes(&mut self) -> Vec<Id> {
        let mut level = std::mem::take(&mut self.graph.analysis.changed);
        let mut stale = std::mem::take(&mut self.postponed);
        let tidy = |classes: &mut Vec<Id>| {
            classes.iter_mut().for_each(|class| *class = self.graph.find(*class));
            classes.sort_unstable();
            classes.dedup();
        };
        for _ in 0..REVISITED_LEVELS {
            tidy(&mut level);
            level = level.iter().flat_map(|&class| self.graph[class].parents()).collect();
            stale.extend(&level);
        }
        tidy(&mut stale);
        stale
    }

    /// The node of a value. One that has none yet enters as a leaf.
    fn operand(&mut self, kernel: &Kernel, value: Value, nodes: &mut ValueMap<Option<Id>>) -> Id {
        *nodes[value]
            .get_or_insert_with(|| self.insert(kernel.constant(value).map_or(ENode::Leaf(value), ENode::Const)))
    }

    fn insert(&mut self, node: ENode) -> Id {
        let (size, is_leaf) = (self.graph.total_size(), node.is_leaf());
        let id = self.graph.add_uncanonical(node);
        if self.graph.total_size() > size && !is_leaf {
            let node = self.graph[id].nodes[0].clone();
            if !self.join_same_form(id, &node) && !self.join_mirror_image(id, &node) {
                self.rewrite(id, &node);
            }
        }
        id
    }

    /// Makes a new value of the kernel one with the class that has its normal form. Says whether that drops the node.
    fn join_same_form(&mut self, id: Id, node: &ENode) -> bool {
        let class = &self.graph[id].data;
        let (ty, Some(form), None) = (class.facts.ty(), class.form, class.facts.constant()) else { return false };
        let twin = *self.graph.analysis.by_form.entry((ty, form)).or_insert(id);
        // The right side of a rule is about to be merged in that rule's name.
        if twin == id || self.depth > 0 {
            return false;
        }
        let may_use_twin = |&operand: &Id| operand >= twin && self.graph[operand].data.facts.constant().is_none();
        if node.children().iter().any(may_use_twin) {
            return self.replace(id, node, twin, NORMAL_FORM);
        }
        unite(&mut self.graph, id, twin, NORMAL_FORM);
        false
    }

    /// Makes a new `b + a` one with an existing `a + b`, which a rule could do only by doubling the graph.
    fn join_mirror_image(&mut self, id: Id, node: &ENode) -> bool {
        let ENode::Op(op, ty, operands) = self.graph.id_to_node(id) else { return false };
        if !matcher::commutes(&self.graph, *op, operands) {
            return false;
        }
        let mirror = ENode::Op(*op, *ty, smallvec![operands[1], operands[0]]);
        self.graph.lookup(mirror.clone()).is_some() && {
            let mirror = self.graph.add_uncanonical(mirror);
            self.replace(id, node, mirror, "commutativity")
        }
    }

    fn rewrite(&mut self, class: Id, node: &ENode) {
        if node.is_leaf() {
            return;
        } else if self.depth >= self.budget.depth.min(MAX_DEPTH) {
            return self.postponed.push(class);
        }
        let (matches, complete) = matcher::search(&self.graph, self.rules, class, node, self.budget.matches as usize);
        if !complete {
            self.exhausted.get_or_insert("match limit");
        }
        for found in matches {
            if self.graph.total_size() >= self.node_limit {
                self.exhausted = Some("node limit");
            } else if self.is_allowed(&found) {
                self.apply(class, node, &found);
            }
        }
    }

    fn is_allowed(&self, found: &Match) -> bool {
        let (instance, rule) = (found.instance, found.instance.rule);
        let right = rule.right..rule.guards.first().copied().unwrap_or(rule.terms.len());
        right.filter(|&at| !rule.terms[at].is_constant).all(|at| match &rule.terms[at].form {
            Form::Op(op, operands) => {
                let types = operands.iter().map(|&operand| Features::of_type(instance.type_of(operand)));
                let own = Features::of_operation(*op, instance.type_of(at), instance.type_of(operands[0]));
                (types.fold(own, |all, more| all | more) - self.allowed).is_empty()
            }
            _ => true,
        })
    }

    fn apply(&mut self, class: Id, node: &ENode, found: &Match) {
        let rule = found.instance.rule;
        let left = if self.graph.are_explanations_enabled() { self.as_matched(found, 0) } else { class };
        self.depth += 1;
        let right = found.instance.evaluate(rule.right, &mut RightSide { grower: self, found });
        let right = self.place(right);
        self.depth -= 1;
        let merged = match found.collapses {
            true => self.replace(left, node, right, rule.name()),
            false => unite(&mut self.graph, left, right, rule.name()),
        };
        if merged && self.fired[found.position] < FIRINGS_KEPT {
            self.firings.push(Firing::of(class, found));
        }
        self.fired[found.position] += u64::from(merged);
    }

    /// Merges `class` into `better`, and drops `node`, which would only feed the matcher with cycles.
    fn replace(&mut self, class: Id, node: &ENode, better: Id, reason: &str) -> bool {
        let (known, changes) = (self.graph[better].data.facts, self.graph.analysis.changed.len());
        let is_new = self.graph[class].len() == 1 && self.graph[class].parents().len() == 0;
        let merged = unite(&mut self.graph, class, better, reason);
        if merged {
            self.graph[class].nodes.retain(|other| other != node);
        }
        if is_new && self.graph[better].data.facts == known {
            self.graph.analysis.changed.truncate(changes);
        }
        merged
    }

    /// The very term that a part of the left side matched, which an explanation must start from.
    fn as_matched(&mut self, found: &Match, at: TermId) -> Id {
        let node = match (&found.instance.rule.terms[at].form, self.graph[found.classes[at]].data.facts.constant()) {
            (Form::Op(op, terms), _) => {
                let mut operands: SmallVec<_> = terms.iter().map(|&term| self.as_matched(found, term)).collect();
                operands.rotate_left((found.swapped >> at & 1) as usize);
                ENode::Op(*op, found.instance.type_of(at), operands)
            }
            (_, Some(constant)) => ENode::Const(constant),
            (Form::Variable(variable), _) => return found.class_of(*variable),
            _ => return found.classes[at],
        };
        self.graph.add_uncanonical(node)
    }

    fn place(&mut self, part: Part) -> Id {
        match part {
            Part::Const(constant) => self.graph.add_uncanonical(ENode::Const(constant)),
            Part::Class(class) => class,
        }
    }
}

/// A term of a right side. Constants stay out of the graph until they have finished folding.
#[derive(Clone, Copy)]
enum Part {
    Const(Const),
    Class(Id),
}

struct RightSide<'a, 'r> {
    grower: &'a mut Grower<'r>,
    found: &'a Match<'a>,
}

impl Domain for RightSide<'_, '_> {
    type Value = Part;

    fn variable(&mut self, position: usize) -> Part {
        let class = self.found.class_of(position);
        self.grower.graph[class].data.facts.constant().map_or(Part::Class(class), Part::Const)
    }

    fn constant(&mut self, constant: Const) -> Part {
        Part::Const(constant)
    }

    fn operation(&mut self, op: Op, ty: Scalar, operands: &[Part]) -> Part {
        let constant = |part: &Part| if let Part::Const(constant) = *part { Some(constant) } else { None };
        if let Some(constants) = operands.iter().map(constant).collect::<Option<SmallVec<[Const; 3]>>>() {
            return Part::Const(eval::apply(op, ty, &constants));
        }
        let operands = operands.iter().map(|&part| self.grower.place(part)).collect();
        Part::Class(self.grower.insert(ENode::Op(op, ty, operands)))
    }

    fn never_wraps(&mut self, _: Op, _: Scalar, _: &[Part]) -> Part {
        unreachable!("the parser takes `never_wraps` only in guards")
    }
}
