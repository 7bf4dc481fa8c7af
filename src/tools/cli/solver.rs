//! The flags that choose an SMT solver and its limits.

use std::time::Duration;

use super::failure::Failure;
use crate::tools::prove::SolverSettings;

#[derive(clap::Args)]
#[command(next_help_heading = "Solver")]
pub struct SolverArgs {
    /// A command that reads SMT-LIB from standard input; `pip install z3-solver` provides the default
    #[arg(long, value_name = "COMMAND", env = "SYLVITE_SOLVER", default_value = "z3 -in")]
    solver: String,
    /// The solver's reproducible resource limit for one query; a rule gets 64 times as much
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    effort: u32,
    /// The time after which a query is abandoned, whatever its effort
    #[arg(long, value_name = "DURATION", default_value = "1min", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl SolverArgs {
    pub fn settings(&self) -> Result<SolverSettings, Failure> {
        const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
        let unreadable = || Failure::new(format!("the solver's command has an unclosed quote: {}", self.solver));
        let command = shlex::split(&self.solver).ok_or_else(unreadable)?;
        Ok(SolverSettings { command, effort: self.effort.into(), timeout: self.timeout.min(LONGEST) })
    }
}
