//! Real statements from Halide 21, one for each case of the yardstick.

use rayon::prelude::*;
use sylvite::ir::{Kernel, parse, print};
use sylvite::passes::{Context, Level, Options, Registry};
use sylvite::validate::Validator;
use sylvite::{Compiler, halide};

fn for_each_file(check: impl Fn(&str, Vec<Kernel>) + Sync) {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus")).unwrap();
    let files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 117);
    files.par_iter().for_each(|path| {
        let name = path.file_name().unwrap().to_str().unwrap();
        let imported = halide::import(&std::fs::read_to_string(path).unwrap(), None);
        check(name, imported.unwrap_or_else(|error| panic!("{name}: {error}")).kernels);
    });
}

#[test]
fn a_statement_and_its_ir_text_compile_alike() {
    for_each_file(|name, kernels| {
        let reread = parse(&print(&kernels)).unwrap();
        for (level, model) in [(Level::O0, 51), (Level::O2, 62)] {
            let mut compiler = Compiler::new(&Default::default());
            (compiler.options.level, compiler.options.shader_model) = (level, model);
            let compile = |kernels| compiler.compile(kernels).unwrap_or_else(|error| panic!("{name}: {error}")).hlsl;
            assert_eq!(compile(&kernels), compile(&reread), "{name}");
        }
    });
}

#[test]
#[ignore = "slow without optimisation"]
fn no_pass_changes_a_result() {
    for_each_file(|name, kernels| {
        for kernel in kernels {
            let validator = Validator::with_input_sets(&kernel, 2);
            // With no inputs, the validator would pass anything.
            assert!(validator.input_sets() > 0, "{name}: {}", validator.caveat().unwrap());
            let pipeline = Registry::default().standard(Level::O2);
            let lowered = pipeline.run(kernel, &mut Context::new(&Options::default()), |step| validator.check(step));
            lowered.unwrap_or_else(|error| panic!("{name}: {error}"));
        }
    });
}
