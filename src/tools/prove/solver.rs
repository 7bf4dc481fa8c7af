//! Talking SMT-LIB to a solver's process.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use sylvite_ir::{Const, Error, Result};

use super::smt::Query;

/// How to run a solver, and when to give up on a query.
#[derive(Clone)]
pub struct SolverSettings {
    /// The program and its arguments. It must read SMT-LIB from standard input.
    pub command: Vec<String>,
    /// The solver's reproducible resource limit, so that the same is proved on every machine.
    pub effort: u64,
    /// For a solver that has no such limit, or overruns it.
    pub timeout: Duration,
}

pub enum Answer {
    Unsatisfiable,
    /// With the values of the variables.
    Satisfiable(Vec<Const>),
    OutOfEffort,
    OutOfTime,
}

/// One process, started on demand and kept from query to query.
pub struct Solver<'s> {
    pub settings: &'s SolverSettings,
    /// When to abandon a query.
    pub timeout: Duration,
    process: Option<Process>,
}

impl<'s> Solver<'s> {
    pub fn new(settings: &'s SolverSettings) -> Solver<'s> {
        Solver { settings, timeout: settings.timeout, process: None }
    }

    /// Fails if the solver cannot be run or rejects the script.
    pub fn check(&mut self, query: &Query, effort: u64) -> Result<Answer> {
        let process = match self.process.take() {
            Some(process) => process,
            None => Process::start(&self.settings.command)?,
        };
        let answer = process.check(query, effort, Instant::now() + self.timeout).map_err(|cause| {
            Error::new(format!("the solver `{}` {cause}", self.settings.command.join(" ")))
                .with_help("it must read SMT-LIB from standard input and answer each command as it comes")
        })?;
        // One that ran out of time is still busy, and is ended here.
        self.process = (!matches!(answer, Answer::OutOfTime)).then_some(process);
        Ok(answer)
    }
}

/// Threads do the reading and writing, so that a solver which does neither cannot hang us.
struct Process {
    child: Child,
    input: Sender<String>,
    output: Receiver<String>,
}

impl Process {
    fn start(command: &[String]) -> Result<Process> {
        let (program, arguments) = command.split_first().ok_or_else(|| Error::new("the solver's command is empty"))?;
        let started = Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| {
            Error::new(format!("cannot run the solver `{program}`: {error}"))
                .with_help("`pip install z3-solver` provides `z3`; --solver or SYLVITE_SOLVER names another command")
        })?;
        let (input, commands) = mpsc::channel();
        let (lines, output) = mpsc::channel();
        if let (Some(stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) {
            thread::spawn(move || write_commands(commands, stdin));
            thread::spawn(move || read_lines(stdout, lines));
        }
        Ok(Process { child, input, output })
    }

    fn check(&self, query: &Query, effort: u64, deadline: Instant) -> Result<Answer, String> {
        let options = format!("(set-option :produce-models true)\n(set-option :reproducible-resource-limit {effort})");
        _ = self.input.send(format!("(reset)\n{options}\n{}(check-sat)\n", query.script));
        let Some(verdict) = self.reply(deadline)? else { return Ok(Answer::OutOfTime) };
        match verdict.trim() {
            "unsat" => Ok(Answer::Unsatisfiable),
            "unknown" => Ok(Answer::OutOfEffort),
            "sat" if query.variables.is_empty() => Ok(Answer::Satisfiable(Vec::new())),
            "sat" => {
                let names: Vec<&str> = query.variables.iter().map(|(name, _)| name.as_str()).collect();
                _ = self.input.send(format!("(get-value ({}))\n", names.join(" ")));
                let Some(model) = self.reply(deadline)? else { return Ok(Answer::OutOfTime) };
                let point = query.read_model(&model).ok_or_else(|| format!("gave no model: {model:.200}"))?;
                Ok(Answer::Satisfiable(point))
            }
            // Z3 says this when its limit falls within some other command. It has more to say, so it is not kept.
            error if error.contains("resource limit") || error.contains("canceled") => Ok(Answer::OutOfTime),
            other => Err(format!("answered `{other:.200}`")),
        }
    }

    /// The next word or bracketed list that is not a mere acknowledgement, unless the time runs out.
    fn reply(&self, deadline: Instant) -> Result<Option<String>, String> {
        let mut reply = String::new();
        let mut depth = 0;
        while Instant::now() < deadline {
            let line = match self.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => line,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return Err("ended without an answer".into()),
            };
            if !matches!(line.trim(), "" | "success" | "unsupported") && !line.starts_with(';') {
                depth += line.matches('(').count() as isize - line.matches(')').count() as isize;
                reply = reply + &line + " ";
                if depth <= 0 {
                    return Ok(Some(reply));
                }
            }
        }
        Ok(None)
    }
}

fn write_commands(commands: Receiver<String>, mut stdin: ChildStdin) -> io::Result<()> {
    for text in commands {
        stdin.write_all(text.as_bytes())?;
    }
    Ok(())
}

fn read_lines(stdout: ChildStdout, lines: Sender<String>) -> io::Result<()> {
    for line in BufReader::new(stdout).lines() {
        lines.send(line?).map_err(io::Error::other)?;
    }
    Ok(())
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
