//! Settings for single kernels, as `sylvite tune` finds them on some device.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use sylvite_ir::{Error, Result};
use sylvite_passes::{Level, Options, Pipeline, Registry, Tuning};

/// The version of the file that this release writes.
pub const VERSION: u32 = 1;

/// The contents of a tuning file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TuningFile {
    pub version: u32,
    /// Where the times were taken, for people to read.
    #[serde(default)]
    pub device: String,
    /// By entry name.
    pub kernels: BTreeMap<String, Choice>,
}

/// How one kernel differs from the rest of its compilation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    /// Whether it is only lowered, as at `-O0`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unoptimised: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disabled_passes: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, u32>,
}

impl TuningFile {
    /// Fails if a choice names something unknown, or leaves out a pass that a kernel may need.
    pub fn check(&self) -> Result<()> {
        let optional = optional_passes();
        for choice in self.kernels.values() {
            choice.tuning(&Tuning::default())?;
            if let Some(name) = choice.disabled_passes.iter().find(|name| !optional.contains(&name.as_str())) {
                let error = Error::new(format!("`{name}` is not a pass that only optimises"));
                return Err(error.suggesting(name, optional));
            }
        }
        Ok(())
    }

    /// The choice for a kernel.
    ///
    /// Halide adds a counter to a name that its process has seen before, so the same kernel may be `f__1` in one build and
    /// `f__3` in the next. A name that differs only in those will do, if only one does.
    pub fn choice_for(&self, entry: &str) -> Option<&Choice> {
        let mut alike = self.kernels.iter().filter(|(name, _)| without_counters(name) == without_counters(entry));
        let only_one_alike = alike.next().filter(|_| alike.next().is_none());
        self.kernels.get(entry).or(only_one_alike.map(|(_, choice)| choice))
    }

    /// A number that changes with the choices, for the banner.
    pub fn fingerprint(&self) -> u32 {
        FxBuildHasher.hash_one(&self.kernels) as u32
    }
}

fn without_counters(entry: &str) -> String {
    let mut parts = entry.split("__");
    let first = parts.next().unwrap_or_default();
    parts.fold(first.to_owned(), |name, part| name + part.trim_start_matches(|digit: char| digit.is_ascii_digit()))
}

/// The built-in passes that `-O0` does without.
pub fn optional_passes() -> Vec<&'static str> {
    let registry = Registry::default();
    let needed = registry.standard(Level::O0);
    let names = registry.passes().into_iter().map(|pass| pass.name());
    names.filter(|&name| needed.passes().iter().all(|pass| pass.name() != name)).collect()
}

impl Choice {
    fn tuning(&self, base: &Tuning) -> Result<Tuning> {
        let mut tuning = base.clone();
        for (name, &value) in &self.settings {
            tuning.set(name, value)?;
        }
        Ok(tuning)
    }

    /// The options and the passes of a compilation, with this choice put in.
    pub fn apply(&self, options: &Options, pipeline: &Pipeline) -> Result<(Options, Pipeline)> {
        let mut options = options.clone();
        options.tuning = self.tuning(&options.tuning)?;
        let mut pipeline = pipeline.with_idle(|pass| self.disabled_passes.iter().any(|name| name == pass));
        if self.unoptimised {
            let optional = optional_passes();
            options.level = Level::O0;
            pipeline = pipeline.with_idle(|pass| optional.contains(&pass));
        }
        Ok((options, pipeline))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_found_whatever_halides_counters_are() {
        let choice = |pass: &str| Choice { disabled_passes: vec![pass.into()], ..Choice::default() };
        let kernels = [("_kernel_f__2_s0_x__1", "a"), ("_kernel_g_s0_x", "b"), ("_kernel_g_s0_x__1", "c")];
        let kernels = kernels.map(|(name, pass)| (name.to_owned(), choice(pass))).into();
        let file = TuningFile { version: VERSION, device: String::new(), kernels };
        assert_eq!(file.choice_for("_kernel_f_s0_x__7"), Some(&choice("a")));
        assert_eq!(file.choice_for("_kernel_g_s0_x__1"), Some(&choice("c")));
        assert_eq!(file.choice_for("_kernel_g_s0_x__2"), None);
        assert_eq!(file.choice_for("_kernel_f_s1_x"), None);
    }
}
