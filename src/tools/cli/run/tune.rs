//! `sylvite tune`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use sylvite_ir::Kernel;
use sylvite_ir::interp::{Buffer, Dispatch};
use sylvite_passes::Registry;

use super::arguments::Arguments;
use super::explain;
use crate::tools::cli::failure::{Failure, Source};
use crate::tools::cli::input::read_source;
use crate::tools::cli::oracle::VulkanArgs;
use crate::tools::cli::output::Outputs;
use crate::tools::cli::progress::Progress;
use crate::tools::cli::settings::Settings;
use crate::tools::execute::{self, Backend};
use crate::tools::tune::{Event, Outcome, Tuner};
use crate::tuned::{Choice, TuningFile, VERSION};

#[derive(clap::Args)]
#[command(
    after_help = "Give arguments of the size and kind that the pipeline will really get, and the options that it will be compiled with.
The kernels run through DXC on a Vulkan device.

Examples:
  sylvite tune blur.conceptual.stmt --arg src=in.npy --arg out=zeros:2160x3840 -o blur.tuning.json
  sylvite halide --tuning blur.tuning.json -- python blur.py"
)]
pub struct Tune {
    #[command(flatten)]
    arguments: Arguments,
    /// The tuning file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    vulkan: VulkanArgs,
    #[command(flatten)]
    settings: Settings,
}

impl Tune {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        if self.settings.tuning_file.is_some() || self.settings.stop_after.is_some() {
            return Err(Failure::new(
                "`tune` makes a tuning file for whole compilations: leave out `--tuning` and `--stop-after`",
            ));
        }
        let mut outputs = Outputs::sparing(self.arguments.files()).and_sparing(self.settings.input_files());
        outputs.check(&self.output)?;
        let source = read_source(&self.arguments.input.file)?;
        let compiler = self.settings.compiler(registry)?;
        let (dxc, vulkan) = self.vulkan.open()?;
        let tuner = Tuner { compiler: &compiler, dxc: &dxc, vulkan: &vulkan };
        let mut session = Session { tuner, source: &source, choices: BTreeMap::new() };

        Progress::say(&format!(
            "times in µs on {}\n{:>10} {:>10} {:>10}  kernel",
            vulkan.name(),
            "-O0",
            "untuned",
            "tuned"
        ));
        match self.arguments.pipeline(&source)? {
            Some((imported, pipeline)) => {
                source.show_warnings(&imported.warnings);
                self.arguments.host(&pipeline)?.run(&pipeline.steps, &mut |launch| {
                    let kernel = imported.kernels.iter().find(|kernel| kernel.name == launch.entry);
                    let kernel = kernel.expect("a pipeline launches only its own kernels");
                    session.launch(kernel, launch.into_dispatch(Dispatch::of(kernel)))
                })?;
            }
            None => {
                let kernel = self.arguments.input.only_kernel(&source)?;
                let mut dispatch = Dispatch::of(&kernel);
                self.arguments.fill(&kernel, &mut dispatch, false).map_err(|error| source.error(error))?;
                session.launch(&kernel, dispatch)?;
            }
        }
        let file = TuningFile { version: VERSION, device: vulkan.name(), kernels: session.choices };
        outputs.add(&self.output, serde_json::to_string_pretty(&file)? + "\n");
        outputs.write()
    }
}

struct Session<'s> {
    tuner: Tuner<'s>,
    source: &'s Source,
    choices: BTreeMap<String, Choice>,
}

impl Session<'_> {
    /// Runs a launch, and returns its buffers. A kernel is tuned at its first launch.
    fn launch(&mut self, kernel: &Kernel, mut dispatch: Dispatch) -> Result<BTreeMap<String, Buffer>, Failure> {
        let Tuner { compiler, dxc, vulkan } = self.tuner;
        let backend = Backend::Vulkan(dxc, vulkan);
        let failure = |error| explain(self.source, error);
        let adapted = backend.adapt(compiler, std::slice::from_ref(kernel)).map_err(failure)?;
        let has_other_bindings = adapted.options.bindings != compiler.options.bindings;
        if has_other_bindings && self.choices.insert(kernel.name.clone(), Choice::default()).is_none() {
            Progress::say(&format!(
                "not tuned: Vulkan runs the float atomics of `{}` only with native bindings",
                kernel.name
            ));
        }
        if self.choices.contains_key(&kernel.name) {
            execute::run(compiler, kernel, &mut dispatch, backend).map_err(failure)?;
            return Ok(dispatch.buffers);
        }

        let outcome = self.tuner.tune(kernel, &dispatch, &mut |event| match event {
            Event::Trying { number, count } => Progress::overwrite(&format!("change {number} of {count}")),
            Event::Rejected { choice, why } => Progress::say(&format!("passed over{}: {why}", as_flags(choice))),
        });
        let Outcome { choice, tuned, untuned, unoptimised, buffers } = outcome.map_err(failure)?;
        let times = [unoptimised, untuned, tuned].map(microseconds).join(" ");
        Progress::say(&format!("{times}  {}{}", kernel.name, as_flags(&choice)));
        self.choices.insert(kernel.name.clone(), choice);
        Ok(buffers)
    }
}

fn microseconds(time: Duration) -> String {
    format!("{:10.1}", time.as_secs_f64() * 1e6)
}

/// The flags that would do to a whole compilation what a choice does to its kernel, each after a space.
fn as_flags(choice: &Choice) -> String {
    let level = choice.unoptimised.then(|| " -O0".to_owned());
    let passes = choice.disabled_passes.iter().map(|name| format!(" --disable-pass {name}"));
    let settings = choice.settings.iter().map(|(name, value)| format!(" --tune {name}={value}"));
    level.into_iter().chain(passes).chain(settings).collect()
}
