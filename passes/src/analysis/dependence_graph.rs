//! The graph behind the uniformity analysis, after that of WGSL's uniformity rules.
//!
//! It has a node for each value, one for the contents of each private array, and two for each branch or loop: its
//! *decision* (the condition or the bounds), and the *control* inside it, which also depends on the decisions around
//! it. Thread ids, block ids and loads are *sources* of variation, which flows along the edges. Following the edges
//! backwards from a barrier finds all that steers it.

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, MemoryId, Node, Region, Space, Stmt, StmtId, Value};

use super::Access;
use super::effects::is_collective;

/// A set of sources of variation, a bit for each.
pub type Sources = u8;

pub const BLOCK_ID: Sources = 1;
pub const THREAD_ID: [Sources; 3] = [1 << 1, 1 << 2, 1 << 3];
pub const ANY_THREAD_ID: Sources = THREAD_ID[0] | THREAD_ID[1] | THREAD_ID[2];
/// A load from memory that no other thread can change: an input, or a private array.
pub const LOAD: Sources = 1 << 4;
/// A load from memory that the threads share and write. Threads that load one element there still agree, or there would be a race.
pub const MUTABLE_LOAD: Sources = 1 << 5;
/// A load of an element that other threads may be changing meanwhile.
pub const ATOMIC_LOAD: Sources = 1 << 6;

/// A position in [`Graph::sources`]. A value's node is its index.
pub type NodeId = usize;

#[derive(Default)]
pub struct Graph {
    /// What each node varies with.
    pub sources: Vec<Sources>,
    /// From each node to one that depends on it.
    edges: Vec<(NodeId, NodeId)>,
    /// The node that each statement feeds: its decision, the private array that it writes, or what it loads.
    pub stmt_nodes: FxHashMap<StmtId, NodeId>,
    /// The control of each statement that is inside another.
    pub controls: FxHashMap<StmtId, NodeId>,
    private_arrays: FxHashMap<MemoryId, NodeId>,
    pub nested_barriers: Vec<StmtId>,
    written: FxHashSet<MemoryId>,
}

impl Graph {
    pub fn of(kernel: &Kernel) -> Graph {
        let mut graph = Graph { written: kernel.written_memories(), ..Graph::default() };
        for value in kernel.values() {
            let node = graph.add_node();
            graph.sources[node] = match kernel[value] {
                Node::BlockId(_) => BLOCK_ID,
                Node::ThreadId(axis) => THREAD_ID[axis as usize],
                _ => 0,
            };
            graph.depend_on_values(node, kernel[value].operands());
        }
        graph.add_region(kernel, kernel.body(), None);
        graph.propagate();
        graph
    }

    fn add_node(&mut self) -> NodeId {
        self.sources.push(0);
        self.sources.len() - 1
    }

    fn depend_on_values(&mut self, node: NodeId, values: &[Value]) {
        self.edges.extend(values.iter().map(|value| (value.index(), node)));
    }

    /// Makes each variable depend on the value at its position.
    fn assign(&mut self, variables: &[Value], values: &[Value]) {
        self.edges.extend(values.iter().zip(variables).map(|(value, variable)| (value.index(), variable.index())));
    }

    fn add_region(&mut self, kernel: &Kernel, region: &Region, control: Option<NodeId>) {
        for &id in &region.stmts {
            let stmt = &kernel[id];
            if let Some(control) = control {
                self.controls.insert(id, control);
            }
            if let Some(access) = Access::of(kernel, id) {
                self.add_access(kernel, access, control);
            } else if is_collective(stmt) {
                self.nested_barriers.extend(control.map(|_| id));
                self.vary_by_thread(stmt.results());
            } else {
                self.add_control_flow(kernel, id, control);
            }
        }
    }

    fn vary_by_thread(&mut self, values: &[Value]) {
        for value in values {
            self.sources[value.index()] |= ANY_THREAD_ID;
        }
    }

    fn add_access(&mut self, kernel: &Kernel, access: Access, control: Option<NodeId>) {
        let stmt = &kernel[access.stmt];
        let memory = access.place.memory;
        let private_array = (kernel[memory].space == Space::Private).then(|| self.private_array(memory));
        let own_node = if access.writes { private_array } else { stmt.results().first().map(|result| result.index()) };
        self.stmt_nodes.extend(own_node.map(|node| (access.stmt, node)));

        let Stmt::Load { result, .. } = *stmt else {
            // Each thread that changes an element atomically finds something else there.
            self.vary_by_thread(stmt.results());
            self.vary_by_thread(&stmt.parameters());
            if let Some(array) = private_array {
                self.depend_on_values(array, &stmt.operands());
                for region in stmt.regions() {
                    self.depend_on_values(array, &region.yields);
                }
                self.edges.extend(control.map(|control| (control, array)));
            }
            return;
        };
        let result = result.index();
        self.depend_on_values(result, &stmt.operands());
        match private_array {
            Some(array) => {
                self.edges.push((array, result));
                self.sources[result] |= LOAD;
            }
            None if access.is_atomic => self.sources[result] |= ATOMIC_LOAD,
            None if self.written.contains(&memory) => self.sources[result] |= MUTABLE_LOAD,
            None => self.sources[result] |= LOAD,
        }
    }

    fn private_array(&mut self, memory: MemoryId) -> NodeId {
        if let Some(&node) = self.private_arrays.get(&memory) {
            return node;
        }
        let node = self.add_node();
        self.private_arrays.insert(memory, node);
        node
    }

    fn add_control_flow(&mut self, kernel: &Kernel, id: StmtId, control_outside: Option<NodeId>) {
        let stmt = &kernel[id];
        let decision = self.add_node();
        self.stmt_nodes.insert(id, decision);
        match stmt {
            Stmt::For(for_loop) => {
                self.depend_on_values(decision, &[for_loop.start, for_loop.end]);
                self.assign(&for_loop.carried, &for_loop.initial);
                self.assign(&for_loop.carried, &for_loop.body.yields);
                self.assign(&for_loop.results, &for_loop.carried);
            }
            Stmt::DoWhile { carried, initial, body, results } => {
                self.depend_on_values(decision, &body.yields[carried.len()..]);
                self.assign(carried, initial);
                self.assign(carried, &body.yields);
                self.assign(results, carried);
            }
            _ => {
                self.depend_on_values(decision, &stmt.operands());
                for arm in stmt.regions() {
                    self.assign(stmt.results(), &arm.yields);
                }
            }
        }
        for variable in stmt.parameters().iter().chain(stmt.results()) {
            self.edges.push((decision, variable.index()));
        }

        let control_inside = self.add_node();
        self.edges.push((decision, control_inside));
        self.edges.extend(control_outside.map(|outside| (outside, control_inside)));
        for region in stmt.regions() {
            self.add_region(kernel, region, Some(control_inside));
        }
    }

    /// Spreads the sources along the edges. A node is revisited only when it gains one, so a few times at most.
    fn propagate(&mut self) {
        let dependents = Adjacency::of(self.sources.len(), self.edges.iter().copied());
        let mut pending: Vec<NodeId> = (0..self.sources.len()).filter(|&node| self.sources[node] != 0).collect();
        while let Some(node) = pending.pop() {
            for dependent in dependents.of_node(node) {
                let gained = self.sources[node] & !self.sources[dependent];
                if gained != 0 {
                    self.sources[dependent] |= gained;
                    pending.push(dependent);
                }
            }
        }
    }

    /// For each node, whether the control of some barrier depends on it.
    pub fn nodes_that_reach_barriers(&self) -> Vec<bool> {
        let mut reaches = vec![false; self.sources.len()];
        let mut pending: Vec<NodeId> = self.nested_barriers.iter().map(|id| self.controls[id]).collect();
        if pending.is_empty() {
            return reaches;
        }
        let dependences = Adjacency::of(self.sources.len(), self.edges.iter().map(|&(from, to)| (to, from)));
        while let Some(node) = pending.pop() {
            if !reaches[node] {
                reaches[node] = true;
                pending.extend(dependences.of_node(node));
            }
        }
        reaches
    }
}

/// The edges that leave each node, as linked lists in one array.
struct Adjacency {
    first_edge: Vec<Option<usize>>,
    /// The end of each edge, and the next edge from the same node.
    edges: Vec<(NodeId, Option<usize>)>,
}

impl Adjacency {
    fn of(node_count: usize, edges: impl ExactSizeIterator<Item = (NodeId, NodeId)>) -> Adjacency {
        let mut adjacency = Adjacency { first_edge: vec![None; node_count], edges: Vec::with_capacity(edges.len()) };
        for (from, to) in edges {
            let next_edge = adjacency.first_edge[from].replace(adjacency.edges.len());
            adjacency.edges.push((to, next_edge));
        }
        adjacency
    }

    fn of_node(&self, node: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        let edges = std::iter::successors(self.first_edge[node], |&edge| self.edges[edge].1);
        edges.map(|edge| self.edges[edge].0)
    }
}
