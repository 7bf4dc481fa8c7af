//! Running the `sylvite` program as a user would, in a folder of its own.
#![allow(dead_code, reason = "each test program uses a part")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub struct Folder(tempfile::TempDir);

pub struct Outcome {
    pub status: Option<i32>,
    pub output: String,
    pub errors: String,
}

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Finds the shader compilers where `tests/yardstick/setup` leaves them, unless the user has named others.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let home = env::var_os("YARDSTICK_HOME")
            .map_or_else(|| dirs::home_dir().unwrap().join(".cache/yardstick"), Into::into);
        let mut command = Command::new(env!("CARGO_BIN_EXE_sylvite"));
        command.args(arguments).current_dir(self.0.path()).env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command.env("SYLVITE_DXC", env::var_os("SYLVITE_DXC").unwrap_or(home.join("libdxcompiler.so").into()));
        command.env("SYLVITE_FXC", env::var_os("SYLVITE_FXC").unwrap_or(repository("tests/yardstick/fxc").into()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run_with_input(&self, arguments: &[&str], input: &str) -> Outcome {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let done = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { status: done.status.code(), output: text(done.stdout), errors: text(done.stderr) }
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.run_with_input(arguments, "")
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &[&str]) -> Outcome {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, Some(0), "{arguments:?}\n{}", outcome.errors);
        outcome
    }

    /// What a command that must fail with status 1 says.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str]) -> String {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, Some(1), "{arguments:?}\n{}", outcome.errors);
        outcome.errors
    }
}
