"""What a caller may rely on, for any export. sweep.py runs this on the folders that it has prepared."""

import ctypes
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from cases import ALIGNED, ODD, Case
from library import INVALID_ARGUMENT, OUT_OF_MEMORY, Call, Description, View, dtype_of
from memory import LAYOUTS, Gpu, Host, Placed


class Trial:
    """A case in a device's memory."""

    def __init__(self, checks: "Checks", case: Case, layouts: dict[str, str]) -> None:
        self.checks, self.device = checks, checks.devices.enter_context(checks.new_device())
        shapes = {name: np.shape(value) for name, value in (case.inputs | case.wanted).items()}
        self.tensors = {
            name: Placed(self.device, shapes[name], dtype_of(slot["type"]), layouts.get(name, "contiguous"))
            for name, slot in checks.tensors.items()
        }
        self.load(case)
        self.call = self.call_with({})

    def load(self, case: Case) -> None:
        self.case = case
        for name, tensor in self.tensors.items():
            values = case.inputs.get(name)
            if values is not None and self.checks.tensors[name]["type"] == "bf16":
                values = values.view(np.uint32) >> 16
            tensor.write(values)

    def call_with(self, views: dict[str, View]) -> Call:
        given = self.case.inputs | self.tensors | views
        return Call(self.checks.library, self.checks.export, self.device, given)

    def compare(self, code: int) -> None:
        self.call.finish(code)
        for name, tensor in self.tensors.items():
            if name not in self.case.wanted:
                assert tensor.is_untouched(), f"the input {name} was written"
                continue
            got, wanted, kind = tensor.read(), self.case.wanted[name], self.checks.tensors[name]["type"]
            if kind == "bf16":
                got = (got.astype(np.uint32) << 16).view(np.float32)
            # Other tests bound the rounding. A wrong address gives far more.
            share = 0 if wanted.dtype.kind in "iub" else 2**-7 if kind.endswith("f16") else 2**-15
            noise = share * float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            is_wrong = ~np.isclose(got, wanted, rtol=0, atol=noise, equal_nan=True)
            if is_wrong.any():
                at = tuple(np.argwhere(is_wrong)[0].tolist())
                raise AssertionError(
                    f"{name}{list(at)} is {got[at]}, not {wanted[at]}; {is_wrong.sum()} differ"
                )

    def expect_refusal(self, call: Call, code: int, word: bytes) -> None:
        assert call.start() == code and word in call.context.message, f"not refused: {call.context.message!r}"
        assert all(tensor.is_untouched() for tensor in self.tensors.values()), "a refused call wrote"


class Checks:
    def __init__(self, library: Path, target: str, export: Description, cases: list[Case]) -> None:
        self.library, self.export, self.cases = ctypes.CDLL(library), export, cases
        self.new_device = Gpu if target == "cuda" else Host
        self.devices = ExitStack()
        slots = export["parameters"] + export["results"]
        self.tensors = {slot["name"]: slot for slot in slots if slot["kind"] not in ("scalar", "size")}

    def in_layouts(self, case: Case, layouts: dict[str, str]) -> None:
        trial = Trial(self, case, layouts)
        trial.call.give_scratch(trial.call.scratch_bytes)
        trial.compare(trial.call.start())

    def refusals(self) -> None:
        trial = Trial(self, self.cases[0], {})
        if trial.call.scratch_bytes:
            trial.call.give_scratch(trial.call.scratch_bytes - 1)
            trial.expect_refusal(trial.call, OUT_OF_MEMORY, b"scratch")
        for name in trial.case.wanted:
            written = trial.tensors[name]
            for other in set(trial.tensors.values()) - {written}:
                call = trial.call_with({name: View(other.address, written.shape, written.strides)})
                trial.expect_refusal(call, INVALID_ARGUMENT, b"overlap")

    def at_once(self, run_together: Callable[[Callable[[], None], int], None]) -> None:
        """Large and small calls, half of which take their own scratch."""
        trials = [Trial(self, case, {}) for case in (self.cases * 4)[-8:]]
        for trial in trials[::2]:
            trial.call.give_scratch(trial.call.scratch_bytes)
        waiting, codes, barrier = list(trials), {}, threading.Barrier(len(trials))

        def work() -> None:
            trial = waiting.pop()
            barrier.wait(60)
            codes[trial] = trial.call.start()

        run_together(work, len(trials))
        for trial in trials:
            trial.compare(codes[trial])

    @staticmethod
    def on_threads(work: Callable[[], None], count: int) -> None:
        threads = [threading.Thread(target=work) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def in_openmp_region(self, work: Callable[[], None], count: int) -> None:
        self.library.GOMP_parallel(ctypes.CFUNCTYPE(None)(work), None, count, 0)

    def replayed(self, has_scratch: bool) -> None:
        trial = Trial(self, self.cases[0], {})
        if has_scratch:
            trial.call.give_scratch(trial.call.scratch_bytes)
        codes = []
        replay = trial.device.capture(lambda: codes.append(trial.call.start()))
        assert all(tensor.is_untouched() for tensor in trial.tensors.values()), "work escaped the graph"
        for case in (self.cases[1], self.cases[0]):
            trial.load(case)
            replay()
            trial.compare(codes[0])

    def all(self, is_brief: bool) -> Iterator[tuple[str, Callable[[], None]]]:
        for case in self.cases:
            if case.repeats:
                ways = [{name: "repeated"} for name, slot in self.tensors.items() if slot["kind"] == "input"]
            elif is_brief or not any(case.sizes.items() <= each.items() for each in (ALIGNED, ODD)):
                ways = [dict.fromkeys(self.tensors, layout) for layout in ("contiguous", "reversed")]
            else:
                # One argument alone may be what rules a variant out.
                ways = [{name: layout} for name in self.tensors for layout in LAYOUTS[1:]]
                ways += [dict.fromkeys(self.tensors, layout) for layout in LAYOUTS[:-1]]
            for layouts in ways:
                yield f"{case.sizes} {layouts}", partial(self.in_layouts, case, layouts)
        if is_brief:
            return
        yield "refusals", self.refusals
        yield "on threads", partial(self.at_once, self.on_threads)
        if self.new_device is Host:
            yield "in an OpenMP region", partial(self.at_once, self.in_openmp_region)
        else:
            yield "in a graph", partial(self.replayed, True)
            yield "in a graph, with its own scratch", partial(self.replayed, False)


def main(mode: str, *folders: str) -> int:
    failures = 0
    for folder in map(Path, folders):
        os.environ["KERNEL_LOG"] = str(folder / "kernels")
        target, programs = pickle.loads((folder / "cases").read_bytes())
        for export, cases in programs:
            checks = Checks(folder / "built.so", target, export, cases)
            for what, check in checks.all(is_brief=mode == "brief"):
                # A crash leaves its cause as the last line.
                print(f"trying {folder.name} {export['name']} {what}", flush=True)
                try:
                    with checks.devices:
                        check()
                except AssertionError as error:
                    failures += 1
                    print(f"FAIL {folder.name} {export['name']} {what}: {error}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
