//! A symbol table with nested scopes. Binding, lookup and undoing a binding each take constant time.

use rustc_hash::FxHashMap;

pub(super) struct Scope<'a, T> {
    visible: FxHashMap<&'a str, T>,
    /// Each binding in order, with the one that it shadowed.
    undo_log: Vec<(&'a str, Option<T>)>,
}

impl<T> Default for Scope<'_, T> {
    fn default() -> Self {
        Self { visible: FxHashMap::default(), undo_log: Vec::new() }
    }
}

impl<'a, T: Clone> Scope<'a, T> {
    pub fn get(&self, name: &str) -> Option<T> {
        self.visible.get(name).cloned()
    }

    pub fn bind(&mut self, name: &'a str, value: T) {
        let shadowed = self.visible.insert(name, value);
        self.undo_log.push((name, shadowed));
    }

    /// A point to [`restore`](Self::restore).
    pub fn mark(&self) -> usize {
        self.undo_log.len()
    }

    /// Undoes every binding since `mark`.
    pub fn restore(&mut self, mark: usize) {
        for (name, shadowed) in self.undo_log.drain(mark..).rev() {
            match shadowed {
                Some(value) => self.visible.insert(name, value),
                None => self.visible.remove(name),
            };
        }
    }
}
