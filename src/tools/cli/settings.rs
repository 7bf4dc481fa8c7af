//! The flags that say how to compile.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::ValueEnum;
use serde::Deserialize;
use sylvite_ir::Error;
use sylvite_passes::{Bindings, Registry, ZeroInit};

use super::failure::{Failure, Source};
use super::input::read_source;
use super::simplifier::Simplifier;
use crate::Compiler;
use crate::target::Target;
use crate::tools::fuzz::Setup;
use crate::tuned::{self, TuningFile};

#[derive(Clone, Copy, ValueEnum)]
enum ZeroInitFlag {
    /// Where it can be read before anything has written it
    Auto,
    /// Every shared allocation
    Always,
    /// None
    Never,
}

#[derive(Clone, Copy, ValueEnum)]
enum BindingsFlag {
    /// As Halide's runtime binds them
    Halide,
    /// The fastest views, for a host that follows the reflection
    Native,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Compilation")]
pub struct Settings {
    /// A Halide target string, such as `hlsl_sm62` [default: Shader Model 5.1]
    #[arg(long, value_name = "TARGET")]
    pub target: Option<Target>,
    /// 0 only lowers, 1 also simplifies and reuses loads, 2 also restructures loops [default: 2]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(0..=2))]
    level: Option<u8>,
    /// When to clear shared memory [default: auto]
    #[arg(long, value_name = "WHEN")]
    zero_init: Option<ZeroInitFlag>,
    /// How the host binds buffers [default: halide]
    #[arg(long, value_name = "KIND")]
    bindings: Option<BindingsFlag>,
    /// Allow for buffer arguments that overlap, which Halide itself does not
    #[arg(long)]
    may_alias: bool,
    /// Change a threshold of some pass; `sylvite passes` lists them
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = parse_tuning)]
    tune: Vec<(String, u32)>,
    /// Compile each kernel with the settings that `sylvite tune` has found for it
    #[arg(long = "tuning", value_name = "FILE")]
    pub tuning_file: Option<PathBuf>,
    /// Run these passes in place of the standard ones
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    pub passes: Option<Vec<String>>,
    /// Leave these passes out
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    pub disable_pass: Vec<String>,
    /// Run no pass after this one, and write IR in place of HLSL; `PASS:2` is its second run
    #[arg(long, value_name = "PASS")]
    pub stop_after: Option<String>,
    #[command(flatten)]
    simplifier: Simplifier,
}

impl Settings {
    pub fn target(&self) -> Target {
        self.target.clone().unwrap_or_default()
    }

    /// The files that these flags name, which no output may overwrite.
    pub fn input_files(&self) -> Vec<PathBuf> {
        self.simplifier.rules.files.iter().chain(&self.tuning_file).cloned().collect()
    }

    /// The compiler for the `--target` flag.
    pub fn compiler(&self, registry: &Registry) -> Result<Compiler, Failure> {
        self.compiler_for(&self.target(), registry)
    }

    pub fn compiler_for(&self, target: &Target, registry: &Registry) -> Result<Compiler, Failure> {
        self.compiler_from(target, None, registry)
    }

    /// Where `source` is a saved case, what it records stands in for each flag that is not given.
    pub fn compiler_for_source(&self, source: &Source, registry: &Registry) -> Result<Compiler, Failure> {
        let recorded = Setup::recorded(&source.text).map_err(|error| source.error(error))?;
        self.compiler_from(&self.target(), recorded, registry)
    }

    fn compiler_from(
        &self,
        target: &Target,
        recorded: Option<Setup>,
        registry: &Registry,
    ) -> Result<Compiler, Failure> {
        let mut compiler = Compiler::new(target);
        let mut setup = recorded.clone().unwrap_or_default();
        if recorded.is_none() || self.target.is_some() {
            setup.shader_model = compiler.options.shader_model;
        }
        setup.level = self.level.unwrap_or(setup.level);
        setup.may_alias |= self.may_alias;
        setup.tuning.extend(self.tune.iter().cloned());
        if let Some(names) = &self.passes {
            (setup.first_passes, setup.disabled_passes) = (Vec::new(), Vec::new());
            setup.passes = Some(names.iter().filter(|name| !name.is_empty()).cloned().collect());
        }
        compiler.options = setup.options(&compiler.options);
        let options = &mut compiler.options;
        self.simplifier.configure(options)?;
        for (name, &value) in &setup.tuning {
            options.tuning.set(name, value)?;
        }
        options.zero_init = match self.zero_init {
            Some(ZeroInitFlag::Auto) => ZeroInit::Auto,
            Some(ZeroInitFlag::Always) => ZeroInit::Always,
            Some(ZeroInitFlag::Never) => ZeroInit::Never,
            None => options.zero_init,
        };
        options.bindings = match self.bindings {
            Some(BindingsFlag::Halide) => Bindings::Halide,
            Some(BindingsFlag::Native) => Bindings::Native,
            None => options.bindings,
        };
        let mut names: Vec<&str> = setup.pipeline(registry)?.passes().iter().map(|pass| pass.name()).collect();
        for disabled in &self.disable_pass {
            let disabled = registry.find(disabled)?.name();
            names.retain(|&name| name != disabled);
        }
        let count = match &self.stop_after {
            Some(last) => position_of(last, &names, registry)? + 1,
            None => names.len(),
        };
        compiler.pipeline = Some(registry.pipeline(names)?.take(count));
        compiler.tuned = self.tuning_file.as_deref().map(read_tuning_file).transpose()?.map(Arc::new);
        Ok(compiler)
    }
}

fn read_tuning_file(path: &Path) -> Result<TuningFile, Failure> {
    #[derive(Deserialize)]
    struct AnyVersion {
        version: u32,
    }
    let text = read_source(path)?.text;
    let about_file = |error: Error| Error::new(format!("{}: {}", path.display(), error.message));
    let not_one = |error: serde_json::Error| {
        about_file(Error::new(format!("this is not a tuning file: {error}"))).with_help("`sylvite tune` writes one")
    };
    let AnyVersion { version } = serde_json::from_str(&text).map_err(not_one)?;
    if version != tuned::VERSION {
        let error = Error::new(format!("this Sylvite reads tuning files of version {}, not {version}", tuned::VERSION));
        return Err(about_file(error).with_help("use a newer Sylvite, or run `sylvite tune` again").into());
    }
    let file: TuningFile = serde_json::from_str(&text).map_err(not_one)?;
    file.check().map_err(|mut error| {
        error.message = format!("{}: {}", path.display(), error.message);
        error
    })?;
    Ok(file)
}

pub fn parse_tuning(assignment: &str) -> Result<(String, u32), String> {
    let (name, value) = assignment.split_once('=').ok_or("write it as NAME=VALUE")?;
    let value = value.parse().map_err(|_| format!("the value of `{name}` must be a whole number, not `{value}`"))?;
    Ok((name.into(), value))
}

/// Where `PASS` or `PASS:N` comes among the passes that run.
fn position_of(wanted: &str, names: &[&str], registry: &Registry) -> Result<usize, Failure> {
    let (name, run_number) = wanted.split_once(':').unwrap_or((wanted, "1"));
    registry.find(name)?;
    let runs: Vec<usize> = (0..names.len()).filter(|&position| names[position] == name).collect();
    match run_number.parse::<usize>() {
        Ok(number) if (1..=runs.len()).contains(&number) => Ok(runs[number - 1]),
        _ => Err(Failure::new(format!(
            "cannot stop after `{wanted}`: with these options `{name}` runs {} time(s)",
            runs.len()
        ))),
    }
}
