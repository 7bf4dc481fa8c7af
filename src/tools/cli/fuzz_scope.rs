//! The flags that say which kernels a campaign makes, and how it compiles them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use sha2::{Digest, Sha256};
use sylvite_ir::{Error, Kernel, print};
use sylvite_passes::{Registry, Tuning};

use super::corpus::CorpusArgs;
use super::failure::Failure;
use super::oracle::OracleArgs;
use super::settings::parse_tuning;
use crate::target::Target;
use crate::tools::fuzz::corpus::Corpus;
use crate::tools::fuzz::ledger::Settings;
use crate::tools::fuzz::oracle::Oracle;

#[derive(clap::Args)]
#[command(next_help_heading = "What to fuzz")]
#[group(conflicts_with_all = ["report", "replay"])]
pub struct Scope {
    /// Only this target's shader model, such as `hlsl_sm66` [default: each that the oracle has]
    #[arg(long, value_name = "TARGET")]
    target: Option<Target>,
    /// Run these passes in place of the standard ones
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    passes: Option<Vec<String>>,
    /// Leave these passes out
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    disable_pass: Vec<String>,
    /// Change a threshold of some pass; `sylvite passes` lists them
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = parse_tuning)]
    tune: Vec<(String, u32)>,
    /// Make half of the cases mutants of the kernels in these files or folders
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub corpus: Vec<PathBuf>,
}

impl Scope {
    pub fn read(&self, oracle: &OracleArgs, registry: &Registry) -> Result<(Settings, Corpus), Failure> {
        let names_of = |given: &[String]| -> sylvite_ir::Result<Vec<String>> {
            given.iter().filter(|name| !name.is_empty()).map(|name| Ok(registry.find(name)?.name().into())).collect()
        };
        let mut disabled_passes = names_of(&self.disable_pass)?;
        disabled_passes.sort();
        disabled_passes.dedup();
        for (name, value) in &self.tune {
            Tuning::default().set(name, *value)?;
        }
        let shader_model = self.target.as_ref().map(|target| target.shader_model().max(51));
        if oracle.oracle == Oracle::Fxc && shader_model.is_some_and(|model| model != 51) {
            let error = Error::new("FXC compiles only Shader Model 5.1");
            return Err(error.with_help("leave out --target, or use `--oracle vulkan`").into());
        }
        let kernels = self.kernels(oracle.oracle)?;
        let rule_texts: Vec<String> = oracle.rules.read()?.iter().map(|rule| rule.to_string()).collect();
        let rule_flags = oracle.rules.flags();
        let settings = Settings {
            shader_model,
            passes: self.passes.as_deref().map(names_of).transpose()?,
            disabled_passes,
            tuning: BTreeMap::from_iter(self.tune.iter().cloned()),
            rules: (!rule_flags.is_empty()).then(|| hash(&rule_texts.concat())),
            corpus: (!kernels.is_empty()).then(|| hash(&print(&kernels))),
            rule_flags,
        };
        Ok((settings, Corpus::new(kernels)))
    }

    /// A device rounds otherwise than the interpreter does, so it gets only the kernels that have no floats.
    fn kernels(&self, oracle: Oracle) -> Result<Vec<Kernel>, Failure> {
        let files = CorpusArgs { paths: self.corpus.clone() }.read()?;
        let mut kernels: Vec<Kernel> = files.into_iter().flat_map(|file| file.kernels).collect();
        let has_floats = |kernel: &Kernel| kernel.values().any(|value| kernel.ty(value).scalar.is_float());
        kernels.retain(|kernel| oracle == Oracle::Interpreter || !has_floats(kernel));
        if kernels.is_empty() && !self.corpus.is_empty() {
            let error = Error::new("every kernel of the corpus has floats, on which a device is not exact");
            return Err(error.with_help("use `--oracle interpreter` for them").into());
        }
        Ok(kernels)
    }
}

fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
