"""Builds fuzzers with libFuzzer and AddressSanitizer, and runs each for some minutes of processor time."""

import argparse
import hashlib
import os
import re
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

ENVIRONMENT = Path(os.environ["CONDA_PREFIX"])
DATA = ["compiler/driver/data_files.cc", "compiler/driver/elements.cc", "compiler/interpret/array.cc"]
DATA += [
    "compiler/base/type.cc",
    "compiler/interpret/doubt.cc",
    "compiler/tensor/*.cc",
    "compiler/symbolic/*.cc",
]
SYNTAX = ["compiler/base/*.cc", "compiler/syntax/*.cc"]
TUNING = ["compiler/driver/tuning_file.cc", "compiler/driver/files.cc", "compiler/loops/program.cc"]
TUNING += ["compiler/symbolic/*.cc", "compiler/tensor/function.cc"]
CHECK = [f"compiler/{folder}/*.cc" for folder in ("check", "gradient", "symbolic", "tensor")]
CHECK += ["compiler/driver/files.cc", "tests/fuzz/mutate_source.cc"]
# Each target's sources and seeds.
TARGETS = {
    "npy": (DATA, seeds.npy),
    "safetensors": (DATA, seeds.safetensors),
    "tuning": (TUNING, seeds.tuning),
    "parser": (SYNTAX, seeds.programs),
    "checker": (SYNTAX + CHECK, seeds.programs),
}
SANITIZERS = "address,signed-integer-overflow,shift,integer-divide-by-zero"
LONGEST_INPUT = 2048
# Interned expressions are never freed, so a fuzzer starts afresh after this many seconds.
ROUND_SECONDS = 400
MOST_FAULTS = 40

interrupted = threading.Event()


def compiler():
    (gcc,) = ENVIRONMENT.glob("lib/gcc/x86_64-conda-linux-gnu/*/crtbegin.o")
    return [
        f"{ENVIRONMENT}/bin/clang++",
        "--no-default-config",
        "--target=x86_64-conda-linux-gnu",
        f"--sysroot={ENVIRONMENT}/x86_64-conda-linux-gnu/sysroot",
        f"--gcc-install-dir={gcc.parent}",
    ]


def is_stale(product, inputs):
    return not product.exists() or any(
        not Path(path).exists() or Path(path).stat().st_mtime > product.stat().st_mtime for path in inputs
    )


def grammar_sources(folder):
    sources = [folder / "grammar/TdslLexer.cpp", folder / "grammar/TdslParser.cpp"]
    if is_stale(sources[0], ["grammar/Tdsl.g4"]):
        (jar,) = ENVIRONMENT.glob("lib/antlr4-*-complete.jar")
        flags = "-Dlanguage=Cpp -no-listener -no-visitor -Xexact-output-dir -package tdslc::grammar".split()
        subprocess.run(["java", "-jar", jar, *flags, "-o", folder / "grammar", "grammar/Tdsl.g4"], check=True)
    return sources


def compiled(source, folder):
    product = folder / "objects" / f"{source.parent.name}-{source.stem}.o"
    depfile = product.with_suffix(".d")
    if is_stale(product, re.findall(r"\S+\.(?:h|cc)\b", depfile.read_text()) if depfile.exists() else []):
        flags = "-std=c++20 -O1 -gline-tables-only -w -MMD -ffunction-sections -D_GLIBCXX_ASSERTIONS".split()
        flags += [f"-fsanitize=fuzzer-no-link,{SANITIZERS}", "-fno-sanitize-recover", "-I.", f"-I{folder}"]
        flags += [f"-isystem{ENVIRONMENT}/include{below}" for below in ("", "/antlr4-runtime")]
        subprocess.run([*compiler(), *flags, "-c", source, "-o", product], check=True)
    return product


def build(name, folder, pool):
    patterns = [f"tests/fuzz/{name}.cc", "tests/fuzz/target.cc", *TARGETS[name][0]]
    sources = [path for each in patterns for path in Path().glob(each) if not path.stem.endswith("_test")]
    if SYNTAX[-1] in patterns:
        sources += grammar_sources(folder)
    (folder / "objects").mkdir(parents=True, exist_ok=True)
    objects = list(pool.map(lambda source: compiled(source, folder), sources))
    if is_stale(folder / name, objects):
        # What a target never calls is dropped, with its references to sources that are not built.
        flags = [f"-fsanitize=fuzzer,{SANITIZERS}", "-fuse-ld=lld", "-Wl,--gc-sections", "-lfmt"]
        flags += [f"-L{ENVIRONMENT}/lib", f"-Wl,-rpath,{ENVIRONMENT}/lib", "-l:libantlr4-runtime.a"]
        flags += [f"-Wl,--defsym=try_input=try_{name}"]
        subprocess.run([*compiler(), *objects, *flags, "-o", folder / name], check=True)


def seeded_corpus(name, folder):
    corpus = folder / f"{name}-corpus"
    if not corpus.exists():
        corpus.mkdir()
        for seed in TARGETS[name][1]():
            if len(seed) <= LONGEST_INPUT:
                (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    return corpus


def fuzz(name, folder, corpus, minutes):
    """Goes on after a fault, whose input and report are kept. Says whether there was none."""
    flags = [f"-max_len={LONGEST_INPUT}", "-timeout=0", "-rss_limit_mb=4000", "-malloc_limit_mb=2000"]
    flags += [
        "-detect_leaks=0",
        "-close_fd_mask=2",
        "-print_final_stats=1",
        f"-artifact_prefix={folder}/{name}-",
    ]
    seconds = runs = faults = 0
    while seconds < 60 * minutes and faults < MOST_FAULTS and not interrupted.is_set():
        with subprocess.Popen([folder / name, *flags, corpus], stderr=subprocess.PIPE) as fuzzer:
            limit = int(min(60 * minutes - seconds, ROUND_SECONDS)) + 1
            resource.prlimit(fuzzer.pid, resource.RLIMIT_CPU, (limit, resource.RLIM_INFINITY))
            log = fuzzer.stderr.read().decode(errors="replace")
            _, status, usage = os.wait4(fuzzer.pid, 0)
        (folder / f"{name}.log").write_text(log)
        seconds += usage.ru_utime + usage.ru_stime
        runs += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
        if status and not interrupted.is_set():
            faults += 1
            found = re.search(r"Test unit written to (.*)", log)
            print(f"{name}: FAULT {found[1] if found else log[-2000:]}", flush=True)
        print(f"{name}: {seconds / 60:.1f} minutes, {runs} runs, {faults} faults", flush=True)
    return faults == 0


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TARGET", choices=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--minutes", type=float, default=20, help="for each target; 0 only builds")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for programs and findings")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    names = args.names or list(TARGETS)
    folder = args.folder.absolute()

    # As deep a stack as tdslc gives itself.
    resource.setrlimit(resource.RLIMIT_STACK, (512 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    with ThreadPoolExecutor(args.jobs) as pool:
        for name in names:
            build(name, folder, pool)
        corpora = {name: seeded_corpus(name, folder) for name in names}
        signal.signal(signal.SIGINT, lambda *_: interrupted.set())
        return (
            0
            if all(list(pool.map(lambda name: fuzz(name, folder, corpora[name], args.minutes), names)))
            else 1
        )


if __name__ == "__main__":
    sys.exit(main())
