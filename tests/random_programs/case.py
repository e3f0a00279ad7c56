"""Draws a case from a seed, and has `tdslc judge` decide batches of them."""

import json
import os
import random
import re
import subprocess
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from families import Library, Product, Recurrence, Rows, Scatter, Shuffle
from program import Program
from statements import Mixture
from structures import Chain, Network, Pipeline

# With each one's share of the seeds.
KINDS: dict[type[Program], int] = {Mixture: 40, Shuffle: 7, Rows: 13, Recurrence: 7, Scatter: 6, Product: 9}
KINDS |= {Chain: 8, Pipeline: 3, Network: 5, Library: 2}

# With each one's probability. The last three change the data.
FLAGS = {"tiny": 0.7, "deterministic": 0.25, "tuned": 0.2, "strided": 0.25, "older": 0.25}
FLAGS |= {"ties": 0.12, "wide": 0.06, "extremes": 0.12}

SECONDS_A_CASE = 120


@dataclass(frozen=True)
class Case:
    seed: int
    source: str
    sizes: list[dict[str, int]]  # the first that suits the program is taken
    flags: list[str]
    most_points: int


@dataclass
class Verdict:
    verdict: str  # same, different, failed, or refused by the checker
    message: str
    sizes: dict[str, int] = field(default_factory=dict)
    schedules: list[str] = field(default_factory=list)
    cells: int = 0
    close_cells: int = 0


def draw_case(seed: int, kind: type[Program] | None = None) -> Case:
    generator = random.Random(seed)
    drawn = generator.choices([*KINDS], [*KINDS.values()])[0]
    program = (kind or drawn)(generator, generator.random() < 0.2)
    sizes = [{size: generator.choice(values) for size, values in program.lengths.items()} for _ in range(24)]
    flags = [flag for flag, probability in FLAGS.items() if program.chance(probability)]
    # A chain of small fixed sizes is stored, and so is no chain.
    share = 0.0 if isinstance(program, Chain) else generator.choice([0, 0, 0.5, 1])
    flags += [f"fix-{size}" for size in program.lengths if program.chance(share)]
    return Case(
        seed, program.source, sizes, flags, 1_500_000 if isinstance(program, Product | Chain) else 200_000
    )


def read_cases(path: Path) -> list[Case]:
    """Each starts with a line such as `# case N=3,K=1 tiny fix-K: why`, which is how failures are printed."""
    cases = []
    for text in re.split(r"^# case ", path.read_text(), flags=re.M)[1:]:
        head, source = text.split("\n", 1)
        settings = re.findall(r"([\w-]+)(?:=(\d+))?", head.split(":")[0])
        sizes = {name: int(value) for name, value in settings if value}
        flags = [name for name, value in settings if not value]
        cases.append(Case(sizes.pop("seed", 0), source, [sizes], flags, 10**7))
    return cases


@dataclass(frozen=True)
class Judge:
    """Builds as a user's `tdslc run` does, or else quickly: unoptimized, and only the variants that run."""

    tdslc: Path
    target: str
    is_quick: bool

    def environment(self, cache: str) -> dict[str, str]:
        # Three threads leave a remainder where two would not.
        variables = {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive", "TDSL_CACHE": cache}
        if self.is_quick:
            # GCC takes half the time if it need not inline the runtime.
            variables["TDSL_CXXFLAGS"] = f"-O0 -Dalways_inline=unused {os.environ.get('TDSL_CXXFLAGS', '')}"
            variables["POCL_EXTRA_BUILD_FLAGS"] = "-cl-opt-disable"
        return {**os.environ, **variables}

    def __call__(self, cases: list[Case], cache: str) -> list[Verdict]:
        """A crash or a hang takes the rest of a batch with it, so that rest is tried again in halves."""
        with tempfile.TemporaryFile("w+") as output:
            try:
                done = subprocess.run(
                    [self.tdslc, "judge", "--target", self.target],
                    input="".join(json.dumps(asdict(case)) + "\n" for case in cases),
                    stdout=output,
                    stderr=subprocess.PIPE,
                    text=True,
                    env=self.environment(cache),
                    timeout=SECONDS_A_CASE * (1 + len(cases) / 8),
                    check=False,
                )
                if done.returncode in (1, 2):
                    raise SystemExit(done.stderr)  # the target cannot be used here
                problem = done.stderr
            except subprocess.TimeoutExpired:
                problem = "it did not end"
            output.seek(0)
            verdicts = {line.pop("case"): Verdict(**line) for line in map(json.loads, output)}
        if len(cases) == 1:
            return [verdicts.get(0, Verdict("failed", problem))]
        rest = [number for number in range(len(cases)) if number not in verdicts]
        for half in filter(None, (rest[: len(rest) // 2], rest[len(rest) // 2 :])):
            verdicts |= zip(half, self([cases[number] for number in half], cache), strict=True)
        return [verdicts[number] for number in range(len(cases))]
