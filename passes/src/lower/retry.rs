//! Building any atomic access out of the exchanges that hardware has.

use sylvite_ir::{Builder, Expr, Place, Rewriter, Scalar, Stmt};

use super::bits::to_bits;

/// What an atomic statement of the old kernel leaves in an element that held `current`.
pub fn next_value<'b>(rewriter: &Rewriter<'b>, stmt: &Stmt, current: Expr<'b>) -> Expr<'b> {
    match *stmt {
        Stmt::Atomic { op, value, .. } => current.binary(op, rewriter.value(value)),
        Stmt::Update { old, ref body, .. } => {
            rewriter.bind(old, current);
            rewriter.value(body.yields[0])
        }
        Stmt::Exchange { expected: None, value, .. } => rewriter.value(value),
        Stmt::Exchange { expected: Some(expected), value, .. } => {
            same_bits(current, rewriter.value(expected)).select(rewriter.value(value), current)
        }
        _ => current,
    }
}

/// Gives an exchange or a load of the old kernel its result: what the element held. Other atomics have none.
pub fn bind_previous(rewriter: &Rewriter, stmt: &Stmt, previous: Expr) {
    rewriter.bind_all(stmt.results(), &[previous]);
}

/// Whether two values have the same bits, which for floats is not whether they are equal.
pub fn same_bits<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    if a.scalar().is_float() { to_bits(a).eq(to_bits(b)) } else { a.eq(b) }
}

/// Replaces an element of type `ty` by `change` of it, and returns what it held.
///
/// The loop goes round until no other thread has changed the element between the read and the write. Its first guess
/// is zero, since a plain read would race.
pub fn compare_exchange_loop<'b>(
    b: &'b Builder,
    place: Place,
    ty: Scalar,
    change: impl FnOnce(Expr<'b>) -> Expr<'b>,
) -> Expr<'b> {
    let guess = b.var(ty).named("guess");
    b.begin_region();
    let seen = b.compare_exchange(place, guess, change(guess)).named("seen");
    let was_wrong = if ty.is_float() { to_bits(seen).ne(to_bits(guess)) } else { seen.ne(guess) };
    let body = b.end_region(&[seen, was_wrong]);
    b.do_while(&[(guess, guess.like(0))], body)[0].named("found")
}

/// Runs `critical` while no other thread can, and returns its result, of type `result_type`.
///
/// The element at `place` is a token. A thread takes it by leaving `absent` there, and whoever finds `absent` tries
/// again. `critical` is given the token, and returns the one to put back, which must not be `absent`, and its result.
///
/// The threads of a wave run in step, so the holder must not wait after the loop for those that are still in it. One
/// exchange therefore does both jobs: a thread takes the token in one iteration, and puts it back in the next.
///
/// `absent` should not be zero. Mesa's software device runs the unused lanes of a wave too, and gives them zero for
/// every exchange, so they would wait for ever.
pub fn with_token<'b>(
    place: Place,
    absent: Expr<'b>,
    result_type: Scalar,
    critical: impl FnOnce(Expr<'b>) -> (Expr<'b>, Expr<'b>),
) -> Expr<'b> {
    let b = absent.builder();
    let held = b.var(absent.ty()).named("held");
    let result = b.var(result_type).named("previous");
    b.begin_region();
    let taken = b.exchange(place, held).named("taken");
    let keep_waiting = b.region(|| vec![absent, result]);
    let do_the_work = b.region(|| {
        let (token, result) = critical(taken);
        vec![token, result]
    });
    let next = b.branch(same_bits(taken, absent), keep_waiting, do_the_work);
    let body = b.end_region(&[next[0], next[1], same_bits(held, absent)]);
    b.do_while(&[(held, absent), (result, result.like(0))], body)[1]
}
