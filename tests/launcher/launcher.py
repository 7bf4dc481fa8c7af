"""Bytecode and the launcher, used as a user would. `run` starts this."""

import os
import shutil
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SYLVITE = os.environ["SYLVITE"]
HOME = Path(os.environ["YARDSTICK_HOME"])
HALIDE = next(HOME.glob("venv/lib/python*/site-packages/halide"))
LINK = ["x86_64-w64-mingw32-g++-posix", "-static", "-Wl,--defsym,__chkstk=___chkstk_ms", f"-I{HALIDE}/include"]

TWO_KERNELS = """syl 1
kernel fixed(out: buffer<i32>, n: i32) {
  for x in threads.x(8)
  out[x] = n
}
kernel other(out: buffer<i32>) {
  for x in threads.x(THREADS)
  out[x] = x
}
"""


def parts_of(container: Path) -> set[bytes]:
    """The names of the parts of a DXBC or DXIL file."""
    data = container.read_bytes()
    words = memoryview(data).cast("I")
    return {data[offset : offset + 4] for offset in words[8 : 8 + words[7]]}


class Launcher(unittest.TestCase):
    def setUp(self) -> None:
        # Wine sees only this folder's parent.
        self.work = Path(tempfile.mkdtemp(dir=HOME / "root/jobs"))
        self.addCleanup(shutil.rmtree, self.work)

    def call(self, *command: object, status: int = 0, **variables: object) -> str:
        words = list(map(str, command))
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(words, cwd=self.work, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, f"{words}\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def emit(self, threads: object, *options: object, status: int = 0, **variables: object) -> str:
        (self.work / "two.syl").write_text(TWO_KERNELS.replace("THREADS", str(threads)))
        command = [SYLVITE, "compile", "two.syl", *options]
        return self.call(*command, status=status, SYLVITE_CACHE="cache", **variables)

    def test_the_bitcode_is_that_of_the_source(self) -> None:
        launcher = ROOT / "src/tools/launcher"
        self.call(launcher / "build", self.work)
        for name in ["launcher-object.bc", "launcher-jit.bc"]:
            is_current = (self.work / name).read_bytes() == (launcher / name).read_bytes()
            self.assertTrue(is_current, "run src/tools/launcher/build")

    def test_each_entry_has_bytecode_and_a_root_signature(self) -> None:
        self.emit(4, "--emit", "dxbc", "-o", "out")
        self.emit(4, "--emit", "dxil", "--target", "hlsl_sm62", "-o", "out")
        for entry in ["fixed", "other"]:
            self.assertLessEqual({b"SHEX", b"RTS0"}, parts_of(self.work / f"out/{entry}.dxbc"))
            self.assertLessEqual({b"DXIL", b"RTS0"}, parts_of(self.work / f"out/{entry}.dxil"))

    def test_sizes_known_only_at_launch_need_defines(self) -> None:
        dxil = ["--emit", "dxil", "--target", "hlsl_sm60", "-o"]
        self.assertIn("-D __NUM_TREADS_X=VALUE", self.emit("?", *dxil, "none", status=1))
        self.assertFalse((self.work / "none").exists())
        for count in [4, 5]:
            self.emit("?", *dxil, count, "-D", f"__NUM_TREADS_X={count}")
        self.assertNotEqual((self.work / "4/other.dxil").read_bytes(), (self.work / "5/other.dxil").read_bytes())

    def test_contradictory_flags(self) -> None:
        self.assertIn("hlsl_sm60", self.emit(4, "--emit", "dxil", "-o", "out", status=1))
        self.assertIn("--emit dxil", self.emit(4, "--emit", "dxbc", "--target", "hlsl_sm60", "-o", "out", status=1))
        self.assertIn("name a folder", self.emit(4, "--emit", "dxbc", status=1))
        self.assertIn("Windows SDK", self.emit(4, "--emit", "dxbc", "-o", "out", status=1, SYLVITE_FXC="./missing"))

    def test_the_cache_follows_the_source_and_the_compiler(self) -> None:
        counter = self.work / "counting-fxc"
        script = f'#!/bin/sh\n[ "$1" = --serve ] && exit 1\necho >>{self.work}/calls\necho code >kernel.dxbc\n'
        counter.write_text(script)
        counter.chmod(0o755)

        def compilations(threads: int) -> int:
            (self.work / "calls").write_text("")
            self.emit(threads, "--emit", "dxbc", "-o", "out", SYLVITE_FXC=counter)
            self.assertEqual((self.work / "out/fixed.dxbc").read_text(), "code\n")
            return len((self.work / "calls").read_text())

        self.assertEqual([compilations(4), compilations(4)], [2, 0])
        damaged = next((self.work / "cache/bytecode").iterdir())
        damaged.write_bytes(damaged.read_bytes()[:-1])
        self.assertEqual([compilations(4), compilations(5)], [1, 2])
        counter.write_text(script + "# A later release.\n")
        self.assertEqual(compilations(5), 2)

    def test_pipelines_on_halides_runtime(self) -> None:
        precompiled = "many_buffers many_scalars wide_scalars window tally chain spilled one_block"
        builds = {
            "--bindings native --precompile": precompiled,
            "": "window=window_halide",
            "--bindings native --target hlsl_sm60": "window=window_dxc",
            "--precompile --target hlsl_sm60": "window=window_dxil",
        }
        script = [HOME / "venv/bin/python", HERE / "pipelines.py"]
        commands = [[*LINK, "-std=c++17", "-c", HERE / "host.cpp"]]
        for options, names in builds.items():
            commands.append([SYLVITE, "halide", *options.split(), "--", *script, *names.split()])
        with ThreadPoolExecutor(2) as pool:
            *said, said_of_dxil = pool.map(lambda command: self.call(*command), commands)
        self.assertEqual("".join(said), "")
        # The yardstick's DXC has no validator.
        self.assertIn("has not signed the DXIL", said_of_dxil)
        objects = ["host.o", *self.work.glob("*.obj"), HOME / "runtime.obj"]
        self.assertEqual(self.call(*LINK, *objects, "-o", "host.exe"), "")

        def run_host(mode: str) -> None:
            command = f"cd {self.work.name} && xvfb-run -a timeout 240 wine host.exe {mode}"
            self.assertIn("0 failures", self.call(ROOT / "tests/yardstick/in-wine", command))

        run_host("without-compilers")
        for library in [HOME / "d3dcompiler_47.dll", *HOME.glob("windows/dxc/*.dll")]:
            os.link(library, self.work / library.name)
        run_host("with-compilers")


if __name__ == "__main__":
    unittest.main()
