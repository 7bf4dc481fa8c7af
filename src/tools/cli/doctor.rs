//! `sylvite doctor`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde::Deserialize;

use super::failure::Failure;
use super::output;
use crate::tools::device::{Dxc, Fxc, Shader, Vulkan, direct3d};
use crate::tools::{adapter, python};

/// A description of what was found, or of what is in the way and how to get past it.
type Finding = Result<String, String>;

const TRIVIAL_KERNEL: &str = "RWBuffer<int> data : register(u0); [numthreads(1, 1, 1)] void main() { data[0] = 1; }";

#[derive(clap::Args)]
#[command(after_help = "It only reports, so the exit status is 0 whatever is missing.

Example:
  sylvite doctor --python .venv/bin/python")]
pub struct Doctor {
    /// The Python to look at [default: the one beside this program, or else on PATH]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,
    /// The Halide installation for C++ [default: Python's]
    #[arg(long, value_name = "DIR", env = "HALIDE_ROOT")]
    halide_root: Option<std::ffi::OsString>,
}

/// What `python/sylvite/_doctor.py` prints.
#[derive(Deserialize)]
struct PythonReport {
    python: PathBuf,
    python_version: String,
    has_package: bool,
    halide_root: Option<PathBuf>,
    /// Why `enable()` would refuse.
    obstacle: Option<String>,
}

impl Doctor {
    pub fn run(&self) -> Result<(), Failure> {
        let python = self.ask_python();
        let pythons_root = python.as_ref().ok().and_then(|report| report.halide_root.clone());
        let named_root = self.halide_root.as_ref().filter(|root| !root.is_empty()).map(PathBuf::from);
        let root = named_root.clone().or(pythons_root.clone());
        let halide = describe_halide(root.as_deref());
        let compiler = cpp_compiler();

        let mut text =
            format!("sylvite {}, on {} {}\n\nFound\n", env!("CARGO_PKG_VERSION"), env::consts::OS, env::consts::ARCH);
        text += &found("Python", &describe_python(&python));
        text += &found("Halide", &halide);
        if named_root.is_some() && pythons_root.is_some() {
            text += &found("Python's Halide", &describe_halide(pythons_root.as_deref()));
        }
        text += &found("C++ compiler", &compiler);
        text += &found("FXC", &fxc(python.as_ref().ok().map(|report| report.python.as_path())));
        text += &found("DXC", &dxc());
        text += &found("Direct3D 12", &direct3d_devices());
        text += &found("Vulkan", &Vulkan::open(None).map(|device| device.name()).map_err(|error| error.to_string()));

        let python_lacks = match &python {
            Ok(report) => report.obstacle.clone(),
            Err(why) => Some(why.clone()),
        };
        let mut enable_lacks = Vec::from_iter(python_lacks.clone());
        if python.is_ok_and(|report| !report.has_package) {
            enable_lacks.push("this Python has no `sylvite` package; install Sylvite's wheel with pip".into());
        }
        let header_lacks: Vec<String> = halide.clone().err().into_iter().chain(compiler.err()).collect();

        text += "\nWays in\n";
        text += &way_in("sylvite.enable()", &enable_lacks);
        if cfg!(windows) {
            text += &way_in("sylvite halide, for Python commands only", python_lacks.as_slice());
        } else {
            let mut lacks = header_lacks.clone();
            if let (Some(root), Ok(_)) = (&root, &halide) {
                lacks.extend(adapter::check_preloadable(root).err().map(|error| error.to_string()));
            }
            text += &way_in("sylvite halide", &lacks);
        }
        text += &way_in("The header", &header_lacks);
        text += &way_in("sylvite compile", &[]);
        output::print(text)
    }

    fn ask_python(&self) -> Result<PythonReport, String> {
        let package = python::unpack(&adapter::cache_root()).map_err(|error| error.to_string())?;
        let script = "import sys; sys.path[0] = sys.argv[1]; from _sylvite._doctor import report; report()";
        for program in self.pythons() {
            let mut command = Command::new(&program);
            let Ok(answer) = command.args(["-c", script]).arg(&package).stdin(Stdio::null()).output() else { continue };
            let printed = String::from_utf8_lossy(&answer.stdout);
            return serde_json::from_str(printed.lines().last().unwrap_or_default()).map_err(|_| {
                let complaint = String::from_utf8_lossy(&answer.stderr);
                let last_words = complaint.lines().last().unwrap_or("it gave no answer");
                format!("{} is not a working Python 3.10 or later: {last_words}", program.display())
            });
        }
        Err(match &self.python {
            Some(named) => format!("cannot run {}", named.display()),
            None => "no Python is on PATH; install 3.10 or later, or name one with `--python`".into(),
        })
    }

    fn pythons(&self) -> Vec<PathBuf> {
        if let Some(named) = &self.python {
            return vec![named.clone()];
        }
        // In a virtual environment, pip has put this program beside its Python.
        let beside = env::current_exe().map(|this| this.with_file_name(format!("python{}", env::consts::EXE_SUFFIX)));
        beside.into_iter().chain(["python".into(), "python3".into()]).collect()
    }
}

fn found(name: &str, finding: &Finding) -> String {
    match finding {
        Ok(description) => format!("  {name:<17}{description}\n"),
        Err(why) => format!("  {name:<17}none: {}\n", why.replace('\n', " ")),
    }
}

fn way_in(name: &str, lacks: &[String]) -> String {
    let mut text = format!("  {name}: {}\n", if lacks.is_empty() { "ready" } else { "not ready" });
    for lack in lacks {
        text += &format!("    - {lack}\n");
    }
    text
}

fn describe_python(python: &Result<PythonReport, String>) -> Finding {
    let report = python.as_ref()?;
    Ok(format!("{}, {}", report.python_version, report.python.display()))
}

fn describe_halide(root: Option<&Path>) -> Finding {
    let root = root.ok_or("no Halide was found; run `pip install halide==21.0.0`, or set HALIDE_ROOT")?;
    let header = fs::read_to_string(root.join("include/HalideRuntime.h"))
        .map_err(|_| format!("{} has no include/HalideRuntime.h; correct HALIDE_ROOT", root.display()))?;
    let mut numbers = Vec::new();
    for line in header.lines() {
        if let Some(definition) = line.strip_prefix("#define HALIDE_VERSION_") {
            numbers.extend(definition.split_whitespace().nth(1));
        }
    }
    let version = if numbers.is_empty() { "of unknown version".into() } else { numbers.join(".") };
    Ok(format!("{version}, {}", root.display()))
}

fn cpp_compiler() -> Finding {
    // Halide's Windows builds link only with Microsoft's compiler, which takes no `--version` and greets on stderr.
    let (compiler, flags, help) = if cfg!(windows) {
        ("cl".to_owned(), [].as_slice(), "install Visual Studio's C++ tools, and use its developer prompt")
    } else {
        (adapter::cpp_compiler(), ["--version"].as_slice(), "install g++ or clang++, or set CXX")
    };
    let mut words = compiler.split_whitespace();
    let answer = Command::new(words.next().unwrap_or_default()).args(words).args(flags).stdin(Stdio::null()).output();
    match answer {
        Ok(answer) if answer.status.success() => {
            let greeting = if cfg!(windows) { &answer.stderr } else { &answer.stdout };
            Ok(String::from_utf8_lossy(greeting).lines().next().unwrap_or(&compiler).to_owned())
        }
        _ => Err(format!("cannot run the C++ compiler `{compiler}`; {help}")),
    }
}

/// On Windows, the library that Halide's runtime loads. Elsewhere, the program that Sylvite's tools use.
fn fxc(python: Option<&Path>) -> Finding {
    if cfg!(windows) {
        let library = direct3d::fxc_library(python).ok_or("d3dcompiler_47.dll does not load; it comes with Windows")?;
        return Ok(library.display().to_string());
    }
    let compiled = Fxc::find(None).and_then(|fxc| fxc.compile(&Shader::new(TRIVIAL_KERNEL, "main")));
    compiled
        .map(|()| format!("{}, which compiles cs_5_1", named_by("SYLVITE_FXC", "fxc")))
        .map_err(|error| error.to_string())
}

fn dxc() -> Finding {
    let dxc = Dxc::find(None).map_err(|error| error.to_string())?;
    let shader = Shader::new(TRIVIAL_KERNEL, "main");
    dxc.dxil(&shader, "cs_6_0", &[]).map_err(|error| error.to_string())?;
    let highest_minor = (1..=9).rfind(|minor| dxc.dxil(&shader, &format!("cs_6_{minor}"), &[]).is_ok()).unwrap_or(0);
    Ok(format!("{}, which compiles up to cs_6_{highest_minor}", named_by("SYLVITE_DXC", "the system's")))
}

fn named_by(variable: &str, default: &str) -> String {
    env::var(variable).unwrap_or_else(|_| default.into())
}

fn direct3d_devices() -> Finding {
    if !cfg!(windows) {
        return Err("it needs Windows; pipelines can still be compiled for Windows here".into());
    }
    let mut descriptions = Vec::new();
    for (name, model) in direct3d::devices().map_err(|error| error.to_string())? {
        descriptions.push(format!("{name} (Shader Model {}.{})", model / 10, model % 10));
    }
    if descriptions.is_empty() {
        return Err("no adapter has it; update the graphics driver".into());
    }
    Ok(descriptions.join(", "))
}
