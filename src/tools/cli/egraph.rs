//! Writing an e-graph for other tools.

use serde_json::{Map, Value, json};
use sylvite_passes::{Explanation, GraphNode};

fn classes(explanation: &Explanation) -> impl Iterator<Item = &[GraphNode]> {
    explanation.nodes.chunk_by(|a, b| a.class == b.class)
}

/// The format of the `egraph-serialize` crate, in which an operand is any node of its class.
pub fn json(explanation: &Explanation) -> String {
    let mut nodes = Map::new();
    let mut class_data = Map::new();
    for class in classes(explanation) {
        class_data.insert(class[0].class.to_string(), json!({ "type": class[0].ty.name() }));
        for (position, node) in class.iter().enumerate() {
            let children: Value = node.operands.iter().map(|class| format!("{class}.0")).collect();
            let entry =
                json!({ "op": node.label, "children": children, "eclass": node.class.to_string(), "cost": node.cost });
            nodes.insert(format!("{}.{position}", node.class), entry);
        }
    }
    format!(
        "{:#}\n",
        json!({ "nodes": nodes, "root_eclasses": [explanation.root.to_string()], "class_data": class_data })
    )
}

/// Graphviz, with a box around each class.
pub fn dot(explanation: &Explanation) -> String {
    let mut boxes = String::new();
    let mut edges = String::new();
    for class in classes(explanation) {
        let GraphNode { class: id, ty, .. } = class[0];
        let style = if id == explanation.root { "bold" } else { "dotted" };
        boxes += &format!("  subgraph cluster_{id} {{\n    style={style}; label=\"{ty}\"\n");
        for (position, node) in class.iter().enumerate() {
            boxes += &format!("    n{id}_{position} [label={:?}]\n", node.label);
            for (order, &operand) in node.operands.iter().enumerate() {
                // Graphviz cannot end an edge at the box that it starts in.
                let head = if operand == id { String::new() } else { format!(", lhead=cluster_{operand}") };
                edges += &format!("  n{id}_{position} -> n{operand}_0 [taillabel={order}{head}]\n");
            }
        }
        boxes += "  }\n";
    }
    format!("digraph egraph {{\n  compound=true\n{boxes}{edges}}}\n")
}
