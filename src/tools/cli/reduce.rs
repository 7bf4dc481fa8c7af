//! `sylvite reduce`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use sylvite_ir::Error;
use sylvite_passes::Registry;

use super::failure::{Failure, Source};
use super::input::Input;
use super::oracle::OracleArgs;
use super::output::Outputs;
use crate::tools::device::printed;
use crate::tools::fuzz::{Case, Verdict};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite reduce blur.conceptual.stmt --kernel _kernel_blur -o small.syl
  sylvite reduce kernel.syl --oracle fxc
  sylvite reduce kernel.syl --matching X3511 -- ./compile-with-fxc.sh {}")]
pub struct Reduce {
    #[command(flatten)]
    input: Input,
    /// Where to write the smallest kernel
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// The command must also print this text
    #[arg(long, value_name = "TEXT", requires = "command")]
    matching: Option<String>,
    /// A command that must keep failing with the same status. An argument `{}`, or else a last one, is the kernel's file
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "oracle")]
    command: Vec<OsString>,
    #[command(flatten)]
    oracle: OracleArgs,
}

impl Reduce {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let (source, kernel) = self.input.read_one()?;
        let case = Case::recorded(kernel, &source.text).map_err(|error| source.error(error))?;
        // Any word of the command may be a script that it runs.
        let mut outputs =
            Outputs::sparing([&self.input.file]).and_sparing(&self.oracle.rules.files).and_sparing(&self.command);
        outputs.check(&self.output)?;
        let text = if self.command.is_empty() {
            self.by_oracle(case, &source, registry)?
        } else {
            self.by_command(case, &source)?
        };
        outputs.add(&self.output, text);
        outputs.write()
    }

    fn by_oracle(&self, case: Case, source: &Source, registry: &Registry) -> Result<String, Failure> {
        let tester = self.oracle.tester(registry)?;
        let error = match tester.test(&case).verdict {
            Verdict::Failed(finding) => return Ok(format!("// {}\n{}", finding.cause, tester.reduce(case, &finding))),
            Verdict::Unusable(error) => error.with_help("record inputs on which it is defined, or give a command"),
            Verdict::Passed | Verdict::Skipped(_) => {
                Error::new(format!("the {} oracle finds nothing wrong with this kernel", self.oracle.oracle.name()))
                    .with_help("choose another with --oracle, or give a command after `--`")
            }
        };
        Err(source.error(error))
    }

    fn by_command(&self, case: Case, source: &Source) -> Result<String, Failure> {
        let folder = tempfile::tempdir().map_err(|error| Failure::new(format!("cannot make a folder: {error}")))?;
        let path = folder.path().join("kernel.syl");
        let Some(status) = self.failure_on(&case, &path)? else {
            let wanted = self.matching.as_ref().map(|text| format!(" and print `{text}`")).unwrap_or_default();
            return Err(source.error(Error::new(format!("the command does not fail{wanted} on this kernel"))));
        };
        let fails_alike = |smaller: &Case| matches!(self.failure_on(smaller, &path), Ok(Some(now)) if now == status);
        Ok(case.reduce(fails_alike).to_string())
    }

    /// How the command fails on a case, if it does. No shell reads the arguments.
    fn failure_on(&self, case: &Case, path: &Path) -> Result<Option<ExitStatus>, Failure> {
        fs::write(path, case.to_string())
            .map_err(|error| Failure::new(format!("cannot write {}: {error}", path.display())))?;
        let (program, arguments) = (&self.command[0], &self.command[1..]);
        let mut command = Command::new(program);
        for word in arguments {
            command.arg(if word == "{}" { path.as_os_str() } else { word });
        }
        if arguments.iter().all(|word| word != "{}") {
            command.arg(path);
        }
        command.stdin(Stdio::null());
        let output =
            command.output().map_err(|error| Failure::new(format!("cannot run {}: {error}", program.display())))?;
        let prints_the_text = self.matching.as_ref().is_none_or(|text| printed(&output).contains(text));
        Ok((prints_the_text && !output.status.success()).then_some(output.status))
    }
}
