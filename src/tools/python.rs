//! A copy of the Python package, for a Python that need not have it installed.
//!
//! On Windows nothing can be preloaded, so `sylvite halide` puts the copy on `PYTHONPATH`, with a `sitecustomize` that
//! enables it. `sylvite doctor` asks it about the user's Halide.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use rustc_hash::FxBuildHasher;
use sylvite_ir::{Error, Result};

/// The package goes by another name, so that it does not hide an installed one.
const FILES: [(&str, &str); 10] = [
    ("sitecustomize.py", include_str!("../../python/startup/sitecustomize.py")),
    ("_sylvite/__init__.py", include_str!("../../python/sylvite/__init__.py")),
    ("_sylvite/_calls.py", include_str!("../../python/sylvite/_calls.py")),
    ("_sylvite/_doctor.py", include_str!("../../python/sylvite/_doctor.py")),
    ("_sylvite/_enable.py", include_str!("../../python/sylvite/_enable.py")),
    ("_sylvite/_layout.py", include_str!("../../python/sylvite/_layout.py")),
    ("_sylvite/_probe.py", include_str!("../../python/sylvite/_probe.py")),
    ("_sylvite/_program.py", include_str!("../../python/sylvite/_program.py")),
    ("_sylvite/_text.py", include_str!("../../python/sylvite/_text.py")),
    ("_sylvite/_writer.py", include_str!("../../python/sylvite/_writer.py")),
];

/// Makes each Python of a command enable Sylvite when it imports Halide.
pub(crate) fn attach(command: &mut Command, cache: &Path) -> Result<()> {
    let mut folders = vec![unpack(cache)?];
    if let Some(inherited) = env::var_os("PYTHONPATH").filter(|list| !list.is_empty()) {
        folders.extend(env::split_paths(&inherited));
    }
    let search_path =
        env::join_paths(folders).map_err(|error| Error::new(format!("cannot set PYTHONPATH: {error}")))?;
    command.env("PYTHONPATH", search_path);
    Ok(())
}

/// The folder of the copy. It appears by a rename, so concurrent first uses see all of it or none.
pub(crate) fn unpack(cache: &Path) -> Result<PathBuf> {
    let folder = cache.join(format!("python-{:016x}", FxBuildHasher.hash_one(FILES)));
    if !folder.exists()
        && let Err(error) = write_files(cache, &folder)
        && !folder.exists()
    {
        let error = Error::new(format!("cannot write {}: {error}", folder.display()));
        return Err(error.with_help("set SYLVITE_CACHE to a writable folder"));
    }
    Ok(folder)
}

fn write_files(cache: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(cache)?;
    let scratch = tempfile::tempdir_in(cache)?;
    let unfinished = scratch.path().join("python");
    fs::create_dir_all(unfinished.join("_sylvite"))?;
    for (name, text) in FILES {
        fs::write(unfinished.join(name), text)?;
    }
    fs::rename(unfinished, folder)
}
