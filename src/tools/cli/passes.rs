//! `sylvite passes`.

use sylvite_passes::{Features, Level, Pass, Registry};

use super::failure::Failure;
use super::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite passes
  sylvite passes euclid narrow-ints")]
pub struct Passes {
    /// The passes to describe
    names: Vec<String>,
    /// Write the manual's page about the passes
    #[arg(long, conflicts_with = "names")]
    markdown: bool,
}

impl Passes {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let text: String = if self.markdown {
            manual(registry)
        } else if self.names.is_empty() {
            let summary = |pass: &dyn Pass| pass.doc().lines().next().unwrap_or_default().trim();
            registry.passes().into_iter().map(|pass| format!("{:22}{}\n", pass.name(), summary(pass))).collect()
        } else {
            self.names.iter().map(|name| registry.find(name).map(describe)).collect::<Result<_, _>>()?
        };
        output::print(text)
    }
}

fn describe(pass: &dyn Pass) -> String {
    let doc: String = pass.doc().lines().flat_map(|line| [line.strip_prefix(' ').unwrap_or(line), "\n"]).collect();
    let term = |(label, features): (&str, Features)| {
        let listed: Vec<String> = features.iter().map(|feature| feature.to_string()).collect();
        (!listed.is_empty()).then(|| format!("- {label}: {}.\n", listed.join("; ")))
    };
    let contract = pass.contract();
    let terms =
        [("Cannot take", contract.after), ("Removes", contract.removes), ("May introduce", contract.introduces)];
    let terms: String = terms.into_iter().filter_map(term).collect();
    format!("## {}\n\n{doc}\n{terms}{}", pass.name(), if terms.is_empty() { "" } else { "\n" })
}

fn manual(registry: &Registry) -> String {
    let order = |level: Level| {
        let names: Vec<_> = registry.standard(level).passes().iter().map(|pass| pass.name()).collect();
        format!("| `-{level:?}` | {} |\n", names.join(", "))
    };
    let sections: String = registry.passes().into_iter().map(describe).collect();
    format!(
        "# The passes\n\n`sylvite passes --markdown` writes this page from the passes' own documentation.\n\n\
         | Level | Order |\n|---|---|\n{}\n{}\n",
        [Level::O0, Level::O1, Level::O2].map(order).concat(),
        sections.trim_end()
    )
}
