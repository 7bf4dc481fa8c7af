//! The verifier, and the list of every invariant of the IR.
//!
//! The builder keeps these by construction:
//!
//! 1. Every operation is well typed, and its operands have smaller handles than it has.
//! 2. Equal operations and equal constants are one value.
//! 3. A finished kernel is compact: all of it is used, values are numbered by first use, and names are unique.
//! 4. The kernel is within the [limits](crate::limits) on nesting, lanes and values.
//!
//! [`Kernel::verify`] checks these:
//!
//! 5. Every buffer, texture and scalar is an argument exactly once.
//! 6. A view or a widened scalar can hold its host type. Only buffers have word views, and a constant buffer has a
//!    known size and is never written.
//! 7. Allocations have a size. Only shared ones may compute it, and from scalar arguments alone. Only private arrays
//!    of `u32` lie in scratch. A fallback group fits Direct3D, and keeps the fixed thread counts if those can fit.
//! 8. Every variable is defined once, and used only later in the region that defines it, or inside that.
//! 9. An access has its memory's type and dimensions, `i32` coordinates, and the same lanes throughout. A raw buffer
//!    also takes atomics on 64-bit integers.
//! 10. Atomics and exchanges are scalar and unpredicated, and an update is pure.
//! 11. Conditions are `bool`, loop bounds `i32`, and regions yield what their statement expects. The body of a `do`
//!     loop ends its yields with a scalar `bool`, and the kernel's body yields nothing.
//!
//! The pass manager checks these, which relate a pass's output to its input:
//!
//! 12. A pass leaves only the features that its contract allows.
//! 13. No pass makes a barrier less uniform than it was.

use rustc_hash::FxHashSet;

use crate::group::fits_in_group;
use crate::limits::MAX_LOGICAL_THREADS;
use crate::{
    Error, Grid, Kernel, Loop, Memory, Node, Op, Param, Place, Result, Scalar, Size, Space, Stmt, Type, Uniform, Value,
    ValueMap, WordView,
};

/// Returns an error with this message unless a condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(Error::new(format!($($message)+)));
        }
    };
}

impl Kernel {
    /// Checks every invariant of the IR.
    pub fn verify(&self) -> Result<()> {
        self.verify_signature().map_err(|error| error.at(self.span))?;
        verify_group(&self.grid).map_err(|error| error.at(self.span))?;
        require!(self.body.yields.is_empty(), "a kernel's body cannot yield");
        for (id, stmt) in self.stmts() {
            self.verify_stmt(stmt).map_err(|error| error.at(self.stmt_span(id)))?;
        }
        self.verify_scopes()
    }

    fn verify_signature(&self) -> Result<()> {
        let params: FxHashSet<Param> = self.params.iter().copied().collect();
        require!(params.len() == self.params.len(), "an argument is listed twice");
        for (id, uniform) in self.uniforms.iter() {
            require!(params.contains(&Param::Uniform(id)), "`{}` is used but is not an argument", uniform.name);
            verify_uniform(uniform).map_err(|error| error.at(uniform.span))?;
        }
        let known_at_launch = self.derive(|value, known| match &self[value] {
            Node::Op(_, operands) => operands.iter().all(|&operand| known[operand]),
            leaf => matches!(leaf, Node::Const(_) | Node::Uniform(_) | Node::ThreadCount(_)),
        });
        let written = self.written_memories();
        for (id, memory) in self.memories() {
            let is_input = memory.space == Space::Buffer && !written.contains(&id);
            require!(
                is_input || !memory.speculated,
                "`{}` is speculated, so it must be a read-only buffer",
                memory.name
            );
            let can_be_typed = memory.space == Space::Buffer && memory.words.is_none();
            require!(can_be_typed || !memory.needs_typed_view(), "`{}` cannot have a typed view", memory.name);
            let is_listed = params.contains(&Param::Memory(id));
            require!(is_listed == memory.space.is_argument(), "`{}` is used but is not an argument", memory.name);
            let can_be_extra = memory.space == Space::Shared && matches!(memory.size, Size::Fixed(_));
            require!(
                can_be_extra || !memory.extra,
                "`{}` is extra, so it must be shared and of fixed size",
                memory.name
            );
            let has_one_type = !memory.mixed || memory.space != Space::Lanes;
            require!(has_one_type, "`{}` belongs to lanes, so its elements must be of one type", memory.name);
            let holds_private_words = memory.space == Space::Private && memory.element == Scalar::U32;
            require!(
                holds_private_words || !memory.in_scratch,
                "`{}` is not a private array of u32, so it cannot lie in scratch",
                memory.name
            );
            verify_view(memory).map_err(|error| error.at(memory.span))?;
            self.verify_size(memory, &known_at_launch).map_err(|error| error.at(memory.span))?;
        }
        Ok(())
    }

    fn verify_size(&self, memory: &Memory, known_at_launch: &ValueMap<bool>) -> Result<()> {
        let name = &memory.name;
        match memory.size {
            Size::Fixed(_) => {}
            Size::Unknown => {
                let needs_size = !memory.space.is_argument() || memory.words == Some(WordView::Constant);
                require!(!needs_size, "`{name}` needs a size");
            }
            Size::Dynamic(_) if memory.space == Space::Private => {
                return Err(Error::new(format!("private allocation `{name}` has a dynamic size"))
                    .with_help("bound its extent with a constant, or store it in MemoryType::Heap or GPUShared"));
            }
            Size::Dynamic(_) if memory.space == Space::Lanes => {
                return Err(Error::new(format!("`{name}` belongs to lanes, and has a dynamic size"))
                    .with_help("bound its extent with a constant, as with `bound_extent`"));
            }
            Size::Dynamic(size) => {
                require!(memory.space == Space::Shared, "the size of argument `{name}` must be a constant");
                self.expect(size, Scalar::I32.into(), "the size of an allocation")?;
                require!(known_at_launch[size], "the size of `{name}` may depend on scalar arguments alone");
            }
        }
        Ok(())
    }

    fn expect(&self, value: Value, wanted: Type, what: &str) -> Result<()> {
        let found = self.ty(value);
        require!(found == wanted, "type error: {what} must be {wanted}, not {found}");
        Ok(())
    }

    /// Checks that there are as many values as models, each of its model's type.
    fn expect_alike(&self, given: &[Value], models: &[Value], what: &str) -> Result<()> {
        require!(given.len() == models.len(), "expected {} {what}s, not {}", models.len(), given.len());
        for (&value, &model) in given.iter().zip(models) {
            let (found, wanted) = (self.ty(value), self.ty(model));
            require!(found == wanted, "type error: this {what} must be {wanted}, not {found}");
        }
        Ok(())
    }

    fn verify_stmt(&self, stmt: &Stmt) -> Result<()> {
        if let (Some(place), Some(value)) = (stmt.place(), stmt.accessed()) {
            self.verify_access(stmt, place, self.ty(value))?;
        }
        match stmt {
            Stmt::Load { .. } | Stmt::Store { .. } | Stmt::Barrier(_) => {}
            Stmt::Atomic { op, value, .. } => {
                let has_atomic_form = matches!(op, Op::Add | Op::Mul | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor);
                require!(has_atomic_form, "`{op}` has no atomic form; write it as an update");
                op.result_type(&[self.ty(*value); 2], None)?;
            }
            Stmt::Update { old, body, .. } => {
                require!(body.stmts.is_empty(), "an atomic update can hold no statements, not even loads");
                self.expect_alike(&body.yields, &[*old], "yielded value")?;
            }
            Stmt::Wave { result, op, operands } => {
                require!(operands.len() == op.arity(), "`{}` takes {} operands", op.name(), op.arity());
                let mut result_type = Type::from(Scalar::I32);
                if let [offered, lane] = operands[..] {
                    result_type = self.ty(offered);
                    let is_word = !result_type.is_vector() && result_type.scalar.bits() == 32;
                    require!(is_word, "type error: a wave passes 32-bit scalars, not {result_type}");
                    self.expect(lane, Scalar::I32.into(), "a lane")?;
                }
                self.expect(*result, result_type, "the result of a wave operation")?;
            }
            Stmt::Exchange { result, expected, value, .. } => {
                self.expect(*result, self.ty(*value), "the result of an exchange")?;
                if let Some(expected) = expected {
                    self.expect(*expected, self.ty(*value), "the expected value")?;
                }
            }
            Stmt::If { condition, then, otherwise, results } => {
                self.expect(*condition, Scalar::Bool.into(), "the condition of an `if`")?;
                self.expect_alike(&then.yields, results, "yielded value")?;
                self.expect_alike(&otherwise.yields, results, "yielded value")?;
            }
            Stmt::For(Loop { index, start, end, carried, initial, body, results }) => {
                self.expect_alike(initial, carried, "initial value")?;
                self.expect_alike(&body.yields, carried, "yielded value")?;
                self.expect_alike(results, carried, "result")?;
                for &counter in [index, start, end] {
                    self.expect(counter, Scalar::I32.into(), "a loop's bound")?;
                }
            }
            Stmt::DoWhile { carried, initial, body, results } => {
                let Some((&again, next)) = body.yields.split_last() else {
                    return Err(Error::new("a `do` loop must yield whether to go round again"));
                };
                self.expect(again, Scalar::Bool.into(), "the last value that a `do` loop yields")?;
                self.expect_alike(initial, carried, "initial value")?;
                self.expect_alike(next, carried, "carried value")?;
                self.expect_alike(results, carried, "result")?;
            }
        }
        Ok(())
    }

    fn verify_access(&self, stmt: &Stmt, place: &Place, ty: Type) -> Result<()> {
        let memory = &self[place.memory];
        let (name, element, dimensions) = (&memory.name, memory.element, memory.space.dimensions());
        require!(place.coordinates.len() == dimensions, "`{name}` takes {dimensions} coordinate(s)");
        let is_raw_atomic = memory.words == Some(WordView::Raw) && stmt.updates().is_some();
        let takes_type = ty.scalar == element || (is_raw_atomic && matches!(ty.scalar, Scalar::I64 | Scalar::U64));
        require!(memory.mixed || takes_type, "type error: `{name}` holds {element}, not {}", ty.scalar);
        for &coordinate in &place.coordinates {
            self.expect(coordinate, ty.with(Scalar::I32), "this index")?;
        }
        if let Some(predicate) = place.predicate {
            self.expect(predicate, ty.with(Scalar::Bool), "this predicate")?;
        }
        let is_one_element = !ty.is_vector() && place.predicate.is_none();
        require!(!stmt.is_atomic() || is_one_element, "an atomic access must be scalar and have no predicate");
        let is_constant = memory.words == Some(WordView::Constant);
        require!(!is_constant || stmt.writes().is_none(), "`{name}` is a constant buffer, which cannot be written");
        Ok(())
    }

    fn verify_scopes(&self) -> Result<()> {
        let mut defined = self.value_map(false);
        for (id, stmt) in self.stmts() {
            for &var in stmt.parameters().iter().chain(stmt.results()) {
                if self[var] != Node::Var || defined[var] {
                    return Err(Error::new("a statement must define new variables").at(self.stmt_span(id)));
                }
                defined[var] = true;
            }
        }
        match self.first_use_out_of_scope() {
            Some(id) => Err(Error::new("a value is used where it is not defined").at(self.stmt_span(id))),
            None => Ok(()),
        }
    }
}

fn verify_uniform(Uniform { name, host, ty, .. }: &Uniform) -> Result<()> {
    let widens = host.is_int() && host.bits() < 32 && Scalar::int(host.is_signed(), 32) == Some(*ty);
    require!(host == ty || widens, "`{name}` cannot be passed as {host} and read as {ty}");
    Ok(())
}

fn verify_view(memory: &Memory) -> Result<()> {
    use Scalar::*;
    let Memory { name, space, host, element, mixed, words, .. } = memory;
    if words.is_some() {
        require!(*space == Space::Buffer && *element == U32 && !mixed, "`{name}` cannot be seen as words");
        return Ok(());
    }
    let is_view =
        matches!((host, element), (Bool | U8 | U16, U32) | (I8 | I16, I32) | (F16, F32) | (I64 | U64 | F64 | F32, U32));
    let has_view = is_view && space.is_argument() && !mixed;
    require!(host == element || has_view, "`{name}` cannot hold {host} and be accessed as {element}");
    if let Space::Texture(dimensions) = space {
        require!((1..=3).contains(dimensions), "texture `{name}` needs 1 to 3 dimensions");
        require!(
            !mixed && host.bits() < 64,
            "the elements of texture `{name}` must be of one type, 32 bits wide at most"
        );
    }
    Ok(())
}

fn verify_group(grid: &Grid) -> Result<()> {
    let is_in_range = (1..=MAX_LOGICAL_THREADS).contains(&grid.max_requested_threads());
    require!(is_in_range, "`max_threads` must be from 1 to {MAX_LOGICAL_THREADS}");
    let Some(group) = grid.fallback_group else { return Ok(()) };
    require!(fits_in_group(group) && !group.contains(&0), "Direct3D 12 cannot launch this fallback group");
    for (thread_loop, extent) in grid.threads.iter().zip(group) {
        let is_kept = grid.always_falls_back() || thread_loop.fixed().is_none_or(|fixed| fixed == extent);
        require!(is_kept, "the fallback group must keep the fixed extent of `{}`", thread_loop.name);
    }
    Ok(())
}
