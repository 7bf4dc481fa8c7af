//! Whether a host could launch one kernel in place of another.

use std::collections::BTreeSet;

use sylvite_ir::{Alignment, Extent, GridLoop, Kernel, Param, Size, Space, parse};

/// The first difference in the arguments, or in the kinds of extent, if there is any.
pub fn mismatch(a: &Kernel, b: &Kernel) -> Option<String> {
    let [ours, theirs] =
        [a, b].map(|kernel| Vec::from_iter(kernel.params.iter().map(|&param| describe(kernel, param))));
    for (name, arguments, others) in [("A", &ours, &theirs), ("B", &theirs, &ours)] {
        if let Some(argument) = arguments.iter().find(|argument| !others.contains(argument)) {
            return Some(format!("only {name} has the argument `{argument}`"));
        }
    }
    if let Some((ours, theirs)) = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs) {
        return Some(format!("their arguments are in another order: A has `{ours}` where B has `{theirs}`"));
    }
    let has_formula = |extent: &Extent| matches!(extent, Extent::Launch(formula) if !formula.is_empty());
    extents(a, b).find(|[a, b]| a.extent != b.extent && !(has_formula(&a.extent) && has_formula(&b.extent))).map(differ)
}

/// For each extent that the two give by other formulas: kernels that compute those, if they can be read, and what to
/// say unless they are equivalent.
pub fn differing_formulas(a: &Kernel, b: &Kernel) -> Vec<(Option<[Kernel; 2]>, String)> {
    let mut pairs = Vec::new();
    for loops in extents(a, b) {
        if let [Extent::Launch(ours), Extent::Launch(theirs)] = loops.map(|grid_loop| &grid_loop.extent)
            && ours != theirs
        {
            pairs.push((kernels_computing(a, [ours, theirs]), differ(loops)));
        }
    }
    pairs
}

fn extents<'k>(a: &'k Kernel, b: &'k Kernel) -> impl Iterator<Item = [&'k GridLoop; 2]> {
    let loops = |kernel: &'k Kernel| kernel.grid.blocks.iter().chain(&kernel.grid.threads);
    loops(a).zip(loops(b)).map(Into::into)
}

fn differ(loops: [&GridLoop; 2]) -> String {
    let [ours, theirs] = loops.map(|grid_loop| match &grid_loop.extent {
        Extent::Fixed(count) => count.to_string(),
        Extent::Launch(formula) if !formula.is_empty() => format!("`{formula}`"),
        _ => "`?`".into(),
    });
    format!("their block or thread counts differ: `{}` runs to {ours} in A, and to {theirs} in B", loops[0].name)
}

/// A name in a formula is one of the kernel's scalars, or else an `i32` that only the host has.
fn kernels_computing(kernel: &Kernel, formulas: [&String; 2]) -> Option<[Kernel; 2]> {
    let is_in_a_name = |letter: char| letter.is_alphanumeric() || "_.$".contains(letter);
    let mut names = BTreeSet::new();
    for word in formulas.iter().flat_map(|formula| formula.split_inclusive(|letter| !is_in_a_name(letter))) {
        let is_a_variable =
            !word.ends_with('(') && word.starts_with(|first: char| first.is_alphabetic() || first == '_');
        names.extend(is_a_variable.then(|| word.trim_end_matches(|letter| !is_in_a_name(letter))));
    }
    let mut arguments = String::from("`the count`: buffer<i32>");
    for name in names {
        let ty = kernel.params.iter().find_map(|&param| match param {
            Param::Uniform(id) if kernel[id].name == name => Some(scalar_type(kernel, id)),
            _ => None,
        });
        arguments += &format!(", `{name}`: {}", ty.as_deref().unwrap_or("i32"));
    }
    let [a, b] = formulas.map(|formula| {
        let kernel =
            parse(&format!("syl 1 kernel count({arguments}) {{ `the count`[0] = i32({formula}) }}")).ok()?.pop()?;
        (kernel.verify().is_ok() && kernel.stmts().count() == 1).then_some(kernel)
    });
    Some([a?, b?])
}

fn scalar_type(kernel: &Kernel, id: sylvite_ir::UniformId) -> String {
    match (kernel[id].host, kernel[id].alignment) {
        (host, Alignment { modulus: 1, .. }) => host.to_string(),
        (host, Alignment { modulus, remainder }) => format!("{host} aligned({modulus}, {remainder})"),
    }
}

/// An argument as the host sees it.
fn describe(kernel: &Kernel, param: Param) -> String {
    let ty = match param {
        Param::Uniform(id) => scalar_type(kernel, id),
        Param::Memory(id) => match (kernel[id].space, kernel[id].host, kernel[id].size) {
            (Space::Texture(dimensions), host, _) => format!("texture{dimensions}d<{host}>"),
            (_, host, Size::Fixed(length)) => format!("buffer<{host}>[{length}]"),
            (_, host, _) => format!("buffer<{host}>"),
        },
    };
    format!("{}: {ty}", kernel.param_name(param))
}
