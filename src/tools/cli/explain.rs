//! `sylvite explain`.

use std::ops::Range;
use std::path::PathBuf;

use sylvite_ir::{Error, Kernel, Memory, Place, Rewrite, Rewriter, Scalar, Size, Space, Span, Stmt, StmtId, Value};
use sylvite_passes::{Explanation, Options};

use super::egraph;
use super::failure::{Failure, Source};
use super::files::{self, Input};
use super::simplifier::Simplifier;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite explain '(x * 3 + 2) / 3' --range x=0..16
  sylvite explain 'i32(u8(a & 15))' --var a:i32 --dot egraph.dot --json egraph.json
  sylvite explain v12 --in dump.syl")]
pub struct Explain {
    /// An expression in IR text, or with --in the name of a value
    #[arg(allow_hyphen_values = true)]
    expression: String,
    /// Declare a variable that may have any value of its type
    #[arg(long = "var", value_name = "NAME:TYPE")]
    variables: Vec<String>,
    /// Declare an i32 variable that is at least START and less than END
    #[arg(long = "range", value_name = "NAME=START..END", value_parser = parse_range)]
    ranges: Vec<(String, Range<i32>)>,
    /// Take the value from the first kernel of this file that has one of that name
    #[arg(long = "in", value_name = "FILE", conflicts_with_all = ["variables", "ranges"])]
    file: Option<PathBuf>,
    /// Also write the e-graph for Graphviz
    #[arg(long, value_name = "OUT")]
    dot: Option<PathBuf>,
    /// Also write the e-graph as the JSON of `egraph-serialize`
    #[arg(long, value_name = "OUT")]
    json: Option<PathBuf>,
    #[command(flatten)]
    simplifier: Simplifier,
}

fn parse_range(text: &str) -> Result<(String, Range<i32>), &'static str> {
    let parts = || {
        let (name, range) = text.split_once('=')?;
        let (start, end) = range.split_once("..")?;
        Some((name.into(), start.trim().parse().ok()?..end.trim().parse().ok()?))
    };
    parts().filter(|(_, range)| !range.is_empty()).ok_or("expected a name and a range that is not empty, as in x=0..16")
}

impl Explain {
    pub fn run(&self) -> Result<(), Failure> {
        let mut options = Options::default();
        self.simplifier.configure(&mut options)?;
        let (source, kernel, value) = match &self.file {
            Some(file) => self.named_value(Input::at(file))?,
            None => self.written_value()?,
        };
        let explanation = Explanation::of(&kernel, value, &options).map_err(|error| match self.file {
            Some(_) => source.error(error),
            None => error.into(),
        })?;
        let dot = self.dot.as_deref().map(|path| (path, egraph::dot(&explanation)));
        let json = self.json.as_deref().map(|path| (path, egraph::json(&explanation)));
        let outputs: Vec<_> = [("-".as_ref(), chain(&explanation))].into_iter().chain(dot).chain(json).collect();
        files::write_all(outputs.iter().map(|(path, text)| (*path, text.as_bytes())))
    }

    fn named_value(&self, input: Input) -> Result<(Source, Kernel, Value), Failure> {
        let ((source, kernels), name) = (input.read()?, self.expression.as_str());
        let named = |kernel: &Kernel| kernel.values().find(|&value| kernel.name_of(value) == Some(name));
        let Some((kernel, value)) = kernels.iter().find_map(|kernel| Some((kernel, named(kernel)?))) else {
            let names = kernels.iter().flat_map(|kernel| kernel.values().filter_map(|value| kernel.name_of(value)));
            return Err(source.error(Error::new(format!("no value is called `{name}`")).suggesting(name, names)));
        };
        kernel.verify().map_err(|error| source.error(error))?;
        Ok((source, kernel.clone(), value))
    }

    /// A kernel that stores the expression, inside a loop for each range.
    fn written_value(&self) -> Result<(Source, Kernel, Value), Failure> {
        let loops: String = self
            .ranges
            .iter()
            .map(|(name, it)| format!("for {name} in range({}, {}) {{\n", it.start, it.end))
            .collect();
        let before = format!("syl 1 kernel explained(\n{}\n) {{\n{loops}let explained =\n", self.variables.join(", "));
        // Only a use keeps the value, and its type is not known yet.
        let after = format!("\nif explained == explained {{}}{}", "}".repeat(self.ranges.len() + 1));
        let source = Source { name: "<expression>".into(), text: self.expression.clone() };
        let refuse = |mut error: Error| {
            let Some(start) = error.span.range().and_then(|span| span.start.checked_sub(before.len())) else {
                return Failure::from(
                    error.with_help("variables are declared as in `--var n:i32` and `--range x=0..16`"),
                );
            };
            if start >= source.text.len() {
                error = Error::new("this expression is incomplete");
            }
            let start = start.min(source.text.len());
            error.span = Span::from(start..start + error.span.range().map_or(1, |span| span.len().max(1)));
            error
                .help
                .get_or_insert_with(|| "this is one expression, whose variables --var and --range declare".into());
            source.error(error)
        };
        let parsed = sylvite_ir::parse(&format!("{before}{}{after}", self.expression)).map_err(refuse)?;
        let stored = store_compared(&parsed[0]).and_then(|kernel| kernel.verify().map(|()| kernel)).map_err(refuse)?;
        let value = stored.stmts().filter_map(|(_, stmt)| stmt.accessed()).last();
        Ok((source, stored, value.ok_or_else(|| Failure::new("this is not one expression"))?))
    }
}

/// The kernel with its empty `if` replaced by a store of the value that it compares.
fn store_compared(kernel: &Kernel) -> sylvite_ir::Result<Kernel> {
    struct Storing;
    impl Rewrite for Storing {
        fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
            let Stmt::If { condition, .. } = rewriter.old[id] else { return rewriter.copy(id) };
            let (b, compared) = (rewriter.new, rewriter.old[condition].operands().first().copied());
            let value = rewriter.value(compared.unwrap_or(condition));
            let out = b.add_memory(Memory::new("out", Space::Buffer, value.scalar(), Size::Unknown));
            b.store(Place::new(out, b.int(value.ty().with(Scalar::I32), 0)), value);
        }
    }
    kernel.rewrite(&Storing)
}

fn chain(explanation: &Explanation) -> String {
    let width = explanation.steps.iter().map(|step| step.term.len()).max().unwrap_or(0).min(72);
    let steps = explanation.steps.iter().map(|step| {
        format!("= {:width$}  // {}{}\n", step.term, step.reason, if step.backward { ", backward" } else { "" })
    });
    let unchanged = if explanation.steps.is_empty() { "no rule makes this cheaper\n" } else { "" };
    format!("  {}\n{}{unchanged}", explanation.start, steps.collect::<String>())
}
