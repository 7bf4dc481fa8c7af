//! `sylvite halide`, and the hidden subcommands that its C++ calls back.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use sylvite_ir::{Error, Kernel, Space, print};
use sylvite_passes::{Bindings, Registry};

use super::compile::CompileArgs;
use super::failure::{Failure, Source};
use super::input::read_source;
use super::launcher::ForLauncher;
use super::output::{self, Outputs};
use crate::Compiler;
use crate::halide::{self, HalideVersion};
use crate::target::Target;
use crate::tools::audit::{self, Audit, Search};
use crate::tools::explore::{self, Goal, Setting};
use crate::tools::{adapter, launcher, stand_in};

/// The last release whose runtime has neither Shader Model 6 nor textures.
const LAST_FXC_ONLY_HALIDE: u32 = 21;

/// How many files are looked at for Halide's own HLSL, with `--require` and without.
const MOST_FILES_IF_REQUIRED: usize = 1_000_000;
const MOST_FILES: usize = 5_000;

#[derive(clap::Args)]
struct Options {
    /// The Halide installation [default: that of the libHalide which the command loads]
    #[arg(long, value_name = "DIR", env = "HALIDE_ROOT")]
    halide_root: Option<OsString>,
    /// Keep each kernel as DIR/ENTRY.syl, before any pass
    #[arg(long, value_name = "DIR")]
    save_ir: Option<PathBuf>,
    /// Write the report of `sylvite explore` for each pipeline, as DIR/PIPELINE.html
    #[arg(long, value_name = "DIR")]
    explore: Option<PathBuf>,
    /// Embed bytecode, so that a kernel of fixed sizes launches with no shader compiler
    #[arg(long)]
    precompile: bool,
    /// Fail, and not only warn, if a D3D12 kernel was made without Sylvite, or none with it
    #[arg(long)]
    require: bool,
    /// Where to look for kernels made without Sylvite [default: the paths in the command, and this folder]
    #[arg(long, value_name = "PATH")]
    search: Vec<PathBuf>,
    #[command(flatten)]
    args: CompileArgs,
}

impl Options {
    /// Refuses the flags that would put code into Halide's output that its runtime cannot use.
    fn compiler(&self, target: &Target, registry: &Registry) -> Result<Compiler, Failure> {
        let compiler = self.args.compiler(target, registry)?;
        if self.args.settings.stop_after.is_none() {
            return Ok(compiler);
        }
        let error = Error::new("Halide's runtime cannot run what `--stop-after` gives");
        Err(error.with_help("keep the kernels with `--save-ir DIR`, and pass the flag to `sylvite compile`").into())
    }

    /// Whether the kernels need Sylvite's launcher in place of Halide's launch path.
    fn uses_launcher(&self, compiler: &Compiler) -> bool {
        self.precompile || compiler.options.bindings != Bindings::Halide
    }
}

#[derive(clap::Args)]
#[command(after_help = "The exit status is the command's, or 1 if `--require` is not met.

Examples:
  sylvite halide -- python blur.py
  sylvite halide --save-ir kernels -- ./generator -g blur -o . target=x86-64-windows-d3d12compute")]
pub struct Halide {
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

impl Halide {
    pub fn run(&self, registry: &Registry) -> Result<ExitCode, Failure> {
        // A mistake in the options is better found now than inside a long build.
        self.options.compiler(&Target::default(), registry)?;
        let here = env::current_dir().map_err(|error| Failure::new(format!("cannot find this folder: {error}")))?;
        let given = env::args_os().skip(2).take_while(|word| word != "--");
        let forwarded: Vec<OsString> = ["--relative-to".into(), here.into()].into_iter().chain(given).collect();
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let root = self.options.halide_root.as_ref().filter(|root| !root.is_empty());
        adapter::attach(&mut command, root.map(Path::new), &forwarded)?;
        let audit = Audit::begin(&mut command)
            .map_err(|error| Failure::new(format!("cannot make a temporary file: {error}")))?;
        let status = stand_in::run(&mut command)
            .map_err(|error| Failure::new(format!("cannot run `{}`: {error}", self.command[0].display())))?;
        if !status.success() {
            drop(audit);
            stand_in::exit_like(status);
        }
        match self.verdict(&audit) {
            Err(error) if self.options.require => return Err(error.into()),
            Err(error) => Failure::warning(&error).show(),
            Ok(()) => {}
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Fails if a kernel was made without Sylvite, or none with it.
    fn verdict(&self, audit: &Audit) -> sylvite_ir::Result<()> {
        let out_of_reach = if cfg!(windows) {
            "on Windows Sylvite gets only into Python, and not if that has `-E`, `-I` or `-S`"
        } else {
            "Sylvite cannot get into a program that links Halide statically, or whose environment has been cleared"
        };
        let way_out = format!("{out_of_reach}; call `sylvite.enable()` there, or in C++ use `sylvite header`");

        let Options { require, search, .. } = &self.options;
        let roots = if search.is_empty() { audit::likely_outputs(&self.command) } else { search.clone() };
        let most_files = if *require { MOST_FILES_IF_REQUIRED } else { MOST_FILES };
        match audit.search(&roots, most_files) {
            Search::Found { file, entry } => {
                let message = format!("Halide's own back end, not Sylvite, made `{entry}` in {}", file.display());
                Err(Error::new(message).with_help(way_out))
            }
            _ if !audit.has_receipts() => Err(Error::new("the command compiled no D3D12 kernel with Sylvite")
                .with_help(format!("it needs a GPU schedule and a target with `d3d12compute`. Also, {way_out}"))),
            Search::Unfinished if *require => {
                let message = format!("there are over {most_files} files in which Halide's own kernels could be");
                Err(Error::new(message).with_help("name the command's outputs with `--search`"))
            }
            _ => Ok(()),
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:
  sylvite header > sylvite.h")]
pub struct Header;

impl Header {
    pub fn run(&self) -> Result<(), Failure> {
        output::print(adapter::header())
    }
}

/// Builds the adapter for a libHalide that has just been loaded.
#[derive(clap::Args)]
pub struct BuildAdapter {
    library: PathBuf,
    adapter: PathBuf,
}

impl BuildAdapter {
    pub fn run(&self) -> Result<(), Failure> {
        Ok(adapter::build_for(&self.library, &self.adapter)?)
    }
}

/// Compiles FOLDER/kernels to FOLDER/hlsl, and writes diagnostics to FOLDER/messages for Halide to raise.
///
/// With `-` for the folder, standard input is a socket, which gets the two back, each ended by a NUL.
#[derive(clap::Args)]
pub struct CompileModule {
    folder: PathBuf,
    halide_target: String,
    /// Where the options' paths start, since the command may have moved.
    #[arg(long)]
    relative_to: Option<PathBuf>,
    /// Whether the caller gives kernels the scratch buffers that they ask for. The first release's header does not.
    #[arg(long)]
    allocates_scratch: bool,
    /// Whether the caller links the launcher, if the answer ends with it. The first release's header does not.
    #[arg(long)]
    links_launcher: bool,
    /// The major version of the caller's Halide. The first release's header does not say, and fits no later one.
    #[arg(long, default_value_t = LAST_FXC_ONLY_HALIDE)]
    halide_major: u32,
    /// The pipeline's name, for messages.
    #[arg(long, allow_hyphen_values = true)]
    pipeline: Option<OsString>,
    /// Only fail if the options cannot be used, and print `launcher` if they need it.
    #[arg(long)]
    check_options: bool,
    #[command(flatten)]
    options: Options,
}

impl CompileModule {
    pub fn run(&mut self, registry: &Registry) -> Result<(), Failure> {
        let lost = |error: io::Error| Failure::new(format!("cannot find a folder: {error}"));
        let uses_socket = self.folder == Path::new("-");
        let folder = std::path::absolute(&self.folder).map_err(lost)?;
        if let Some(start) = &self.relative_to {
            env::set_current_dir(start).map_err(lost)?;
        }
        if self.check_options {
            let uses_launcher = self.options.uses_launcher(&self.compiler(registry)?);
            return output::print(if uses_launcher { "launcher\n" } else { "" });
        }
        let kernels_file = if uses_socket { "-".into() } else { folder.join("kernels") };
        let mut messages = String::new();
        let hlsl = self.compile(&kernels_file, registry, &mut messages).unwrap_or_else(|failure| {
            // Halide has its own "Error: " to put in front.
            let text = failure.plain();
            messages = text.strip_prefix("error: ").map_or(text.clone(), |cause| format!("Sylvite: {cause}"));
            String::new()
        });
        if !hlsl.is_empty() {
            audit::leave_receipt();
        }
        if uses_socket {
            let reply = format!("{hlsl}\0{messages}\0");
            return answer(&reply).map_err(|error| Failure::new(format!("cannot answer Halide: {error}")));
        }
        let mut outputs = Outputs::sparing([kernels_file]);
        outputs.add(folder.join("hlsl"), hlsl);
        outputs.add(folder.join("messages"), messages);
        outputs.write()
    }

    /// Halide's target, with what `--target` adds.
    fn target(&self) -> Target {
        // Only the shader model matters, and a newer Halide may have features that Sylvite has not heard of.
        let shader_models = self.halide_target.split('-').filter(|feature| feature.starts_with("hlsl_"));
        let mut parts: Vec<Target> = shader_models.filter_map(|feature| feature.parse().ok()).collect();
        parts.extend(self.options.args.settings.target.clone());
        let features: Vec<_> = parts.iter().flat_map(Target::features).collect();
        let mut target = Target::default();
        target.set_features(&features, true);
        target
    }

    /// Refuses a shader model that the caller's runtime cannot run.
    fn compiler(&self, registry: &Registry) -> Result<Compiler, Failure> {
        let compiler = self.options.compiler(&self.target(), registry)?;
        let has_shader_model_6 = self.halide_major > LAST_FXC_ONLY_HALIDE || self.options.uses_launcher(&compiler);
        if compiler.options.uses_fxc() || has_shader_model_6 {
            return Ok(compiler);
        }
        let message = format!(
            "Halide {}'s runtime cannot run what `--target hlsl_sm{}` gives: it compiles only Shader Model 5.1",
            self.halide_major, compiler.options.shader_model
        );
        Err(Error::new(message).with_help("leave out `--target`, or add `--bindings native`").into())
    }

    fn check_launcher(&self) -> sylvite_ir::Result<()> {
        if !self.links_launcher {
            let error =
                Error::new("`--precompile` and `--bindings native` need a launcher that this header cannot link");
            return Err(error.with_help("print the header again with `sylvite header`"));
        }
        launcher::check_target(&self.halide_target)
    }

    /// Refuses a texture, unless the caller's runtime has them. An older one crashes when it allocates one.
    fn check_textures(&self, kernels: &[Kernel]) -> sylvite_ir::Result<()> {
        let mut memories = kernels.iter().flat_map(Kernel::memories);
        match memories.find(|(_, memory)| matches!(memory.space, Space::Texture(_))) {
            Some((_, texture)) if self.halide_major <= LAST_FXC_ONLY_HALIDE => {
                let message = format!("Halide {}'s Direct3D 12 runtime has no textures", self.halide_major);
                let help = "leave out `store_in(MemoryType::GPUTexture)` to use a buffer, or use Halide's main branch";
                Err(Error::new(message).with_help(help).at(texture.span))
            }
            _ => Ok(()),
        }
    }

    fn compile(&mut self, file: &Path, registry: &Registry, warnings: &mut String) -> Result<String, Failure> {
        let mut compiler = self.compiler(registry)?;
        // The banner names what the user asked for, and so is the same by every way in.
        let mut flags = compiler.flags();
        flags.extend(self.options.precompile.then(|| "--precompile".into()));
        let uses_launcher = self.options.uses_launcher(&compiler);
        if uses_launcher {
            self.check_launcher()?;
        } else if !self.allocates_scratch {
            self.options.args.settings.disable_pass.push("spill-arrays".into());
            compiler = self.compiler(registry)?;
        }
        compiler.stated_flags = Some(flags);

        let name = self.pipeline.as_deref().unwrap_or_default().to_string_lossy().into_owned();
        let source = Source { name, is_unseen: true, ..read_source(file)? };
        let imported = halide::import(&source.text, Some(HalideVersion::V21)).map_err(|error| source.error(error))?;
        for warning in &imported.warnings {
            *warnings += &source.warning(warning).plain();
        }
        if let Some(folder) = &self.options.save_ir {
            for kernel in &imported.kernels {
                save(folder, &kernel.name, "syl", &print([kernel]))?;
            }
        }
        if let Some(folder) = &self.options.explore {
            save_report(folder, &compiler, &source, &imported.kernels, uses_launcher)?;
        }
        self.check_textures(&imported.kernels).map_err(|error| source.error(error))?;
        let args = &mut self.options.args;
        if let Some(folder) = &mut args.watch.dump_dir {
            *folder = new_numbered_folder(folder)?;
        }
        // The folder is new, so no dump can replace an input.
        let mut dumps = Outputs::default();
        let answer = if uses_launcher {
            let for_launcher = ForLauncher { args, compiler: &compiler, precompile: self.options.precompile };
            for_launcher.answer(&source, &imported.kernels, &mut dumps, warnings)?
        } else {
            args.compile(&compiler, &source, &imported.kernels, &mut dumps)?.hlsl
        };
        dumps.write()?;
        Ok(answer)
    }
}

/// Writes to the socket that is standard input. Standard output stays the user's.
fn answer(text: &str) -> io::Result<()> {
    #[cfg(unix)]
    let socket = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?;
    #[cfg(windows)]
    let socket = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned()?;
    fs::File::from(socket).write_all(text.as_bytes())
}

/// A failure is in the report, and is left for the compilation itself to raise.
fn save_report(
    folder: &Path,
    compiler: &Compiler,
    source: &Source,
    kernels: &[Kernel],
    uses_launcher: bool,
) -> Result<(), Failure> {
    let for_launcher =
        uses_launcher.then(|| launcher::Kernels::new(kernels)).transpose().map_err(|error| source.error(error))?;
    let kernels = for_launcher.as_ref().map_or(kernels, |adapted| &adapted.kernels);
    let name = if source.name.is_empty() { "pipeline" } else { &source.name };
    let settings = [Setting { compiler: compiler.clone(), goal: Goal::Hlsl }];
    save(folder, name, "html", &explore::page(&settings, name, &source.text, kernels)?.html)
}

/// Pipelines reuse names, and may compile at the same time. None may replace another's file.
fn save(folder: &Path, name: &str, extension: &str, text: &str) -> Result<(), Failure> {
    output::make_folder(folder)?;
    for copy in 1.. {
        let path = folder.join(format!("{}.{extension}", output::file_stem(name, copy)));
        let is_saved = output::write_new(&path, text)? || fs::read_to_string(&path).is_ok_and(|saved| saved == text);
        if is_saved {
            break;
        }
    }
    Ok(())
}

fn new_numbered_folder(parent: &Path) -> Result<PathBuf, Failure> {
    output::make_folder(parent)?;
    let mut number = 1;
    loop {
        let folder = parent.join(number.to_string());
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            Err(error) => return Err(Failure::new(format!("cannot create {}: {error}", folder.display()))),
        }
    }
}
