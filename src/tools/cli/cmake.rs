//! `sylvite cmake`.

use std::path::{self, Path, PathBuf};

use super::failure::Failure;
use super::output::Outputs;
use crate::tools::adapter;

const CONFIG: &str = include_str!("../../halide/cmake/SylviteConfig.cmake");

#[derive(clap::Args)]
#[command(
    after_help = "It prints the folder. CMake finds the default one by itself if this program is in a `bin` on PATH.

Examples:
  sylvite cmake
  cmake -B build -DSylvite_DIR=\"$(sylvite cmake sylvite-package)\""
)]
pub struct Cmake {
    /// Where to write the package [default: share/cmake/Sylvite, beside this program's folder]
    folder: Option<PathBuf>,
}

impl Cmake {
    pub fn run(&self) -> Result<(), Failure> {
        let lost = |error| Failure::new(format!("cannot find this program or its folder: {error}"));
        let program = std::env::current_exe().map_err(lost)?;
        let program_folder = program.parent().unwrap_or(&program);
        let prefix = program_folder.parent().unwrap_or(program_folder);
        let folder = self.folder.clone().unwrap_or_else(|| prefix.join("share/cmake/Sylvite"));
        let folder = path::absolute(folder).map_err(lost)?;

        let mut outputs = Outputs::default();
        outputs.add_folder(&folder);
        outputs.add(folder.join("SylviteConfig.cmake"), CONFIG.replace("@PROGRAM_FOLDER@", &for_cmake(program_folder)));
        outputs.add(folder.join("SylviteUse.cmake"), include_str!("../../halide/cmake/SylviteUse.cmake"));
        outputs.add(folder.join("generator_main.cpp"), include_str!("../../halide/cmake/generator_main.cpp"));
        outputs.add(folder.join("sylvite.h"), adapter::header());
        outputs.add("-", for_cmake(&folder) + "\n");
        outputs.write()
    }
}

/// CMake separates folders with `/` on every system.
fn for_cmake(path: &Path) -> String {
    path.to_string_lossy().replace(path::MAIN_SEPARATOR, "/")
}
