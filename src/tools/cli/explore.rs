//! `sylvite explore`.

use std::path::PathBuf;

use clap::Parser;
use sylvite_passes::Registry;

use super::failure::Failure;
use super::input::Input;
use super::output::Outputs;
use super::settings::Settings;
use crate::tools::explore::{self, Goal, Setting};

#[derive(clap::Args)]
#[command(after_help = "The page is written even if a pass fails, and then shows the passes before it.

Examples:
  sylvite explore blur.conceptual.stmt -o report.html
  sylvite explore blur.conceptual.stmt -O1 --compare=-O2 -o report.html
  sylvite explore kernel.syl --rules mine.rules -O1 -o report.html")]
pub struct Explore {
    #[command(flatten)]
    input: Input,
    /// Where to write the page
    #[arg(short, long, value_name = "OUT.html", default_value = "report.html")]
    output: PathBuf,
    /// Also compile with these flags in place of the others, and show both side by side
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    compare: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

// The flags inside a `--compare`.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Compared {
    #[command(flatten)]
    settings: Settings,
}

impl Explore {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let compared: Vec<Settings> =
            self.compare.iter().map(|flags| parse_compared(flags)).collect::<Result<_, _>>()?;
        let mut outputs = Outputs::sparing([&self.input.file]);
        let mut settings = Vec::new();
        for flags in std::iter::once(&self.settings).chain(&compared) {
            outputs = outputs.and_sparing(flags.input_files());
            let goal = match (&flags.stop_after, flags.passes.is_some() || !flags.disable_pass.is_empty()) {
                (Some(_), _) => Goal::Ir,
                (None, true) => Goal::HlslIfLowered,
                (None, false) => Goal::Hlsl,
            };
            settings.push(Setting { compiler: flags.compiler(registry)?, goal });
        }
        let (source, kernels) = self.input.read()?;
        let page = explore::page(&settings, &source.name, &source.text, &kernels)?;
        outputs.add(&self.output, page.html);
        outputs.write()?;
        page.failure.map_or(Ok(()), |error| Err(source.error(error)))
    }
}

fn parse_compared(flags: &str) -> Result<Settings, Failure> {
    let mistake = |cause: &str| Failure::new(format!("in `--compare={flags}`: {cause}"));
    let words = shlex::split(flags).ok_or_else(|| mistake("a quotation is not closed"))?;
    let parsed = Compared::try_parse_from(words).map_err(|error| {
        let text = error.to_string();
        mistake(text.lines().next().unwrap_or_default().trim_start_matches("error: "))
    });
    Ok(parsed?.settings)
}
