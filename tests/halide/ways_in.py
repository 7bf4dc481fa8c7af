"""The adapter and the header, used as a user would. `run` starts this."""

import itertools
import os
import re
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

    def test_each_pipeline_gets_a_report(self) -> None:
        for variant in ["plain", "other", "plain"]:
            self.pipeline(21, variant, "--explore", "reports")
        reports = sorted((self.work / "reports").iterdir())
        self.assertEqual(len(reports), 2)
        self.assertIn("_kernel_scaled_s0_x_x_block_id_x", (self.work / "reports/scale.html").read_text())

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

    def test_header_calls_nothing_that_msvc_deprecates(self) -> None:
        """`/sdl` makes an error of each call of these."""
        self.call(SYLVITE, "cmake", ".")
        text = (self.work / "sylvite.h").read_text() + (self.work / "generator_main.cpp").read_text()
        deprecated = r"\b(strerror|getenv|fopen|sscanf|sprintf|str(n?cpy|n?cat|tok|dup)|tmpnam|localtime|mbstowcs)\("
        self.assertIsNone(re.search(deprecated, text))

    def test_header_compiles_with_the_declarations_of_the_main_branch(self) -> None:
        """No wheel has that branch, so this makes its known changes in a copy of Halide 21's header."""
        text = (root(21) / "include/Halide.h").read_text()
        for old, new, count in [
            (r"(Expr predicate,\s+ModulusRemainder alignment)\);", r"\1, bool is_streaming);", 2),
            (r"Expr min, extent;(\s+ForType for_type;)", r"Expr min, max; Expr extent() const;\1", 1),
            (r"#define HALIDE_VERSION_MAJOR 21", "#define HALIDE_VERSION_MAJOR 22", 1),
        ]:
            text, found = re.subn(old, new, text)
            self.assertEqual(found, count, old)
        (self.work / "Halide.h").write_text(text + "#pragma GCC poison as_u32\n")
        self.call(SYLVITE, "cmake", ".")
        self.call("c++", "-std=c++17", "-Wall", "-Werror", "-fsyntax-only", "-isystem.", "generator_main.cpp")

    def test_the_header_flattens_aliased_allocations(self) -> None:
        (self.work / "sylvite.h").write_text(self.call(SYLVITE, "header"))
        libraries = root(21) / "lib64"
        halide = [f"-I{root(21) / 'include'}", f"-L{libraries}", "-lHalide", f"-Wl,-rpath,{libraries}"]
        self.call("c++", "-std=c++17", "-I.", HERE / "aliases.cpp", *halide, "-o", "aliases")
        # One block of four threads, with only the backing allocation's 40 bytes, and the heap as a buffer.
        self.assertRegex(self.call("./aliases", SYLVITE), r"1, 1, 1, 4, 1, 1, \(?[0 +(]*4\*10.*global_alloc.buffer")
        [kernel] = self.work.glob("*.syl")
        output = self.call(SYLVITE, "run", kernel, "--arg=global_alloc=zeros:7", "--check")
        self.assertEqual(output, "global_alloc = [0, 0, 1, 2, 3, 4, 0]\n")

    def check_cmake(self, tool: str, version: int) -> None:
        cmake, program, rules = HOME / "venv/bin/cmake", self.work / "a folder/sylvite", self.work / "my.rules"
        program.parent.mkdir()
        shutil.copy(SYLVITE, program)
        rules.write_text("rules 1\n")
        package = self.call(program, "cmake").strip()
        settings = [f"-DSylvite_DIR={package}", f"-DCMAKE_PREFIX_PATH={root(version)}", f"-DRULES={rules}"]
        settings += [f"-DPython_EXECUTABLE={python(version)}", f"-G{tool}"]
        path = f"{HOME / 'venv/bin'}:{os.environ['PATH']}"
        self.call(cmake, "-S", HERE / "cmake", "-B", "build", *settings, PATH=path)
        libraries = {name: self.work / f"build/{name}.lib" for name in ["example/blur", "ramp", "stock"]}

        def build() -> set[str]:
            """The libraries that it writes."""
            times = {name: file.stat().st_mtime_ns for name, file in libraries.items() if file.exists()}
            self.call(cmake, "--build", "build", "--target", "libraries", "-j2")
            return {name for name, file in libraries.items() if file.stat().st_mtime_ns != times.get(name)}

        def contents() -> dict[str, bytes]:
            return {name: file.read_bytes() for name, file in libraries.items()}

        build()
        clean = contents()
        self.assertRegex(clean["example/blur"], b"Generated by Sylvite [0-9.]+ with -O2")
        self.assertRegex(clean["ramp"], b"Generated by Sylvite [0-9.]+ with -O1")
        self.assertNotIn(b"Sylvite", clean["stock"])
        self.assertEqual(build(), set())

        for changed, rebuilt in [(program, {"example/blur", "ramp"}), (rules, {"ramp"})]:
            changed.touch()
            self.assertEqual(build(), rebuilt)
        (self.work / "build/example/blur_generator").touch()
        self.assertEqual(build(), {"example/blur", "stock"})
        self.assertEqual(contents(), clean)

        self.call(cmake, "build", "-DBLUR_OPTIONS=-O0;--zero-init;never")
        self.assertEqual(build(), {"example/blur"})
        self.assertIn(b"with -O0 --zero-init never", contents()["example/blur"])

        # A library with no kernel of Sylvite's must fail again, and not pass for up to date.
        for _ in range(2):
            status = 1 if tool == "Ninja" else 2
            failure = self.call(cmake, "--build", "build", "--target", "for_opencl.update", status=status)
            self.assertIn("sylvite_use had no effect", failure)

    def test_cmake_with_ninja(self) -> None:
        self.check_cmake("Ninja", 21)

    def test_cmake_with_make(self) -> None:
        self.check_cmake("Unix Makefiles", 19)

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
