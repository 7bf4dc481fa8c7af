"""The page of `sylvite explore`, used as a reader would. `run` starts this."""

import html
import itertools
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
MARKUP = "</script><img src=x onerror=alert(1)>"
KERNELS = f"""syl 1
kernel first(src: buffer<u8>, `{MARKUP}`: buffer<i32>, n: i32) {{
  for x in threads.x(8)
  shared tile: i32[8]
  let masked = x & 255
  tile[masked] = i32(src[x]) + i32(src[x])
  barrier(shared)
  `{MARKUP}`[x] = tile[7 - x] / n
}}
kernel second(out: buffer<i32>, n: i32) {{
  for x in threads.x(4)
  out[x] = (n + 1) + 2
}}
"""


class Report(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        playwright = cls.enterClassContext(sync_playwright())
        cls.browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or "install chromium")
        (cls.folder / "k.syl").write_text(KERNELS)
        cls.explore("small", "k.syl", "--compare=-O0")

    @classmethod
    def explore(cls, name: str, *arguments: object, status: int = 0) -> None:
        command = [os.environ["SYLVITE"], "explore", *arguments, "-o", f"{name}.html"]
        done = subprocess.run(command, cwd=cls.folder, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr

    def setUp(self) -> None:
        self.page = self.browser.new_page(viewport={"width": 1400, "height": 600}, offline=True)
        self.addCleanup(self.page.close)
        self.page.set_default_timeout(10_000)
        self.faults: list[object] = []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        self.addCleanup(lambda: self.assertEqual(self.faults, []))
        self.heading = self.page.locator("main h2")

    def open(self, address: str = "", name: str = "small") -> None:
        self.page.goto(f"{(self.folder / name).as_uri()}.html#/{address}")

    def test_hlsl_leads_to_its_input_and_its_passes(self) -> None:
        self.open("view=hlsl")
        self.page.locator(".hlsl .line", has_text="tile[x] =").click()
        expect(self.page.locator(".input .related").last).to_contain_text("tile[masked] =")
        passes = self.page.locator(".touches a")
        self.assertLessEqual({"input", "simplify", "reuse-loads"}, set(passes.all_inner_texts()))
        self.assertNotIn("euclid", passes.all_inner_texts())
        passes.filter(has_text="reuse-loads").click()
        expect(self.heading).to_have_text("reuse-loads")

    def test_input_leads_to_its_hlsl(self) -> None:
        self.open("view=hlsl")
        self.page.locator(".input .line", has_text="/ n").click()
        related = " ".join(self.page.locator(".hlsl .related").all_inner_texts())
        self.assertIn("tile[7 - x]", related)
        self.assertNotIn("src[", related)
        expect(self.page.locator(".touches")).to_contain_text("euclid")
        self.assertEqual(self.page.locator("img").count(), 0)

    def test_a_pass_shows_its_remarks_and_its_whole_description(self) -> None:
        self.open("pass=reuse-loads")
        remark = self.page.locator(".remarks li").first
        expect(remark).to_contain_text("applied load removed")
        remark.get_by_role("link", name="line 6").click()
        expect(self.page.locator(".input .chosen")).to_contain_text("tile[masked]")
        self.open("pass=lazy-selects")
        expect(self.page.locator(".remarks")).to_have_text("missed the kernel has no select")
        self.page.get_by_text("The whole description").click()
        expect(self.page.locator("details pre").first).to_be_visible()

    def test_a_rule_shows_its_text_its_guard_and_its_values(self) -> None:
        rules = "rules 1 rule one-bit for T in int (popcount ?v) => ?v if (le 0 ?v) (le ?v 1)"
        (self.folder / "my.rules").write_text(rules)
        kernel = "syl 1 kernel k(out: buffer<i32>, n: i32) { out[0] = popcount(n & 1) }"
        (self.folder / "bit.syl").write_text(kernel)
        self.explore("bit", "bit.syl", "--passes=simplify", "--rules=my.rules")
        self.open("pass=simplify", "bit")
        self.page.get_by_text("fired").first.click()
        rule = self.page.locator(".rules details", has_text="one-bit × 1")
        rule.locator("summary").click()
        expect(rule.locator("pre")).to_contain_text("(popcount ?v) => ?v if (le 0 ?v) (le ?v 1)")
        expect(rule.locator(".matches")).to_have_text("?v = (and n 1) line 1 popcount(n & 1)")

    def test_the_overview_lists_and_plots_each_kernel(self) -> None:
        self.open()
        cells = self.page.locator("tbody tr").first.locator("td").all_inner_texts()
        self.assertEqual(cells[:4], ["first", "-O2", "8 × 1 × 1", "32"])
        self.assertGreater(int(cells[5]), 0)
        expect(self.page.locator("figure")).to_have_count(2)
        expect(self.page.locator("figure").first.locator(".series")).to_have_count(2)
        self.page.locator("figure").last.locator("rect").first.click()
        self.assertTrue(self.page.url.endswith("#/kernel=second&pass=input"), self.page.url)

    def test_two_settings_lie_side_by_side(self) -> None:
        self.open("kernel=second&view=compare")
        left, right = self.page.locator(".removed").last, self.page.locator(".added").last
        expect(left).to_contain_text("n + 3")
        expect(right).to_contain_text("n + 1")
        self.assertLess(left.bounding_box()["x"], right.bounding_box()["x"])
        self.page.get_by_label("Setting").select_option("-O0")
        expect(self.page.locator("nav a", has_text="simplify")).to_have_count(0)

    def test_links_go_by_name_and_history_works(self) -> None:
        self.open()
        self.page.locator("nav a", has_text="simplify:2").click()
        self.assertTrue(self.page.url.endswith("#/kernel=first&pass=simplify:2"), self.page.url)
        self.page.evaluate("location.hash = '/kernel=second&pass=euclid'")
        expect(self.heading).to_have_text("euclid (no change)")
        expect(self.page.get_by_label("Kernel")).to_have_value("second")
        self.page.go_back()
        expect(self.heading).to_contain_text("simplify:2")
        self.page.go_back()
        expect(self.heading).to_have_text("Overview")
        self.page.go_forward()
        self.page.reload()
        expect(self.heading).to_contain_text("simplify:2")
        for nonsense in ["kernel=none&pass=none", "3/17", "view=hlsl&line=9999", "view=hlsl&source=-4", "view=%"]:
            self.open(nonsense)
            expect(self.heading).to_have_count(1)

    def test_search_counts_and_says_when_nothing_is_found(self) -> None:
        self.open()
        self.page.keyboard.press("/")
        self.page.keyboard.type("x & 255")
        tallied = self.page.locator("nav a:has(.tally)")
        expect(tallied.locator(".name")).to_have_text(["input", "simplify"])
        expect(tallied.locator(".tally")).to_have_text(["0 → 1", "1 → 0"])
        expect(self.page.get_by_role("status")).to_have_text("0 in the HLSL; found in 1 stage")
        self.page.get_by_role("searchbox").fill("groupshared")
        expect(tallied).to_have_text("HLSL1")
        tallied.click()
        expect(self.page.locator(".hlsl .found")).to_have_text("groupshared")
        self.page.get_by_role("searchbox").fill("absent")
        expect(self.page.get_by_role("status")).to_have_text("Nothing found in this kernel")

    def test_the_keyboard_keeps_the_selection_in_sight_and_in_focus(self) -> None:
        self.open()
        for key in ["ArrowDown"] * 40 + ["ArrowRight", "]", "Home", "End", "ArrowLeft", "End", "["]:
            self.page.keyboard.press(key)
            seen = self.page.evaluate("""() => {
                const row = document.querySelector('nav [aria-current]'), box = row.getBoundingClientRect();
                const isOnTop = row.contains(document.elementFromPoint(box.x + 20, box.y + box.height / 2));
                return [isOnTop, row === document.activeElement, getComputedStyle(row).outlineStyle];
            }""")
            self.assertEqual(seen, [True, True, "solid"], key)
        for key in ["Tab", "Tab", "End", "ArrowUp"]:
            self.page.keyboard.press(key)
        expect(self.page.locator(".hlsl .chosen")).to_be_in_viewport()
        expect(self.page.locator(".input .related").last).to_contain_text("/ n")

    def test_every_view_fits_and_is_accessible(self) -> None:
        views = ["", "view=compare", "pass=simplify&find=255", "view=hlsl&source=6"]
        for (width, scheme), address in itertools.product([(400, "dark"), (1400, "light")], views):
            with self.subTest(width=width, view=address):
                self.page.set_viewport_size({"width": width, "height": 800})
                self.page.emulate_media(color_scheme=scheme)
                self.open(address)
                self.page.evaluate("document.querySelectorAll('details').forEach((node) => (node.open = true))")
                overflow = "[document.documentElement, ui.view].map((node) => node.scrollWidth - node.clientWidth)"
                self.assertEqual(self.page.evaluate(overflow), [0, 0])
                self.assertGreater(self.page.locator("main").bounding_box()["width"], 0.75 * width)
                findings = Axe().run(self.page)
                self.assertEqual(findings.violations_count, 0, findings.generate_report())
        expect(self.page.locator("meta[name=viewport]")).to_have_count(1)

    def test_a_failure_opens_on_its_error(self) -> None:
        self.explore("failed", ROOT / "examples/brighten.syl", "--passes=powers-of-two,narrow-ints", status=1)
        self.open(name="failed")
        expect(self.heading).to_have_text("The compilation failed")
        expect(self.page.locator("main")).to_contain_text("narrow-ints cannot run")
        expect(self.page.locator(".input .origin").first).to_be_visible()
        self.page.locator("main").get_by_role("link", name="powers-of-two").click()
        expect(self.page.locator(".added").first).to_be_visible()

    def test_it_works_in_a_notebooks_frame(self) -> None:
        text = html.escape((self.folder / "small.html").read_text())
        self.page.set_content(f'<iframe sandbox="allow-scripts" width="1000" height="500" srcdoc="{text}"></iframe>')
        frame = self.page.frame_locator("iframe")
        frame.locator("nav a", has_text="euclid").click()
        expect(frame.locator("main h2")).to_have_text("euclid")

    def test_every_view_of_the_largest_kernels_draws(self) -> None:
        for app in ["pyramid_blend", "stereo_match"]:
            self.explore(app, ROOT / f"tests/corpus/apps.{app}.stmt")
            self.open(name=app)
            empty = self.page.evaluate("""() => report.settings[0].kernels.flatMap((kernel) => {
                const passes = kernel.stages.filter((stage) => stage.text).map((stage) => ({ pass: stage.name }));
                return [...passes, { view: 'hlsl', line: kernel.hlsl.length - 1 }].filter((view) => {
                    go({ kernel: kernel.name, ...view }, 'replace');
                    return !document.querySelector(view.pass ? '.line' : '.input .related');
                });
            })""")
            self.assertEqual(empty, [])


if __name__ == "__main__":
    unittest.main()
