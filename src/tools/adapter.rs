//! The C++ that plugs Sylvite into Halide, and the cache of what is built from it.
//!
//! `sylvite halide` preloads `cpp/preload.cpp` into the user's command. When a libHalide in any of its processes asks
//! for a D3D12 code generator, that loads `cpp/adapter.cpp` as built for this very library. The adapter sends each
//! module's kernels to `sylvite halide-module`. The header does the same from a lowering pass, through files.

use std::ffi::{OsStr, OsString};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::UNIX_EPOCH;
use std::{env, fs, io};

use rustc_hash::FxBuildHasher;
use sylvite_ir::{Error, Result};

use super::python;

/// The files of `src/halide/cpp`, each after those that it includes. The header's come first.
const SOURCES: [(&str, &str); 10] = [
    ("writer.h", include_str!("../halide/cpp/writer.h")),
    ("process.h", include_str!("../halide/cpp/process.h")),
    ("compile.h", include_str!("../halide/cpp/compile.h")),
    ("scratch.h", include_str!("../halide/cpp/scratch.h")),
    ("link.h", include_str!("../halide/cpp/link.h")),
    ("aliases.h", include_str!("../halide/cpp/aliases.h")),
    ("offload.h", include_str!("../halide/cpp/offload.h")),
    ("child.h", include_str!("../halide/cpp/child.h")),
    ("adapter.cpp", include_str!("../halide/cpp/adapter.cpp")),
    ("preload.cpp", include_str!("../halide/cpp/preload.cpp")),
];
const PORTABLE_SOURCES: usize = 7;

/// The portable header, as one file.
pub(crate) fn header() -> String {
    let mut text = format!(
        "// Makes Halide compile D3D12 kernels with Sylvite: call sylvite::use(pipeline), at the end of this file.\n\
         // Printed by `sylvite header`, version {}. Needs C++17. MIT license.\n#pragma once\n",
        env!("CARGO_PKG_VERSION")
    );
    for (_, source) in &SOURCES[..PORTABLE_SOURCES] {
        text.push('\n');
        for line in source.lines() {
            let joins_the_files = line == "#pragma once" || line.starts_with("#include \"");
            if !joins_the_files {
                text.push_str(line);
                text.push('\n');
            }
        }
    }
    text
}

/// Sets up `command` so that Halide, anywhere inside it, compiles with this program and these options.
///
/// On Windows that reaches only Python. On Linux, with a `root`, its adapter is built now. Otherwise that waits until the command loads a libHalide.
pub(crate) fn attach(command: &mut Command, root: Option<&Path>, options: &[OsString]) -> Result<()> {
    if cfg!(windows) {
        python::attach(command, &cache_root())?;
    } else if cfg!(target_os = "linux") {
        preload(command, root)?;
    } else {
        return Err(Error::new("`sylvite halide` needs Linux or Windows").with_help(USE_THE_HEADER));
    }
    let program = env::current_exe().map_err(|error| Error::new(format!("cannot find this program: {error}")))?;
    command.env("SYLVITE_PROGRAM", program);
    for (position, option) in options.iter().enumerate() {
        command.env(format!("SYLVITE_ARGUMENT_{position}"), option);
    }
    // Ends the list, which an enclosing `sylvite halide` may have made longer.
    command.env_remove(format!("SYLVITE_ARGUMENT_{}", options.len()));
    Ok(())
}

/// Fails unless the Halide in this root is one that can be preloaded into.
pub(crate) fn check_preloadable(root: &Path) -> Result<()> {
    Halide::in_root(root).map(drop)
}

fn preload(command: &mut Command, root: Option<&Path>) -> Result<()> {
    let halide = root.map(Halide::in_root).transpose()?;
    let cache = cache_folder()?;
    let preload = cache.join("libsylvite-preload.so");
    build("preload.cpp", &preload, &["-fno-exceptions", "-Wl,--as-needed", "-ldl"].map(OsStr::new))?;
    if let Some(halide) = halide {
        halide.build_adapter(&cache.join(halide.adapter_name()?))?;
        command.env("SYLVITE_HALIDE_LIBRARY", &halide.library).env("SYLVITE_HALIDE_INCLUDE", &halide.include);
    }

    // A space separates the entries of LD_PRELOAD, but not those of the search path.
    if preload.as_os_str().as_encoded_bytes().contains(&b' ') {
        prepend(command, "LD_LIBRARY_PATH", cache.as_os_str());
        prepend(command, "LD_PRELOAD", preload.file_name().unwrap_or_default());
    } else {
        prepend(command, "LD_PRELOAD", preload.as_os_str());
    }
    command.env("SYLVITE_ADAPTERS", &cache);
    Ok(())
}

/// Builds the adapter for a libHalide that the command has loaded.
pub(crate) fn build_for(library: &Path, adapter: &Path) -> Result<()> {
    let library = library.canonicalize().map_err(|error| file_error("find", library, &error))?;
    let Some(include) = find_include_folder(&library) else {
        let message = format!("the command uses {}, but there is no include/Halide.h beside it", library.display());
        return Err(Error::new(message)
            .with_help("pass `--halide-root` with the Halide installation that this library belongs to"));
    };
    Halide { include, library }.build_adapter(adapter)
}

/// The folder with the `Halide.h` that belongs to a libHalide.
fn find_include_folder(library: &Path) -> Option<PathBuf> {
    let mut candidates = Vec::new();
    // A build may have copied the library out of the root that the user named.
    if let Some(named_library) = env::var_os("SYLVITE_HALIDE_LIBRARY")
        && file_size(named_library.as_ref()) == file_size(library)
    {
        candidates.extend(env::var_os("SYLVITE_HALIDE_INCLUDE").map(PathBuf::from));
    }
    // The library is in `PREFIX/lib`, or in `PREFIX/lib/ARCHITECTURE`.
    for prefix in library.ancestors().skip(2).take(2) {
        candidates.push(prefix.join("include"));
    }
    candidates.into_iter().find(|folder| folder.join("Halide.h").is_file())
}

fn file_size(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.len())
}

/// The value of an environment variable, unless it is unset or empty.
fn nonempty_variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

const USE_THE_HEADER: &str = "`sylvite header` prints a C++ header that works with any Halide on any system";

/// An installation of Halide.
struct Halide {
    include: PathBuf,
    library: PathBuf,
}

impl Halide {
    /// An installed prefix, a Python wheel's package folder, or a build tree.
    fn in_root(root: &Path) -> Result<Self> {
        let include = std::path::absolute(root.join("include")).map_err(|error| file_error("find", root, &error))?;
        if !include.join("Halide.h").is_file() {
            return Err(Error::new(format!("`{}` is not a Halide root: it has no include/Halide.h", root.display()))
                .with_help("correct `--halide-root` or HALIDE_ROOT; with neither, Sylvite uses the command's Halide"));
        }
        let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
        for folder in ["lib", "lib64", &multiarch, "src", "bin"] {
            if let Ok(library) = root.join(folder).join("libHalide.so").canonicalize() {
                return Ok(Self { include, library });
            }
        }
        let message = format!("`{}` has no libHalide.so, and a static Halide cannot be preloaded", root.display());
        Err(Error::new(message).with_help(USE_THE_HEADER))
    }

    /// Tells builds of Halide apart without reading them. `preload.cpp` makes the same name.
    fn adapter_name(&self) -> Result<String> {
        let cannot_read = |error| file_error("read", &self.library, &error);
        let metadata = self.library.metadata().map_err(cannot_read)?;
        let modified = metadata.modified().map_err(cannot_read)?;
        let seconds = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Ok(format!("adapter-{}-{seconds}.so", metadata.len()))
    }

    fn build_adapter(&self, adapter: &Path) -> Result<()> {
        build("adapter.cpp", adapter, &["-isystem".as_ref(), self.include.as_ref(), self.library.as_ref()])
    }
}

/// The folder for all that Sylvite keeps between runs.
pub(crate) fn cache_root() -> PathBuf {
    let folder = match (nonempty_variable("SYLVITE_CACHE"), dirs::cache_dir()) {
        (Some(chosen), _) => PathBuf::from(chosen),
        (None, Some(user_cache)) => user_cache.join("sylvite"),
        (None, None) => PathBuf::from("."),
    };
    // The user's command may move.
    std::path::absolute(&folder).unwrap_or(folder)
}

/// A folder for these very sources, so that no two versions of Sylvite share what they build.
fn cache_folder() -> Result<PathBuf> {
    let folder = cache_root().join(format!("{}-{:016x}", env::consts::ARCH, FxBuildHasher.hash_one(SOURCES)));
    let help = "set SYLVITE_CACHE to a writable folder with no `:` in its path";
    let cannot_create = |error| file_error("create", &folder, &error).with_help(help);
    fs::create_dir_all(&folder).map_err(cannot_create)?;
    let folder = folder.canonicalize().map_err(cannot_create)?;
    if folder.as_os_str().as_encoded_bytes().contains(&b':') {
        return Err(Error::new(format!("nothing can be preloaded from {}", folder.display())).with_help(help));
    }
    Ok(folder)
}

/// The command, perhaps of several words, that builds adapters.
pub(crate) fn cpp_compiler() -> String {
    match env::var("CXX") {
        Ok(words) if !words.trim().is_empty() => words,
        _ => "c++".to_owned(),
    }
}

/// Compiles a shared library unless it exists. It appears by a rename, so concurrent first uses see all of it or none.
fn build(source: &str, library: &Path, flags: &[&OsStr]) -> Result<()> {
    if library.exists() {
        return Ok(());
    }
    let cannot_write = |error| file_error("write", library, &error);
    let scratch = tempfile::tempdir_in(library.parent().unwrap_or(library)).map_err(cannot_write)?;
    for (name, text) in SOURCES {
        fs::write(scratch.path().join(name), text).map_err(cannot_write)?;
    }
    let built = scratch.path().join("built.so");

    let compiler = cpp_compiler();
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).args(["-std=c++17", "-O1", "-shared", "-fPIC", "-o"]).arg(&built);
    command.arg(scratch.path().join(source)).args(flags).stdin(Stdio::null());
    let help = "`sylvite halide` needs a C++17 compiler for this machine; install g++ or clang++, or set CXX";
    let output =
        command.output().map_err(|error| Error::new(format!("cannot run `{compiler}`: {error}")).with_help(help))?;
    if !output.status.success() {
        let log = String::from_utf8_lossy(&output.stderr);
        let start: Vec<_> = log.lines().take(20).collect();
        return Err(Error::new(format!("`{compiler}` could not build Sylvite's {source}:\n{}", start.join("\n")))
            .with_help(format!("{help}; the adapter is tested with Halide 19 and 21")));
    }
    fs::rename(built, library).map_err(cannot_write)
}

fn prepend(command: &mut Command, variable: &str, entry: &OsStr) {
    let mut list = entry.to_owned();
    if let Some(rest) = nonempty_variable(variable) {
        list.push(":");
        list.push(rest);
    }
    command.env(variable, list);
}

fn file_error(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::new(format!("cannot {verb} {}: {error}", path.display()))
}
