//! Nested bindings of names, in constant time for each.

use rustc_hash::FxHashMap;

pub(super) struct Scope<'a, T> {
    visible: FxHashMap<&'a str, T>,
    /// Each binding in order, with the one that it hid.
    hidden: Vec<(&'a str, Option<T>)>,
}

impl<T> Default for Scope<'_, T> {
    fn default() -> Self {
        Self { visible: FxHashMap::default(), hidden: Vec::new() }
    }
}

impl<'a, T: Copy> Scope<'a, T> {
    pub fn get(&self, name: &str) -> Option<T> {
        self.visible.get(name).copied()
    }

    pub fn bind(&mut self, name: &'a str, value: T) {
        self.hidden.push((name, self.visible.insert(name, value)));
    }

    /// A point to [`restore`](Self::restore).
    pub fn mark(&self) -> usize {
        self.hidden.len()
    }

    /// Undoes every binding since `mark`.
    pub fn restore(&mut self, mark: usize) {
        for (name, previous) in self.hidden.drain(mark..).rev() {
            match previous {
                Some(value) => self.visible.insert(name, value),
                None => self.visible.remove(name),
            };
        }
    }
}
