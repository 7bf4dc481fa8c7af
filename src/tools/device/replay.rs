//! The Vulkan half of the benchmark: compiles shaders here, and times recorded launches on a GPU that may be elsewhere.
//!
//! The scripts in `benches/` write the requests and read the answers. Files are named from the current folder.

use std::fs::{self, File};
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::vulkan::{Binding, Buffer, Dispatch, Storage};
use super::{Dxc, Register, Shader, View, Vulkan};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Request {
    Compile(Vec<Compilation>),
    Time(Plan),
}

#[derive(Deserialize)]
struct Compilation {
    hlsl: PathBuf,
    entry: String,
    threads: [u32; 3],
    shared_bytes: u32,
    profile: String,
    flags: Vec<String>,
    spirv: PathBuf,
}

/// One pipeline, compiled in several ways that all work on the same buffers.
#[derive(Deserialize)]
struct Plan {
    buffers: Vec<PlannedBuffer>,
    /// The index of the buffer that holds the result.
    output: usize,
    variants: Vec<Variant>,
    rounds: u32,
    /// Each sample repeats the launches for about this long, which hides the cost of starting and stopping.
    sample_seconds: f64,
}

#[derive(Deserialize)]
struct PlannedBuffer {
    bytes: usize,
    contents: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Variant {
    launches: Vec<PlannedLaunch>,
    /// Without this, the launches work on whatever the buffers hold, as when one of them is timed alone.
    save_output_to: Option<PathBuf>,
}

#[derive(Deserialize)]
struct PlannedLaunch {
    spirv: PathBuf,
    entry: String,
    groups: [u32; 3],
    constants: Vec<u8>,
    /// Each with the index of its buffer.
    bindings: Vec<(Register, View, usize)>,
}

/// Carries out one of the benchmark's JSON requests, and returns the JSON answer.
pub fn replay(request: &str) -> Result<Value> {
    match serde_json::from_str(request)? {
        Request::Compile(shaders) => {
            let dxc = Dxc::find(None)?;
            let failure = |shader| compile(&dxc, shader).err().map(|error| error.to_string());
            Ok(json!({ "failures": shaders.par_iter().map(failure).collect::<Vec<_>>() }))
        }
        Request::Time(plan) => time(&Vulkan::open(None)?, &plan),
    }
}

fn compile(dxc: &Dxc, job: &Compilation) -> Result<()> {
    let source = fs::read_to_string(&job.hlsl)?;
    let shader = Shader::new(&source, &job.entry).with_runtime_macros(job.threads, job.shared_bytes);
    let flags: Vec<&str> = job.flags.iter().map(String::as_str).collect();
    let words = dxc.spirv(&shader, &job.profile, &flags)?;
    let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    Ok(fs::write(&job.spirv, bytes)?)
}

fn time(vulkan: &Vulkan, plan: &Plan) -> Result<Value> {
    let mut buffers = Vec::new();
    for planned in &plan.buffers {
        buffers.push(Storage::Buffer(Buffer::new(vulkan, planned.bytes)?));
    }
    let output = buffers.get(plan.output).ok_or("no such output")?;
    let mut constant_buffers = Vec::new();
    for launch in plan.variants.iter().flat_map(|variant| &variant.launches) {
        constant_buffers.push(Storage::holding(vulkan, &View::Constant, &launch.constants)?);
    }
    let mut unused_constants = constant_buffers.iter();

    // Each variant runs once for its output, and once more to see how many repeats fill a sample.
    let mut ready = Vec::new();
    for variant in &plan.variants {
        let mut dispatches = Vec::new();
        for (launch, constants) in variant.launches.iter().zip(&mut unused_constants) {
            dispatches.push(bind(vulkan, launch, &buffers, constants)?);
        }
        if let Some(file) = &variant.save_output_to {
            reset(plan, &buffers)?;
            vulkan.time(&dispatches, 1)?;
            fs::write(file, output.download()?)?;
        }
        let seconds_once = vulkan.time(&dispatches, 1)?.as_secs_f64();
        let repeats = ((plan.sample_seconds / seconds_once) as u32).clamp(1, 200);
        ready.push((dispatches, repeats));
    }

    // Variants take turns, so that a drifting clock favours none. The first third of the turns warm the GPU up.
    let warm_up = plan.rounds / 2;
    let mut seconds = vec![Vec::new(); ready.len()];
    for round in 0..warm_up + plan.rounds {
        for ((dispatches, repeats), samples) in ready.iter().zip(&mut seconds) {
            let sample = vulkan.time(dispatches, *repeats)?.as_secs_f64();
            if round >= warm_up {
                samples.push(sample);
            }
        }
    }
    Ok(json!({ "device": vulkan.name(), "seconds": seconds }))
}

/// Loads the inputs and fills the other buffers with junk, so that no variant can pass on another's results.
fn reset(plan: &Plan, buffers: &[Storage]) -> Result<()> {
    for (planned, storage) in plan.buffers.iter().zip(buffers) {
        if let Storage::Buffer(buffer) = storage {
            let contents = match &planned.contents {
                Some(file) => fs::read(file)?,
                None => vec![0xa5; planned.bytes],
            };
            buffer.upload(&contents)?;
        }
    }
    Ok(())
}

fn bind<'a>(
    vulkan: &'a Vulkan,
    launch: &'a PlannedLaunch,
    buffers: &'a [Storage],
    constants: &'a Storage,
) -> Result<Dispatch<'a>> {
    let mut bindings = vec![Binding { register: Register::B(0), view: &View::Constant, storage: constants }];
    for (register, view, buffer) in &launch.bindings {
        bindings.push(Binding { register: *register, view, storage: buffers.get(*buffer).ok_or("no such buffer")? });
    }
    let spirv = ash::util::read_spv(&mut File::open(&launch.spirv)?)?;
    Ok(Dispatch::new(vulkan, &spirv, &launch.entry, launch.groups, &bindings)?)
}
