//! Algebraic simplification on an e-graph.
//!
//! 1. [`scoped`] settles what the branches and loops around a value decide.
//! 2. [`saturate`] puts the [`members`] in the e-graph, and grows it by the rules. Each class has facts, and a normal
//!    form from the [`algebra`].
//! 3. [`extract`] chooses a node of each class from the [`candidates`], which gives a [`dag`].
//! 4. [`regroup`] writes sums, clamps and conditions afresh from their forms, sharing what it can.
//! 5. [`elaborate`] builds the kernel.

mod algebra;
mod candidates;
mod dag;
mod elaborate;
mod explain;
mod extract;
mod firings;
mod graph;
mod matcher;
mod members;
mod regroup;
mod saturate;
mod scoped;
mod spelling;

use sylvite_ir::{Kernel, Result, Span, ValueMap};

use crate::{Context, Options, pass};
use candidates::{Candidates, Reach};
use dag::{Dag, Kind, NodeId};
use elaborate::Elaboration;
pub use explain::{Explanation, GraphNode, Rewriting};
use extract::Extraction;
use members::Extent;
use regroup::{Regrouping, Style};
use saturate::Saturated;

pass! {
    /// Simplifies arithmetic on an e-graph, by normal forms and by the rules that `sylvite rules` lists.
    ///
    /// A rule fires only where the interval, known bits and modulus of its variables prove its guards, and only if it
    /// needs no feature that the kernel lacks, so the pass is safe at any stage of lowering. The cheapest DAG is
    /// extracted, with loops weighted, and its sums are regrouped to share work and to lift it out of loops. If that is no
    /// cheaper than the input, the input stays. A run that another follows leaves the regrouping of sums to that one.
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
    // The passes before the next run see through sums, and make many more.
    let takes_sums = !context.runs_again;
    let mut saturated =
        saturate::saturate(kernel, options, if takes_sums { Extent::Changeable } else { Extent::Urgent });
    for (rule, &times) in options.rules.iter().zip(&saturated.fired).filter(|&(_, &times)| times > 0) {
        context.count(&format!("rule {}", rule.name()), times);
    }
    context.count("constants from facts", saturated.graph.analysis.folded);
    context.count("e-graph nodes", saturated.graph.nodes().len() as u64);
    context.count("e-graph classes", saturated.graph.number_of_classes() as u64);
    context.count(&format!("stopped: {}", saturated.stopped), 1);
    context.count("settled by branches and loops", saturated.settled);
    let remarks = context.remarks();
    if remarks.are_wanted() {
        firings::remark_on_firings(kernel, &saturated, &options.rules, &remarks);
    }
    remarks.idle("no rule or normal form gives anything cheaper");

    if !takes_sums && !saturated.learned && !regroup::has_shrunk_forms(&saturated.graph) {
        return Ok(None);
    }
    let mut choice = Choice::extract(kernel, &saturated, options);
    let regrouped = choice.regroup(kernel, &mut saturated, options, takes_sums, |_| {});
    context.count("regrouped", regrouped);
    if !saturated.learned && regrouped == 0 {
        return Ok(None);
    }
    let replacements = choice.replacements(kernel, &saturated);
    let simpler = kernel.rewrite(&Elaboration::new(&choice.dag, &replacements))?;
    let is_cheaper = options.costs.of_kernel(&simpler) < options.costs.of_kernel(kernel);
    if remarks.are_wanted() {
        let [before, after] = [kernel, &simpler].map(|each| options.costs.in_additions(each));
        remarks.applied(Span::default(), format_args!("the cheapest forms bring the cost from {before} to {after}"));
    }
    Ok(is_cheaper.then_some(simpler))
}

/// The DAG that has been chosen from an e-graph.
struct Choice {
    dag: Dag,
    /// The DAG's node for each node of the e-graph, unless its class has no candidate.
    positions: Vec<Option<NodeId>>,
    /// That of each value of the kernel as it was.
    reach: ValueMap<Reach>,
}

impl Choice {
    fn extract(kernel: &Kernel, saturated: &Saturated, options: &Options) -> Choice {
        let (graph, reach) = (&saturated.graph, Reach::of(kernel, &saturated.is_member));
        let extraction = Extraction::of(Candidates::of(graph, &reach, &options.costs), kernel, saturated);
        let positions = (0..graph.nodes().len()).map(|id| extraction.all.position(id.into())).collect();
        Choice { dag: Dag::of(&extraction, graph), positions, reach }
    }

    /// Shows each change to `observe`, and returns how many there were.
    fn regroup(
        &mut self,
        kernel: &Kernel,
        saturated: &mut Saturated,
        options: &Options,
        takes_sums: bool,
        observe: impl FnMut(&Dag),
    ) -> u64 {
        let mut regrouping = Regrouping {
            dag: &mut self.dag,
            style: &Style::of(kernel, saturated.allowed, options),
            algebra: &mut saturated.graph.analysis.algebra,
            takes_sums,
            node_of: &|class| self.positions[usize::from(class)],
        };
        regrouping.run(options.budget.rounds, observe)
    }

    /// The node that stands for each value. Merges are global, so its class's node may read a variable which is not in
    /// scope wherever the value is. Such a value keeps its own operation.
    fn replacements(&self, kernel: &Kernel, saturated: &Saturated) -> ValueMap<Option<NodeId>> {
        kernel.derive(|value, _| {
            let node = self.positions[usize::from(saturated.nodes[value]?)]?;
            let is_outsider = !saturated.is_member[value] && !matches!(self.dag.nodes[node].kind, Kind::Const(_));
            (!is_outsider && self.dag.nodes[node].reach.covers(self.reach[value])).then_some(node)
        })
    }
}
