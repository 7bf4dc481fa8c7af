//! Tells whether a command's D3D12 kernels really went through Sylvite.
//!
//! Each compilation leaves a receipt, in a file that the environment names. A generator that Sylvite could not get into
//! leaves none, but Halide's own HLSL is then in plain text in whatever it wrote. So the files that have changed are
//! searched for that.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, str};

use memchr::memmem;
use tempfile::NamedTempFile;

/// Lists a file for each command that is being audited, one to a line. The Python package adds its own.
const RECEIPTS: &str = "SYLVITE_RECEIPTS";

/// What Halide's own HLSL has before and after an entry's name. Halide's library has each, but not a name between.
const BEFORE_ENTRY: &str = ") ]\nvoid ";
const AFTER_ENTRY: &str = "(\n uint3 tgroup_index";
const LONGEST_ENTRY: usize = 1024;

/// Notes that Sylvite has compiled a pipeline.
pub(crate) fn leave_receipt() {
    for path in env::var(RECEIPTS).unwrap_or_default().lines().filter(|path| !path.is_empty()) {
        // A receipt that is lost can only make the verdict stricter.
        _ = File::options().append(true).create(true).open(path).and_then(|mut file| file.write_all(b"."));
    }
}

/// The audit of one command.
pub(crate) struct Audit {
    receipts: NamedTempFile,
    /// By the file system's clock, which may lag the system's.
    start: SystemTime,
}

/// What a search has found.
pub(crate) enum Search {
    Clean,
    Found {
        file: PathBuf,
        entry: String,
    },
    /// There were too many files to look at them all.
    Unfinished,
}

impl Audit {
    pub fn begin(command: &mut Command) -> io::Result<Audit> {
        let receipts = tempfile::Builder::new().prefix("sylvite-").tempfile()?;
        let mut list = env::var_os(RECEIPTS).unwrap_or_default();
        list.push("\n");
        list.push(receipts.path());
        command.env(RECEIPTS, list);
        let start = receipts.as_file().metadata()?.modified()?;
        Ok(Audit { receipts, start })
    }

    pub fn has_receipts(&self) -> bool {
        self.receipts.as_file().metadata().is_ok_and(|metadata| metadata.len() > 0)
    }

    /// Looks for Halide's own HLSL in the changed files under `roots`, nearest first, among up to `most_files` files.
    ///
    /// Hidden files, hidden folders and links are left alone, unless they are roots.
    pub fn search(&self, roots: &[PathBuf], most_files: usize) -> Search {
        let mut waiting: VecDeque<PathBuf> = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
        let mut seen_folders = HashSet::new();
        let mut listed_files = 0;
        while let Some(path) = waiting.pop_front() {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let has_changed = metadata.modified().is_ok_and(|modified| modified >= self.start);
            if metadata.is_file() && has_changed && metadata.len() > 0 {
                if let Ok(Some(entry)) = stock_entry_in(&path) {
                    return Search::Found { file: path, entry };
                }
            } else if metadata.is_dir() && seen_folders.insert(path.clone()) {
                let room = (most_files + 1).saturating_sub(listed_files);
                for child in fs::read_dir(&path).into_iter().flatten().flatten().take(room) {
                    listed_files += 1;
                    if !child.file_name().as_encoded_bytes().starts_with(b".") {
                        waiting.push_back(child.path());
                    }
                }
            }
        }
        if listed_files > most_files { Search::Unfinished } else { Search::Clean }
    }
}

/// Where a command is likely to have written: the folders and files that it names, and this folder.
pub(crate) fn likely_outputs(command: &[OsString]) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for word in command.iter().skip(1) {
        let value = word.to_str().and_then(|text| text.split_once('=')).map(|(_, value)| value);
        roots.push(value.map_or_else(|| word.into(), PathBuf::from));
    }
    roots.push(".".into());
    roots
}

/// The name of the first kernel in a file that Halide's own back end has written.
fn stock_entry_in(path: &Path) -> io::Result<Option<String>> {
    const CHUNK: u64 = 1 << 20;
    let mut file = File::open(path)?;
    let mut window = Vec::new();
    while (&mut file).take(CHUNK).read_to_end(&mut window)? > 0 {
        for end in memmem::find_iter(&window, AFTER_ENTRY) {
            let nearby = &window[end.saturating_sub(LONGEST_ENTRY)..end];
            let Some(start) = memmem::rfind(nearby, BEFORE_ENTRY.as_bytes()) else { continue };
            let entry = &nearby[start + BEFORE_ENTRY.len()..];
            if entry.starts_with(b"_") && entry.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                return Ok(str::from_utf8(entry).ok().map(Into::into));
            }
        }
        // A kernel's head may lie across two chunks.
        window.drain(..window.len().saturating_sub(LONGEST_ENTRY + AFTER_ENTRY.len()));
    }
    Ok(None)
}
