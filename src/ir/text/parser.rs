//! Parsing files, kernels and statements.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::FORMAT_VERSION;
use super::lexer::{Kind, Tokens};
use crate::limits::{MAX_NESTING, MAX_SOURCE_BYTES};
use crate::{
    Alignment, Axis, Builder, Error, Expr, Extent, Fence, GridLoop, Kernel, Memory, MemoryId, Op, Region, Result,
    Scalar, Size, Space, Stmt, Type, Uniform, WordView,
};

/// Reads and verifies the kernels of a `.syl` file.
pub fn parse(text: &str) -> Result<Vec<Kernel>> {
    if text.len() > MAX_SOURCE_BYTES {
        return Err(Error::new(format!("the input is larger than {} MiB", MAX_SOURCE_BYTES >> 20)));
    }
    let mut tokens = Tokens::new(text);
    tokens.expect("syl").map_err(|error| error.with_help(format!("IR text starts with `syl {FORMAT_VERSION}`")))?;
    let version: u32 = tokens.whole("the format's version")?;
    if !(1..=FORMAT_VERSION).contains(&version) {
        let message = format!("this is version {version} of the IR format; the newest known is {FORMAT_VERSION}");
        return Err(Error::new(message).with_help("upgrade Sylvite").at(tokens.last));
    }
    let mut kernels = Vec::new();
    while tokens.next.kind != Kind::End {
        tokens.expect("kernel")?;
        let builder = Builder::new(tokens.name()?);
        builder.kernel.borrow_mut().span = tokens.last;
        Parser { tokens: &mut tokens, builder: &builder, scope: Scope::default(), depth: 0 }.kernel()?;
        let kernel = builder.finish()?;
        kernel.verify()?;
        kernels.push(kernel);
    }
    Ok(kernels)
}

#[derive(Clone, Copy)]
pub enum Binding<'b> {
    Value(Expr<'b>),
    Memory(MemoryId),
}

#[derive(Default)]
struct Scope<'t, 'b> {
    visible: FxHashMap<Cow<'t, str>, Binding<'b>>,
    /// What each definition hid, to restore when its block ends.
    hidden: Vec<(Cow<'t, str>, Option<Binding<'b>>)>,
    blocks: usize,
    grid_loops: FxHashSet<&'t str>,
}

pub struct Parser<'p, 't, 'b> {
    pub(super) tokens: &'p mut Tokens<'t>,
    pub(super) builder: &'b Builder,
    pub(super) depth: usize,
    scope: Scope<'t, 'b>,
}

type Named<'t, 'b> = (Cow<'t, str>, Expr<'b>);

impl<'t, 'b> Parser<'_, 't, 'b> {
    pub(super) fn lookup(&mut self) -> Result<Binding<'b>> {
        let name = self.tokens.name()?;
        self.scope.visible.get(&name).copied().ok_or_else(|| {
            let known = self.scope.visible.keys().map(|name| &**name);
            Error::new(format!("`{name}` is not defined here")).suggesting(&name, known).at(self.tokens.last)
        })
    }

    fn define(&mut self, name: Cow<'t, str>, binding: Binding<'b>) {
        if let Binding::Value(value) = binding {
            value.named(&*name);
        }
        self.scope.hidden.push((name.clone(), self.scope.visible.insert(name, binding)));
    }

    fn kernel(&mut self) -> Result<()> {
        self.tokens.expect("(")?;
        let mut more = !self.tokens.accept(")");
        while more {
            self.param()?;
            more = self.tokens.continues(")")?;
        }
        self.tokens.expect("{")?;
        while !self.tokens.accept("}") {
            self.stmt()?;
        }
        Ok(())
    }

    fn param(&mut self) -> Result<()> {
        let name = self.tokens.name()?;
        self.builder.set_span(self.tokens.last);
        if self.scope.visible.contains_key(&name) {
            return Err(Error::new(format!("there are two arguments called `{name}`")).at(self.tokens.last));
        }
        self.tokens.expect(":")?;
        let space = match self.tokens.next.text {
            "buffer" => Space::Buffer,
            "texture1d" => Space::Texture(1),
            "texture2d" => Space::Texture(2),
            "texture3d" => Space::Texture(3),
            _ => return self.uniform(name),
        };
        self.tokens.take();
        self.tokens.expect("<")?;
        let mut memory = self.memory(&name, space)?;
        if self.tokens.accept("as") {
            if self.tokens.accept("raw") {
                memory.words = Some(WordView::Raw);
            } else if self.tokens.accept("constant") {
                memory.words = Some(WordView::Constant);
            }
            memory.element = if memory.words.is_some() { Scalar::U32 } else { self.tokens.ty()? };
        }
        self.tokens.expect(">")?;
        if self.tokens.accept("[") {
            memory.size = Size::Fixed(self.tokens.whole("a number of elements")?);
            self.tokens.expect("]")?;
        }
        memory.speculated = self.tokens.accept("speculated");
        memory.typed = self.tokens.accept("typed");
        self.define(name, Binding::Memory(self.builder.add_memory(memory)));
        Ok(())
    }

    fn uniform(&mut self, name: Cow<'t, str>) -> Result<()> {
        let mut uniform = Uniform::new(&*name, self.tokens.ty()?);
        if self.tokens.accept("as") {
            uniform.ty = self.tokens.ty()?;
        }
        if self.tokens.accept("aligned") {
            self.tokens.expect("(")?;
            let modulus = self.tokens.whole("a modulus")?;
            self.tokens.expect(",")?;
            uniform.alignment = Alignment { modulus, remainder: self.tokens.whole("a remainder")? };
            self.tokens.expect(")")?;
        }
        self.define(name, Binding::Value(self.builder.uniform(self.builder.add_uniform(uniform))));
        Ok(())
    }

    fn memory(&mut self, name: &str, space: Space) -> Result<Memory> {
        if self.tokens.accept("bytes") {
            return Ok(Memory::bytes(name, space, Size::Unknown));
        }
        Ok(Memory::new(name, space, self.tokens.ty()?, Size::Unknown))
    }

    fn allocation(&mut self, space: Space) -> Result<()> {
        let start = self.tokens.take().span;
        let name = self.tokens.name()?;
        self.tokens.expect(":")?;
        let mut memory = self.memory(&name, space)?;
        self.tokens.expect("[")?;
        let size = self.expr(None)?;
        self.tokens.expect("]")?;
        // Followed by a bracket, the word is the name of an array.
        memory.extra = self.tokens.after_next.text != "[" && self.tokens.accept("extra");
        if self.tokens.next.text == "in" && self.tokens.after_next.text == "scratch" {
            self.tokens.take();
            self.tokens.take();
            memory.in_scratch = true;
        }
        memory.span = start.to(self.tokens.last);
        memory.size = match size.as_int().map(i32::try_from) {
            Some(Ok(length @ 0..)) => Size::Fixed(length.unsigned_abs()),
            Some(_) => return Err(Error::new(format!("`{name}` must have 0 to 2^31 - 1 elements")).at(memory.span)),
            None => Size::Dynamic(size.value),
        };
        self.define(name, Binding::Memory(self.builder.add_memory(memory)));
        Ok(())
    }

    fn stmt(&mut self) -> Result<()> {
        match self.tokens.next.text {
            "let" => self.definition(),
            _ if self.sees_control() => self.control(&[]),
            "shared" => self.allocation(Space::Shared),
            "private" => self.allocation(Space::Private),
            // The word is not reserved: followed by a bracket, it is the name of an array.
            "lanes" if self.tokens.after_next.text != "[" => self.allocation(Space::Lanes),
            "barrier" => self.barrier(),
            // These two are not reserved: without a parenthesis they are names.
            "fallback_group" if self.tokens.after_next.text == "(" => self.fallback_group(),
            "max_threads" if self.tokens.after_next.text == "(" => self.max_threads(),
            "atomic" => self.atomic(),
            _ if self.tokens.after_next.text == "[" => self.store(),
            _ => Err(self.tokens.expected("a statement")),
        }
    }

    /// Whether a branch or a loop starts here. `do` is not reserved, so it is a name unless a loop follows.
    fn sees_control(&self) -> bool {
        match self.tokens.next.text {
            "if" | "for" => true,
            "do" => matches!(self.tokens.after_next.text, "with" | "{"),
            _ => false,
        }
    }

    fn definition(&mut self) -> Result<()> {
        self.tokens.take();
        let mut names = vec![self.tokens.name()?];
        while self.tokens.accept(",") {
            names.push(self.tokens.name()?);
        }
        self.tokens.expect("=")?;
        if names.len() > 1 || self.sees_control() {
            return self.control(&names);
        }
        let value = self.expr(None)?;
        self.define(names.remove(0), Binding::Value(value));
        Ok(())
    }

    fn store(&mut self) -> Result<()> {
        let start = self.tokens.next.span;
        let (place, element) = self.place()?;
        self.tokens.expect("=")?;
        let value = self.expr(Some(self.builder.expr(place.index()).ty().with(element)))?;
        let span = start.to(self.tokens.last);
        if value.scalar() != element {
            let error = Error::new(format!("type error: this stores {} where {element} is expected", value.scalar()));
            return Err(error.with_help(format!("convert it with `{}(...)`", value.ty().with(element))).at(span));
        }
        self.builder.set_span(span);
        self.builder.store(place, value);
        Ok(())
    }

    fn barrier(&mut self) -> Result<()> {
        self.builder.set_span(self.tokens.take().span);
        self.tokens.expect("(")?;
        let mut fence = Fence::default();
        let mut more = !self.tokens.accept(")");
        while more {
            match self.tokens.next.text {
                "shared" => fence.shared = true,
                "device" => fence.device = true,
                _ => return Err(self.tokens.expected("`shared` or `device`")),
            }
            self.tokens.take();
            more = self.tokens.continues(")")?;
        }
        self.builder.barrier(fence);
        Ok(())
    }

    fn atomic(&mut self) -> Result<()> {
        let start = self.tokens.take().span;
        if self.sees_exchange() {
            return self.exchange(start).map(drop);
        }
        let stmt = if self.tokens.after_next.text == "(" {
            let op = Op::named(self.tokens.next.text).ok_or_else(|| self.tokens.expected("an operation"))?;
            self.tokens.take();
            self.tokens.take();
            let (place, element) = self.place()?;
            self.tokens.expect(",")?;
            let value = self.expr(Some(element.into()))?.value;
            self.tokens.expect(")")?;
            Stmt::Atomic { place, op, value }
        } else {
            let (place, element) = self.place()?;
            self.tokens.expect("with")?;
            let old = self.builder.var(element);
            let name = self.tokens.name()?;
            Stmt::Update { place, old: old.value, body: self.block(vec![(name, old)], &[old.ty()])? }
        };
        self.builder.set_span(start.to(self.tokens.last));
        self.builder.push(stmt);
        Ok(())
    }

    /// A branch or a loop, whose results take `names`.
    fn control(&mut self, names: &[Cow<'t, str>]) -> Result<()> {
        let keyword = self.tokens.next;
        let results = match keyword.text {
            "if" => self.branch()?,
            "for" => self.repeat()?,
            "do" => self.do_while()?,
            _ => return Err(self.tokens.expected("`if`, `for` or `do`")),
        };
        if results.len() != names.len() {
            let message =
                format!("this `{}` has {} result(s) for {} name(s)", keyword.text, results.len(), names.len());
            return Err(Error::new(message).at(keyword.span));
        }
        for (name, result) in names.iter().zip(results) {
            self.define(name.clone(), Binding::Value(result));
        }
        Ok(())
    }

    fn branch(&mut self) -> Result<Vec<Expr<'b>>> {
        let start = self.tokens.take().span;
        let condition = self.expr(None)?;
        let span = start.to(self.tokens.last);
        let then = self.block(Vec::new(), &[])?;
        let types: Vec<Type> = then.yields.iter().map(|&value| self.builder.expr(value).ty()).collect();
        let otherwise = if self.tokens.accept("else") { self.block(Vec::new(), &types)? } else { Region::default() };
        self.builder.set_span(span);
        Ok(self.builder.branch(condition, then, otherwise))
    }

    fn repeat(&mut self) -> Result<Vec<Expr<'b>>> {
        let start = self.tokens.take().span;
        let name = self.tokens.name()?;
        self.tokens.expect("in")?;
        if !self.tokens.accept("range") {
            return self.grid_loop(name).map(|()| Vec::new());
        }
        self.tokens.expect("(")?;
        let first = self.expr(None)?;
        self.tokens.expect(",")?;
        let end = self.expr(None)?;
        self.tokens.expect(")")?;
        let span = start.to(self.tokens.last);

        let index = self.builder.var(Scalar::I32);
        let mut parameters = vec![(name, index)];
        let carried = self.carried(&mut parameters)?;
        let types: Vec<Type> = carried.iter().map(|(var, _)| var.ty()).collect();
        let body = self.block(parameters, &types)?;
        self.builder.set_span(span);
        Ok(self.builder.repeat(index, first, end, &carried, body))
    }

    fn do_while(&mut self) -> Result<Vec<Expr<'b>>> {
        let span = self.tokens.take().span;
        let mut parameters = Vec::new();
        let carried = self.carried(&mut parameters)?;
        let types: Vec<Type> = carried.iter().map(|(var, _)| var.ty()).collect();
        let body = self.block(parameters, &types)?;
        self.builder.set_span(span);
        Ok(self.builder.do_while(&carried, body))
    }

    /// The `with` clause of a loop, if any: each variable with its first value. They are added to `parameters`.
    fn carried(&mut self, parameters: &mut Vec<Named<'t, 'b>>) -> Result<Vec<(Expr<'b>, Expr<'b>)>> {
        let mut carried = Vec::new();
        while self.tokens.accept(if carried.is_empty() { "with" } else { "," }) {
            let name = self.tokens.name()?;
            self.tokens.expect("=")?;
            let initial = self.expr(None)?;
            let var = self.builder.var(initial.ty());
            parameters.push((name, var));
            carried.push((var, initial));
        }
        Ok(carried)
    }

    fn grid_loop(&mut self, name: Cow<'t, str>) -> Result<()> {
        let word = self.tokens.next;
        let (kind, letter) = word.text.split_once('.').unwrap_or_default();
        if !["blocks", "threads"].contains(&kind) {
            return Err(self.tokens.expected("`range`, `blocks.x` or `threads.x`"));
        }
        let Some(axis) = Axis::ALL.into_iter().find(|axis| letter == axis.letter().to_string()) else {
            let error = Error::new(format!("`{}` would be a fourth GPU dimension", word.text));
            return Err(error.with_help("Direct3D has x, y and z; fuse two loops into one").at(word.span));
        };
        if self.scope.blocks > 0 || !self.scope.grid_loops.insert(word.text) {
            let message = format!("a kernel has one loop over `{}`, outside every `if` and serial loop", word.text);
            return Err(Error::new(message).at(word.span));
        }
        self.tokens.take();
        self.tokens.expect("(")?;
        let count = self.tokens.next;
        let extent = match count.kind {
            Kind::Text => Extent::Launch(self.tokens.unquoted()?),
            _ if self.tokens.accept("?") => Extent::Launch(String::new()),
            _ => Extent::Fixed(self.tokens.whole("a count, `?` or a quoted formula")?),
        };
        self.tokens.expect(")")?;
        let grid_loop = GridLoop::new(&*name, extent, word.span.to(self.tokens.last));
        let blocks = kind == "blocks";
        self.builder.edit_grid(|grid| {
            let loops = if blocks { &mut grid.blocks } else { &mut grid.threads };
            loops[axis as usize] = grid_loop;
        });
        let variable = if blocks { self.builder.block_id(axis) } else { self.builder.thread_id(axis) };
        self.define(name, Binding::Value(variable));
        Ok(())
    }

    fn fallback_group(&mut self) -> Result<()> {
        let group = self.thread_counts()?;
        self.builder.edit_grid(|grid| grid.fallback_group = Some(group));
        Ok(())
    }

    fn max_threads(&mut self) -> Result<()> {
        let [limit] = self.thread_counts()?;
        self.builder.edit_grid(|grid| grid.max_threads = Some(limit));
        Ok(())
    }

    /// A word, and then numbers in parentheses.
    fn thread_counts<const N: usize>(&mut self) -> Result<[u32; N]> {
        self.tokens.take();
        let mut counts = [0; N];
        for (position, count) in counts.iter_mut().enumerate() {
            self.tokens.expect(if position == 0 { "(" } else { "," })?;
            *count = self.tokens.whole("a number of threads")?;
        }
        self.tokens.expect(")")?;
        Ok(counts)
    }

    /// Statements in braces. Bare numbers that it yields have the types `expected`.
    fn block(&mut self, parameters: Vec<Named<'t, 'b>>, expected: &[Type]) -> Result<Region> {
        self.tokens.expect("{")?;
        if self.scope.blocks == MAX_NESTING {
            return Err(Error::new(format!("statements nest more than {MAX_NESTING} deep")).at(self.tokens.last));
        }
        self.scope.blocks += 1;
        self.builder.begin_region();
        let outside = self.scope.hidden.len();
        for (name, var) in parameters {
            self.define(name, Binding::Value(var));
        }
        while !self.tokens.sees("}") && !self.tokens.sees("yield") {
            self.stmt()?;
        }
        let mut yields = Vec::new();
        while self.tokens.accept(if yields.is_empty() { "yield" } else { "," }) {
            yields.push(self.expr(expected.get(yields.len()).copied())?);
        }
        self.tokens.expect("}")?;
        for (name, hidden) in self.scope.hidden.drain(outside..).rev() {
            match hidden {
                Some(binding) => self.scope.visible.insert(name, binding),
                None => self.scope.visible.remove(&name),
            };
        }
        self.scope.blocks -= 1;
        Ok(self.builder.end_region(&yields))
    }
}
