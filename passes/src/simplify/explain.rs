//! Why a value simplifies as it does.

use egg::{FlatTerm, Id, Language};
use smallvec::SmallVec;
use sylvite_ir::{Error, Kernel, Node, Result, Scalar, Value, ValueMap};

use super::Choice;
use super::dag::{Dag, Kind, NodeId};
use super::graph::{ENode, Graph};
use super::members::Extent;
use super::saturate::{NORMAL_FORM, saturate};
use crate::{Feature, Features, Options};

/// Steps are written out as trees, which can be exponentially larger than the graph.
const MAX_TERMS: u64 = 2000;

/// The way from a value to its simplest form, and the e-graph that it was found in.
///
/// ```
/// use sylvite_passes::{Explanation, Options};
///
/// let kernel = sylvite_ir::parse("syl 1 kernel k(out: buffer<i32>, n: i32) { out[0] = (n + 1) + 2 }")?.remove(0);
/// let sum = kernel.values().last().unwrap();
/// let explanation = Explanation::of(&kernel, sum, &Options::default())?;
/// assert_eq!(explanation.start, "(add (add n 1) 2)");
/// assert_eq!((&*explanation.steps[0].reason, &*explanation.steps[0].term), ("add-add", "(add n 3)"));
/// # Ok::<(), sylvite_ir::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The value, written as rules are.
    pub start: String,
    /// The steps, none if it is as simple as the rules can make it.
    pub steps: Vec<Rewriting>,
    /// Every node of the kernel's e-graph, those of a class together.
    pub nodes: Vec<GraphNode>,
    /// The value's class.
    pub root: usize,
}

/// One step of an [`Explanation`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewriting {
    /// A rule's name, `normal form`, `known facts`, `facts in scope` or `commutativity`.
    pub reason: String,
    /// Whether the step goes from the rule's right side to its left.
    pub backward: bool,
    /// The whole value after the step.
    pub term: String,
}

/// A node of the e-graph of an [`Explanation`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GraphNode {
    /// The operation, the number or the name.
    pub label: String,
    /// Its class.
    pub class: usize,
    /// The type of its class.
    pub ty: Scalar,
    /// The classes of its operands.
    pub operands: Vec<usize>,
    /// What it costs outside any loop, without its operands.
    pub cost: f64,
}

impl Explanation {
    /// Simplifies a valid kernel that has no vectors, and follows one of its values.
    pub fn of(kernel: &Kernel, value: Value, options: &Options) -> Result<Explanation> {
        if let Some((_, span)) = Features::new(&[Feature::Vectors]).find_in(kernel) {
            return Err(Error::new("the simplifier does not take vectors").with_help("run `scalarize` first").at(span));
        }
        let mut saturated = saturate(kernel, options, Extent::Everything);
        let start = saturated.nodes[value].expect("every value has entered");
        let sizes = kernel.derive(|value, sizes: &ValueMap<u64>| {
            kernel[value].operands().iter().fold(1, |size: u64, &operand| size.saturating_add(sizes[operand]))
        });
        if sizes[value].max(largest_term(&saturated.graph, start)) > MAX_TERMS {
            let error = Error::new(format!("written out in full, this has more than {MAX_TERMS} terms"));
            return Err(error.with_help("explain one of its operands").at(kernel.span_of(value)));
        }
        let nodes = nodes_of(&saturated.graph, kernel, options);
        let root = saturated.graph.find(start).into();
        let mut explanation = Explanation { start: text_of_value(kernel, value), steps: Vec::new(), nodes, root };

        let mut choice = Choice::extract(kernel, &saturated, options);
        let Some(chosen) = choice.replacements(kernel, &saturated)[value] else { return Ok(explanation) };
        let mut explaining = saturated.graph.clone();
        let end = add_node(&mut explaining, &choice.dag, chosen);
        let mut proof = explaining.explain_id_equivalence(start, end);
        for term in proof.make_flat_explanation() {
            // Only the first term has no reason. It is the value as it entered the graph.
            let (reason, backward) = reason_in(term).unwrap_or(("facts in scope".into(), false));
            explanation.add_step(reason, backward, text_of(kernel, term));
        }
        choice.regroup(kernel, &mut saturated, options, true, |dag| {
            if let Some(term) = text_of_node(kernel, dag, chosen, &mut { MAX_TERMS }) {
                explanation.add_step(NORMAL_FORM.into(), false, term);
            }
        });
        Ok(explanation)
    }

    fn add_step(&mut self, reason: String, backward: bool, term: String) {
        if term != *self.steps.last().map_or(&self.start, |step| &step.term) {
            self.steps.push(Rewriting { reason, backward, term });
        }
    }
}

/// The size of the largest term that an explanation of this node could pass through.
fn largest_term(graph: &Graph, root: Id) -> u64 {
    let (mut sizes, mut members) = (Vec::<u64>::new(), vec![Vec::new(); graph.nodes().len()]);
    for (id, node) in graph.nodes().iter().enumerate() {
        sizes.push(node.fold(1, |size: u64, operand| size.saturating_add(sizes[usize::from(operand)])));
        members[usize::from(graph.find(id.into()))].push(id);
    }
    let (mut largest, mut pending) = (0, vec![root]);
    while let Some(class) = pending.pop() {
        for id in std::mem::take(&mut members[usize::from(graph.find(class))]) {
            largest = sizes[id].max(largest);
            pending.extend(graph.nodes()[id].children());
        }
    }
    largest
}

/// Adds a node of a DAG that is still as it was extracted.
fn add_node(graph: &mut Graph, dag: &Dag, id: NodeId) -> Id {
    let operands = dag.nodes[id].operands.iter().map(|&operand| add_node(graph, dag, operand)).collect();
    let node = match head_of(dag, id) {
        ENode::Op(op, ty, _) => ENode::Op(op, ty, operands),
        leaf => leaf,
    };
    graph.add_uncanonical(node)
}

/// The node without its operands.
fn head_of(dag: &Dag, id: NodeId) -> ENode {
    let node = &dag.nodes[id];
    match node.kind {
        Kind::Const(constant) => ENode::Const(constant),
        Kind::Leaf(value) => ENode::Leaf(value),
        Kind::Op(op) => ENode::Op(op, node.ty, SmallVec::new()),
        Kind::Same => head_of(dag, node.operands[0]),
    }
}

/// `None` if it has too many terms.
fn text_of_node(kernel: &Kernel, dag: &Dag, id: NodeId, terms_left: &mut u64) -> Option<String> {
    *terms_left = terms_left.checked_sub(1)?;
    let operands = dag.nodes[id].operands.iter().map(|&operand| text_of_node(kernel, dag, operand, terms_left));
    let mut operands: Vec<String> = operands.collect::<Option<_>>()?;
    if dag.nodes[id].kind == Kind::Same {
        operands.pop()
    } else {
        Some(applied(label(kernel, &head_of(dag, id)), &operands))
    }
}

fn text_of_value(kernel: &Kernel, value: Value) -> String {
    let head = match kernel[value] {
        Node::Const(constant) => ENode::Const(constant),
        Node::Op(op, _) => ENode::Op(op, kernel.ty(value).scalar, SmallVec::new()),
        _ => ENode::Leaf(value),
    };
    let operands: Vec<String> =
        kernel[value].operands().iter().map(|&operand| text_of_value(kernel, operand)).collect();
    applied(label(kernel, &head), &operands)
}

pub(super) fn applied(head: String, operands: &[String]) -> String {
    if operands.is_empty() { head } else { format!("({head} {})", operands.join(" ")) }
}

fn reason_in(term: &FlatTerm<ENode>) -> Option<(String, bool)> {
    let here = term.forward_rule.or(term.backward_rule).map(|name| (name.to_string(), term.backward_rule.is_some()));
    here.or_else(|| term.children.iter().find_map(reason_in))
}

fn text_of(kernel: &Kernel, term: &FlatTerm<ENode>) -> String {
    let operands: Vec<String> = term.children.iter().map(|operand| text_of(kernel, operand)).collect();
    applied(label(kernel, &term.node), &operands)
}

pub(super) fn label(kernel: &Kernel, node: &ENode) -> String {
    match node {
        ENode::Const(constant) => constant.decimal().unwrap_or_else(|| constant.to_string()),
        ENode::Leaf(value) => kernel.name_of(*value).unwrap_or("thread_count").into(),
        ENode::Op(op, ty, _) if op.needs_type() => format!("{op}:{ty}"),
        ENode::Op(op, ..) => op.to_string(),
    }
}

/// Also those that the matcher has dropped, so that the input can be seen.
fn nodes_of(graph: &Graph, kernel: &Kernel, options: &Options) -> Vec<GraphNode> {
    let canonical =
        |(id, node): (usize, &ENode)| (graph.find(id.into()), node.clone().map_children(|id| graph.find(id)));
    let all: std::collections::BTreeSet<(Id, ENode)> = graph.nodes().iter().enumerate().map(canonical).collect();
    let describe = |(class, node): (Id, ENode)| GraphNode {
        label: label(kernel, &node),
        class: class.into(),
        ty: graph[class].data.facts.ty(),
        operands: node.children().iter().map(|&operand| operand.into()).collect(),
        cost: node.cost(graph, &options.costs),
    };
    all.into_iter().map(describe).collect()
}
