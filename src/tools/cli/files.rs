//! Reading kernels, and writing files whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sylvite_ir::limits::MAX_SOURCE_BYTES;
use sylvite_ir::{Error, Kernel};

use super::failure::{Failure, Source};
use crate::halide::{self, HalideVersion};

// A file of kernels.
#[derive(clap::Args)]
pub struct Input {
    /// IR text, or Halide's conceptual statement; `-` is standard input
    pub file: PathBuf,
    /// Which Halide printed the statement, where its text does not show
    #[arg(long, value_name = "VERSION")]
    halide_version: Option<HalideVersion>,
    /// Only the kernel with this entry name
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
}

impl Input {
    /// Every kernel of a file that shows what wrote it.
    pub fn at(file: &Path) -> Input {
        Input { file: file.into(), halide_version: None, kernel: None }
    }

    /// The text and its kernels, of which there is at least one. Shows the importer's warnings.
    pub fn read(&self) -> Result<(Source, Vec<Kernel>), Failure> {
        let source = read_source(&self.file)?;
        let kernels = self.kernels(&source).map_err(|error| source.error(error))?;
        Ok((source, kernels))
    }

    /// The text and its only kernel.
    pub fn read_one(&self) -> Result<(Source, Kernel), Failure> {
        let (source, mut kernels) = self.read()?;
        if kernels.len() > 1 {
            let error = Error::new(format!("there are {} kernels here", kernels.len())).at(kernels[1].span);
            return Err(source.error(error.with_help(format!("choose one, as in `--kernel {}`", kernels[0].name))));
        }
        Ok((source, kernels.remove(0)))
    }

    fn kernels(&self, source: &Source) -> sylvite_ir::Result<Vec<Kernel>> {
        let mut kernels = if self.is_ir(&source.text) {
            sylvite_ir::parse(&source.text)?
        } else {
            let imported = halide::import(&source.text, self.halide_version)?;
            imported.warnings.iter().for_each(|warning| source.warning(warning).show());
            imported.kernels
        };
        if let Some(name) = &self.kernel {
            let names: Vec<&str> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
            let unknown = Error::new(format!("there is no kernel called `{name}`"));
            let unknown = unknown.with_help(format!("the kernels are {}", names.join(", "))).suggesting(name, names);
            kernels.retain(|kernel| kernel.name == *name);
            return if kernels.is_empty() { Err(unknown) } else { Ok(kernels) };
        }
        if kernels.is_empty() { Err(Error::new("there is no kernel in this file")) } else { Ok(kernels) }
    }

    fn is_ir(&self, text: &str) -> bool {
        let code = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with("//"));
        code.flat_map(str::split_whitespace).next() == Some("syl")
            || self.file.extension().is_some_and(|end| end == "syl")
    }
}

pub fn read_source(path: &Path) -> Result<Source, Failure> {
    let from_stdin = path == Path::new("-");
    let name = if from_stdin { "<stdin>".into() } else { path.display().to_string() };
    let unreadable = |error: io::Error| Failure::new(format!("cannot read {name}: {error}"));
    let reader: Box<dyn Read> =
        if from_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
    let text = io::read_to_string(reader.take(MAX_SOURCE_BYTES as u64 + 1)).map_err(unreadable)?;
    if text.len() > MAX_SOURCE_BYTES {
        return Err(Failure::new(format!("{name} is larger than the limit of {} MiB", MAX_SOURCE_BYTES >> 20)));
    }
    // Lines may also end in a carriage return alone.
    Ok(Source { name, text: if text.contains('\n') { text } else { text.replace('\r', "\n") } })
}

/// Writes every file, or none. The path `-` is standard output.
pub fn write_all<'a>(files: impl IntoIterator<Item = (&'a Path, &'a [u8])>) -> Result<(), Failure> {
    let is_stream =
        |path: &Path| path == Path::new("-") || fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir());
    let (streams, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|(path, _)| is_stream(path));
    let staged = files.into_iter().map(|(path, bytes)| stage(path, bytes).map_err(|error| unwritable(path, error)));
    for (file, path) in staged.collect::<Result<Vec<_>, _>>()? {
        file.persist(&path).map_err(|error| unwritable(&path, error.error))?;
    }
    for (path, bytes) in streams {
        let written = if path == Path::new("-") { io::stdout().write_all(bytes) } else { fs::write(path, bytes) };
        // Whoever closed the pipe has read all that they want.
        written.or_else(|error| {
            if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(unwritable(path, error)) }
        })?;
    }
    Ok(())
}

pub fn write(path: &Path, text: &str) -> Result<(), Failure> {
    write_all([(path, text.as_bytes())])
}

/// Writes a file unless it exists, and says whether it did.
pub fn write_new(path: &Path, text: &str) -> Result<bool, Failure> {
    let (file, path) = stage(path, text.as_bytes()).map_err(|error| unwritable(path, error))?;
    match file.persist_noclobber(&path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(unwritable(&path, failed.error)),
        outcome => Ok(outcome.is_ok()),
    }
}

/// A kernel's name as the name of a file.
pub fn stem_for(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(220).collect()
}

fn unwritable(path: &Path, error: io::Error) -> Failure {
    Failure::new(format!("cannot write {}: {error}", path.display()))
}

pub fn print(text: &str) -> Result<(), Failure> {
    write(Path::new("-"), text)
}

pub fn make_folder(path: &Path) -> Result<(), Failure> {
    fs::create_dir_all(path).map_err(|error| Failure::new(format!("cannot create {}: {error}", path.display())))
}

/// A complete copy beside the destination, and the destination with any link followed.
fn stage(path: &Path, bytes: &[u8]) -> io::Result<(tempfile::TempPath, PathBuf)> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().filter(|_| !path.is_dir()).ok_or(io::ErrorKind::IsADirectory)?;
    let mut file = tempfile::Builder::new().make_in(folder, |temporary| File::create_new(temporary))?;
    file.write_all(bytes)?;
    Ok((file.into_temp_path(), path))
}
