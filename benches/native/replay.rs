//! The benchmark's native tool: reads one JSON request from standard input and prints the answer.

use std::io;
use std::process::ExitCode;

fn main() -> ExitCode {
    let request = io::read_to_string(io::stdin());
    match request.map_err(Into::into).and_then(|request| sylvite::replay(&request)) {
        Ok(answer) => {
            println!("{answer}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
