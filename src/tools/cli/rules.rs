//! `sylvite rules`.

use sylvite_ir::Error;
use sylvite_passes::rules::{FORMAT_VERSION, Rule};

use super::failure::Failure;
use super::files;
use super::simplifier::RuleFiles;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite rules
  sylvite rules and-needless shr-undoes-shl > mine.rules
  sylvite rules --rules mine.rules --no-built-in-rules")]
pub struct Rules {
    /// The rules to show [default: all]
    names: Vec<String>,
    #[command(flatten)]
    files: RuleFiles,
}

impl Rules {
    pub fn run(&self) -> Result<(), Failure> {
        let rules = self.files.read()?;
        if let Some(name) = self.names.iter().find(|&name| rules.iter().all(|rule| rule.name() != name)) {
            let error = Error::new(format!("there is no rule called `{name}`")).with_help("`sylvite rules` lists them");
            return Err(error.suggesting(name, rules.iter().map(Rule::name)).into());
        }
        let shown =
            rules.iter().filter(|rule| self.names.is_empty() || self.names.iter().any(|name| name == rule.name()));
        files::print(&shown.fold(format!("rules {FORMAT_VERSION}\n"), |text, rule| text + &format!("\n{rule}\n")))
    }
}
