//! From a place in a lowered kernel back to the Func and the scheduling directive that put it there.
//!
//! Lowering keeps no record of directives, but each leaves its own kind of statement. Block loops are named
//! `FUNC.sSTAGE.VAR.block_id_x`, allocations after their Funcs, and a Func inside a kernel has a `produce` block.

use sylvite_ir::Span;

use super::syntax::{self, Allocate, ArgumentKind, BlockId, Loop, LoopKind, Stmt, StmtKind, Tree};

/// What the user wrote.
pub(crate) struct Origin {
    /// The Func's name.
    pub func: String,
    /// The directive, as a call such as `blur.update(0).gpu_blocks(x)`.
    pub directive: String,
}

/// The origin of a span of a statement's text. `None` if that is not in a kernel, or the text does not parse.
pub(crate) fn origin_of(text: &str, span: Span) -> Option<Origin> {
    let offset = span.range()?.start;
    let tree = syntax::parse(text).ok()?;
    let path = statements_around(&tree, offset);
    let innermost = *path.last()?;

    let outermost_loop = match innermost.kind {
        StmtKind::Kernel { body, .. } => tree[body].iter().find_map(gpu_loop),
        _ => path.iter().copied().find_map(gpu_loop),
    };
    let kernel = Stage::of(outermost_loop?);
    let mut func = kernel.func.clone();
    for stmt in &path {
        match stmt.kind {
            StmtKind::Stage { func: produced, produces: true, .. } => func = plain_name(produced),
            // What encloses the kernel is the host's.
            StmtKind::Loop(Loop { kind: LoopKind::Block, .. }) => func = kernel.func.clone(),
            _ => {}
        }
    }
    let stage = if func == kernel.func { kernel.receiver.clone() } else { func.clone() };

    let directive = match innermost.kind {
        StmtKind::Allocate(ref allocate) => return Some(origin_of_allocation(allocate, &kernel)),
        StmtKind::Kernel { ref arguments, .. } => {
            let argument = arguments.iter().rfind(|argument| start_of(argument.span) <= offset);
            if let Some(texture) = argument.filter(|argument| argument.kind == ArgumentKind::Texture) {
                let func = plain_name(texture.name);
                return Some(Origin { directive: format!("{func}.store_in(MemoryType::GPUTexture)"), func });
            }
            None
        }
        StmtKind::Loop(ref found) => directive_of_loop(found, &stage),
        StmtKind::Task(_) => Some(format!("{func}.async()")),
        _ => None,
    };
    let is_atomic = path.iter().any(|stmt| matches!(stmt.kind, StmtKind::Atomic { .. }));
    let directive = match directive {
        Some(directive) => directive,
        None if is_atomic => format!("{stage}.atomic()"),
        None if func != kernel.func => format!("{func}.compute_at({}, ...)", kernel.func),
        None => kernel.gpu_blocks(),
    };
    Some(Origin { func, directive })
}

/// A definition of a Func, as the name of one of its loops gives it.
struct Stage {
    func: String,
    /// What its directives are called on: `f`, or `f.update(0)`.
    receiver: String,
    var: String,
}

impl Stage {
    fn of(stage_loop: &Loop) -> Stage {
        let mut parts: Vec<&str> = stage_loop.name.split('.').collect();
        if stage_loop.kind.is_gpu() && parts.len() > 1 {
            parts.pop();
        }
        let func = plain_name(parts[0]);
        let number = parts.get(1).and_then(|part| part.strip_prefix('s')?.parse::<u32>().ok());
        let receiver = match number {
            Some(number @ 1..) => format!("{func}.update({})", number - 1),
            _ => func.clone(),
        };
        // An RVar such as `r.x` is called `r$x`.
        let var = if parts.len() > 2 { plain_name(parts[parts.len() - 1]).replace('$', ".") } else { "...".into() };
        Stage { func, receiver, var }
    }

    fn gpu_blocks(&self) -> String {
        format!("{}.gpu_blocks({}), or gpu_tile", self.receiver, self.var)
    }
}

fn directive_of_loop(found: &Loop, enclosing_stage: &str) -> Option<String> {
    let stage = Stage::of(found);
    match found.kind {
        LoopKind::Block => Some(stage.gpu_blocks()),
        // Halide has fused the loops over threads, and their names are gone.
        LoopKind::Thread => Some(format!("{enclosing_stage}.gpu_threads(...), or gpu_tile")),
        LoopKind::Lane => Some(format!("{enclosing_stage}.gpu_lanes(...)")),
        LoopKind::Parallel => Some(format!("{}.parallel({})", stage.receiver, stage.var)),
        LoopKind::Serial | LoopKind::Unlowered => None,
    }
}

fn origin_of_allocation(allocate: &Allocate, kernel: &Stage) -> Origin {
    // Funcs that share an allocation are listed in its name. The first stands for them.
    let first_name = match allocate.name.strip_prefix("allocgroup__") {
        Some(group) => group.split("__").next().unwrap_or(group),
        None => allocate.name,
    };
    let func = plain_name(first_name);
    let mut directive = format!("{func}.compute_at({}, ...)", kernel.func);
    if allocate.custom_new.is_some() {
        directive += ".memoize()";
    } else if !matches!(allocate.memory_type, "" | "Auto") {
        directive += &format!(", which stores it in MemoryType::{}", allocate.memory_type);
    }
    Origin { func, directive }
}

/// A name without the numbers that Halide adds to tell its values and its namesakes apart.
fn plain_name(name: &str) -> String {
    let func = name.split('.').next().unwrap_or(name);
    match func.rsplit_once('$') {
        Some((stem, counter)) if counter.bytes().all(|byte| byte.is_ascii_digit()) => stem.into(),
        _ => func.into(),
    }
}

fn gpu_loop<'t, 'a>(stmt: &'t Stmt<'a>) -> Option<&'t Loop<'a>> {
    match &stmt.kind {
        StmtKind::Loop(found) if found.kind.is_gpu() => Some(found),
        _ => None,
    }
}

fn start_of(span: Span) -> usize {
    span.range().map_or(0, |range| range.start)
}

/// The statement at an offset of the text, after those that enclose it.
fn statements_around<'t, 'a>(tree: &'t Tree<'a>, offset: usize) -> Vec<&'t Stmt<'a>> {
    let last_started = |block: BlockId| tree[block].iter().rfind(|stmt| start_of(stmt.span) <= offset);
    let mut path = Vec::new();
    let mut next = last_started(tree.root);
    while let Some(stmt) = next {
        path.push(stmt);
        next = match stmt.kind {
            StmtKind::If { then, otherwise, .. } => otherwise.and_then(last_started).or_else(|| last_started(then)),
            StmtKind::Loop(Loop { body, .. })
            | StmtKind::Atomic { body, .. }
            | StmtKind::Stage { body, .. }
            | StmtKind::Scope(body)
            | StmtKind::Task(body)
            | StmtKind::Kernel { body, .. } => last_started(body),
            _ => None,
        };
    }
    path
}
