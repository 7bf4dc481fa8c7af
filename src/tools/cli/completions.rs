//! `sylvite completions`.

use super::failure::Failure;
use super::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(sylvite completions bash)
  sylvite completions fish > ~/.config/fish/completions/sylvite.fish")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(&self, mut program: clap::Command) -> Result<(), Failure> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "sylvite", &mut script);
        output::print(script)
    }
}
