//! The command line. A program with passes of its own gets all of it by calling [`main`].

mod compile;
mod completions;
mod egraph;
mod equiv;
mod explain;
mod explore;
mod failure;
mod files;
mod fuzz;
mod halide;
mod history;
mod npy;
mod passes;
mod progress;
mod proof_report;
mod prove;
mod reduce;
mod rules;
mod run;
mod settings;
mod simplifier;
mod solver;
mod stats;
mod tools;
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

#[derive(Subcommand)]
enum Command {
    Compile(compile::Compile),
    Halide(halide::Halide),
    Header(halide::Header),
    HalideAdapter(halide::BuildAdapter),
    HalideModule(halide::CompileModule),
    Opt(compile::Opt),
    Explore(explore::Explore),
    Passes(passes::Passes),
    Rules(rules::Rules),
    Explain(explain::Explain),
    Prove(prove::Prove),
    Equiv(equiv::Equiv),
    Run(run::Run),
    Fuzz(fuzz::Fuzz),
    Reduce(reduce::Reduce),
    Completions(completions::Completions),
}

/// Runs the command line of this process with these passes.
pub fn main(registry: Registry) -> ExitCode {
    let done = |outcome: Result<(), Failure>| outcome.map(|()| ExitCode::SUCCESS);
    let outcome = match Cli::parse().command {
        Command::Compile(command) => done(command.run(&registry)),
        Command::Halide(command) => command.run(&registry),
        Command::Header(command) => done(command.run()),
        Command::HalideAdapter(command) => done(command.run()),
        Command::HalideModule(mut command) => done(command.run(&registry)),
        Command::Opt(command) => done(command.run(&registry)),
        Command::Explore(command) => done(command.run(&registry)),
        Command::Completions(command) => done(command.run(Cli::command())),
        Command::Passes(command) => done(command.run(&registry)),
        Command::Rules(command) => done(command.run()),
        Command::Prove(command) => command.run(&registry),
        Command::Explain(command) => done(command.run()),
        Command::Equiv(command) => command.run(),
        Command::Run(command) => done(command.run(&registry)),
        Command::Fuzz(command) => command.run(&registry),
        Command::Reduce(command) => done(command.run(&registry)),
    };
    outcome.unwrap_or_else(|failure| {
        failure.show();
        ExitCode::FAILURE
    })
}
