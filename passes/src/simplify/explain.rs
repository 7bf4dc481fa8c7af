//! Why a value simplifies as it does.

use egg::{FlatTerm, Id, Language};
use sylvite_ir::{Error, Kernel, Result, Scalar, Value};

use super::candidates::{Candidates, Reach};
use super::extract::Extraction;
use super::graph::{ENode, Graph};
use super::saturate::saturate;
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
    /// A rule's name, `known facts` or `commutativity`.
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
        let saturated = saturate(kernel, options, true);
        let (graph, start) = (&saturated.graph, saturated.nodes[value]);
        if largest_term(graph, start) > MAX_TERMS {
            let error = Error::new(format!("written out in full, this has more than {MAX_TERMS} terms"));
            return Err(error.with_help("explain one of its operands").at(kernel.span_of(value)));
        }
        let reach = Reach::of(kernel);
        let extraction = Extraction::of(Candidates::of(graph, &reach, &options.costs), kernel, &saturated.nodes);
        let class =
            extraction.all.position(start).filter(|&class| extraction.all.classes[class].reach.covers(reach[value]));

        let mut explaining = graph.clone();
        let end = class.map_or(start, |class| add_choice(&mut explaining, &extraction, class));
        let mut proof = explaining.explain_id_equivalence(start, end);
        let terms = proof.make_flat_explanation();
        let step = |term: &FlatTerm<ENode>| {
            let (reason, backward) = reason_in(term).unwrap_or_default();
            Rewriting { reason, backward, term: text_of(kernel, term) }
        };
        let (steps, nodes) = (terms[1..].iter().map(step).collect(), nodes_of(graph, kernel, options));
        Ok(Explanation { start: text_of(kernel, &terms[0]), steps, nodes, root: graph.find(start).into() })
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

fn add_choice(graph: &mut Graph, extraction: &Extraction, class: usize) -> Id {
    let choice = extraction.choice(class);
    let mut node = choice.node.clone();
    for (child, &operand) in node.children_mut().iter_mut().zip(&choice.operands) {
        *child = add_choice(graph, extraction, operand);
    }
    graph.add_uncanonical(node)
}

fn reason_in(term: &FlatTerm<ENode>) -> Option<(String, bool)> {
    let here = term.forward_rule.or(term.backward_rule).map(|name| (name.to_string(), term.backward_rule.is_some()));
    here.or_else(|| term.children.iter().find_map(reason_in))
}

fn text_of(kernel: &Kernel, term: &FlatTerm<ENode>) -> String {
    let head = label(kernel, &term.node);
    let operands: Vec<String> = term.children.iter().map(|operand| text_of(kernel, operand)).collect();
    if operands.is_empty() { head } else { format!("({head} {})", operands.join(" ")) }
}

fn label(kernel: &Kernel, node: &ENode) -> String {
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
