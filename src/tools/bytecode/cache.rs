//! Bytecode on disk, named by a hash of all that it depends on.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sha2::{Digest, Sha256};

/// A file starts with the hash of the bytecode that follows, so that a damaged one is compiled again.
const HASH_BYTES: usize = 32;

/// The place of one shader's bytecode. A user with no cache folder has none.
pub struct CacheFile(Option<PathBuf>);

impl CacheFile {
    pub fn for_inputs<'i>(inputs: impl IntoIterator<Item = &'i [u8]>) -> CacheFile {
        let mut hasher = Sha256::new();
        for input in inputs {
            hasher.update((input.len() as u64).to_le_bytes());
            hasher.update(input);
        }
        let chosen = env::var_os("SYLVITE_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("sylvite")));
        CacheFile(folder.map(|folder| folder.join("bytecode").join(hex::encode(hasher.finalize()))))
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let contents = fs::read(self.0.as_ref()?).ok()?;
        let (hash, bytecode) = contents.split_at_checked(HASH_BYTES)?;
        (Sha256::digest(bytecode)[..] == *hash).then(|| bytecode.to_vec())
    }

    /// A cache that cannot be written only costs time, so that is no error.
    pub fn write(&self, bytecode: &[u8]) {
        if let Some(path) = &self.0 {
            _ = write_whole(path, bytecode);
        }
    }
}

/// The file appears by a rename, so another process sees all of it or none.
fn write_whole(path: &Path, bytecode: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&Sha256::digest(bytecode))?;
    file.write_all(bytecode)?;
    file.persist(path)?;
    Ok(())
}
