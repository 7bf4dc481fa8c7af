//! The simplifier alone, under any budget and costs, on the generated kernel that the bytes choose.
#![no_main]

use sylvite::fuzz::{Case, Profile};
use sylvite::passes::{Context, Options, Registry};
use sylvite::validate::Validator;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&[rounds, growth, multiply, cast], choices)) = bytes.split_first_chunk() else { return };
    let registry = Registry::default();
    let case = Case::from_choices(choices, Profile::Full, &registry);
    let mut options = case.setup.options(&Options::default());
    (options.budget.rounds, options.budget.growth) = (1 + u32::from(rounds % 6), 1 + u32::from(growth % 16));
    (options.costs.multiply, options.costs.cast) = (u32::from(multiply % 16), u32::from(cast % 4));

    let validator = Validator::on(&case.kernel, case.inputs.clone()).expect("generated kernels are defined");
    let pipeline = registry.pipeline(["scalarize", "predicates", "lanes", "simplify"]).expect("these passes exist");
    if let Err(error) = pipeline.run(case.kernel.clone(), &mut Context::new(&options), |step| validator.check(step)) {
        panic!("{error}\n{case}");
    }
});
