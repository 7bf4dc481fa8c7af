//! The flags that show the passes at work.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use sylvite_ir::{Kernel, print};
use sylvite_passes::Step;

use super::failure::{Failure, Source};
use super::files;
use crate::compiler::Observer;
use crate::validate::Validator;

#[derive(clap::Args)]
#[command(next_help_heading = "Seeing the passes")]
pub struct Watch {
    /// Print the IR to standard error after every pass
    #[arg(long)]
    print_after_all: bool,
    /// Write the input and the IR after every pass to DIR/KERNEL/NN-PASS.syl
    #[arg(long, value_name = "DIR")]
    pub dump_dir: Option<PathBuf>,
    /// Verify and interpret the IR after every pass, and name the first that changes its behaviour
    #[arg(long)]
    verify_each: bool,
}

/// What has been seen of one kernel. Kernels compile in parallel, so it is shown afterwards, in order.
#[derive(Default)]
struct Record {
    printed: String,
    dumps: Vec<(String, String)>,
    validator: Option<Validator>,
}

impl Watch {
    /// Runs `work` with an observer, and shows what that saw, also of a compilation that fails.
    pub fn around<T>(
        &self,
        source: &Source,
        kernels: &[Kernel],
        work: impl FnOnce(Observer) -> sylvite_ir::Result<T>,
    ) -> Result<T, Failure> {
        let records: Vec<Mutex<Record>> = kernels.iter().map(|_| Mutex::default()).collect();
        let outcome = work(&|position, step| {
            records[position].lock().map_or(Ok(()), |mut record| self.observe(step, &mut record))
        });
        for (kernel, record) in kernels.iter().zip(records) {
            let record = record.into_inner().unwrap_or_default();
            record.validator.iter().filter_map(Validator::caveat).for_each(|caveat| source.warning(caveat).show());
            self.show(kernel, &record)?;
        }
        outcome.map_err(|error| source.error(error))
    }

    fn observe(&self, step: &Step, record: &mut Record) -> sylvite_ir::Result<()> {
        let (number, pass) = (step.number, step.pass.name());
        let dump = || format!("// After pass {number}, {pass}\n{}", print([step.after]));
        if self.print_after_all {
            record.printed += &(dump() + "\n");
        }
        if self.dump_dir.is_some() {
            if number == 1 {
                record.dumps.push(("00-input.syl".into(), print([step.before])));
            }
            record.dumps.push((format!("{number:02}-{pass}.syl"), dump()));
        }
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
