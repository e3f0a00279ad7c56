"""Writes the relocatable archive: archive.py TDSLC FOLDER. `./dev package` runs it."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
VERSION = tomllib.loads((HERE.parent / "pyproject.toml").read_text())["project"]["version"]
FILES = {
    "NOTICE": "share/doc/tdsl",
    "TDSLConfig.cmake": "lib/cmake/TDSL",
    "TDSLConfigVersion.cmake": "lib/cmake/TDSL",
    "tdsl.pc": "lib/pkgconfig",
}


def lay_out(tdslc: Path, root: Path) -> None:
    (root / "bin").mkdir()
    shutil.copy(tdslc, root / "bin/tdslc")
    if (helper := tdslc.with_name("tdslc-clang")).exists():
        shutil.copy(helper, root / "bin")
    subprocess.run([root / "bin/tdslc", "runtime", "-o", root / "include/tdsl"], check=True)
    for name, folder in FILES.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / name).write_text((HERE / name).read_text().replace("@VERSION@", VERSION))


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Times stay, so that a build system sees a new compiler as new."""
    mode = 0o755 if member.mode & 0o100 else 0o644
    return member.replace(uid=0, gid=0, uname="", gname="", mode=mode, deep=False)


def main(tdslc: str, folder: str) -> None:
    name = f"tdsl-{VERSION}"
    path = Path(folder) / f"{name}-linux-x86_64.tar.gz"
    draft = path.with_suffix(".part")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as root:
        lay_out(Path(tdslc), Path(root))
        with tarfile.open(draft, "w:gz", compresslevel=6) as archive:
            archive.add(root, name, filter=anonymous)
    draft.replace(path)
    print(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
