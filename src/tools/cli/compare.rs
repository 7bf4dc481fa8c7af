//! `sylvite compare`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Parser;
use rayon::prelude::*;
use sylvite_ir::{Error, Kernel};
use sylvite_passes::{Costs, Level, Registry};

use super::comparison::{Comparison, Figures, Format, Row, Variant};
use super::corpus::{CorpusArgs, CorpusFile};
use super::failure::Failure;
use super::output::Outputs;
use super::progress::Progress;
use super::settings::Settings;
use crate::Compiler;
use crate::tools::bytecode;
use crate::tools::measure::{self, Measurement};

const BASELINE: &str = "baseline";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Ablation {
    /// A variant without each pass that -O0 does not run
    Passes,
    /// A variant without each rule that fires on the corpus
    Rules,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite compare tests/corpus --variant O1=-O1 --variant mine='--rules mine.rules'
  sylvite compare tests/corpus --ablate passes --format csv -o passes.csv
  sylvite compare a.stmt b.stmt --baseline='--bindings native' --ablate rules --no-slots")]
pub struct Compare {
    #[command(flatten)]
    corpus: CorpusArgs,
    /// Flags of `sylvite compile` to set beside the baseline; may be repeated
    #[arg(long = "variant", value_name = "NAME=FLAGS", value_parser = parse_variant)]
    variants: Vec<(String, String)>,
    /// Flags for the baseline, which every variant starts from
    #[arg(long, value_name = "FLAGS", default_value = "", allow_hyphen_values = true)]
    baseline: String,
    /// Make a variant for leaving out each one of these
    #[arg(long, value_name = "WHAT")]
    ablate: Option<Ablation>,
    /// How to write the figures
    #[arg(long, value_name = "FORMAT", default_value = "table")]
    format: Format,
    /// Where to write them
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Time each compilation this many times, and keep the shortest
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: u32,
    /// Do not ask FXC for instruction slots, even if it is at hand
    #[arg(long)]
    no_slots: bool,
}

fn parse_variant(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty() && !name.starts_with('-'));
    parts.map(|(name, flags)| (name.into(), flags.into())).ok_or("write it as NAME='FLAGS', as in O1=-O1")
}

#[derive(Parser)]
#[command(name = "--variant NAME=", no_binary_name = true, args_override_self = true, disable_help_flag = true)]
struct VariantFlags {
    #[command(flatten)]
    settings: Settings,
}

/// A variant that is ready to run.
struct Setup {
    name: String,
    flags: String,
    compiler: Compiler,
    input_files: Vec<PathBuf>,
}

/// A kernel, and what the baseline makes of it.
struct Subject<'c> {
    file: &'c CorpusFile,
    kernel: &'c Kernel,
    baseline: Measurement,
    baseline_slots: Option<u32>,
}

impl Compare {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let baseline = self.setup(BASELINE, "", registry)?;
        let mut setups = Vec::new();
        for (name, flags) in &self.variants {
            setups.push(self.setup(name, flags, registry)?);
        }
        let files = self.corpus.read()?;
        let input_files = setups.iter().chain([&baseline]).flat_map(|setup| &setup.input_files);
        let mut outputs = Outputs::sparing(files.iter().map(|file| &file.path)).and_sparing(input_files);
        outputs.check(&self.output)?;

        let mut subjects = self.subjects(&files, &baseline.compiler)?;
        for (name, flags) in self.ablations(&baseline.compiler, &subjects, registry) {
            setups.push(self.setup(&name, &flags, registry)?);
        }
        let mut names = BTreeSet::from([BASELINE]);
        if let Some(repeated) = setups.iter().find(|setup| !names.insert(&setup.name)) {
            return Err(Failure::new(format!("there is already a variant called `{}`", repeated.name)));
        }

        let has_fxc = !self.no_slots && bytecode::has_fxc();
        let slots: Vec<_> =
            subjects.par_iter().map(|subject| slots_of(&subject.baseline, &baseline.compiler, has_fxc)).collect();
        subjects.iter_mut().zip(slots).for_each(|(subject, slots)| subject.baseline_slots = slots);
        // The first compilations were slowed by cold caches, and sped up by there being no other threads yet.
        let rows = self.rows(&baseline, &baseline, &subjects, has_fxc);
        let mut variants = vec![Variant { name: BASELINE.into(), flags: self.baseline.clone(), rows }];
        for (done, setup) in setups.iter().enumerate() {
            Progress::overwrite(&format!("variant {} of {}", done + 1, setups.len()));
            let rows = self.rows(setup, &baseline, &subjects, has_fxc);
            variants.push(Variant { name: setup.name.clone(), flags: setup.flags.clone(), rows });
        }
        Progress::overwrite("");
        outputs.add(&self.output, Comparison { variants }.write(self.format)?);
        outputs.write()
    }

    fn setup(&self, name: &str, flags: &str, registry: &Registry) -> Result<Setup, Failure> {
        let refuse = |why: &str| Failure::new(format!("in the flags of `{name}`: {why}"));
        let words =
            shlex::split(&format!("{} {flags}", self.baseline)).ok_or_else(|| refuse("a quote is not closed"))?;
        let VariantFlags { settings } = VariantFlags::try_parse_from(words).map_err(|error| {
            refuse(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
        })?;
        if settings.stop_after.is_some() {
            return Err(refuse("`--stop-after` leaves no shader to measure"));
        }
        let (compiler, input_files) = (settings.compiler(registry)?, settings.input_files());
        Ok(Setup { name: name.into(), flags: flags.into(), compiler, input_files })
    }

    /// The kernels that the baseline compiles. Each of the others gets a warning.
    fn subjects<'c>(&self, files: &'c [CorpusFile], baseline: &Compiler) -> Result<Vec<Subject<'c>>, Failure> {
        let mut subjects = Vec::new();
        for file in files {
            for kernel in &file.kernels {
                match measure::compile(kernel, baseline, 1) {
                    Ok(baseline) => subjects.push(Subject { file, kernel, baseline, baseline_slots: None }),
                    Err(error) => file.source.warning(&error.with_help("this kernel is left out")).show(),
                }
            }
        }
        if subjects.is_empty() {
            Err(Error::new("the baseline compiles none of these kernels").into())
        } else {
            Ok(subjects)
        }
    }

    /// The name and the flags of each.
    fn ablations(&self, baseline: &Compiler, subjects: &[Subject], registry: &Registry) -> Vec<(String, String)> {
        let (flag, names): (&str, indexmap::IndexSet<&str>) = match self.ablate {
            None => return Vec::new(),
            Some(Ablation::Passes) => {
                let lowering = registry.standard(Level::O0);
                let is_optional = |name: &&str| lowering.passes().iter().all(|pass| pass.name() != *name);
                (
                    "--disable-pass",
                    baseline.passes().passes().iter().map(|pass| pass.name()).filter(is_optional).collect(),
                )
            }
            Some(Ablation::Rules) => {
                let fires = |name: &&str| subjects.iter().any(|subject| subject.baseline.fired.contains(*name));
                ("--disable-rule", baseline.options.rules.iter().map(|rule| rule.name()).filter(fires).collect())
            }
        };
        names.into_iter().map(|name| (format!("no-{name}"), format!("{flag}={name}"))).collect()
    }

    fn rows(&self, setup: &Setup, baseline: &Setup, subjects: &[Subject], has_fxc: bool) -> Vec<Row> {
        // Timing is done on one thread, before FXC takes all the cores.
        let compile = |subject: &Subject| measure::compile(subject.kernel, &setup.compiler, self.repeats);
        let measurements: Vec<_> = subjects.iter().map(compile).collect();
        let printer_settings = |setup: &Setup| (setup.compiler.options.shader_model, setup.compiler.options.bindings);
        let prints_alike = printer_settings(setup) == printer_settings(baseline);
        let row = |(subject, measurement): (&Subject, sylvite_ir::Result<Measurement>)| {
            subject.row(measurement.map(|measurement| {
                match prints_alike && measurement.lowered == subject.baseline.lowered {
                    true => figures(&measurement, subject.baseline_slots),
                    false => figures(&measurement, slots_of(&measurement, &setup.compiler, has_fxc)),
                }
            }))
        };
        subjects.par_iter().zip(measurements).map(row).collect()
    }
}

impl Subject<'_> {
    fn row(&self, outcome: sylvite_ir::Result<Figures>) -> Row {
        let (file, kernel) = (self.file.path.display().to_string(), self.kernel.name.clone());
        Row { file, kernel, outcome: outcome.map_err(|error| error.message.clone()) }
    }
}

fn slots_of(measurement: &Measurement, compiler: &Compiler, has_fxc: bool) -> Option<u32> {
    if !has_fxc || !compiler.options.uses_fxc() {
        return None;
    }
    let warn = |error: &Error| {
        Failure::warning(&Error::new(format!("no slots for `{}`: {}", measurement.lowered.name, error.message))).show()
    };
    measure::slots(&measurement.lowered, compiler).inspect_err(warn).ok()
}

/// Every variant is costed by the default weights, whatever its own.
fn figures(measurement: &Measurement, slots: Option<u32>) -> Figures {
    Figures {
        operations: measure::operations(&measurement.lowered) as u64,
        cost: Costs::default().in_additions(&measurement.lowered),
        microseconds: measurement.time.as_micros() as u64,
        slots: slots.map(u64::from),
    }
}
