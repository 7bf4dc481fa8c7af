//! Writing IR text that reads back as the same kernel.

use std::fmt::{self, Display, Formatter};

use super::FORMAT_VERSION;
use super::syntax::{INFIX, peer_type, quote, spell_name};
use crate::{
    Alignment, Axis, Extent, Grid, Kernel, Memory, Node, Op, Param, Place, Region, Scalar, Schedule, Size, Slot, Space,
    Stmt, StmtId, Type, Value, WordView,
};

/// The text of a `.syl` file that holds these kernels.
pub fn print<'k>(kernels: impl IntoIterator<Item = &'k Kernel>) -> String {
    let mut text = format!("syl {FORMAT_VERSION}\n");
    for kernel in kernels {
        text += &format!("\n{kernel}");
    }
    text
}

/// The kernel's text, without the file's header.
impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut printer = Printer::new(self);
        printer.kernel();
        for (depth, line) in &printer.lines {
            writeln!(f, "{:indent$}{line}", "", indent = 2 * depth)?;
        }
        Ok(())
    }
}

impl Kernel {
    /// The length of an allocation as IR text over the scalar arguments: any `let`s it needs, then an expression.
    pub fn length_formula(&self, memory: &Memory) -> String {
        let mut printer = Printer::new(self);
        printer.definitions(Slot::Entry);
        let length = printer.size(memory);
        printer.line(length.trim_matches(['[', ']']).into());
        printer.lines.into_iter().map(|(_, line)| line).collect::<Vec<_>>().join("\n")
    }
}

struct Printer<'k> {
    kernel: &'k Kernel,
    schedule: Schedule,
    lines: Vec<(usize, String)>,
    depth: usize,
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

fn viewed(host: Scalar, seen: Scalar) -> String {
    if host == seen { host.to_string() } else { format!("{host} as {seen}") }
}

fn elements(memory: &Memory) -> String {
    match memory.words {
        Some(WordView::Raw) => format!("{} as raw", memory.host),
        Some(WordView::Constant) => format!("{} as constant", memory.host),
        None if memory.mixed => "bytes".into(),
        None => viewed(memory.host, memory.element),
    }
}

impl Printer<'_> {
    fn new(kernel: &Kernel) -> Printer<'_> {
        Printer { kernel, schedule: Schedule::of(kernel), lines: Vec::new(), depth: 0 }
    }

    fn line(&mut self, line: String) {
        self.lines.push((self.depth, line));
    }

    fn kernel(&mut self) {
        let kernel = self.kernel;
        let params: Vec<String> = kernel.params.iter().map(|&param| self.param(param)).collect();
        let name = spell_name(&kernel.name);
        if params.iter().map(|param| param.len() + 2).sum::<usize>() + name.len() < 100 {
            self.line(format!("kernel {name}({}) {{", list(params)));
        } else {
            self.line(format!("kernel {name}("));
            for param in params {
                self.line(format!("  {param},"));
            }
            self.line(") {".into());
        }
        self.depth = 1;
        self.grid();
        self.definitions(Slot::Entry);
        for (_, memory) in kernel.memories().filter(|(_, memory)| !memory.space.is_argument()) {
            let space = match memory.space {
                Space::Shared => "shared",
                Space::Lanes => "lanes",
                _ => "private",
            };
            let extra = if memory.extra { " extra" } else { "" };
            let home = if memory.in_scratch { " in scratch" } else { "" };
            self.line(format!(
                "{space} {}: {}{}{extra}{home}",
                spell_name(&memory.name),
                elements(memory),
                self.size(memory)
            ));
        }
        self.stmts(kernel.body());
        self.lines.push((0, "}".into()));
    }

    fn param(&self, param: Param) -> String {
        let ty = match param {
            Param::Memory(id) => {
                let memory = &self.kernel[id];
                let kind = if let Space::Texture(n) = memory.space { format!("texture{n}d") } else { "buffer".into() };
                let speculated = if memory.speculated { " speculated" } else { "" };
                let typed = if memory.typed { " typed" } else { "" };
                format!("{kind}<{}>{}{speculated}{typed}", elements(memory), self.size(memory))
            }
            Param::Uniform(id) => {
                let uniform = &self.kernel[id];
                let (ty, Alignment { modulus, remainder }) = (viewed(uniform.host, uniform.ty), uniform.alignment);
                if uniform.alignment == Alignment::default() {
                    ty
                } else {
                    format!("{ty} aligned({modulus}, {remainder})")
                }
            }
        };
        format!("{}: {ty}", spell_name(self.kernel.param_name(param)))
    }

    fn size(&self, memory: &Memory) -> String {
        match memory.size {
            Size::Unknown => String::new(),
            Size::Fixed(length) => format!("[{length}]"),
            Size::Dynamic(length) => format!("[{}]", self.value(length)),
        }
    }

    fn grid(&mut self) {
        let (kernel, default) = (self.kernel, Grid::default());
        let used = |node: Node| kernel.values().any(|value| kernel[value] == node);
        let blocks = ("blocks", &kernel.grid.blocks, &default.blocks, Node::BlockId as fn(Axis) -> Node);
        for (kind, loops, defaults, variable) in
            [blocks, ("threads", &kernel.grid.threads, &default.threads, Node::ThreadId)]
        {
            for axis in Axis::ALL.into_iter().rev() {
                let (grid_loop, default) = (&loops[axis as usize], &defaults[axis as usize]);
                let extent = match &grid_loop.extent {
                    Extent::Fixed(1) if grid_loop.name == default.name && !used(variable(axis)) => continue,
                    Extent::Fixed(count) => count.to_string(),
                    Extent::Launch(formula) if formula.is_empty() => "?".into(),
                    Extent::Launch(formula) => quote(formula, '"'),
                };
                self.line(format!("for {} in {kind}.{}({extent})", spell_name(&grid_loop.name), axis.letter()));
            }
        }
        if let Some([x, y, z]) = kernel.grid.fallback_group {
            self.line(format!("fallback_group({x}, {y}, {z})"));
        }
        if let Some(limit) = kernel.grid.max_threads {
            self.line(format!("max_threads({limit})"));
        }
    }

    fn definitions(&mut self, slot: Slot) {
        for &value in self.schedule.at(slot) {
            if let (Some(name), Some((op, operands))) = (self.kernel.name_of(value), self.kernel.op(value)) {
                let definition = self.operation(op, self.kernel.ty(value), operands).0;
                self.lines.push((self.depth, format!("let {} = {definition}", spell_name(name))));
            }
        }
    }

    fn stmts(&mut self, region: &Region) {
        for &id in &region.stmts {
            self.stmt(id);
        }
    }

    fn stmt(&mut self, id: StmtId) {
        self.definitions(Slot::Before(id));
        let stmt = &self.kernel[id];
        let results =
            if stmt.results().is_empty() { String::new() } else { format!("let {} = ", self.values(stmt.results())) };
        let head = match stmt {
            Stmt::Load { result, place, atomic } => {
                format!("{}{}", if *atomic { "atomic " } else { "" }, self.place(place, *result))
            }
            Stmt::Store { place, value } => format!("{} = {}", self.place(place, *value), self.stored(*value)),
            Stmt::Atomic { place, op, value } => {
                format!("atomic {op}({}, {})", self.place(place, *value), self.stored(*value))
            }
            Stmt::Update { place, old, .. } => {
                format!("atomic {} with {} {{", self.place(place, *old), self.value(*old))
            }
            Stmt::Barrier(fence) => {
                let fenced = [fence.shared.then_some("shared"), fence.device.then_some("device")];
                format!("barrier({})", list(fenced.into_iter().flatten().map(String::from)))
            }
            Stmt::Wave { op, operands, .. } => format!("{}({})", op.name(), self.values(operands)),
            Stmt::If { condition, .. } => format!("if {} {{", self.value(*condition)),
            Stmt::For(for_loop) => {
                let (index, bounds) = (self.value(for_loop.index), self.values(&[for_loop.start, for_loop.end]));
                format!("for {index} in range({bounds}){} {{", self.carried(&for_loop.carried, &for_loop.initial))
            }
            Stmt::Exchange { place, expected: None, value, .. } => {
                format!("atomic exchange({}, {})", self.place(place, *value), self.stored(*value))
            }
            Stmt::Exchange { place, expected: Some(expected), value, .. } => {
                let (expected, new) = (self.stored(*expected), self.stored(*value));
                format!("atomic compare_exchange({}, {expected}, {new})", self.place(place, *value))
            }
            Stmt::DoWhile { carried, initial, .. } => format!("do{} {{", self.carried(carried, initial)),
        };
        self.line(results + &head);
        for (position, region) in stmt.regions().into_iter().enumerate() {
            if position > 0 && *region != Region::default() {
                self.line("} else {".into());
            }
            self.region(region, Slot::End(id, position));
        }
        if !stmt.regions().is_empty() {
            self.line("}".into());
        }
    }

    /// The `with` clause of a loop, or nothing if it carries nothing.
    fn carried(&self, carried: &[Value], initial: &[Value]) -> String {
        let mut pairs = Vec::new();
        for (&var, &first) in carried.iter().zip(initial) {
            pairs.push(format!("{} = {}", self.value(var), self.value(first)));
        }
        if pairs.is_empty() { String::new() } else { format!(" with {}", list(pairs)) }
    }

    fn region(&mut self, region: &Region, end: Slot) {
        self.depth += 1;
        self.stmts(region);
        self.definitions(end);
        if !region.yields.is_empty() {
            self.line(format!("yield {}", self.values(&region.yields)));
        }
        self.depth -= 1;
    }

    fn place(&self, place: &Place, accessed: Value) -> String {
        let (memory, element) = (&self.kernel[place.memory], self.kernel.ty(accessed).scalar);
        let unit = if memory.mixed || element != memory.element { format!(" as {element}") } else { String::new() };
        let when = place.predicate.map(|predicate| format!(" when {}", self.value(predicate))).unwrap_or_default();
        format!("{}[{}{unit}{when}]", spell_name(&memory.name), self.values(&place.coordinates))
    }

    fn values(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.value(value)))
    }

    fn value(&self, value: Value) -> String {
        self.operand(value, self.has_default_type(value)).0
    }

    /// The memory gives a stored number its type.
    fn stored(&self, value: Value) -> String {
        self.operand(value, true).0
    }

    fn has_default_type(&self, value: Value) -> bool {
        matches!(self.kernel.ty(value).scalar, Scalar::I32 | Scalar::F32)
    }

    /// The text of a value, and its precedence if it is an infix operation. `bare` drops a number's suffix.
    fn operand(&self, value: Value, bare: bool) -> (String, Option<u8>) {
        let kernel = self.kernel;
        let text = match (&kernel[value], kernel.name_of(value)) {
            (_, Some(name)) => spell_name(name).into(),
            (Node::Op(op, operands), _) => return self.operation(*op, kernel.ty(value), operands),
            (Node::Const(constant), _) => constant.decimal().filter(|_| bare).unwrap_or_else(|| constant.to_string()),
            (Node::ThreadCount(axis), _) => {
                format!("extent({})", spell_name(&kernel.grid.threads[*axis as usize].name))
            }
            _ => format!("{value:?}"),
        };
        (text, None)
    }

    fn operation(&self, op: Op, ty: Type, operands: &[Value]) -> (String, Option<u8>) {
        // A suffix can give its type to the other numbers, so either all of them go bare or none does.
        let bare = (0..operands.len()).all(|position| self.reads_back_bare(op, operands, position));
        let texts: Vec<_> = operands.iter().map(|&operand| self.operand(operand, bare)).collect();
        if let Some(&(symbol, _, precedence)) = INFIX.iter().find(|&&(_, infix, _)| infix == op) {
            // Operators associate to the left, so the right operand must bind more tightly.
            let left = side_of(op, precedence, &texts[0], precedence);
            let right = side_of(op, precedence, &texts[1], precedence + 1);
            return (format!("{left} {symbol} {right}"), Some(precedence));
        }
        let first_is_infix = texts[0].1.is_some();
        let operands = list(texts.into_iter().map(|(text, _)| text));
        let text = match op {
            Op::Not if first_is_infix => format!("!({operands})"),
            Op::Not => format!("!{operands}"),
            Op::Cast => format!("{ty}({operands})"),
            _ if op.needs_type() => format!("{op}<{ty}>({operands})"),
            _ => format!("{op}({operands})"),
        };
        (text, None)
    }

    /// Whether an operand, if it is a number, gets its type back from the others when it is written with no suffix.
    fn reads_back_bare(&self, op: Op, operands: &[Value], position: usize) -> bool {
        let (kernel, operand) = (self.kernel, operands[position]);
        let Some(number) = kernel.constant(operand).filter(|constant| constant.ty() != Scalar::Bool) else {
            return true;
        };
        let own_types = operands.iter().map(|&other| kernel.constant(other).is_none().then(|| kernel.ty(other)));
        let gets_its_type = match peer_type(op, position, own_types) {
            Some(peer) => peer == number.ty().into(),
            None => self.has_default_type(operand),
        };
        gets_its_type && number.decimal().is_some()
    }
}

/// An operand of an infix operator, in brackets unless it has at least the precedence `needed`. Only arithmetic relies
/// on precedence; few people remember that of the rest.
fn side_of(op: Op, precedence: u8, (text, own_precedence): &(String, Option<u8>), needed: u8) -> String {
    const ARITHMETIC: u8 = 8;
    let Some(own_precedence) = *own_precedence else { return text.clone() };
    let is_familiar = own_precedence >= ARITHMETIC && (precedence >= ARITHMETIC || op.is_comparison());
    if is_familiar && own_precedence >= needed { text.clone() } else { format!("({text})") }
}
