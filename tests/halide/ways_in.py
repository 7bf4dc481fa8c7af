"""The adapter and the header, used as a user would. `run` starts this."""

import itertools
import os
import shutil
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
SYLVITE = os.environ["SYLVITE"]
HOME = Path(os.environ["YARDSTICK_HOME"])
VENVS = {19: HOME / "venv-19", 21: HOME / "venv"}
MINGW = "x86_64-w64-mingw32-g++-posix"
# Only Sylvite's HLSL gives its buffers explicit registers.
SYLVITE_HLSL = "register(u0)"


def python(version: int) -> Path:
    return VENVS[version] / "bin/python"


def root(version: int) -> Path:
    return next(VENVS[version].glob("lib/python*/site-packages/halide"))


class WaysIn(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        # Empty, so that the adapters are built; and with a space, which LD_PRELOAD cannot hold.
        cache = tempfile.mkdtemp(prefix="sylvite cache ")
        cls.addClassCleanup(shutil.rmtree, cache)
        os.environ["SYLVITE_CACHE"] = cache
        os.environ.pop("HALIDE_ROOT", None)
        cls.builds = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.builds)

    def setUp(self) -> None:
        # Wine sees only this folder's parent.
        self.work = Path(tempfile.mkdtemp(dir=HOME / "root/jobs"))
        self.addCleanup(shutil.rmtree, self.work)

    def call(self, *command: object, status: int = 0, **variables: str) -> str:
        words = list(map(str, command))
        environment = os.environ | variables
        done = subprocess.run(words, cwd=self.work, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, f"{words}\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def pipeline(self, version: int, variant: str, *options: object, status: int = 0) -> str:
        script = [python(version), HERE / "pipeline.py", variant, f"{variant}{version}"]
        return self.call(SYLVITE, "halide", *options, "--", *script, status=status)

    def test_concurrent_first_use(self) -> None:
        cache = str(self.work / "cache")
        options = ["--save-ir", "saved", "--dump-dir", "dumps"]

        def compile_variant(variant: str) -> None:
            script = [python(21), HERE / "pipeline.py", variant, variant]
            self.call(SYLVITE, "halide", *options, "--", *script, SYLVITE_CACHE=cache)

        with ThreadPoolExecutor() as pool:
            list(pool.map(compile_variant, ["plain", "other"]))
        # The two kernels have one name, and neither may replace the other's files.
        self.assertEqual(len({file.read_text() for file in (self.work / "saved").iterdir()}), 2)
        self.assertEqual(len(list((self.work / "dumps").iterdir())), 2)

    def test_python_hands_over_exact_kernels(self) -> None:
        for version in VENVS:
            with self.subTest(version):
                self.assertEqual(self.pipeline(version, "plain", "-O0", "--save-ir", version), "")
                self.assertIn(SYLVITE_HLSL, (self.work / f"plain{version}.stmt").read_text())
                [saved] = (self.work / str(version)).iterdir()
                self.assertIn("0.003921569", saved.read_text())
                self.assertIn(SYLVITE_HLSL, self.call(SYLVITE, "compile", saved))
                refusal = self.call(SYLVITE, "compile", f"plain{version}.stmt", status=1)
                self.assertIn("conceptual_stmt", refusal)

    def test_errors_and_warnings_are_halides(self) -> None:
        for version in VENVS:
            with self.subTest(version):
                refusal = self.pipeline(version, "print", status=3)
                self.assertIn("Error: Sylvite cannot compile Func `scaled` of pipeline `scale`: ", refusal)
                self.assertIn("cannot print", refusal)
                self.assertIn("scaled.gpu_blocks(x)", refusal)
                self.assertFalse((self.work / f"print{version}.obj").exists())
                self.assertRegex(self.pipeline(version, "require"), "(?s)Warning.*are dropped")

    def test_the_running_halide_wins_over_the_root(self) -> None:
        self.pipeline(19, "plain", "--halide-root", root(21))
        self.assertIn(SYLVITE_HLSL, (self.work / "plain19.stmt").read_text())

    def test_a_shader_model_that_the_runtime_lacks_is_refused(self) -> None:
        refusal = self.pipeline(21, "plain", "--target", "hlsl_sm62", status=3)
        self.assertIn("Halide 21's runtime cannot run what `--target hlsl_sm62` gives", refusal)

    def test_kernels_that_sylvite_did_not_make(self) -> None:
        script = f"{python(21)} {HERE / 'pipeline.py'} plain"
        mixed = ["sh", "-c", f"mkdir -p deep && {script} reached && env -i {script} deep/missed"]
        complaint = "Halide's own back end, not Sylvite, made `_kernel_scaled_s0_x_x_block_id_x` in .*deep/missed"
        self.assertRegex(self.call(SYLVITE, "halide", "--", *mixed), f"^warning: {complaint}")
        self.assertRegex(self.call(SYLVITE, "halide", "--require", "--", *mixed, status=1), f"^error: {complaint}")
        self.assertEqual(self.call(SYLVITE, "halide", "--require", "--search", "reached.obj", "--", *mixed), "")
        # What is there from before is not this command's.
        self.assertEqual(self.pipeline(21, "plain", "--require"), "")
        self.assertIn("no D3D12 kernel", self.call(SYLVITE, "halide", "--require", "--", "true", status=1))

    def test_a_signal_reaches_the_command(self) -> None:
        script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.1; done"
        with subprocess.Popen([SYLVITE, "halide", "--", "sh", "-c", script], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            process.terminate()
            self.assertEqual(process.wait(), 7)

    def test_exit_status(self) -> None:
        self.call(SYLVITE, "halide", "--", "sh", "-c", "exit 42", status=42)
        self.call(SYLVITE, "halide", "--", "sh", "-c", "kill -TERM $$", status=-15)
        self.assertIn("no-such-command", self.call(SYLVITE, "halide", "--", "./no-such-command", status=1))

    def test_missing_tools_are_named(self) -> None:
        self.assertIn("Halide.h", self.call(SYLVITE, "halide", "--", "true", status=1, HALIDE_ROOT="."))
        no_compiler = {"CXX": "./no-compiler", "SYLVITE_CACHE": "cache"}
        self.assertIn("set CXX", self.call(SYLVITE, "halide", "--", "true", status=1, **no_compiler))

    def test_header_compiles_for_windows(self) -> None:
        (self.work / "sylvite.h").write_text(self.call(SYLVITE, "header"))
        flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-I.", "-isystem", root(21) / "include"]
        self.call(MINGW, *flags, HERE / "generator.cpp")

    def ways_to_generate(self, version: int, name: str, outputs: str) -> dict[str, list[object]]:
        """The command for each way in. The generator is built once for each version of Halide."""
        generator = self.builds / f"generator-{version}"
        if not generator.exists():
            (self.work / "sylvite.h").write_text(self.call(SYLVITE, "header"))
            include, libraries = root(version) / "include", root(version) / "lib64"
            halide = [libraries / "libHalide_GenGen.a", f"-L{libraries}", "-lHalide", f"-Wl,-rpath,{libraries}"]
            self.call("c++", "-std=c++17", "-I.", f"-I{include}", HERE / "generator.cpp", *halide, "-o", generator)
        generate = [generator, "-g", name, "-e", outputs, "-o", ".", "target=x86-64-windows-d3d12compute"]
        return {"adapter": [SYLVITE, "halide", "--", *generate], "header": [*generate, f"sylvite={SYLVITE}"]}

    def test_both_ways_give_the_same_hlsl(self) -> None:
        for version, name in itertools.product(VENVS, ["tally", "blend"]):
            with self.subTest(version=version, generator=name):
                hlsl = {}
                for way, command in self.ways_to_generate(version, name, "device_code").items():
                    self.call(*command)
                    output = self.work / f"{name}.device_code"
                    hlsl[way] = output.read_text()
                    output.unlink()
                self.assertIn(SYLVITE_HLSL, hlsl["adapter"])
                self.assertEqual(hlsl["header"], hlsl["adapter"])

    def test_the_header_says_when_it_has_no_effect(self) -> None:
        command = self.ways_to_generate(21, "astray", "object")["header"]
        self.assertRegex(self.call(*command), "^Warning: sylvite::use on `inner` had no effect: .*Pipeline\\(f\\)")
        self.assertRegex(self.call(*command, "require=true", status=1), "^Error: sylvite::use on `inner`")

    def test_a_conceptual_statement_says_where_its_kernels_went(self) -> None:
        ways = self.ways_to_generate(21, "blend", "conceptual_stmt")
        self.call(*ways["header"])
        refusal = self.call(SYLVITE, "compile", "blend.conceptual.stmt", status=1)
        self.assertIn("`sylvite::use` has compiled them", refusal)
        self.call(*ways["adapter"])
        self.assertIn(SYLVITE_HLSL, self.call(SYLVITE, "compile", "blend.conceptual.stmt"))

    def test_generator_runs_on_the_real_runtime(self) -> None:
        os.link(HOME / "d3dcompiler_47.dll", self.work / "d3dcompiler_47.dll")
        for version in VENVS:
            include = root(version) / "include"
            ways = self.ways_to_generate(version, "tally", "object,h,stmt")
            for way, command in ways.items():
                with self.subTest(version=version, way=way):
                    self.call(*command)
                    self.assertIn(SYLVITE_HLSL, (self.work / "tally.stmt").read_text())
                    link = ["-static", "-Wl,--defsym,__chkstk=___chkstk_ms", "tally.obj", "-o", "main.exe"]
                    self.call(MINGW, "-std=c++17", "-I.", f"-I{include}", HERE / "main.cpp", *link)
                    run = f"cd {self.work.name} && xvfb-run -a timeout 120 wine main.exe"
                    self.assertIn("correct", self.call(HERE.parent / "yardstick/in-wine", run))
        self.assertTrue(any((self.work / 'saved "by" header').glob("*.syl")))
        self.assertIn("Put Sylvite on PATH", self.call(*ways["header"][:-1], "sylvite=./missing", status=255))

    def test_the_header_links_the_launcher(self) -> None:
        os.link(HOME / "d3dcompiler_47.dll", self.work / "d3dcompiler_47.dll")
        native = self.work / "native"
        native.write_text(f'#!/bin/sh\nexec "{SYLVITE}" "$@" --bindings native\n')
        native.chmod(0o755)
        for version in VENVS:
            with self.subTest(version):
                command = self.ways_to_generate(version, "tally", "object,h,stmt")["header"]
                self.call(*command[:-1], f"sylvite={native}")
                self.assertIn("halide_error_sylvite_run", (self.work / "tally.stmt").read_text())
                link = ["-static", "-Wl,--defsym,__chkstk=___chkstk_ms", "tally.obj", "-o", "main.exe"]
                self.call(MINGW, "-std=c++17", "-I.", f"-I{root(version) / 'include'}", HERE / "main.cpp", *link)
                run = f"cd {self.work.name} && xvfb-run -a timeout 120 wine main.exe"
                self.assertIn("correct", self.call(HERE.parent / "yardstick/in-wine", run))


if __name__ == "__main__":
    unittest.main()
