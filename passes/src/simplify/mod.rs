//! Algebraic simplification on an e-graph.

mod candidates;
mod elaborate;
mod explain;
mod extract;
mod graph;
mod matcher;
mod saturate;

use sylvite_ir::{Kernel, Result};

use crate::{Context, pass};
use candidates::{Candidates, Reach};
use elaborate::Elaboration;
pub use explain::{Explanation, GraphNode, Rewriting};
use extract::Extraction;

pass! {
    /// Simplifies arithmetic on an e-graph, by the rules that `sylvite rules` lists.
    ///
    /// A rule fires only where the interval, known bits and modulus of its variables prove its guards, and only if it
    /// needs no feature that the kernel lacks, so the pass is safe at any stage of lowering. The cheapest DAG is
    /// extracted, with loops weighted. If that is no cheaper than the input, the input stays.
    ///
    /// ```text
    /// for x in threads.x(16)
    /// out[(x * 3 + 2) / 3] = min(x, 100) & 255
    /// ```
    /// becomes
    /// ```text
    /// for x in threads.x(16)
    /// out[x] = x
    /// ```
    pub struct Simplify = "simplify", run, after: [Vectors]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let options = context.options();
    let saturated = saturate::saturate(kernel, options, false);
    for (rule, &times) in options.rules.iter().zip(&saturated.fired).filter(|&(_, &times)| times > 0) {
        context.count(&format!("rule {}", rule.name()), times);
    }
    context.count("constants from facts", saturated.graph.analysis.folded);
    context.count("e-graph nodes", saturated.graph.nodes().len() as u64);
    context.count("e-graph classes", saturated.graph.number_of_classes() as u64);
    context.count(&format!("stopped: {}", saturated.stopped), 1);
    if !saturated.learned {
        return Ok(None);
    }

    let reach = Reach::of(kernel);
    let extraction = Extraction::of(Candidates::of(&saturated.graph, &reach, &options.costs), kernel, &saturated.nodes);
    let simpler = kernel.rewrite(&Elaboration::new(&extraction, &saturated.nodes, &reach))?;
    let is_cheaper = options.costs.of_kernel(&simpler) < options.costs.of_kernel(kernel);
    Ok(is_cheaper.then_some(simpler))
}
