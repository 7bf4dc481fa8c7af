//! Where an output goes, and whether two paths name one file.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

use same_file::Handle;

/// What the path of an output stands for.
pub enum Destination {
    /// `-`.
    StandardOutput,
    /// A pipe, a device or an open descriptor. It can be written, but not replaced or taken back.
    Stream,
    /// A regular file, which may not exist yet. Its path holds no symbolic link, so replacing the file spares them.
    File(PathBuf),
}

impl Destination {
    pub fn of(path: &Path) -> io::Result<Destination> {
        if path == Path::new("-") {
            return Ok(Destination::StandardOutput);
        }
        let ends_in_separator = path.to_string_lossy().ends_with(std::path::is_separator);
        if path.is_dir() || ends_in_separator {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let is_special = path.exists() && !path.is_file();
        let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|prefix| path.starts_with(prefix));
        if is_special || is_descriptor {
            return Ok(Destination::Stream);
        }
        follow_links(&std::path::absolute(path)?).map(Destination::File)
    }
}

/// The canonical form of an absolute path, whose last part, or the file that it links to, may be missing.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let missing = match fs::canonicalize(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => error,
        // A cycle of links ends here too, with an error of its own.
        outcome => return outcome,
    };
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Err(missing) };
    match fs::read_link(path) {
        Ok(target) => follow_links(&folder.join(target)),
        Err(_) => Ok(fs::canonicalize(folder)?.join(name)),
    }
}

/// Equal for every spelling of one regular file, and for every link to it.
#[derive(PartialEq, Eq, Hash)]
pub enum Identity {
    /// The hash of a [`Handle`]. The handles themselves stay open, and a module can have thousands of dumps.
    Existing(u64),
    /// The canonical path of a file that cannot be opened, usually because it is new.
    Unopened(PathBuf),
}

impl Identity {
    /// `None` for a pipe or a device, which writing cannot destroy.
    pub fn of_input(path: &Path) -> Option<Identity> {
        if path == Path::new("-") { Identity::of_handle(Handle::stdin()) } else { Identity::of_file(path) }
    }

    /// `None` for a pipe or a device. A stream has an identity if the shell has redirected it to a file.
    pub fn of_output(path: &Path, destination: &Destination) -> Option<Identity> {
        match destination {
            Destination::StandardOutput => Identity::of_handle(Handle::stdout()),
            Destination::Stream => Identity::of_file(path),
            Destination::File(file) => Identity::of_file(file).or_else(|| Some(Identity::Unopened(file.clone()))),
        }
    }

    fn of_file(path: &Path) -> Option<Identity> {
        // Opening a pipe would wait for its other end.
        if path.is_file() { Identity::of_handle(Handle::from_path(path)) } else { None }
    }

    fn of_handle(handle: io::Result<Handle>) -> Option<Identity> {
        let handle = handle.ok()?;
        if !handle.as_file().metadata().ok()?.is_file() {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        handle.hash(&mut hasher);
        Some(Identity::Existing(hasher.finish()))
    }
}
