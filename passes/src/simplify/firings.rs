//! Remarks on the values that the rules matched.

use egg::{Id, Language};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sylvite_ir::{Kernel, Span, Value};

use super::explain::{applied, label};
use super::graph::{ENode, Graph};
use super::matcher::Match;
use super::saturate::Saturated;
use crate::rules::RuleSet;
use crate::{RemarkKind, Remarks};

/// How many firings of each rule are kept.
pub const FIRINGS_KEPT: u64 = 3;

/// How many levels of a matched expression are written out.
const MAX_DEPTH: u32 = 3;

/// One use of a rule.
pub struct Firing {
    /// The rule's position in its set.
    position: usize,
    root: Id,
    variables: SmallVec<[Id; 4]>,
}

impl Firing {
    pub fn of(root: Id, found: &Match) -> Firing {
        let variables = (0..found.instance.rule.variables.len()).map(|variable| found.class_of(variable)).collect();
        Firing { position: found.position, root, variables }
    }
}

pub fn remark_on_firings(kernel: &Kernel, saturated: &Saturated, rules: &RuleSet, remarks: &Remarks) {
    let graph = &saturated.graph;
    let mut spans: FxHashMap<Id, Span> = FxHashMap::default();
    let mut names: FxHashMap<Id, &str> = FxHashMap::default();
    let is_operation = |value: &Value| kernel.op(*value).is_some();
    for value in kernel.values().filter(is_operation) {
        let Some(node) = saturated.nodes[value] else { continue };
        spans.entry(node).or_insert(kernel.span_of(value));
        if let Some(name) = kernel.name_of(value) {
            names.entry(node).or_insert(name);
        }
    }
    let writer = Writer { kernel, graph, names };
    let rules: Vec<_> = rules.iter().collect();
    for firing in &saturated.firings {
        let rule = rules[firing.position];
        let mut bindings = Vec::new();
        for (variable, &node) in rule.variables.iter().zip(&firing.variables) {
            bindings.push(format!("{} = {}", variable.name(), writer.text_of(node, 0)));
        }
        // A node that another rule has made is at no place of the input.
        let span = spans.get(&firing.root).copied().unwrap_or_default();
        remarks.add(RemarkKind::Matched(rule.name().into()), span, &bindings.join(", "));
    }
}

struct Writer<'w> {
    kernel: &'w Kernel,
    graph: &'w Graph,
    names: FxHashMap<Id, &'w str>,
}

impl Writer<'_> {
    fn text_of(&self, id: Id, depth: u32) -> String {
        if let Some(constant) = self.graph[id].data.facts.constant() {
            return label(self.kernel, &ENode::Const(constant));
        }
        let node = self.graph.id_to_node(id);
        match self.names.get(&id) {
            Some(&name) => name.into(),
            None if depth == MAX_DEPTH && !node.is_leaf() => "…".into(),
            None => {
                let operands: Vec<String> = node.children().iter().map(|&each| self.text_of(each, depth + 1)).collect();
                applied(label(self.kernel, node), &operands)
            }
        }
    }
}
