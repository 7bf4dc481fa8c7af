//! The flags that show the passes at work.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use anstyle::{AnsiColor, Style};
use sylvite_ir::{Kernel, print};
use sylvite_passes::{Registry, Step};

use super::failure::{Failure, Source};
use super::files;
use super::history::History;
use super::stats::{self, Format, Row};
use crate::compiler::Observer;
use crate::tools::validate::Validator;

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
    /// Write the input and the IR after every pass to DIR/KERNEL/NN-PASS.syl
    #[arg(long, value_name = "DIR")]
    pub dump_dir: Option<PathBuf>,
    /// Verify and interpret the IR after every pass, and name the first that changes its behaviour
    #[arg(long)]
    verify_each: bool,
    /// Print each pass's time and operation counts to standard error
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "table")]
    time_passes: Option<Format>,
    /// Print each pass's operation counts, the rules that fired and the e-graph's size to standard error
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "table")]
    stats: Option<Format>,
}

/// What has been seen of one kernel. Kernels compile in parallel, so it is shown afterwards, in order.
struct Record {
    history: History,
    printed: String,
    dumps: Vec<(String, String)>,
    rows: Vec<Row>,
    validator: Option<Validator>,
}

impl Watch {
    pub fn check_pass_names(&self, registry: &Registry) -> Result<(), Failure> {
        Ok(self.print_before.iter().chain(&self.print_after).try_for_each(|name| registry.find(name).map(drop))?)
    }

    /// Runs `work` with an observer, and shows what that saw, also of a compilation that fails.
    pub fn around<T>(
        &self,
        source: &Source,
        kernels: &[Kernel],
        history: &History,
        work: impl FnOnce(Observer) -> sylvite_ir::Result<T>,
    ) -> Result<T, Failure> {
        let blank = |_| {
            let (printed, dumps, rows, validator) = Default::default();
            Mutex::new(Record { history: history.clone(), printed, dumps, rows, validator })
        };
        let records: Vec<Mutex<Record>> = kernels.iter().map(blank).collect();
        let outcome = work(&|position, step| {
            records[position].lock().map_or(Ok(()), |mut record| self.observe(step, &mut record))
        });
        let records: Vec<Record> = records.into_iter().filter_map(|record| record.into_inner().ok()).collect();
        for (kernel, record) in kernels.iter().zip(&records) {
            record.validator.iter().filter_map(Validator::caveat).for_each(|caveat| source.warning(caveat).show());
            self.show(kernel, record)?;
        }
        if let Some(format) = self.format() {
            let rows: Vec<_> = kernels.iter().zip(&records).map(|(it, record)| (&*it.name, &*record.rows)).collect();
            _ = anstream::stderr().write_all(stats::report(&rows, format, self.stats.is_some()).as_bytes());
        }
        outcome.map_err(|error| source.error(error))
    }

    fn format(&self) -> Option<Format> {
        if self.time_passes == Some(Format::Json) { self.time_passes } else { self.stats.or(self.time_passes) }
    }

    fn observe(&self, step: &Step, record: &mut Record) -> sylvite_ir::Result<()> {
        let (number, pass) = (record.history.count() + 1, step.pass.name());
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
        if self.dump_dir.is_some() && record.dumps.is_empty() {
            record.dumps.push((format!("{:02}-input.syl", number - 1), record.history.print([step.before])));
        }
        record.history.extend(&[step.pass]);
        if self.dump_dir.is_some() {
            record.dumps.push((format!("{number:02}-{pass}.syl"), record.history.print([step.after])));
        }
        record.rows.extend(self.format().map(|_| Row::of(step, self.time_passes.is_some())));
        if self.verify_each {
            record.validator.get_or_insert_with(|| Validator::new(step.before)).check(step)?;
        }
        Ok(())
    }

    fn show(&self, kernel: &Kernel, record: &Record) -> Result<(), Failure> {
        _ = anstream::stderr().write_all(record.printed.as_bytes());
        let Some(folder) = self.dump_dir.as_ref().filter(|_| !record.dumps.is_empty()) else { return Ok(()) };
        let folder = folder.join(files::stem_for(&kernel.name));
        files::make_folder(&folder)?;
        record.dumps.iter().try_for_each(|(file, text)| files::write(&folder.join(file), text))
    }
}

fn diff(step: &Step, number: usize) -> String {
    let (before, after, bold) = (step.before.to_string(), step.after.to_string(), Style::new().bold());
    let unified = similar::TextDiff::configure().algorithm(similar::Algorithm::Patience).diff_lines(&before, &after);
    let colour = |line: &str| {
        let style = match line.as_bytes().first() {
            Some(b'+') => AnsiColor::Green.on_default(),
            Some(b'-') => AnsiColor::Red.on_default(),
            Some(b'@') => AnsiColor::Cyan.on_default(),
            _ => Style::new(),
        };
        format!("{style}{line}{style:#}\n")
    };
    let lines: String = unified.unified_diff().to_string().lines().map(colour).collect();
    format!(
        "{bold}// Pass {number}, {}, changed {}{bold:#}\n{lines}\n",
        step.pass.name(),
        step.after.name.escape_debug()
    )
}
