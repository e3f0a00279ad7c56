"""What a user starts from, in a folder outside the checkout. Each thing is made once, from $TDSLC."""

import atexit
import functools
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
TOOLCHAIN = Path(os.environ["TDSL_ENV"]) / "bin"
ROOT = Path(tempfile.mkdtemp(prefix="tdsl-routes-"))
atexit.register(shutil.rmtree, ROOT)

# The environment's compilers see its xsimd and DLPack, and so would hide a header that a package lacks.
CC = shutil.which("gcc", path=os.defpath) or str(TOOLCHAIN / "gcc")
CXX = shutil.which("g++", path=os.defpath) or str(TOOLCHAIN / "g++")
NVCC = str(TOOLCHAIN / "nvcc")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "CONDA_PREFIX"} | {
    "CC": CC,
    "CXX": CXX,
    "TDSL_CACHE": str(ROOT / "cache"),
}
# A user of a git URL has no compiler, unless `./dev routes` was itself given one.
FROM_SOURCE = {} if os.environ.get("TDSL_GIVEN_COMPILER") else {"TDSLC": ""}


def run(*command, cwd=ROOT, env=None, fails=False):
    """Gives all that the command prints."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env=ENVIRONMENT | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert bool(done.returncode) == fails, f"{command} ended with {done.returncode}:\n{done.stdout}"
    return done.stdout


@functools.cache
def repository():
    """The working tree, as the one commit of a git repository."""
    clone = ROOT / "tdsl"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, clone / name)
    run("git", "init", "--initial-branch=main", cwd=clone)
    run("git", "add", "--all", cwd=clone)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "--message=Test", cwd=clone)
    return clone


@functools.cache
def distribution():
    run("./dev", "package", cwd=repository())
    return repository() / "dist"


@functools.cache
def prefix():
    """The archive, unpacked and then moved."""
    (path,) = distribution().glob("*.tar.gz")
    with tarfile.open(path) as archive:
        archive.extractall(ROOT / "unpacked", filter="data")
    (unpacked,) = (ROOT / "unpacked").iterdir()
    return unpacked.rename(ROOT / "moved")


def copy_of_example(name, folder):
    return Path(shutil.copytree(CHECKOUT / "examples" / name, ROOT / folder))


def shown_in(page, language):
    """The page's blocks of code in that language."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (CHECKOUT / f"docs/{page}.md").read_text(), re.M | re.S)
    return [block for label, block in blocks if label == language]


def change_activation(project):
    """With it, the example prints -4 8 12."""
    (project / "modules/activations.tdsl").write_text("def activation(x) = 2 * x\n")


def activate_by_header(project):
    """The same change, by a header that needs the folder `maths/include`, and GAIN defined as 2."""
    (project / "maths/include").mkdir(parents=True, exist_ok=True)
    (project / "maths/include/gain.h").write_text("inline float gained(float x) { return GAIN * x; }\n")
    (project / "modules/activations.tdsl").write_text(
        'from "gain.h" import gained\ndef activation(x) = gained(x)\n'
    )
