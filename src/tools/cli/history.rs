//! The comment in IR text that says which passes have run, so that a compilation can resume from a dump.

use sylvite_ir::{Kernel, print};
use sylvite_passes::{Options, Pass};

const MARK: &str = "// passes run";

/// The passes that have run, and the options that decide what they leave behind.
#[derive(Clone)]
pub struct History {
    heading: String,
    passes: Vec<&'static str>,
}

impl History {
    pub fn new(options: &Options) -> History {
        let Options { bindings, zero_init, may_alias, .. } = options;
        let model = options.shader_model.max(51);
        let heading =
            format!("{MARK} (model {model}, bindings {bindings:?}, zero-init {zero_init:?}, may-alias {may_alias}):");
        History { heading: heading.to_lowercase(), passes: Vec::new() }
    }

    pub fn extend(&mut self, passes: &[&dyn Pass]) {
        self.passes.extend(passes.iter().map(|pass| pass.name()));
    }

    /// How many passes have run.
    pub fn count(&self) -> usize {
        self.passes.len()
    }

    /// How many of `planned` have already run on a text. None, unless they ran with these options and in this order.
    pub fn done_in(&self, text: &str, planned: &[&dyn Pass]) -> usize {
        let Some(listed) = recorded(text).and_then(|line| line.strip_prefix(&self.heading)) else { return 0 };
        let done: Vec<&str> = listed.split_whitespace().collect();
        let planned: Vec<&str> = planned.iter().map(|pass| pass.name()).collect();
        if planned.starts_with(&done) { done.len() } else { 0 }
    }

    /// Whether a text has been through passes with other options than these.
    pub fn disagrees_with(&self, text: &str) -> bool {
        recorded(text).is_some_and(|line| !line.starts_with(&self.heading))
    }

    /// IR text with this history after its first line.
    pub fn print<'k>(&self, kernels: impl IntoIterator<Item = &'k Kernel>) -> String {
        if self.passes.is_empty() {
            return print(kernels);
        }
        print(kernels).replacen('\n', &format!("\n{} {}\n", self.heading, self.passes.join(" ")), 1)
    }
}

/// The line of history in a text, which is just before or just after the version.
fn recorded(text: &str) -> Option<&str> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.take(2).find(|line| line.starts_with(MARK))
}
