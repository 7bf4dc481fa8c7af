//! The page of `sylvite explore`, in Chromium.

mod support;

use std::process::Command;

use support::{Folder, repository};

const MARKUP: &str = "</script><img src=x onerror=document.title='run'>";

/// Opens the page for a file with `script` added, and returns what that returns.
fn in_browser(folder: &Folder, file: &str, script: &str) -> String {
    folder.succeeds(&["explore", file, "-o", "page.html"]);
    let probe = format!(
        "<script>const press = (key) => document.body.dispatchEvent(new KeyboardEvent('keydown', {{key, bubbles: true}}));
         const all = (selector) => [...document.querySelectorAll(selector)];
         document.documentElement.textContent = 'answer:' + (() => {{ {script} }})() + ':end';</script>"
    );
    folder.write("page.html", folder.read("page.html") + &probe);
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    // Chromium's sandbox refuses to start as root.
    let user = Command::new("id").arg("-u").output().unwrap().stdout;
    chromium.args((user == b"0\n").then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", folder.path("profile").display())).arg(folder.path("page.html"));
    let page = String::from_utf8(chromium.output().expect("install chromium").stdout).unwrap();
    page.split_once("<html lang=\"en\">answer:")
        .and_then(|(_, rest)| rest.split_once(":end"))
        .expect("the script failed")
        .0
        .into()
}

fn with_markup() -> Folder {
    let folder = Folder::new();
    folder.write(
        "k.syl",
        format!("syl 1\nkernel k(`{MARKUP}`: buffer<i32>) {{\nfor x in threads.x(8)\n`{MARKUP}`[x] = x & 255\n}}"),
    );
    folder
}

#[test]
fn the_page_is_self_contained_and_the_same_every_time() {
    let folder = with_markup();
    let [first, second] = [(); 2].map(|()| folder.succeeds(&["explore", "k.syl", "-o", "-"]).output);
    assert_eq!(first, second);
    assert!(!first.contains("://") && !first.contains("<img") && first.matches("</script>").count() == 2);
}

#[test]
#[ignore = "needs Chromium"]
fn search_finds_the_pass_that_removed_a_mask_and_markup_stays_text() {
    let script = "ui.find.value = '& 255'; ui.find.oninput();
        const tallies = all('.tally').map((node) => node.parentNode.firstChild.textContent + ' ' + node.textContent);
        press('ArrowRight');
        return [...tallies, ui.pass.textContent, all('.removed .found').length > 0, all('img').length, document.title];";
    assert_eq!(in_browser(&with_markup(), "k.syl", script), "input 0 → 1,simplify 1 → 0,simplify,true,0,k.syl");
}

#[test]
#[ignore = "needs Chromium"]
fn every_stage_of_the_largest_pipeline_draws_and_hlsl_leads_to_its_input() {
    let script = "let drawn = 0;
        report.kernels.forEach(() => {
            press('Home');
            while (ui.pass.textContent !== 'HLSL') { drawn += all('.line').length > 0; press('ArrowDown'); }
            press(']');
        });
        all('.hlsl .line').findLast((node) => node.textContent.includes('blend0[')).click();
        const stages = report.kernels.flatMap((each) => each.stages).length;
        return [drawn === stages, all('.input .chosen')[0].textContent.trim().slice(0, 7)];";
    let file = repository("tests/corpus/apps.pyramid_blend.stmt");
    assert_eq!(in_browser(&Folder::new(), &file, script), "true,blend0[");
}
