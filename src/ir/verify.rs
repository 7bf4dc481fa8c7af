//! The verifier. The builder has already typed every operation; a valid kernel also keeps these rules:
//!
//! 1. Every buffer, texture and scalar is an argument exactly once.
//! 2. A view or a widened scalar can hold its host type.
//! 3. Allocations have a size. Only shared ones may compute it, and from scalar arguments alone.
//! 4. Every variable is defined once, and used only later in the region that defines it, or inside that.
//! 5. An access has its memory's type and dimensions, `i32` coordinates, and the same lanes throughout.
//! 6. Atomics are scalar and unpredicated, and an update is pure.
//! 7. Conditions are `bool`, loop bounds `i32`, and regions yield what their statement expects.

use rustc_hash::FxHashSet;

use crate::{Error, Kernel, Memory, Node, Op, Param, Result, Scalar, Size, Space, Stmt, Type, Value};

fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(message())) }
}

impl Kernel {
    /// Checks every invariant of the IR.
    pub fn verify(&self) -> Result<()> {
        self.verify_signature().map_err(|error| error.at(self.span))?;
        require(self.body.yields.is_empty(), || "a kernel's body cannot yield".into())?;
        for (id, stmt) in self.stmts() {
            self.verify_stmt(stmt).map_err(|error| error.at(self.stmt_span(id)))?;
        }
        self.verify_scopes()
    }

    fn verify_signature(&self) -> Result<()> {
        let params: FxHashSet<Param> = self.params.iter().copied().collect();
        require(params.len() == self.params.len(), || "an argument is listed twice".into())?;
        for (id, uniform) in self.uniforms.iter() {
            let (name, host, ty) = (&uniform.name, uniform.host, uniform.ty);
            require(params.contains(&Param::Uniform(id)), || format!("`{name}` is used but is not an argument"))?;
            let widens = host.is_int() && host.bits() < 32 && Scalar::int(host.is_signed(), 32) == Some(ty);
            require(host == ty || widens, || format!("`{name}` cannot be passed as {host} and read as {ty}"))
                .map_err(|error| error.at(uniform.span))?;
        }
        let from_arguments = self.derive(|value, known| match &self[value] {
            Node::Op(_, operands) => operands.iter().all(|&operand| known[operand]),
            leaf => matches!(leaf, Node::Const(_) | Node::Uniform(_) | Node::ThreadCount(_)),
        });
        for (id, memory) in self.memories() {
            let name = &memory.name;
            let listed = params.contains(&Param::Memory(id));
            require(listed == memory.space.is_argument(), || format!("`{name}` is used but is not an argument"))?;
            self.verify_memory(memory, |size| from_arguments[size]).map_err(|error| error.at(memory.span))?;
        }
        Ok(())
    }

    fn verify_memory(&self, memory: &Memory, from_arguments: impl Fn(Value) -> bool) -> Result<()> {
        use Scalar::*;
        let Memory { name, space, host, element, .. } = memory;
        let viewable = matches!(
            (host, element),
            (Bool | U8 | U16, U32) | (I8 | I16, I32) | (F16, F32) | (I64 | U64 | F64 | F32, U32)
        );
        require(host == element || (viewable && space.is_argument() && !memory.mixed), || {
            format!("`{name}` cannot hold {host} and be accessed as {element}")
        })?;
        require((1..=3).contains(&space.dimensions()), || format!("texture `{name}` needs 1 to 3 dimensions"))?;
        require(!matches!(space, Space::Texture(_)) || !(memory.mixed || host.bits() == 64), || {
            format!("the elements of texture `{name}` must be of one type, 32 bits wide at most")
        })?;
        match (memory.size, space) {
            (Size::Unknown, Space::Shared | Space::Private) => Err(Error::new(format!("`{name}` needs a size"))),
            (Size::Dynamic(_), Space::Private) => {
                Err(Error::new(format!("private allocation `{name}` has a dynamic size"))
                    .with_help("bound its extent with a constant, or store it in MemoryType::Heap or GPUShared"))
            }
            (Size::Dynamic(size), Space::Shared) => {
                self.expect(size, I32.into(), "the size of an allocation")?;
                require(from_arguments(size), || format!("the size of `{name}` may depend on scalar arguments alone"))
            }
            (Size::Dynamic(_), _) => Err(Error::new(format!("the size of argument `{name}` must be a constant"))),
            _ => Ok(()),
        }
    }

    fn expect(&self, value: Value, wanted: Type, what: &str) -> Result<()> {
        let found = self.ty(value);
        require(found == wanted, || format!("type error: {what} must be {wanted}, not {found}"))
    }

    fn expect_alike(&self, given: &[Value], models: &[Value], what: &str) -> Result<()> {
        require(given.len() == models.len(), || format!("expected {} {what}s, not {}", models.len(), given.len()))?;
        let what = format!("this {what}");
        given.iter().zip(models).try_for_each(|(&value, &model)| self.expect(value, self.ty(model), &what))
    }

    fn verify_stmt(&self, stmt: &Stmt) -> Result<()> {
        self.verify_access(stmt)?;
        match stmt {
            Stmt::Atomic { op, value, .. } => {
                let known = matches!(op, Op::Add | Op::Mul | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor);
                require(known, || format!("`{op}` has no atomic form; write it as an update"))?;
                op.result_type(&[self.ty(*value); 2], None).map(drop)
            }
            Stmt::Update { old, body, .. } => {
                require(body.stmts.is_empty(), || "an atomic update can hold no statements, not even loads".into())?;
                self.expect_alike(&body.yields, &[*old], "yielded value")
            }
            Stmt::If { condition, then, otherwise, results } => {
                self.expect(*condition, Scalar::Bool.into(), "the condition of an `if`")?;
                [then, otherwise].iter().try_for_each(|arm| self.expect_alike(&arm.yields, results, "yielded value"))
            }
            Stmt::For(each) => {
                self.expect_alike(&each.initial, &each.carried, "initial value")?;
                self.expect_alike(&each.body.yields, &each.carried, "yielded value")?;
                let counters = [each.index, each.start, each.end];
                counters.iter().try_for_each(|&value| self.expect(value, Scalar::I32.into(), "a loop's bound"))
            }
            Stmt::Exchange { result, expected, value, .. } => {
                let ty = self.ty(*value);
                self.expect(*result, ty, "the result of an exchange")?;
                match expected {
                    Some(expected) => self.expect(*expected, ty, "the expected value"),
                    None => Ok(()),
                }
            }
            Stmt::DoWhile { carried, initial, body, results } => {
                let Some((&again, next)) = body.yields.split_last() else {
                    return Err(Error::new("a `do` loop must yield whether to go round again"));
                };
                self.expect(again, Scalar::Bool.into(), "the last value that a `do` loop yields")?;
                self.expect_alike(initial, carried, "initial value")?;
                self.expect_alike(next, carried, "carried value")?;
                self.expect_alike(results, carried, "result")
            }
            Stmt::Load { .. } | Stmt::Store { .. } | Stmt::Barrier(_) => Ok(()),
        }
    }

    fn verify_access(&self, stmt: &Stmt) -> Result<()> {
        let (Some(place), Some(value)) = (stmt.place(), stmt.accessed()) else { return Ok(()) };
        let (memory, ty) = (&self[place.memory], self.ty(value));
        let (name, dimensions) = (&memory.name, memory.space.dimensions());
        require(place.coordinates.len() == dimensions, || format!("`{name}` takes {dimensions} coordinate(s)"))?;
        require(memory.mixed || ty.scalar == memory.element, || {
            format!("type error: `{name}` holds {}, not {}", memory.element, ty.scalar)
        })?;
        place.coordinates.iter().try_for_each(|&index| self.expect(index, ty.with(Scalar::I32), "this index"))?;
        place.predicate.iter().try_for_each(|&test| self.expect(test, ty.with(Scalar::Bool), "this predicate"))?;
        let atomic = !matches!(stmt, Stmt::Store { .. } | Stmt::Load { atomic: false, .. });
        require(!atomic || (!ty.is_vector() && place.predicate.is_none()), || {
            "an atomic access must be scalar and have no predicate".into()
        })
    }

    fn verify_scopes(&self) -> Result<()> {
        let mut defined = self.value_map(false);
        for (id, stmt) in self.stmts() {
            for &var in stmt.parameters().iter().chain(stmt.results()) {
                let fresh = self[var] == Node::Var && !std::mem::replace(&mut defined[var], true);
                require(fresh, || "a statement must define new variables".into())
                    .map_err(|error| error.at(self.stmt_span(id)))?;
            }
        }
        match self.first_use_out_of_scope() {
            Some(id) => Err(Error::new("a value is used where it is not defined").at(self.stmt_span(id))),
            None => Ok(()),
        }
    }
}
