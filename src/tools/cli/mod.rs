//! The command line. A program with passes of its own gets all of it by calling [`main`].

// Each subcommand is a struct of flags with a `run` method, in the file of its name. It reads through `input`, gathers
// what it writes in an `output::Outputs`, and fails with a `failure::Failure`, which is a rendered diagnostic. Flags that
// several share are in `settings`, `simplifier`, `watch`, `oracle` and `solver`.

mod campaign_folder;
mod cmake;
mod compare;
mod comparison;
mod compile;
mod completions;
mod corpus;
mod destination;
mod doctor;
mod egraph;
mod emit;
mod equiv;
mod explain;
mod explore;
mod failure;
mod fuzz;
mod fuzz_scope;
mod halide;
mod history;
mod input;
mod launcher;
mod mutate;
mod npy;
mod oracle;
mod output;
mod passes;
mod progress;
mod proof_report;
mod prove;
mod reduce;
mod rules;
mod run;
mod schedule_terms;
mod settings;
mod simplifier;
mod solver;
mod stats;
mod synthesize;
mod verdicts;
mod verify;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use sylvite_passes::Registry;

use failure::Failure;

/// Compiles Halide's lowered GPU IR to HLSL for Direct3D 12.
#[derive(Parser)]
#[command(name = "sylvite", version, after_help = EXIT_STATUSES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_STATUSES: &str =
    "Exit status: 0 on success; 1 for bad input, a finding or a missing tool; 2 for a bad command line.";

// Only the flags of the chosen subcommand are set up, since Halide starts the program for each pipeline.
// That happens last, so a doc comment on a struct of flags would replace the description here.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Compile IR text or Halide's conceptual statement to HLSL
    Compile(compile::Compile),
    /// Run a Halide generator or script with Sylvite as its D3D12 back end
    Halide(halide::Halide),
    /// Print the C++ header that makes a Pipeline or a Generator use Sylvite on any system
    Header(halide::Header),
    /// Write the CMake package, for find_package(Sylvite)
    Cmake(cmake::Cmake),
    /// Report which Halide, compilers and devices are here, and what each way in lacks
    Doctor(doctor::Doctor),
    #[command(hide = true)]
    HalideAdapter(halide::BuildAdapter),
    #[command(hide = true)]
    HalideModule(halide::CompileModule),
    /// Run passes and print the IR
    Opt(compile::Opt),
    /// Write a page that shows a compilation pass by pass
    Explore(explore::Explore),
    /// List the passes, or describe some
    Passes(passes::Passes),
    /// List the simplifier's rules, as a rule file
    Rules(rules::Rules),
    /// Show the chain of rules from an expression to its simplified form
    Explain(explain::Explain),
    /// Find and prove new rules that pay on a corpus
    Synthesize(synthesize::Synthesize),
    /// Measure what flags, passes or rules do over a corpus
    Compare(compare::Compare),
    /// Prove the rules, the passes and the analyses with an SMT solver
    Prove(prove::Prove),
    /// Compare two kernels: by testing, and then by proof
    Equiv(equiv::Equiv),
    /// Run a kernel or a whole pipeline on scalars and .npy buffers
    Run(run::Run),
    /// Find the settings with which each kernel of a pipeline runs fastest on this GPU
    Tune(run::Tune),
    /// Test the passes on random kernels, and reduce those that fail
    Fuzz(fuzz::Fuzz),
    #[command(hide = true)]
    FuzzWorker(oracle::OracleArgs),
    /// Measure `equiv` and `--verify-each`: how many small changes to these kernels do they catch?
    Mutate(mutate::Mutate),
    /// Shrink a kernel while an oracle, or your own command, still fails on it
    Reduce(reduce::Reduce),
    /// Print a script that completes subcommands and flags in a shell
    Completions(completions::Completions),
}

/// Runs the command line of this process with these passes.
pub fn main(registry: Registry) -> ExitCode {
    let done = |outcome: Result<(), Failure>| outcome.map(|()| ExitCode::SUCCESS);
    let outcome = match Cli::parse().command {
        Command::Compile(command) => done(command.run(&registry)),
        Command::Halide(command) => command.run(&registry),
        Command::Header(command) => done(command.run()),
        Command::Cmake(command) => done(command.run()),
        Command::Doctor(command) => done(command.run()),
        Command::HalideAdapter(command) => done(command.run()),
        Command::HalideModule(mut command) => done(command.run(&registry)),
        Command::Opt(command) => done(command.run(&registry)),
        Command::Explore(command) => done(command.run(&registry)),
        Command::Completions(command) => done(command.run(Cli::command())),
        Command::Passes(command) => done(command.run(&registry)),
        Command::Rules(command) => done(command.run()),
        Command::Synthesize(command) => done(command.run(&registry)),
        Command::Compare(command) => done(command.run(&registry)),
        Command::Prove(command) => command.run(&registry),
        Command::Explain(command) => done(command.run()),
        Command::Equiv(command) => command.run(),
        Command::Run(command) => done(command.run(&registry)),
        Command::Tune(command) => done(command.run(&registry)),
        Command::Fuzz(command) => command.run(&registry),
        Command::FuzzWorker(tools) => tools.serve(),
        Command::Mutate(command) => command.run(),
        Command::Reduce(command) => done(command.run(&registry)),
    };
    outcome.unwrap_or_else(|failure| {
        failure.show();
        ExitCode::FAILURE
    })
}
