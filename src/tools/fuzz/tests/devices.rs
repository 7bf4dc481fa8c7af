//! The HLSL, compiled and run, against the interpreter.

use std::fs;
use std::time::Duration;

use sylvite_ir::Op;
use sylvite_passes::Registry;

use super::assert_all_pass;
use super::operations::{Signature, all_signatures, case_of};
use crate::tools::device::{Dxc, Fxc, Vulkan};
use crate::tools::fuzz::dice::Dice;
use crate::tools::fuzz::job::{Job, Run, Tools};
use crate::tools::fuzz::oracle::Device;
use crate::tools::fuzz::tester::from_device;
use crate::tools::fuzz::{Case, Finding, Profile, Tester};

/// A test program has no worker to start, so the tools run in it.
impl Device for Tools {
    fn is_vulkan(&self) -> bool {
        matches!(self, Tools::Vulkan(..))
    }

    fn versions(&self) -> &[String] {
        &[]
    }

    fn run(&self, job: &Job) -> Result<Run, Finding> {
        self.perform(job, &|_| {}).map_err(|error| from_device(&error))
    }
}

fn vulkan() -> Tester {
    let device = Tools::Vulkan(Dxc::find(None).unwrap(), Vulkan::open(None).unwrap().into());
    Tester::new(&Registry::default()).with_device(device, Duration::MAX)
}

fn direct3d() -> Tester {
    Tester::new(&Registry::default()).with_device(Tools::Fxc(Fxc::find(None).unwrap()), Duration::MAX)
}

/// Random kernels, then each integer operation on one type or converting between two. Most must really run.
fn check(tester: &Tester, shader_model: u8) {
    let random = |seed| Case::roll(&Dice::new(&[], seed), Profile::Exact, &[shader_model], &Registry::default());
    let mut cases: Vec<Case> = (0..40).map(random).collect();
    let is_defined = |&(op, result, operands): &Signature| {
        let on_integers = !result.is_float() && !operands[0].is_float() && operands.iter().all(|ty| *ty == operands[0]);
        on_integers && !matches!(op, Op::Quot | Op::Rem | Op::Mux | Op::ExtractBits)
    };
    let signatures: Vec<Signature> = all_signatures().filter(is_defined).collect();
    cases.extend(signatures.chunks(16).map(|some| case_of(some, shader_model)));
    assert!(assert_all_pass(tester, &cases) > cases.len() * 3 / 4);
}

#[test]
#[ignore = "needs DXC and Vulkan"]
fn shader_model_6_0_runs_on_vulkan() {
    check(&vulkan(), 60);
}

#[test]
#[ignore = "needs DXC and Vulkan"]
fn shader_model_6_2_runs_on_vulkan() {
    check(&vulkan(), 62);
}

#[test]
#[ignore = "needs FXC"]
fn shader_model_5_1_runs_on_direct3d() {
    check(&direct3d(), 51);
}

/// The regressions whose names start with `prefix`.
fn regressions(prefix: &str) -> Vec<Case> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzzing/regressions")).unwrap();
    let files = files.map(Result::unwrap).filter(|file| file.file_name().to_string_lossy().starts_with(prefix));
    let texts = files.map(|file| fs::read_to_string(file.path()).unwrap());
    let cases: Vec<Case> =
        texts.map(|text| Case::recorded(sylvite_ir::parse(&text).unwrap().remove(0), &text).unwrap()).collect();
    assert!(!cases.is_empty());
    cases
}

#[test]
fn regressions_pass_on_the_interpreter() {
    let cases = regressions("");
    assert_eq!(assert_all_pass(&Tester::new(&Registry::default()), &cases), cases.len());
}

#[test]
#[ignore = "needs DXC and Vulkan"]
fn regressions_pass_on_vulkan() {
    assert!(assert_all_pass(&vulkan(), &regressions("vulkan-")) > 0, "the device ran none of them");
}

#[test]
#[ignore = "needs FXC"]
fn regressions_pass_on_direct3d() {
    assert!(assert_all_pass(&direct3d(), &regressions("fxc-")) > 0, "the device ran none of them");
}
