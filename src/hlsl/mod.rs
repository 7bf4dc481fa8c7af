//! The HLSL printer. It lowers nothing: each operation is one operator or intrinsic, and each statement one statement.
//! A kernel that still has a feature which the target lacks is refused.

mod access;
mod declarations;
mod expr;
mod inlining;
mod literal;
mod names;
mod printable;
mod reserved;
mod scratch;
mod stmt;

use std::fmt::{Display, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::limits::{MAX_THREADS, MAX_THREADS_Z};
use sylvite_ir::{Axis, Error, Kernel, MemoryId, Node, Result, Schedule, Slot, Span, Stmt, StmtId, Value, ValueMap};
use sylvite_passes::Options;

use crate::reflect::KernelInfo;
use names::Names;
pub use printable::unprintable;

/// The attributes of a `for` loop, which differ between the compilers that may read one source.
const LOOP_MACRO: &str = "sylvite_loop";
const LOOP_MACRO_DEFINITION: &str = "
// Left to itself, FXC simulates every iteration, which can take minutes and finds faults in code that never runs.
// DXC would pass the attributes on, and so keep the driver from unrolling.
#ifdef __HLSL_VERSION
#define sylvite_loop
#else
#define sylvite_loop [loop] [fastopt]
#endif
";

/// The entry names of a module, which must be distinct and usable as they are.
pub fn entry_names<'k>(kernels: impl Iterator<Item = &'k Kernel>) -> Result<FxHashSet<&'k str>> {
    let mut entries = FxHashSet::default();
    for kernel in kernels {
        let problem = if !names::is_usable_entry(&kernel.name) {
            "cannot be the name of an HLSL function"
        } else if !entries.insert(kernel.name.as_str()) {
            "is the name of two kernels"
        } else {
            continue;
        };
        let error = Error::new(format!("`{}` {problem}", kernel.name.escape_debug()));
        return Err(error.with_help("rename the kernel").at(kernel.span));
    }
    Ok(entries)
}

/// What a line was printed from. Values and statements are those of the kernel that the line is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Span(Span),
    Value(Value),
    Stmt(StmtId),
}

/// The whole source, and the origin of each of its lines.
pub fn module(shaders: &[Shader], banner: &str, options: &Options) -> (String, Vec<Origin>) {
    let mut source = String::new();
    if !options.uses_fxc() {
        // Halide's runtime looks at the very first bytes to choose between FXC and DXC.
        source += &format!("#define HALIDE_D3D12_SM {}\n", options.shader_model);
    }
    source += banner;
    if shaders.iter().any(|shader| shader.has_for_loop) {
        source += LOOP_MACRO_DEFINITION;
    }
    let mut origins = vec![Origin::Span(Span::default()); source.lines().count()];
    for shader in shaders {
        source += &shader.text;
        origins.extend(&shader.origins);
    }
    (source, origins)
}

/// One kernel's declarations and entry point.
pub struct Shader {
    text: String,
    origins: Vec<Origin>,
    has_for_loop: bool,
}

impl Shader {
    /// Prints the kernel at `position` in a module with these entries.
    pub fn print(
        kernel: &Kernel,
        info: &KernelInfo,
        options: &Options,
        entries: &FxHashSet<&str>,
        position: usize,
    ) -> Result<Shader> {
        printable::check(kernel, options)?;
        // Resources are global, so each kernel of a module marks its own.
        let global_suffix = if entries.len() > 1 { format!("_k{position}") } else { String::new() };
        let schedule = Schedule::of(kernel);
        let mut printer = Printer {
            kernel,
            schedule: &schedule,
            names: Names::new(entries, global_suffix),
            variables: kernel.value_map(None),
            inlined: inlining::choose(kernel, &schedule),
            memory_names: FxHashMap::default(),
            scratch: None,
            text: String::new(),
            origin: Origin::Span(kernel.span),
            origins: Vec::new(),
            depth: 0,
        };
        printer.line("");
        let guard = printer.size_guard(info).filter(|_| entries.len() > 1);
        if let Some(condition) = &guard {
            printer
                .line("// This entry exists only for sizes that suit it, so that the others compile with any or none.");
            printer.line(format_args!("#if {condition}"));
        }
        let args = printer.declare_globals(info);
        printer.entry_point(info, &args);
        if guard.is_some() {
            printer.line("#endif");
        }
        let has_for_loop = kernel.stmts().any(|(_, stmt)| matches!(stmt, Stmt::For(_)));
        Ok(Shader { text: printer.text, origins: printer.origins, has_for_loop })
    }
}

struct Printer<'k> {
    kernel: &'k Kernel,
    schedule: &'k Schedule,
    names: Names<'k>,
    /// The HLSL variable that holds each value, once it has one.
    variables: ValueMap<Option<String>>,
    /// Whether each operation is written where it is used, and has no variable.
    inlined: ValueMap<bool>,
    memory_names: FxHashMap<MemoryId, String>,
    scratch: Option<scratch::ScratchNames>,
    text: String,
    /// What is being printed.
    origin: Origin,
    /// That of each line so far.
    origins: Vec<Origin>,
    /// The level of indentation.
    depth: usize,
}

impl Printer<'_> {
    fn line(&mut self, line: impl Display) {
        self.text.extend(std::iter::repeat_n("    ", self.depth));
        _ = writeln!(self.text, "{line}");
        self.origins.push(self.origin);
    }

    fn open(&mut self, head: impl Display) {
        self.line(format_args!("{head} {{"));
        self.depth += 1;
    }

    fn close(&mut self, tail: &str) {
        self.depth -= 1;
        self.line(format_args!("}}{tail}"));
    }

    /// A number, or the macro that Halide's runtime defines, with its spelling.
    fn thread_count(&self, axis: Axis) -> String {
        match self.kernel.grid.threads[axis as usize].fixed() {
            Some(count) => count.to_string(),
            None => format!("__NUM_TREADS_{}", axis.letter().to_ascii_uppercase()),
        }
    }

    /// Whether the counts of the launch fit in one group, as a constant expression over the macros.
    fn launch_fits(&self) -> String {
        let [x, y, z] = Axis::ALL.map(|axis| self.thread_count(axis));
        format!("({x} * {y} * {z} <= {MAX_THREADS} && {z} <= {MAX_THREADS_Z})")
    }

    /// The preprocessor's test that the macros which the kernel needs are defined and valid. `None` if it needs none.
    fn size_guard(&self, info: &KernelInfo) -> Option<String> {
        let mut tests = Vec::new();
        for axis in Axis::ALL.into_iter().filter(|&axis| info.threads[axis as usize].is_none()) {
            tests.push(format!("defined({})", self.thread_count(axis)));
        }
        if !tests.is_empty() {
            let grid = &self.kernel.grid;
            let [x, y, z] = Axis::ALL.map(|axis| self.thread_count(axis));
            tests.push(match grid.fallback_group {
                Some(_) => format!("{x} * {y} * {z} <= {}", grid.max_requested_threads()),
                None => self.launch_fits(),
            });
        }
        if info.shared_bytes.is_none() {
            tests.push("defined(__GROUPSHARED_SIZE_IN_BYTES)".into());
        }
        (!tests.is_empty()).then(|| tests.join(" && "))
    }

    /// The group's extent along an axis, as a constant expression over the macros.
    fn group_extent(&self, axis: Axis) -> String {
        let grid = &self.kernel.grid;
        let requested = self.thread_count(axis);
        let Some(fallback) = grid.fallback_group.map(|group| group[axis as usize].to_string()) else {
            return requested;
        };
        let is_chosen_at_launch = grid.threads.iter().any(|thread_loop| thread_loop.fixed().is_none());
        if !is_chosen_at_launch || requested == fallback {
            return fallback;
        }
        // A launch that asks for more than the kernel can loop over keeps its counts, which the compiler then refuses.
        let [x, y, z] = Axis::ALL.map(|axis| self.thread_count(axis));
        let fits = self.launch_fits();
        let is_too_large = format!("{x} * {y} * {z} > {}", grid.max_requested_threads());
        format!("({fits} || {is_too_large} ? {requested} : {fallback})")
    }

    /// `args` is the name of the constant buffer.
    fn entry_point(&mut self, info: &KernelInfo, args: &str) {
        let kernel = self.kernel;
        let (block, thread) = (self.names.local("group_id"), self.names.local("id_in_group"));
        let thread_counts = Axis::ALL.map(|axis| self.group_extent(axis)).join(", ");
        self.origin = Origin::Span(kernel.span);
        self.line("");
        self.line(format_args!("[numthreads({thread_counts})]"));
        self.open(format_args!("void {}(uint3 {block} : SV_GroupID, uint3 {thread} : SV_GroupThreadID)", kernel.name));
        for value in kernel.values() {
            match kernel[value] {
                Node::BlockId(axis) => self.define(value, format!("int({block}.{})", axis.letter())),
                Node::ThreadId(axis) => self.define(value, format!("int({thread}.{})", axis.letter())),
                Node::ThreadCount(axis) => self.variables[value] = Some(format!("int({})", self.thread_count(axis))),
                _ => {}
            }
        }
        self.declare_private_arrays();
        if let Some(scratch) = &info.scratch {
            self.locate_scratch(scratch, &block, &thread, args);
        }
        self.compute(Slot::Entry);
        self.stmts(kernel.body());
        self.close("");
    }
}
