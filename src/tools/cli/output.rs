//! Writing a command's outputs: all of them or none, and never over an input or one another.
//!
//! A command gathers its [`Outputs`] in memory, and [`Outputs::write`] then takes these steps. The first that fails
//! undoes those before it.
//!
//! 1. Make the missing folders.
//! 2. Refuse an output that is the same file as an input, or as another output.
//! 3. Write each file under a temporary name beside its destination.
//! 4. Write the streams. That cannot be undone, so it comes as late as it can, and standard output comes last.
//! 5. Rename the files into place.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sylvite_ir::Error;
use tempfile::TempPath;

use super::destination::{Destination, Identity};
use super::failure::Failure;

/// What a command is going to write.
#[derive(Default)]
pub struct Outputs {
    inputs: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    outputs: Vec<Output>,
}

struct Output {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Outputs {
    /// No outputs yet, for a command that reads these files. The path `-` is standard input.
    pub fn sparing(inputs: impl IntoIterator<Item: Into<PathBuf>>) -> Outputs {
        Outputs::default().and_sparing(inputs)
    }

    /// The same, for a command that reads these files too.
    pub fn and_sparing(mut self, inputs: impl IntoIterator<Item: Into<PathBuf>>) -> Outputs {
        self.inputs.extend(inputs.into_iter().map(Into::into));
        self
    }

    /// Adds an output. The path `-` is standard output.
    pub fn add(&mut self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) {
        self.outputs.push(Output { path: path.into(), bytes: contents.into() });
    }

    /// Adds a folder for outputs, to be made if it is missing.
    pub fn add_folder(&mut self, path: impl Into<PathBuf>) {
        self.folders.push(path.into());
    }

    /// Says now, before some long work, whether an output at `path` would be refused.
    pub fn check(&self, path: &Path) -> Result<(), Failure> {
        self.destinations([path]).map(drop)
    }

    pub fn write(self) -> Result<(), Failure> {
        let mut new_folders = Vec::new();
        let outcome = self.make_folders(&mut new_folders).and_then(|()| self.write_contents());
        if outcome.is_err() {
            for folder in new_folders.iter().rev() {
                _ = fs::remove_dir(folder);
            }
        }
        outcome
    }

    /// Lists the folders that were missing in `new_folders`, outermost first.
    fn make_folders(&self, new_folders: &mut Vec<PathBuf>) -> Result<(), Failure> {
        for folder in &self.folders {
            let missing: Vec<&Path> = folder.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
            new_folders.extend(missing.into_iter().rev().map(Path::to_owned));
            make_folder(folder)?;
        }
        Ok(())
    }

    fn write_contents(&self) -> Result<(), Failure> {
        let destinations = self.destinations(self.outputs.iter().map(|output| output.path.as_path()))?;
        let mut staged_files = Vec::new();
        let mut streams = Vec::new();
        let mut printed = Vec::new();
        for (Output { path, bytes }, destination) in self.outputs.iter().zip(destinations) {
            match destination {
                Destination::File(file) => staged_files.push(StagedFile::new(file, bytes).map_err(unwritable(path))?),
                Destination::Stream => streams.push((path, bytes)),
                Destination::StandardOutput => printed.push(bytes),
            }
        }
        for (path, bytes) in streams {
            let stream = File::options().append(true).open(path).map_err(unwritable(path))?;
            write_stream(stream, bytes).map_err(unwritable(path))?;
        }
        for bytes in printed {
            print(bytes)?;
        }
        rename_all(staged_files)
    }

    /// Where each path leads. Fails if writing one would destroy an input, or another of them.
    fn destinations<'p>(&self, paths: impl IntoIterator<Item = &'p Path>) -> Result<Vec<Destination>, Failure> {
        let mut inputs = HashMap::new();
        for path in &self.inputs {
            inputs.extend(Identity::of_input(path).map(|identity| (identity, path)));
        }
        let mut earlier_outputs = HashMap::new();
        let mut destinations = Vec::new();
        for path in paths {
            let destination = Destination::of(path).map_err(unwritable(path))?;
            if let Some(identity) = Identity::of_output(path, &destination) {
                if let Some(input) = inputs.get(&identity) {
                    return Err(same_file(path, "input", input));
                }
                // Outputs to one stream follow one another, and none is lost.
                let is_replaced = matches!(destination, Destination::File(_));
                if let Some((other, other_is_replaced)) = earlier_outputs.insert(identity, (path, is_replaced))
                    && (is_replaced || other_is_replaced)
                {
                    return Err(same_file(path, "output", other));
                }
            }
            destinations.push(destination);
        }
        Ok(destinations)
    }
}

/// A complete file under a temporary name. Dropping it deletes it.
struct StagedFile {
    temporary: TempPath,
    destination: PathBuf,
    replaces_a_file: bool,
}

impl StagedFile {
    fn new(destination: PathBuf, bytes: &[u8]) -> io::Result<StagedFile> {
        // Only within one file system is renaming atomic.
        let folder = destination.parent().ok_or(io::ErrorKind::IsADirectory)?;
        // The crate's own files are private, where an output should have the mode that the umask gives.
        let mut file = tempfile::Builder::new().make_in(folder, |temporary| File::create_new(temporary))?;
        let replaced = fs::metadata(&destination).ok();
        if let Some(replaced) = &replaced {
            file.as_file().set_permissions(replaced.permissions())?;
        }
        file.as_file_mut().write_all(bytes)?;
        Ok(StagedFile { temporary: file.into_temp_path(), destination, replaces_a_file: replaced.is_some() })
    }

    fn rename(self) -> io::Result<()> {
        if self.replaces_a_file {
            return Ok(self.temporary.persist(self.destination)?);
        }
        // Where the file system ignores case, only this shows that two new names are one file.
        Ok(self.temporary.persist_noclobber(self.destination)?)
    }
}

/// How to take back the renaming of a file.
enum Undo {
    Restore(StagedFile),
    Remove(PathBuf),
}

/// Renames every file into place, or leaves every destination as it was.
fn rename_all(mut files: Vec<StagedFile>) -> Result<(), Failure> {
    // Nothing can fail after the last file, so it needs no backup.
    let Some(last) = files.pop() else { return Ok(()) };
    let mut undo_log = Vec::new();
    let rename_in_turn = || {
        for file in files {
            let path = file.destination.clone();
            let undo = if file.replaces_a_file {
                let old_bytes = fs::read(&path).map_err(unwritable(&path))?;
                Undo::Restore(StagedFile::new(path.clone(), &old_bytes).map_err(unwritable(&path))?)
            } else {
                Undo::Remove(path.clone())
            };
            file.rename().map_err(unwritable(&path))?;
            undo_log.push(undo);
        }
        let path = last.destination.clone();
        last.rename().map_err(unwritable(&path))
    };
    let outcome = rename_in_turn();
    if outcome.is_err() {
        for undo in undo_log {
            _ = match undo {
                Undo::Restore(backup) => backup.rename(),
                Undo::Remove(path) => fs::remove_file(path),
            };
        }
    }
    outcome
}

/// Writes to standard output.
pub fn print(contents: impl AsRef<[u8]>) -> Result<(), Failure> {
    write_stream(io::stdout(), contents.as_ref()).map_err(unwritable(Path::new("-")))
}

fn write_stream(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        // Whoever closed the pipe has read all that they want.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Writes a file unless it exists, and says whether it did.
pub fn write_new(path: &Path, text: &str) -> Result<bool, Failure> {
    let absolute = std::path::absolute(path).map_err(unwritable(path))?;
    let staged = StagedFile::new(absolute, text.as_bytes()).map_err(unwritable(path))?;
    match staged.temporary.persist_noclobber(path) {
        Ok(()) => Ok(true),
        Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(failed) => Err(unwritable(path)(failed.error)),
    }
}

pub fn make_folder(path: &Path) -> Result<(), Failure> {
    fs::create_dir_all(path).map_err(|error| Failure::new(format!("cannot create {}: {error}", path.display())))
}

/// A kernel's name as the name of a file. From the second `copy` on, that number is added to it.
pub fn file_stem(kernel_name: &str, copy: usize) -> String {
    // File systems allow 255 bytes, and the number and an extension must fit too.
    const MAX_LENGTH: usize = 220;
    let letters = kernel_name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
    let stem: String = letters.take(MAX_LENGTH).collect();
    if copy == 1 { stem } else { format!("{stem}-{copy}") }
}

fn output_name(path: &Path) -> String {
    if path == Path::new("-") { "standard output".into() } else { path.display().to_string() }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::new(format!("cannot write {}: {error}", output_name(path)))
}

/// `role` says whether `other` is an input or an output.
fn same_file(path: &Path, role: &str, other: &Path) -> Failure {
    let other =
        if other == Path::new("-") { format!("standard {role}") } else { format!("the {role} {}", other.display()) };
    let error = Error::new(format!("cannot write {}: it is the same file as {other}", output_name(path)));
    error.with_help("give each output a file of its own").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A user meets this when another program holds a file open on Windows, which a test cannot arrange everywhere.
    #[test]
    fn a_rename_that_fails_takes_back_the_earlier_ones() {
        let folder = tempfile::tempdir().unwrap();
        let [old, new, blocked] = ["old", "new", "blocked"].map(|name| folder.path().join(name));
        fs::write(&old, "before").unwrap();
        let staged = [&old, &new, &blocked].map(|path| StagedFile::new(path.clone(), b"after").unwrap());
        fs::create_dir(&blocked).unwrap();

        assert!(rename_all(staged.into()).unwrap_err().plain().contains("blocked"));
        assert_eq!(fs::read_to_string(&old).unwrap(), "before");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "only `old` and `blocked` should be left");
    }
}
