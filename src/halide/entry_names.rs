//! Names entry points as Halide does in a process that compiles one pipeline.

use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(super) struct EntryNames {
    /// How often each name has been asked for.
    requests: FxHashMap<String, u32>,
    taken: FxHashSet<String>,
}

impl EntryNames {
    /// A new name for a kernel, after its outermost GPU loop. Repeats get a counter.
    pub fn claim(&mut self, outermost_loop: &str) -> String {
        let stem = outermost_loop.replace('$', "_");
        let requests = self.requests.entry(stem.clone()).or_default();
        loop {
            let name = if *requests == 0 {
                identifier(&format!("kernel_{outermost_loop}"))
            } else {
                identifier(&format!("kernel_{stem}${requests}"))
            };
            *requests += 1;
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

/// A name as Halide spells it in C and in shaders.
pub(crate) fn identifier(name: &str) -> String {
    let mut text = String::new();
    if name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        text.push('_');
    }
    for byte in name.bytes() {
        match byte {
            b'.' | b'_' => text.push('_'),
            b'$' => text.push_str("__"),
            _ if byte.is_ascii_alphanumeric() => text.push(byte.into()),
            _ => text.push_str("___"),
        }
    }
    text
}
