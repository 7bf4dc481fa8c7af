//! Outside compilers and drivers in processes of their own, so that a crash or a hang is only a finding.
//!
//! A worker reads one [`Job`] a line, as JSON. It says which tool it is about to call, so that a crash has a culprit,
//! and then gives its answer. A driver may print too, so the worker's own lines start with a mark.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::job::{Job, Run, Tools};
use super::oracle::Device;
use super::tester::{Finding, from_device, gist};

const MARK: &str = "sylvite worker: ";
/// Wine takes long to start on a busy machine.
pub const TIME_TO_START: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
enum Message {
    /// With a line about each tool.
    Ready(Vec<String>),
    Unavailable(String),
    Starting(String),
    Done(Result<Run, Finding>),
}

/// A worker's whole life.
pub fn serve(opened: Result<(Tools, Vec<String>), String>) -> ! {
    let say = |message: Message| {
        _ = writeln!(io::stdout(), "\n{MARK}{}", serde_json::to_string(&message).unwrap_or_default());
    };
    let (tools, versions) = opened.unwrap_or_else(|why| {
        say(Message::Unavailable(why));
        std::process::exit(1)
    });
    say(Message::Ready(versions));
    let (sender, jobs) = mpsc::channel::<Job>();
    // The campaign may be killed while a tool hangs, so another thread watches for the end of the input.
    thread::spawn(move || {
        for job in io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            _ = sender.send(job);
        }
        std::process::exit(0)
    });
    for job in jobs {
        let outcome = tools.perform(&job, &|tool| say(Message::Starting(tool.into())));
        say(Message::Done(outcome.map_err(|error| from_device(&error))));
    }
    std::process::exit(0)
}

/// As many workers as are in use at once.
pub struct Workers {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    is_vulkan: bool,
    timeout: Duration,
    idle: Mutex<Vec<Worker>>,
    versions: Vec<String>,
}

impl Workers {
    /// Starts the first. `command` must give a program that calls [`serve`].
    pub fn start(
        command: impl Fn() -> Command + Send + Sync + 'static,
        is_vulkan: bool,
        timeout: Duration,
    ) -> Result<Workers, String> {
        let (first, versions) = Worker::start(command())?;
        Ok(Workers { command: Box::new(command), is_vulkan, timeout, idle: Mutex::new(vec![first]), versions })
    }
}

impl Device for Workers {
    fn is_vulkan(&self) -> bool {
        self.is_vulkan
    }

    fn versions(&self) -> &[String] {
        &self.versions
    }

    fn run(&self, job: &Job) -> Result<Run, Finding> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let waiting = idle().pop();
        let mut worker = match waiting {
            Some(worker) => worker,
            None => Worker::start((self.command)()).map_err(|why| Finding::new("the tools do not start again", why))?.0,
        };
        let outcome = worker.ask(job, self.timeout);
        // After any failure a device may be lost, so the next job gets a new process.
        if outcome.is_ok() {
            idle().push(worker);
        }
        outcome
    }
}

struct Worker {
    child: Child,
    input: ChildStdin,
    messages: Receiver<Message>,
    /// Its standard error.
    log: NamedTempFile,
}

impl Worker {
    fn start(mut command: Command) -> Result<(Worker, Vec<String>), String> {
        let unstarted = |error: io::Error| format!("cannot start a worker process: {error}");
        let log = NamedTempFile::new().map_err(unstarted)?;
        let errors = fs::File::options().append(true).open(log.path()).map_err(unstarted)?;
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn().map_err(unstarted)?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                if let Some(Ok(message)) = line.strip_prefix(MARK.as_bytes()).map(serde_json::from_slice) {
                    _ = sender.send(message);
                }
            }
        });
        let mut worker = Worker { child, input, messages, log };
        match worker.messages.recv_timeout(TIME_TO_START) {
            Ok(Message::Ready(versions)) => Ok((worker, versions)),
            Ok(Message::Unavailable(why)) => Err(why),
            _ => Err(worker.crash("the worker process, opening its tools,").cause),
        }
    }

    fn ask(&mut self, job: &Job, timeout: Duration) -> Result<Run, Finding> {
        _ = self.log.as_file().set_len(0);
        // If this fails the worker is dead, which the next step reports.
        _ = self.input.write_all((serde_json::to_string(job).unwrap_or_default() + "\n").as_bytes());
        let (started, mut tool) = (Instant::now(), String::from("the worker process"));
        loop {
            match self.messages.recv_timeout(timeout.saturating_sub(started.elapsed())) {
                Ok(Message::Done(outcome)) => return outcome,
                Ok(Message::Starting(next)) => tool = next,
                Ok(Message::Ready(_) | Message::Unavailable(_)) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.crash(&tool)),
                Err(RecvTimeoutError::Timeout) => {
                    let detail = format!("there was no answer in {}", humantime::format_duration(timeout));
                    return Err(Finding::new(format!("{tool} does not finish"), detail));
                }
            }
        }
    }

    /// Crashes are told apart by the tool, the signal, and the last thing that was printed.
    fn crash(&mut self, tool: &str) -> Finding {
        _ = self.child.kill();
        let status = self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let status = status.replace(" (core dumped)", "");
        let printed = String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).trim().to_owned();
        let last_words = printed.lines().next_back().map(|line| format!(": {}", gist(line))).unwrap_or_default();
        Finding::new(format!("{tool} crashes with {status}{last_words}"), format!("{status}\n{printed}").trim_end())
    }
}

impl Drop for Worker {
    /// Drivers have been seen to crash as they unload, so a worker gets no chance to.
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
