"""A test case that runs tdslc in a folder of its own."""

import os
import resource
import subprocess
import tempfile
import unittest
from pathlib import Path

TDSLC = str(Path(os.environ["TDSLC"]).absolute())

SCALE = "export def scale(x: f32[N], alpha: f32 = 2) -> (y: f32[N]) { y = alpha * x }\n"


def limited(**limits):
    """Options for `call`, such as limited(FSIZE=4096)."""

    def apply():
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return {"preexec_fn": apply}


class TdslcCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.write("scale.tdsl", SCALE)

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def call(self, *arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        environment = os.environ | (env or {})
        return subprocess.run([TDSLC, *arguments], cwd=self.folder, env=environment, check=False, **options)

    def succeeds(self, *arguments, **options):
        done = self.call(*arguments, **options)
        self.assertEqual(done.returncode, 0, f"{done.stdout}{done.stderr}")
        return done.stdout

    def fails(self, status, message, *arguments, **options):
        done = self.call(*arguments, **options)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(message, done.stderr)

    def listing(self, name):
        return sorted(path.name for path in (self.folder / name).glob("*"))
