//! `sylvite passes`.

use sylvite_passes::{Features, Level, Pass, Registry, Setting, Tuning};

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
            overview(registry)
        } else {
            self.names.iter().map(|name| registry.find(name).map(describe)).collect::<Result<_, _>>()?
        };
        output::print(text)
    }
}

/// A line for each pass, then the settings.
fn overview(registry: &Registry) -> String {
    let mut text = String::new();
    for pass in registry.passes() {
        let summary = pass.doc().lines().next().unwrap_or_default().trim();
        text += &format!("{:22}{summary}\n", pass.name());
    }
    text += "\n  Settings for --tune, with their defaults:\n";
    for Setting { name, default, doc, .. } in Tuning::SETTINGS {
        text += &format!("  {:42}{doc}\n", format!("{name}={default}"));
    }
    text
}

/// A pass's documentation, contract and settings, as a section of Markdown.
fn describe(pass: &dyn Pass) -> String {
    let mut text = format!("## {}\n\n", pass.name());
    for line in pass.doc().lines() {
        text += line.strip_prefix(' ').unwrap_or(line);
        text += "\n";
    }
    text += "\n";

    let contract = pass.contract();
    let terms =
        [("Cannot take", contract.after), ("Removes", contract.removes), ("May introduce", contract.introduces)];
    let terms: String = terms.into_iter().map(|(label, features)| contract_term(label, features)).collect();
    if !terms.is_empty() {
        text += &terms;
        text += "\n";
    }
    text + &settings_table(Some(pass.name()))
}

fn contract_term(label: &str, features: Features) -> String {
    let names: Vec<String> = features.iter().map(|feature| feature.to_string()).collect();
    if names.is_empty() { String::new() } else { format!("- {label}: {}.\n", names.join("; ")) }
}

/// The settings of one pass, or those that belong to no one pass. Empty if there are none.
fn settings_table(pass: Option<&str>) -> String {
    let mut rows = String::new();
    for Setting { name, default, range, doc, .. } in Tuning::SETTINGS {
        if name.split_once('.').map(|(owner, _)| owner) == pass {
            rows += &format!("| `{name}` | {default} | {} to {} | {doc} |\n", range.start(), range.end());
        }
    }
    if rows.is_empty() { rows } else { format!("| Setting | Default | Range | Meaning |\n|---|--:|---|---|\n{rows}\n") }
}

fn manual(registry: &Registry) -> String {
    let mut text = String::from("# The passes\n\n");
    text += "`sylvite passes --markdown` writes this page from the passes' own documentation.\n\n";
    text += "| Level | Order |\n|---|---|\n";
    for level in [Level::O0, Level::O1, Level::O2] {
        let names: Vec<_> = registry.standard(level).passes().iter().map(|pass| pass.name()).collect();
        text += &format!("| `-{level:?}` | {} |\n", names.join(", "));
    }
    text +=
        "\n`--tune NAME=VALUE` changes a setting. Settings change how fast a kernel is, never what it computes.\n\n";
    text += &settings_table(None);
    for pass in registry.passes() {
        text += &describe(pass);
    }
    format!("{}\n", text.trim_end())
}
