//! Finds the passes that changed what came from each place in the input.
//!
//! The operations and statements that have one span are hashed together, without their names. A pass has touched that
//! place if the hash differs afterwards.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use sylvite_ir::{Const, Kernel, Node, Op, Span, Stmt, StmtId, Value};

/// How many levels of an expression are written out, and how many operands of each.
const MAX_DEPTH: u32 = 3;
const MAX_OPERANDS: usize = 6;

/// The number of a stage, and what stood for the place after it.
pub type Touch = (usize, String);

/// What has a history. A loop, a branch or a barrier has its own, apart from the code that a pass has made for it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Control(Span),
    Computation(Span),
}

impl Subject {
    pub fn of_stmt(kernel: &Kernel, id: StmtId) -> Subject {
        let span = kernel.stmt_span(id);
        if is_control(&kernel[id]) { Subject::Control(span) } else { Subject::Computation(span) }
    }
}

pub fn is_control(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::If { .. } | Stmt::For(_) | Stmt::DoWhile { .. } | Stmt::Barrier(_))
}

#[derive(Default)]
pub struct Touches(FxHashMap<Subject, History>);

#[derive(Default)]
struct History {
    hash: u64,
    touches: Vec<Touch>,
}

#[derive(Clone, Copy)]
enum Part {
    Value(Value),
    Stmt(StmtId),
}

impl Touches {
    /// Notes the places at which a stage's kernel differs from the one before.
    pub fn record(&mut self, stage: usize, kernel: &Kernel) {
        let mut by_subject: FxHashMap<Subject, (u64, Part)> = FxHashMap::default();
        // Users come after their operands, so the last part at a place is the whole.
        let mut add = |subject: Subject, hash: u64, part: Part| {
            let (sum, whole) = by_subject.entry(subject).or_insert((0, part));
            (*sum, *whole) = (sum.wrapping_add(hash), part);
        };
        for value in kernel.values() {
            if let Some((op, operands)) = kernel.op(value) {
                let hash = FxBuildHasher.hash_one((op, kernel.ty(value), identities(kernel, operands)));
                add(Subject::Computation(kernel.span_of(value)), hash, Part::Value(value));
            }
        }
        // A statement that has left a loop or a branch has been touched too.
        let mut enclosing = FxHashMap::default();
        for (id, stmt) in kernel.stmts() {
            for region in stmt.regions() {
                enclosing.extend(region.stmts.iter().map(|&inner| (inner, kernel.stmt_span(id))));
            }
            let memory = stmt.place().map(|place| &kernel[place.memory]).map(|memory| (&memory.name, memory.element));
            let operands = identities(kernel, &stmt.operands());
            let hash = FxBuildHasher.hash_one((kind_of(stmt), memory, operands, enclosing.get(&id)));
            add(Subject::of_stmt(kernel, id), hash, Part::Stmt(id));
        }
        for (subject, (hash, whole)) in by_subject {
            let history = self.0.entry(subject).or_default();
            if std::mem::replace(&mut history.hash, hash) != hash {
                history.touches.push((stage, text_of(kernel, whole)));
            }
        }
    }

    pub fn of(&self, subject: Subject) -> Vec<Touch> {
        self.0.get(&subject).map(|history| history.touches.clone()).unwrap_or_default()
    }
}

/// What tells operands apart from one kernel to the next.
fn identities(kernel: &Kernel, operands: &[Value]) -> Vec<(Option<Const>, Span)> {
    let identity = |&operand: &Value| match kernel[operand] {
        Node::Op(..) | Node::Var => (None, kernel.span_of(operand)),
        _ => (kernel.constant(operand), Span::default()),
    };
    operands.iter().map(identity).collect()
}

fn kind_of(stmt: &Stmt) -> &'static str {
    match stmt {
        Stmt::Load { .. } => "load",
        Stmt::Store { .. } => "store",
        Stmt::Barrier(_) => "barrier",
        Stmt::If { .. } => "if",
        Stmt::For(_) => "for",
        Stmt::DoWhile { .. } => "do",
        Stmt::Wave { .. } => "wave",
        _ => "atomic",
    }
}

fn text_of(kernel: &Kernel, part: Part) -> String {
    let list = |values: &[Value]| operands_text(kernel, values, 1).join(", ");
    let stmt = match part {
        Part::Value(value) => return format!("{} : {}", expression(kernel, value, 0), kernel.ty(value)),
        Part::Stmt(id) => &kernel[id],
    };
    let element = stmt.place().map(|place| format!("{}[{}]", kernel[place.memory].name, list(&place.coordinates)));
    match (stmt, element) {
        (Stmt::Load { result, .. }, Some(element)) => format!("{element} : {}", kernel.ty(*result)),
        (Stmt::Store { value, .. }, Some(element)) => format!("{element} = {}", list(&[*value])),
        (_, Some(element)) => format!("atomic {element}"),
        (_, None) => format!("{}({})", kind_of(stmt), list(&stmt.operands())),
    }
}

fn operands_text(kernel: &Kernel, operands: &[Value], depth: u32) -> Vec<String> {
    let mut texts: Vec<_> = operands.iter().take(MAX_OPERANDS).map(|&each| expression(kernel, each, depth)).collect();
    texts.extend((operands.len() > MAX_OPERANDS).then(|| "…".to_owned()));
    texts
}

/// Much as in IR text, but cut short.
fn expression(kernel: &Kernel, value: Value, depth: u32) -> String {
    let (op, operands) = match (&kernel[value], kernel.name_of(value)) {
        (Node::Const(constant), _) => return constant.decimal().unwrap_or_else(|| constant.to_string()),
        (Node::Uniform(id), _) => return kernel[*id].name.clone(),
        (Node::BlockId(axis), _) => return kernel.grid.blocks[*axis as usize].name.clone(),
        (Node::ThreadId(axis), _) => return kernel.grid.threads[*axis as usize].name.clone(),
        (Node::Op(op, operands), name) if depth == 0 || (name.is_none() && depth <= MAX_DEPTH) => (*op, operands),
        (_, name) => return name.unwrap_or("…").into(),
    };
    let operands = operands_text(kernel, operands, depth + 1);
    match symbol(op) {
        Some(symbol) if depth == 0 => operands.join(symbol),
        Some(symbol) => format!("({})", operands.join(symbol)),
        None if op == Op::Cast => format!("{}({})", kernel.ty(value), operands[0]),
        None => format!("{op}({})", operands.join(", ")),
    }
}

fn symbol(op: Op) -> Option<&'static str> {
    Some(match op {
        Op::Add => " + ",
        Op::Sub => " - ",
        Op::Mul => " * ",
        Op::Div => " / ",
        Op::Mod => " % ",
        Op::Eq => " == ",
        Op::Ne => " != ",
        Op::Lt => " < ",
        Op::Le => " <= ",
        Op::And => " & ",
        Op::Or => " | ",
        Op::Xor => " ^ ",
        Op::Shl => " << ",
        Op::Shr => " >> ",
        _ => return None,
    })
}
