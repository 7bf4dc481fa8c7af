//! `sylvite rules`.

use sylvite_ir::Error;
use sylvite_passes::rules::{FORMAT_VERSION, Rule};

use super::failure::Failure;
use super::output;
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
        let known: Vec<&str> = rules.iter().map(Rule::name).collect();
        for name in &self.names {
            if !known.contains(&name.as_str()) {
                let error = Error::new(format!("there is no rule called `{name}`"));
                return Err(error.with_help("`sylvite rules` lists them").suggesting(name, known).into());
            }
        }
        let mut text = format!("rules {FORMAT_VERSION}\n");
        for rule in rules.iter() {
            if self.names.is_empty() || self.names.iter().any(|name| name == rule.name()) {
                text += &format!("\n{rule}\n");
            }
        }
        output::print(text)
    }
}
