//! The flags that show the passes at work.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use anstyle::{AnsiColor, Style};
use sylvite_ir::{Kernel, print};
use sylvite_passes::{Options, Registry, Remark, RemarkKind, Step};

use super::failure::{Failure, Source};
use super::history::History;
use super::output::{self, Outputs};
use super::stats::{self, Format, Row};
use super::verify::{Verifier, Verify};
use crate::compiler::Observer;
use crate::tools::explore::LineTable;

#[derive(clap::Args)]
#[command(next_help_heading = "Seeing the passes")]
pub struct Watch {
    /// Print the IR to standard error before these passes
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    print_before: Vec<String>,
    /// Print the IR to standard error after these passes
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    print_after: Vec<String>,
    /// Print the IR to standard error after every pass
    #[arg(long)]
    print_after_all: bool,
    /// Print what each pass changes to standard error, as a diff
    #[arg(long)]
    print_changed: bool,
    /// Print what the passes did, and why they left things alone, to standard error [default: all passes]
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', num_args = 0..=1, require_equals = true)]
    pub remarks: Option<Vec<String>>,
    /// Write the input and the IR after every pass to DIR/KERNEL/NN-PASS.syl
    #[arg(long, value_name = "DIR")]
    pub dump_dir: Option<PathBuf>,
    /// Report each pass's time and operation counts: a table on standard error, or JSON on standard output
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "table")]
    time_passes: Option<Format>,
    /// Report each pass's operation counts, the rules that fired and the e-graph's size, in the same way
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "table")]
    stats: Option<Format>,
    /// Write that report here; alone, this asks for --stats=json
    #[arg(long, value_name = "OUT")]
    stats_file: Option<PathBuf>,
    /// Where JSON has to go to standard error, the warnings that are kept for it.
    #[arg(skip)]
    held_warnings: OnceLock<Mutex<Vec<String>>>,
    #[command(flatten)]
    verify: Verify,
}

/// What has been seen of one kernel. Kernels compile in parallel, so it is shown afterwards, in order.
struct Record<'r> {
    history: History,
    printed: String,
    /// Each with the name of its pass.
    remarks: Vec<(&'static str, Remark)>,
    /// The name and the text of each file.
    dumps: Vec<(String, String)>,
    rows: Vec<Row>,
    verifier: Option<Verifier<'r>>,
}

impl<'r> Record<'r> {
    fn new(history: History, verifier: Option<Verifier<'r>>) -> Record<'r> {
        Record { history, printed: String::new(), remarks: Vec::new(), dumps: Vec::new(), rows: Vec::new(), verifier }
    }
}

impl Watch {
    pub fn check_pass_names(&self, registry: &Registry) -> Result<(), Failure> {
        for name in self.print_before.iter().chain(&self.print_after).chain(self.remarks.iter().flatten()) {
            registry.find(name)?;
        }
        Ok(())
    }

    /// Says which outputs the command has. If standard output is among them, JSON goes to standard error.
    pub fn beside_outputs<'p>(&self, outputs: impl IntoIterator<Item = &'p PathBuf>) {
        let wants_standard_output = self.format() == Some(Format::Json) && self.stats_file.is_none();
        if wants_standard_output && outputs.into_iter().any(|path| path == Path::new("-")) {
            self.held_warnings.get_or_init(Mutex::default);
        }
    }

    /// Shows a warning, or keeps it for JSON that it would be mixed with.
    pub fn warn(&self, warning: Failure) {
        match self.held_warnings.get() {
            Some(held) => held.lock().unwrap_or_else(PoisonError::into_inner).push(warning.plain()),
            None => warning.show(),
        }
    }

    /// Runs `work` with an observer, shows what that saw, and adds the dumps to `outputs`.
    ///
    /// Dumps are most wanted when `work` fails, so they are then written at once.
    pub fn around<T>(
        &self,
        source: &Source,
        kernels: &[Kernel],
        (history, options): (&History, &Options),
        outputs: &mut Outputs,
        work: impl FnOnce(Observer) -> sylvite_ir::Result<T>,
    ) -> Result<T, Failure> {
        let solver = self.verify.solver()?;
        let new_record = |_| Record::new(history.clone(), self.verify.verifier(solver.as_ref(), options));
        let locks: Vec<Mutex<Record>> = kernels.iter().map(new_record).map(Mutex::new).collect();
        let outcome = work(&|position, step| {
            let mut record = locks[position].lock().unwrap_or_else(PoisonError::into_inner);
            self.observe(step, &mut record)
        });
        let mut records = Vec::new();
        for lock in locks {
            records.push(lock.into_inner().unwrap_or_else(PoisonError::into_inner));
        }

        let verifiers = records.iter_mut().filter_map(|record| record.verifier.take()).collect();
        self.verify.finish(verifiers, source, |warning| self.warn(warning), outputs)?;
        self.show(source, kernels, &records, outputs);
        if let Some(dump_dir) = &self.dump_dir {
            add_dumps(outputs, dump_dir, kernels, records);
        }
        outcome.map_err(|error| match std::mem::take(outputs).write() {
            Ok(()) => source.error(error),
            Err(unwritten) => source.error(error).and(unwritten),
        })
    }

    /// The format of the one report that `--stats` and `--time-passes` share, if either is given.
    fn format(&self) -> Option<Format> {
        let asked =
            if self.time_passes == Some(Format::Json) { self.time_passes } else { self.stats.or(self.time_passes) };
        asked.or(self.stats_file.as_ref().map(|_| Format::Json))
    }

    fn observe(&self, step: &Step, record: &mut Record) -> sylvite_ir::Result<()> {
        let number = record.history.count() + 1;
        let pass = step.pass.name();
        let is_in = |names: &[String]| names.iter().any(|name| name == pass);
        if is_in(&self.print_before) {
            record.printed += &format!("// Before pass {number}, {pass}\n{}\n", print([step.before]));
        }
        if self.print_changed && step.changed() {
            record.printed += &diff(step, number);
        }
        if self.print_after_all || is_in(&self.print_after) {
            record.printed += &format!("// After pass {number}, {pass}\n{}\n", print([step.after]));
        }
        match self.remarks.as_deref() {
            // Most lowerings have nothing to do, and say only that.
            Some([]) if !step.changed() && !step.pass.contract().only_for.is_empty() => {}
            Some(names) if names.is_empty() || is_in(names) => {
                // Rules fire by the hundred, so they are shown only if their pass is named.
                let is_shown = |remark: &&Remark| is_in(names) || !matches!(remark.kind, RemarkKind::Matched(_));
                record.remarks.extend(step.remarks.iter().filter(is_shown).map(|remark| (pass, remark.clone())));
            }
            _ => {}
        }
        if self.dump_dir.is_some() && record.dumps.is_empty() {
            record.dumps.push((format!("{:02}-input.syl", number - 1), record.history.print([step.before])));
        }
        record.history.extend(&[step.pass]);
        if self.dump_dir.is_some() {
            record.dumps.push((format!("{number:02}-{pass}.syl"), record.history.print([step.after])));
        }
        if self.format().is_some() {
            record.rows.push(Row::of(step, self.time_passes.is_some()));
        }
        record.verifier.as_mut().map_or(Ok(()), |verifier| verifier.check(step))
    }

    fn show(&self, source: &Source, kernels: &[Kernel], records: &[Record], outputs: &mut Outputs) {
        let mut rows_by_kernel = Vec::new();
        for (kernel, record) in kernels.iter().zip(records) {
            _ = anstream::stderr().write_all(record.printed.as_bytes());
            _ = anstream::stderr().write_all(remarks_text(source, kernel, &record.remarks).as_bytes());
            rows_by_kernel.push((kernel.name.as_str(), record.rows.as_slice()));
        }
        let Some(format) = self.format() else { return };
        let held = self.held_warnings.get().map(|held| held.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let report = stats::report(&rows_by_kernel, format, self.stats.is_some(), held.as_deref().unwrap_or_default());
        match &self.stats_file {
            Some(path) => outputs.add(path, report),
            None if format == Format::Json && held.is_none() => outputs.add("-", report),
            None => _ = anstream::stderr().write_all(report.as_bytes()),
        }
    }
}

/// A line for each remark, in the form that editors can follow.
fn remarks_text(source: &Source, kernel: &Kernel, remarks: &[(&str, Remark)]) -> String {
    if remarks.is_empty() {
        return String::new();
    }
    let line_table = LineTable::new(&source.text);
    let mut text = String::new();
    for (pass, remark) in remarks {
        let kind = match &remark.kind {
            RemarkKind::Applied => "applied".to_owned(),
            RemarkKind::Matched(rule) => format!("rule {rule}"),
            _ => "missed".to_owned(),
        };
        let position = line_table.position(remark.span).or(line_table.position(kernel.span));
        let place = match position.filter(|_| !source.is_unseen) {
            Some((line, column, _)) => format!("{}:{}:{}", source.name, line + 1, column + 1),
            None => kernel.name.clone(),
        };
        text += &format!("{place}: {pass}: {kind}: {}\n", remark.message);
    }
    text
}

fn add_dumps(outputs: &mut Outputs, dump_dir: &Path, kernels: &[Kernel], records: Vec<Record>) {
    // Two names may differ only in punctuation or in case, which a folder's name loses.
    let mut uses_of_stem: HashMap<String, usize> = HashMap::new();
    for (kernel, record) in kernels.iter().zip(records) {
        if record.dumps.is_empty() {
            continue;
        }
        let copy = uses_of_stem.entry(output::file_stem(&kernel.name, 1).to_lowercase()).or_default();
        *copy += 1;
        let folder = dump_dir.join(output::file_stem(&kernel.name, *copy));
        for (file_name, text) in record.dumps {
            outputs.add(folder.join(file_name), text);
        }
        outputs.add_folder(folder);
    }
}

/// What a pass changed, as a unified diff in colour.
fn diff(step: &Step, number: usize) -> String {
    let before = step.before.to_string();
    let after = step.after.to_string();
    let changes = similar::TextDiff::configure().algorithm(similar::Algorithm::Patience).diff_lines(&before, &after);

    let bold = Style::new().bold();
    let kernel_name = step.after.name.escape_debug();
    let mut text = format!("{bold}// Pass {number}, {}, changed {kernel_name}{bold:#}\n", step.pass.name());
    for line in changes.unified_diff().to_string().lines() {
        let style = match line.as_bytes().first() {
            Some(b'+') => AnsiColor::Green.on_default(),
            Some(b'-') => AnsiColor::Red.on_default(),
            Some(b'@') => AnsiColor::Cyan.on_default(),
            _ => Style::new(),
        };
        text += &format!("{style}{line}{style:#}\n");
    }
    text + "\n"
}
