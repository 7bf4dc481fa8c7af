//! Talks to a running `host.cpp`, whose header describes the protocol.

use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::TOOL;
use crate::tools::device::launch::three_extents;
use crate::tools::device::{Error, Format, Launch, Register, Result, Shader, View};

const GREETING: &[u8] = b"sylvite-fxc-host 1\n";
/// The group counts of a request that has no resources.
const ASKS_FOR_BYTECODE: [u32; 3] = [1, 0, 0];

pub struct Host {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl Host {
    /// Gives `None` if the program runs but is no host: plain `fxc` rejects the option and exits.
    pub fn start(program: &Path) -> io::Result<Option<Self>> {
        let mut command = Command::new(program);
        let mut process =
            command.arg("--serve").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let replies = BufReader::new(process.stdout.take().expect("the output is piped"));
        let mut host = Self { process, replies };
        let mut greeting = [0; GREETING.len()];
        let greeted = host.replies.read_exact(&mut greeting).is_ok() && greeting == GREETING;
        Ok(greeted.then_some(host))
    }

    pub fn ask(&mut self, request: &[u8]) -> io::Result<Reply> {
        self.process.stdin.as_mut().expect("the input is open until the drop").write_all(request)?;
        let status = self.word()?;
        let messages = String::from_utf8_lossy(&self.blob()?).into_owned();
        let _listing = self.blob()?;
        let _microseconds = self.word()?;
        let mut resources = Vec::new();
        for _ in 0..self.word()? {
            resources.push(self.blob()?);
        }
        Ok(Reply { status, messages, resources })
    }

    fn word(&mut self) -> io::Result<u32> {
        let mut bytes = [0; 4];
        self.replies.read_exact(&mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    fn blob(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.word()? as usize];
        self.replies.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // A host exits at the end of its input. Killing it instead would orphan whatever its wrapper script started.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}

pub struct Reply {
    status: u32,
    messages: String,
    resources: Vec<Vec<u8>>,
}

impl Reply {
    /// The final bytes of each resource or, with no launch, the bytecode.
    pub fn into_result(mut self, launch: Option<&Launch>) -> Result<Vec<Vec<u8>>> {
        match self.status {
            0 => {
                // The last one is `b0`.
                if let Some(launch) = launch {
                    self.resources.truncate(launch.resources.len());
                }
                Ok(self.resources)
            }
            1 => Err(Error::Refused { tool: TOOL, messages: self.messages }),
            _ => Err(Error::failed("Direct3D 12", self.messages)),
        }
    }
}

/// The message that asks for a shader to be compiled and, with a launch, to be run.
pub fn request(shader: &Shader, launch: Option<&Launch>) -> Result<Vec<u8>> {
    let mut message = Message::default();
    message.blob(shader.source).blob(shader.entry).words([shader.defines.len() as u32]);
    for (name, value) in &shader.defines {
        message.blob(name).blob(value);
    }
    let (groups, bindings) = match launch {
        Some(launch) => (launch.groups, launch.checked_bindings()?),
        None => (ASKS_FOR_BYTECODE, Vec::new()),
    };
    message.words(groups).words([bindings.len() as u32]);
    for (register, view, bytes) in bindings {
        let class = match register {
            Register::B(_) => b'b',
            Register::T(_) => b't',
            Register::U(_) => b'u',
        };
        let (format, extents) = match view {
            View::Typed(format) => (dxgi_format(*format), &[][..]),
            View::Texture { format, extents } => (dxgi_format(*format), &extents[..]),
            View::Raw => (R32_TYPELESS, &[][..]),
            View::Structured { .. } | View::Constant => (UNKNOWN, &[][..]),
        };
        message.words([class.into(), register.index(), format, view.element_bytes(), extents.len() as u32]);
        message.words(three_extents(extents)).blob(bytes);
    }
    Ok(message.0)
}

const UNKNOWN: u32 = 0;
const R32_TYPELESS: u32 = 39;

fn dxgi_format(format: Format) -> u32 {
    match format {
        Format::R32Float => 41,
        Format::R32Uint => 42,
        Format::R32Sint => 43,
        Format::R16Float => 54,
        Format::R16Uint => 57,
        Format::R16Sint => 59,
        Format::R8Uint => 62,
        Format::R8Sint => 64,
    }
}

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn words<const N: usize>(&mut self, words: [u32; N]) -> &mut Self {
        self.0.extend(words.into_iter().flat_map(u32::to_le_bytes));
        self
    }

    fn blob(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.words([bytes.as_ref().len() as u32]).0.extend(bytes.as_ref());
        self
    }
}
