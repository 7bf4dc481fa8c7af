//! Reading text, and the kernels in it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sylvite_ir::limits::MAX_SOURCE_BYTES;
use sylvite_ir::{Error, Kernel};

use super::failure::{Failure, Source};
use crate::halide::{self, HalideVersion};
use crate::reflect::PipelineInfo;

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
        self.read_warning_to(&mut |warning| warning.show())
    }

    /// The same, with the warnings given to `warn`.
    pub fn read_warning_to(&self, warn: &mut dyn FnMut(Failure)) -> Result<(Source, Vec<Kernel>), Failure> {
        let source = read_source(&self.file)?;
        let kernels = self.kernels(&source, warn).map_err(|error| source.error(error))?;
        Ok((source, kernels))
    }

    /// The text and its only kernel.
    pub fn read_one(&self) -> Result<(Source, Kernel), Failure> {
        let source = read_source(&self.file)?;
        let kernel = self.only_kernel(&source)?;
        Ok((source, kernel))
    }

    /// Whether the user has named Halide's statement as a whole.
    pub fn is_whole_statement(&self, source: &Source) -> bool {
        self.kernel.is_none() && !self.is_ir(&source.text)
    }

    /// A statement's kernels and the description of its pipeline, with the importer's warnings.
    pub fn pipeline(&self, source: &Source) -> Result<(halide::Imported, PipelineInfo), Failure> {
        if !self.is_whole_statement(source) {
            let error = Error::new("only a whole statement of Halide's has a pipeline to describe");
            return Err(error.with_help("give a conceptual statement, without `--kernel`").into());
        }
        halide::import_pipeline(&source.text, self.halide_version).map_err(|error| source.error(error))
    }

    /// A statement's kernels, with the importer's warnings.
    pub fn import(&self, source: &Source) -> sylvite_ir::Result<halide::Imported> {
        halide::import(&source.text, self.halide_version)
    }

    /// Shows the importer's warnings.
    pub fn only_kernel(&self, source: &Source) -> Result<Kernel, Failure> {
        let mut kernels = self.kernels(source, &mut |warning| warning.show()).map_err(|error| source.error(error))?;
        if kernels.len() > 1 {
            let error = Error::new(format!("there are {} kernels here", kernels.len())).at(kernels[1].span);
            return Err(source.error(error.with_help(format!("choose one, as in `--kernel {}`", kernels[0].name))));
        }
        Ok(kernels.remove(0))
    }

    fn kernels(&self, source: &Source, warn: &mut dyn FnMut(Failure)) -> sylvite_ir::Result<Vec<Kernel>> {
        let mut kernels = if self.is_ir(&source.text) {
            sylvite_ir::parse(&source.text)?
        } else {
            let imported = self.import(source)?;
            imported.warnings.iter().for_each(|warning| warn(source.warning(warning)));
            imported.kernels
        };
        if let Some(wanted) = &self.kernel {
            let names: Vec<&str> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
            if !names.contains(&wanted.as_str()) {
                let error = Error::new(format!("there is no kernel called `{wanted}`"));
                return Err(error.with_help(format!("the kernels are {}", names.join(", "))).suggesting(wanted, names));
            }
            kernels.retain(|kernel| kernel.name == *wanted);
        }
        if kernels.is_empty() {
            return Err(Error::new("there is no kernel in this file"));
        }
        Ok(kernels)
    }

    /// Whether this is IR text, as opposed to Halide's.
    fn is_ir(&self, text: &str) -> bool {
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        let first_word = code.flat_map(str::split_whitespace).next();
        first_word == Some("syl") || self.file.extension().is_some_and(|extension| extension == "syl")
    }
}

/// Reads a text file: UTF-8, or the UTF-16 that a byte-order mark announces. The path `-` is standard input.
pub fn read_source(path: &Path) -> Result<Source, Failure> {
    let name = if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() };
    let bytes = read_past_limit(path).map_err(|error| Failure::new(format!("cannot read {name}: {error}")))?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if bytes.len().max(text.len()) > MAX_SOURCE_BYTES {
        return Err(Failure::new(format!("{name} is larger than the limit of {} MiB", MAX_SOURCE_BYTES >> 20)));
    }
    // Lines may also end in a carriage return alone.
    let text = if text.contains('\n') { text.into_owned() } else { text.replace('\r', "\n") };
    let source = Source::new(name, text);

    // UTF-16 without a mark, and UTF-32, come out of the decoder with NULs between their letters.
    // So does the end of a shader in Halide's finished statement, for which the importer has better advice.
    let embeds_shaders = source.text.contains("_initialize_kernels(");
    let is_stray_nul = |letter| letter == '\0' && !embeds_shaders;
    let is_unreadable = |letter| is_stray_nul(letter) || (is_malformed && letter == char::REPLACEMENT_CHARACTER);
    if let Some(position) = source.text.find(is_unreadable) {
        let error = Error::new(format!("this is not {} text", encoding.name())).at(position..position + 1);
        return Err(source.error(error.with_help("save the file as UTF-8, or as UTF-16 with a byte-order mark")));
    }
    Ok(source)
}

/// A file's bytes, up to the first one that is past the limit.
fn read_past_limit(path: &Path) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    reader.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
