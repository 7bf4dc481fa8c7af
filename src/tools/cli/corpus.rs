//! Reading many files of kernels.

use std::path::{Path, PathBuf};

use sylvite_ir::Kernel;

use super::failure::{Failure, Source};
use super::input::Input;

#[derive(clap::Args)]
pub struct CorpusArgs {
    /// Files of IR text or Halide's statements, or folders of `.syl` and `.stmt` files
    #[arg(value_name = "CORPUS", required = true)]
    pub paths: Vec<PathBuf>,
}

pub struct CorpusFile {
    pub path: PathBuf,
    pub source: Source,
    pub kernels: Vec<Kernel>,
}

impl CorpusArgs {
    /// The files, each once, with verified kernels. The importer's warnings are for `compile` to show.
    pub fn read(&self) -> Result<Vec<CorpusFile>, Failure> {
        let mut paths = indexmap::IndexSet::new();
        for path in &self.paths {
            paths.extend(if path.is_dir() { files_in(path)? } else { vec![path.clone()] });
        }
        let mut files = Vec::new();
        for path in paths {
            let (source, kernels) = Input::at(&path).read_warning_to(&mut drop)?;
            kernels.iter().try_for_each(Kernel::verify).map_err(|error| source.error(error))?;
            files.push(CorpusFile { path, source, kernels });
        }
        Ok(files)
    }
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let unreadable = |error| Failure::new(format!("cannot read {}: {error}", folder.display()));
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        if path.is_file() && path.extension().is_some_and(|extension| extension == "syl" || extension == "stmt") {
            files.push(path);
        }
    }
    files.sort();
    if files.is_empty() {
        return Err(Failure::new(format!("{} has no `.syl` or `.stmt` file", folder.display())));
    }
    Ok(files)
}
