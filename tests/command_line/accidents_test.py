"""Odd text stays text, and a full disk, an interrupt or a damaged cache misleads no later run."""

import os
import signal
import subprocess
import unittest

from tdslc_case import SCALE, TDSLC, TdslcCase, limited

RUN = ("run", "scale.tdsl", "x=[1, 2]")
RESULT = "y: f32[2] = [2, 4]\n"
GATHER = """\
# Ends a comment */ and opens one /* or a string )" {braces} %s
# A trigraph ??/
# A backslash and a space \\\x20
export def gather(x: f32[N], at: i64[M]) -> (y: f32[M]) {  # */ \\
  y[i] = x[at[i]]  # */ \\
}
"""
# Stands for the C++ compiler. Where the real one would write its library, it writes a part and runs $THEN.
FAILING_COMPILER = """#!/bin/sh
case "$*" in *built.so*) if [ -n "$THEN" ]; then echo part > built.so; eval "$THEN"; fi ;; esac
exec c++ "$@"
"""


class Text(TdslcCase):
    def test_in_paths_and_comments(self):
        path = "it's \"$HOME\" */ \\/a b;$(touch x) `touch x` 'é' %s {} ??.tdsl"
        self.write(path, GATHER)
        for target in ("cpu", "opencl"):
            with self.subTest(target):
                run = ("run", path, "--target", target, "x=[4, 5]")
                self.succeeds(*run, "at=[1]", "-o", path + " out")
                self.assertEqual(self.listing(path + " out"), ["y.npy"])
                self.fails(1, os.path.basename(path), *run, "at=[2]")
        self.assertEqual(list(self.folder.rglob("x")), [])


class Output(TdslcCase):
    def test_a_full_disk_leaves_the_old_files(self):
        self.succeeds("scale.tdsl", "-o", "out")
        before = {path: path.read_bytes() for path in (self.folder / "out").iterdir()}
        untidy = self.write("scale.tdsl", SCALE.replace("alpha", "beta").replace(" = ", "=")).read_bytes()
        room = max(map(len, before.values())) - 1000
        self.fails(1, "cannot write out/", "scale.tdsl", "-o", "out", **limited(FSIZE=room))
        self.assertEqual({path: path.read_bytes() for path in (self.folder / "out").iterdir()}, before)
        self.fails(1, "cannot write", "fmt", "scale.tdsl", **limited(FSIZE=20))
        self.assertEqual((self.folder / "scale.tdsl").read_bytes(), untidy)
        self.assertEqual(self.listing("."), ["out", "scale.tdsl"])

    def test_an_interrupt_waits_until_the_files_are_whole(self):
        self.write("f.tdsl", "export def f(N: size) -> (a: i64[N], z: i64[N]) { a[i] = i; z = a }")
        (self.folder / "out").mkdir()
        command = [TDSLC, "run", "f.tdsl", "--target", "ref", "N=100_000", "-o", "out"]
        # The first draft is a pipe, so tdslc stays in the middle of writing it until this test reads on.
        make_pipe = {"preexec_fn": lambda: os.mkfifo(self.folder / f"out/a.npy.{os.getpid()}.part")}
        with subprocess.Popen(command, cwd=self.folder, **make_pipe) as process:
            with open(self.folder / f"out/a.npy.{process.pid}.part", "rb") as draft:
                process.terminate()
                self.assertEqual(len(draft.read()), 128 + 800_000)
        self.assertEqual(process.returncode, -signal.SIGTERM)
        self.assertEqual(self.listing("out"), ["a.npy", "z.npy"])
        self.assertEqual((self.folder / "out/z.npy").stat().st_size, 128 + 800_000)


class Cache(TdslcCase):
    def test_a_build_that_was_cut_short_or_damaged_is_made_again(self):
        compiler = self.write("compiler", FAILING_COMPILER)
        compiler.chmod(0o755)
        cache = self.folder / "cache"
        env = {"TDSL_CACHE": str(cache), "CXX": str(compiler)}

        self.fails(1, "cannot write", *RUN, env=env, **limited(FSIZE=4096))
        self.assertEqual(
            self.call(*RUN, env=env | {"THEN": "kill -KILL $PPID; exit"}).returncode, -signal.SIGKILL
        )
        no_room = (
            "echo 'ld: No space left on device'; echo 'collect2: error: ld returned 1 exit status'; exit 1"
        )
        self.fails(1, "No space left", *RUN, env=env | {"THEN": no_room})
        (built,) = cache.glob("build-*/built.so")
        self.assertEqual(built.read_text(), "part\n")

        # As after a power cut: the size and the time are right, and the contents are not.
        (prelude,) = cache.glob("prelude-*/*.gch")
        status = prelude.stat()
        os.truncate(prelude, 1 << 20)
        os.truncate(prelude, status.st_size)
        os.utime(prelude, ns=(status.st_atime_ns, status.st_mtime_ns))
        (header,) = cache.glob("runtime-*/runtime/tdsl.h")
        header.write_text("#error damaged\n")
        self.assertEqual(self.succeeds(*RUN, env=env), RESULT)
        self.assertFalse(prelude.exists())


if __name__ == "__main__":
    unittest.main()
