//! Building and running `oracle.cpp`, whose header describes the protocol.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rayon::prelude::*;
use sylvite::ir::{Const, Scalar, Type};

use crate::probes::Probe;

/// The lanes of each row's result, or Halide's reason for refusing a probe.
pub type Answer = Result<Vec<Const>, String>;

/// An answer for each probe.
pub fn ask(probes: &[Probe]) -> Vec<Answer> {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("oracle");
    build(&program);
    // A process takes a second to start its JIT, so each core gets only one.
    let share_length = probes.len().div_ceil(rayon::current_num_threads());
    probes.par_chunks(share_length).flat_map(|share| run(&program, share)).collect()
}

/// Uses the Halide that `tests/yardstick/setup` installs.
fn build(program: &Path) {
    let default_home = dirs::home_dir().unwrap().join(".cache/yardstick");
    let home = env::var_os("YARDSTICK_HOME").map_or(default_home, PathBuf::from);
    let mut python = Command::new(home.join("venv/bin/python"));
    let root = output_of(python.args(["-c", "import halide; print(halide.install_dir(), end='')"]));

    let mut compiler = Command::new("c++");
    compiler.args(["-std=c++17", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/semantics/oracle.cpp")]);
    compiler.args(["-isystem", &format!("{root}/include"), &format!("{root}/lib64/libHalide.so")]);
    output_of(compiler.arg(format!("-Wl,-rpath,{root}/lib64")).arg("-o").arg(program));
}

fn run(program: &Path, probes: &[Probe]) -> Vec<Answer> {
    let requests = tempfile::NamedTempFile::new().unwrap();
    fs::write(&requests, probes.iter().map(request).collect::<String>()).unwrap();
    let output = output_of(Command::new(program).stdin(requests.reopen().unwrap()));
    assert_eq!(output.lines().count(), probes.len());

    let mut answers = Vec::new();
    for (probe, line) in probes.iter().zip(output.lines()) {
        if let Some(reason) = line.strip_prefix("refused: ") {
            answers.push(Err(reason.into()));
            continue;
        }
        let all_bits = line.split_whitespace().map(|word| u64::from_str_radix(word, 16).unwrap());
        answers.push(Ok(all_bits.map(|bits| Const::from_bits(probe.result.scalar, bits)).collect()));
    }
    answers
}

fn request(probe: &Probe) -> String {
    let mut line = format!("{} {} {}", probe.op, halide_type(probe.result), probe.operands.len());
    for &ty in &probe.operands {
        line += &format!(" {}", halide_type(ty));
    }
    for lane in probe.rows.iter().flatten() {
        line += &format!(" {:x}", lane.bits());
    }
    line + "\n"
}

fn halide_type(ty: Type) -> String {
    let code = match ty.scalar {
        Scalar::BF16 => 4,
        scalar if scalar.is_float() => 2,
        scalar if scalar.is_signed() => 0,
        _ => 1,
    };
    format!("{code} {} {}", ty.scalar.bits(), ty.lanes)
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
