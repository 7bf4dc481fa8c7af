//! What the functions of Halide's runtime are for.

use super::values::body_of;
use crate::halide::syntax::{ExprId, ExprKind, Tree};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    /// Not the runtime's: an intrinsic, a math function or the user's own.
    Arithmetic,
    /// Reads the `min`, `extent` or `stride` of a dimension.
    Field(&'static str),
    IsBoundsQuery,
    /// Reads a part of a descriptor that only the [checks on descriptors](is_about_descriptors) use.
    Query,
    /// Tracks where a buffer's data is, or moves it there. It gives 0 for success.
    Bookkeeping,
    Other,
}

pub(super) fn classify(callee: &str) -> Call {
    match callee {
        "_halide_buffer_get_min" => Call::Field("min"),
        "_halide_buffer_get_extent" => Call::Field("extent"),
        "_halide_buffer_get_stride" => Call::Field("stride"),
        "_halide_buffer_is_bounds_query" => Call::IsBoundsQuery,
        "_halide_buffer_set_host_dirty"
        | "_halide_buffer_set_device_dirty"
        | "halide_copy_to_device"
        | "halide_copy_to_host"
        | "halide_device_malloc"
        | "halide_device_free"
        | "halide_device_and_host_malloc"
        | "halide_device_and_host_free"
        | "register_destructor"
        | "prefetch" => Call::Bookkeeping,
        _ if callee.starts_with("_halide_buffer_get_") => Call::Query,
        _ if callee.starts_with("halide_") || callee.starts_with("_halide_") => Call::Other,
        _ => Call::Arithmetic,
    }
}

/// Whether an allocation is only a variable of the host. Halide keeps a running maximum in one, when it must loop over a
/// kernel's blocks to find the size of an array in them.
pub(in crate::halide) fn is_variable(allocation: &str) -> bool {
    allocation.ends_with(".shared_size")
}

pub(super) fn is_bookkeeping(tree: &Tree, id: ExprId) -> bool {
    matches!(tree[body_of(tree, id)].kind, ExprKind::Call(callee) if classify(callee) == Call::Bookkeeping)
}

/// Whether an error is about what a description says of its buffers outright, or about pointers, which it lacks.
pub(super) fn is_about_descriptors(error_function: &str) -> bool {
    matches!(
        error_function.strip_prefix("halide_error_"),
        Some(
            "buffer_argument_is_null"
                | "bad_type"
                | "bad_dimensions"
                | "host_is_null"
                | "unaligned_host_ptr"
                | "device_dirty_with_no_device_support"
        )
    )
}

/// The message for a call of an error function with these texts, and a label for each of its numbers.
pub(super) fn explain(error_function: &str, texts: &[&str]) -> (String, &'static [&'static str]) {
    let error = error_function.strip_prefix("halide_error_").unwrap_or("a check failed");
    match (error, texts) {
        ("access_out_of_bounds", [buffer]) => (
            format!("{buffer} does not cover what the pipeline accesses"),
            &["dimension", "first accessed", "last accessed", "first held", "last held"],
        ),
        ("explicit_bounds_too_small", [var, func]) => (
            format!("the bounds of {func} on {var} do not cover what is asked of it"),
            &["first in bounds", "last in bounds", "first asked for", "last asked for"],
        ),
        ("constraint_violated", [field, wanted]) => (format!("{field} must be {wanted}"), &["given", "wanted"]),
        ("buffer_allocation_too_large" | "buffer_extents_too_large", [buffer]) => {
            (format!("{buffer} is too large"), &["size", "limit"])
        }
        ("buffer_extents_negative", [buffer]) => (format!("{buffer} has a negative extent"), &["dimension", "extent"]),
        (_, [param]) if error.starts_with("param_too_small") => (format!("{param} is too small"), &["given", "least"]),
        (_, [param]) if error.starts_with("param_too_large") => (format!("{param} is too large"), &["given", "most"]),
        (_, []) => (error.replace('_', " "), &[]),
        _ => (format!("{}: {}", error.replace('_', " "), texts.join(", ")), &[]),
    }
}
