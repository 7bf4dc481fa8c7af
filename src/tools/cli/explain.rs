//! `sylvite explain`.

use std::ops::Range;
use std::path::PathBuf;

use sylvite_ir::{Error, Kernel, Memory, Place, Rewrite, Rewriter, Scalar, Size, Space, Span, Stmt, StmtId, Value};
use sylvite_passes::{Explanation, Options};

use super::egraph;
use super::failure::{Failure, Source};
use super::input::Input;
use super::output::Outputs;
use super::simplifier::Simplifier;

/// Past this many, a variable must be declared.
const MAX_VARIABLES: usize = 256;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite explain 'x + y + z - x'
  sylvite explain '(x * 3 + 2) / 3' --range x=0..16
  sylvite explain 'i32(u8(a & 15))' --var a:i32 --dot egraph.dot --json egraph.json
  sylvite explain v12 --in dump.syl")]
pub struct Explain {
    /// An expression in IR text, whose undeclared variables are i32; or with --in the name of a value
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
    const EXPECTED: &str = "expected a name and a range that is not empty, as in x=0..16";
    let (name, range) = text.split_once('=').ok_or(EXPECTED)?;
    let (start, end) = range.split_once("..").ok_or(EXPECTED)?;
    match (start.trim().parse(), end.trim().parse()) {
        (Ok(start), Ok(end)) if start < end => Ok((name.into(), start..end)),
        _ => Err(EXPECTED),
    }
}

impl Explain {
    pub fn run(&self) -> Result<(), Failure> {
        let mut options = Options::default();
        self.simplifier.configure(&mut options)?;
        let (source, kernel, value) = match &self.file {
            Some(file) => self.named_value(Input::at(file))?,
            None => {
                // The loops that give the variables their ranges are no part of the expression.
                options.costs.loops = 1;
                self.written_value()?
            }
        };
        let explanation = Explanation::of(&kernel, value, &options).map_err(|error| match self.file {
            Some(_) => source.error(error),
            None => error.into(),
        })?;
        let mut outputs = Outputs::sparing(&self.file).and_sparing(&self.simplifier.rules.files);
        outputs.add("-", chain(&explanation));
        if let Some(path) = &self.dot {
            outputs.add(path, egraph::dot(&explanation));
        }
        if let Some(path) = &self.json {
            outputs.add(path, egraph::json(&explanation));
        }
        outputs.write()
    }

    /// The first value in a file that has the name which was given.
    fn named_value(&self, input: Input) -> Result<(Source, Kernel, Value), Failure> {
        let (source, kernels) = input.read()?;
        let wanted = self.expression.as_str();
        let mut other_names = Vec::new();
        for kernel in &kernels {
            for value in kernel.values() {
                let Some(name) = kernel.name_of(value) else { continue };
                if name == wanted {
                    kernel.verify().map_err(|error| source.error(error))?;
                    return Ok((source, kernel.clone(), value));
                }
                other_names.push(name);
            }
        }
        Err(source.error(Error::new(format!("no value is called `{wanted}`")).suggesting(wanted, other_names)))
    }

    /// A kernel that stores the expression, inside a loop for each range.
    fn written_value(&self) -> Result<(Source, Kernel, Value), Failure> {
        let source = Source::new("<expression>", self.expression.clone());
        // Only a use keeps the value, and its type is not known yet.
        let suffix = format!("\nif explained == explained {{}}{}", "}".repeat(self.ranges.len() + 1));
        let mut variables = self.variables.clone();
        let (prefix, parsed) = loop {
            let prefix = self.prefix(&variables);
            let parsed = sylvite_ir::parse(&format!("{prefix}{}{suffix}", self.expression));
            match parsed.as_ref().err().and_then(|error| self.undeclared_name(error, prefix.len())) {
                Some(name) if variables.len() < MAX_VARIABLES => variables.push(format!("{name}: i32")),
                _ => break (prefix, parsed),
            }
        };
        let refuse = |error| blame_expression(error, &source, prefix.len());
        let parsed = parsed.map_err(refuse)?;
        let kernel = store_compared(&parsed[0]).map_err(refuse)?;
        kernel.verify().map_err(refuse)?;
        let Some(stored_value) = kernel.stmts().filter_map(|(_, stmt)| stmt.accessed()).last() else {
            return Err(Failure::new("this is not one expression"));
        };
        Ok((source, kernel, stored_value))
    }

    /// The kernel's text up to the expression.
    fn prefix(&self, variables: &[String]) -> String {
        let mut prefix = format!("syl 1 kernel explained(\n{}\n) {{\n", variables.join(", "));
        for (name, range) in &self.ranges {
            prefix += &format!("for {name} in range({}, {}) {{\n", range.start, range.end);
        }
        prefix + "let explained =\n"
    }

    /// The name in the expression that the parser did not know, if that is what stopped it.
    fn undeclared_name(&self, error: &Error, prefix_length: usize) -> Option<&str> {
        let span = error.span.range().filter(|_| error.message.ends_with("is not defined here"))?;
        self.expression.get(span.start.checked_sub(prefix_length)?..span.end - prefix_length)
    }
}

/// Turns an error in the kernel that was written around an expression into one in the expression.
fn blame_expression(mut error: Error, expression: &Source, prefix_length: usize) -> Failure {
    let Some(span) = error.span.range().filter(|span| span.start >= prefix_length) else {
        return error.with_help("variables are declared as in `--var n:i32` and `--range x=0..16`").into();
    };
    let start = span.start - prefix_length;
    let end_of_text = expression.text.len();
    if start < end_of_text {
        error.span = Span::from(start..start + span.len().max(1));
    } else {
        error = Error::new("this expression is incomplete").at(end_of_text..end_of_text + 1);
    }
    error.help.get_or_insert_with(|| "this is one expression, whose variables --var and --range declare".into());
    expression.error(error)
}

/// The kernel with its empty `if` replaced by a store of the value that it compares.
fn store_compared(kernel: &Kernel) -> sylvite_ir::Result<Kernel> {
    struct Storing;
    impl Rewrite for Storing {
        fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
            let Stmt::If { condition, .. } = rewriter.old[id] else { return rewriter.copy(id) };
            let builder = rewriter.new;
            let compared = rewriter.old[condition].operands().first().copied();
            let value = rewriter.value(compared.unwrap_or(condition));
            let out = builder.add_memory(Memory::new("out", Space::Buffer, value.scalar(), Size::Unknown));
            builder.store(Place::new(out, builder.int(value.ty().with(Scalar::I32), 0)), value);
        }
    }
    kernel.rewrite(&Storing)
}

/// The terms from the expression to its simplified form, each with the rule that led to it.
fn chain(explanation: &Explanation) -> String {
    const WIDEST_COLUMN: usize = 72;
    let longest_term = explanation.steps.iter().map(|step| step.term.len()).max().unwrap_or(0);
    let width = longest_term.min(WIDEST_COLUMN);
    let mut text = format!("  {}\n", explanation.start);
    for step in &explanation.steps {
        let direction = if step.backward { ", backward" } else { "" };
        text += &format!("= {:width$}  // {}{direction}\n", step.term, step.reason);
    }
    if explanation.steps.is_empty() {
        text += "no rule makes this cheaper\n";
    }
    text
}
