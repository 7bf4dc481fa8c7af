//! A finding as a folder that a vendor can use without Sylvite.

use std::fmt::Write;

use sylvite_ir::interp;

use super::case::Case;
use super::job::{Job, Run};
use super::tester::{Finding, Tester};
use crate::tools::device::{Dxc, Register, Shader};

/// The name and the contents of each file. `None` if the case does not get as far as the outside tools.
pub fn bug_report(tester: &Tester, case: &Case, finding: &Finding, replay: &str) -> Option<Vec<(String, Vec<u8>)>> {
    let (device, compiler) = (tester.device()?, tester.compiler_for(case).ok()?);
    let (job, names) = device.job(&compiler, &case.kernel, &case.inputs).ok()?;
    let mut expected = case.inputs.clone();
    interp::run(&case.kernel, &mut expected).ok()?;
    let actual = if let Ok(Run::Finished(contents)) = device.run(&job) { contents } else { Vec::new() };

    let mut files = vec![
        ("kernel.hlsl".to_owned(), job.hlsl.clone().into_bytes()),
        ("case.syl".into(), case.to_string().into_bytes()),
        ("b0.bin".into(), job.launch.constants.clone()),
    ];
    let mut table = String::from("| Register | View | Before | Expected | Actual |\n|---|---|---|---|---|\n");
    table += "| `b0` | Constant | `b0.bin` | | |\n";
    for (position, resource) in job.launch.resources.iter().enumerate() {
        let is_written = matches!(resource.register, Register::U(_));
        // A scratch buffer has no name, and may end up with anything.
        let name = names.get(position).filter(|_| is_written);
        let states = [
            ("", Some(&resource.bytes)),
            ("-expected", name.map(|name| &expected.buffers[name].bytes)),
            ("-actual", name.and(actual.get(position))),
        ];
        _ = write!(table, "| `{}` | {:?} |", resource.register, resource.view);
        for (suffix, bytes) in states {
            let file = bytes.map(|bytes| (format!("{}{suffix}.bin", resource.register), bytes.clone()));
            _ = write!(table, " {} |", file.as_ref().map(|(name, _)| format!("`{name}`")).unwrap_or_default());
            files.extend(file);
        }
        table += "\n";
    }
    let indented = |text: &str| format!("    {}", text.trim_end().replace('\n', "\n    "));
    let [x, y, z] = job.launch.groups;
    let readme = format!(
        "# {}\n\n{}\n\n## Compiling\n\n{}\n\n## Running\n\n\
         Bind these, and dispatch ({x}, {y}, {z}) groups. Each file holds a resource's bytes, little-endian. The shader has \
         no data race and no access out of bounds, and a zero may have either sign.\n\n{table}\n\
         ## Versions\n\n{}\n\n## With Sylvite\n\n{}\n",
        finding.cause,
        indented(&finding.detail),
        indented(&commands(&job, device.is_vulkan())),
        indented(&format!("{}\nSylvite {}", device.versions().join("\n"), env!("CARGO_PKG_VERSION"))),
        indented(replay),
    );
    files.push(("README.md".into(), readme.into_bytes()));
    Some(files)
}

/// Lines for a POSIX shell.
fn commands(job: &Job, is_vulkan: bool) -> String {
    let line = |program: &str, arguments: Vec<String>, rest: &str| {
        format!("{program} {} {rest}\n", shlex::try_join(arguments.iter().map(String::as_str)).unwrap_or_default())
    };
    if !is_vulkan {
        let Shader { entry, defines, .. } = job.shader();
        let defines = defines.iter().flat_map(|(name, value)| ["/D".into(), format!("{name}={value}")]);
        let arguments = ["/T", "cs_5_1", "/E", entry].map(String::from).into_iter().chain(defines).collect();
        return line("fxc", arguments, "/Fo kernel.dxbc kernel.hlsl");
    }
    let mut for_spirv = Dxc::spirv_flags();
    for_spirv.extend(Dxc::arguments(&job.shader_for_spirv(), &job.profile, &job.flags()));
    line("dxc", Dxc::arguments(&job.shader(), &job.profile, &job.flags()), "-Fo kernel.dxil kernel.hlsl")
        + &line("dxc", for_spirv, "-Fo kernel.spv kernel.hlsl")
}
