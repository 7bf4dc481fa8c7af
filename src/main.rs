//! The `sylvite` program.

fn main() -> std::process::ExitCode {
    sylvite::cli::main(Default::default())
}
