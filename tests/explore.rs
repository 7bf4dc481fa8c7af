//! What `sylvite explore` and `--remarks` report. `tests/browser/run` tests the page itself.

mod support;

use rayon::prelude::*;
use serde_json::Value;
use support::{Folder, repository};

const MARKUP: &str = "</script><img src=x onerror=document.title='run'>";

fn data_of(page: &str) -> Value {
    let (_, rest) = page.split_once("type=\"application/json\">").unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn the_page_is_self_contained_and_the_same_every_time() {
    let folder = Folder::new();
    folder.write(
        "k.syl",
        format!("syl 1\nkernel k(`{MARKUP}`: buffer<i32>) {{\nfor x in threads.x(8)\n`{MARKUP}`[x] = x & 255\n}}"),
    );
    let [first, second] = [(); 2].map(|()| folder.succeeds(&["explore", "k.syl", "-o", "-"]).output);
    assert_eq!(first, second);
    assert!(!first.contains("://") && !first.contains("<img") && first.matches("</script>").count() == 2);
}

#[test]
fn a_compilation_that_stops_early_still_has_a_report() {
    let (folder, file) = (Folder::new(), repository("examples/brighten.syl"));
    for (flag, status, kind, last_pass) in [
        ("--stop-after=narrow-ints", 0, "stopped", "narrow-ints"),
        ("--passes=intrinsics", 0, "stopped", "intrinsics"),
        ("--passes=powers-of-two,narrow-ints", 1, "error", "powers-of-two"),
    ] {
        let outcome = folder.run(&["explore", &file, flag, "-o", "-"]);
        assert_eq!(outcome.status, Some(status), "{flag}: {}", outcome.errors);
        let kernel = &data_of(&outcome.output)["settings"][0]["kernels"][0];
        assert_eq!(kernel["stopped"]["kind"], kind, "{flag}");
        assert_eq!(list(&kernel["stages"]).last().unwrap()["pass"], last_pass);
    }
    assert!(folder.fails(&["explore", &file, "--compare=-O7"]).contains("in `--compare=-O7`"));
}

/// Whether a line of HLSL leads to a line of Halide's that does such work, and not to some header.
fn leads_to_its_computation(hlsl: &str, halide: &str) -> bool {
    let computes = halide.starts_with("let ") || halide.contains("] = ");
    if hlsl.contains("= int(group_id.") || hlsl.contains("= int(id_in_group.") {
        halide.starts_with("gpu_")
    } else if hlsl.starts_with("for (") {
        halide.starts_with("for (")
    } else if hlsl.starts_with("if (") {
        computes || halide.contains("if (")
    } else if hlsl.contains("Barrier") {
        halide.starts_with("gpu_thread_barrier")
    } else {
        computes
    }
}

#[test]
fn nearly_every_statement_of_the_apps_leads_to_its_computation() {
    let files = std::fs::read_dir(repository("tests/corpus")).unwrap().map(|entry| entry.unwrap().path());
    let apps: Vec<_> = files.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("apps.")).collect();
    let verdicts_of = |app: &std::path::PathBuf| {
        let data = data_of(&Folder::new().succeeds(&["explore", app.to_str().unwrap(), "-o", "-"]).output);
        let mut verdicts = Vec::new();
        for kernel in list(&data["settings"][0]["kernels"]) {
            let lines = list(&kernel["hlsl"]).iter().map(|line| (line[0].as_str().unwrap().trim(), &line[1][0]));
            let body = lines.skip_while(|(text, _)| !text.starts_with("void ")).skip(1);
            for (text, place) in body.filter(|(text, _)| text.ends_with(';') || text.contains(") {")) {
                let line = place.as_u64().and_then(|place| kernel["places"][place as usize]["at"][0].as_u64());
                let halide = line.map_or("", |line| data["source"][line as usize].as_str().unwrap().trim());
                verdicts.push((leads_to_its_computation(text, halide), format!("{text:.70}  <-  {halide:.50}")));
            }
        }
        verdicts
    };
    let verdicts: Vec<(bool, String)> = apps.par_iter().flat_map(verdicts_of).collect();
    let lost: Vec<_> = verdicts.iter().filter(|(leads, _)| !leads).map(|(_, lines)| lines.as_str()).collect();
    println!("{} of {} statements are lost:\n{}", lost.len(), verdicts.len(), lost.join("\n"));
    assert!(verdicts.len() > 1000 && lost.len() * 20 <= verdicts.len());
}

#[test]
fn remarks_have_places_and_can_be_chosen_by_pass() {
    let folder = Folder::new();
    folder.write(
        "k.syl",
        "syl 1 kernel k(src: buffer<i32>, out: buffer<i32>, n: i32) {
private table: i32[4]
table[n] = src[0]
out[0] = table[1] + src[0]
}",
    );
    let remarks = |flag| folder.succeeds(&["compile", "k.syl", flag]).errors;
    let reused = "k.syl:4:21: reuse-loads: applied: load removed: the thread holds this element\n";
    assert_eq!(remarks("--remarks=reuse-loads"), reused);
    let all = remarks("--remarks");
    assert!(all.contains(reused) && all.contains("k.syl:3:1: promote-arrays: missed: `table` stays an array"), "{all}");
    assert!(remarks("--remarks=scalarize").contains("skipped") && !all.contains("skipped"));
    assert!(folder.fails(&["compile", "k.syl", "--remarks=unrol"]).contains("did you mean `unroll`"));
}

#[test]
fn every_optimisation_has_something_to_say() {
    let passes_at = |level| sylvite::passes::Registry::default().standard(level).passes().to_vec();
    let lowerings: Vec<_> = passes_at(sylvite::passes::Level::O0).iter().map(|pass| pass.name()).collect();
    let apps = ["apps.matmul", "apps.stereo_match", "apps.summed_area", "apps.equalize", "apps.stencil_stack"];
    let apps = apps.map(|app| format!("tests/corpus/{app}.stmt"));
    for file in apps.iter().map(String::as_str).chain(["examples/brighten.syl"]) {
        let data = data_of(&Folder::new().succeeds(&["explore", &repository(file), "-o", "-"]).output);
        let stages = list(&data["settings"][0]["kernels"]).iter().flat_map(|kernel| &list(&kernel["stages"])[1..]);
        for stage in stages.filter(|stage| !lowerings.contains(&stage["pass"].as_str().unwrap())) {
            let wanted = if stage["text"].is_null() { "missed" } else { "applied" };
            let has_said = list(&stage["remarks"]).iter().any(|remark| remark["kind"] == wanted);
            assert!(has_said, "{file}: `{}` has no remark of the kind `{wanted}`", stage["pass"]);
        }
    }
}
