//! `sylvite explore`.

use std::path::PathBuf;

use sylvite_passes::Registry;

use super::failure::Failure;
use super::input::Input;
use super::output::Outputs;
use super::settings::Settings;
use crate::tools::explore;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite explore blur.conceptual.stmt -o report.html
  sylvite explore kernel.syl --rules mine.rules -O1 -o report.html")]
pub struct Explore {
    #[command(flatten)]
    input: Input,
    /// Where to write the page
    #[arg(short, long, value_name = "OUT.html", default_value = "report.html")]
    output: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

impl Explore {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let compiler = self.settings.compiler(registry)?;
        let (source, kernels) = self.input.read()?;
        let page =
            explore::page(&compiler, &source.name, &source.text, &kernels).map_err(|error| source.error(error))?;
        let mut outputs = Outputs::sparing([&self.input.file]).and_sparing(self.settings.rule_files());
        outputs.add(&self.output, page);
        outputs.write()
    }
}
