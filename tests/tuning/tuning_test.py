"""tdslc tune, and the file that it writes. version1.json must open in every release."""

import json
import os
import pty
import signal
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.append("tests/command_line")
from tdslc_case import TDSLC, TdslcCase  # noqa: E402

HERE = Path("tests/tuning")
SAMPLE = (HERE / "version1.json").read_text()
TUNE = ["tune", "shift.tdsl", "--entry", "shift", "--size", "M=300,N=200"]


class TuningCase(TdslcCase):
    def setUp(self):
        super().setUp()
        self.source = self.write("shift.tdsl", (HERE / "shift.tdsl").read_text())
        self.file = self.write("shift.tuning.json", SAMPLE)

    def edit(self, **fields):
        sample = json.loads(SAMPLE)
        sample["entries"][0] |= fields
        self.file.write_text(json.dumps(sample))

    def compile(self, *flags):
        """The C++, the CUDA and the warnings."""
        done = self.call("shift.tdsl", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return *((self.folder / f"shift.tdsl.{kind}").read_text() for kind in ("cc", "cu")), done.stderr


class Reading(TuningCase):
    def test_the_sample_chooses_schedules_without_a_gpu(self):
        cpp, cuda, warnings = self.compile("--tuning", "shift.tuning.json")
        self.assertEqual(warnings, "")
        self.assertIn("32 by 32 tiles", cpp)
        untuned_cpp, untuned_cuda, _ = self.compile()
        self.assertNotIn("32 by 32 tiles", untuned_cpp)
        self.assertGreater(cuda.count("512"), untuned_cuda.count("512"))

    def test_tuned_code_is_right(self):
        self.succeeds("test", "shift.tdsl", "--entry", "shift", "--tuning", "shift.tuning.json")
        self.succeeds("test", "shift.tdsl", "--target", "cuda-sim", "--tuning", "shift.tuning.json")

    def test_bazel_passes_the_file_on(self):
        self.assertIn("32 by 32 tiles", (HERE / "shift.tdsl.cc").read_text())

    def test_a_stale_entry_is_ignored_with_a_warning(self):
        untuned = self.compile()[0]
        tuned_cuda = self.compile("--tuning", "shift.tuning.json")[1]
        for fields, reason in [
            ({"kernel": "shift_z"}, "there is no such kernel"),
            ({"export": "gone"}, "there is no export gone"),
            ({"computes": ["y[j, i] = x[i, j] + 2"]}, "the kernel computes other statements now"),
            ({"choices": {"transpose_side": 32, "gone": 1}}, "the kernel has no choice gone = 1"),
            ({"choices": {"transpose_side": -7}}, "the kernel has no choice transpose_side = -7"),
            ({"fix": {"M": 8}}, "it was tuned with --fix M=8"),
        ]:
            with self.subTest(reason):
                self.edit(**fields)
                cpp, cuda, warnings = self.compile("--tuning", "shift.tuning.json")
                self.assertIn(f"on cpu is stale, and is ignored: {reason}", warnings)
                self.assertEqual(cpp, untuned)
                self.assertEqual(cuda, tuned_cuda)

    def test_a_file_for_another_program_gets_a_warning(self):
        done = self.call("scale.tdsl", "--tuning", "shift.tuning.json")
        self.assertEqual(
            (done.returncode, done.stderr), (0, "warning: shift.tuning.json has no entry for scale.tdsl\n")
        )

    def test_spacing_and_unknown_fields_do_not_matter(self):
        self.edit(computes=["y[j,i]=x[i,j]+1"], note="later")
        self.file.write_text("\ufeff" + self.file.read_text() + "\r\n")
        cpp, _, warnings = self.compile("--tuning", "shift.tuning.json")
        self.assertEqual(warnings, "")
        self.assertIn("32 by 32 tiles", cpp)

    def test_a_broken_file_is_an_error_and_is_not_overwritten(self):
        twins = json.loads(SAMPLE)
        twins["entries"] *= 2
        for text, message in [
            (SAMPLE[:100], "shift.tuning.json is not JSON"),
            ("[]", "is no tuning file"),
            (
                SAMPLE.replace('"version": 1', '"version": 2'),
                "has format version 2, and this tdslc reads version 1",
            ),
            (SAMPLE.replace('"entries"', '"other"'), 'needs "entries", a list'),
            (SAMPLE.replace(": 512", ": 512.5"), 'entry 2 needs "choices", an object of whole numbers'),
            (SAMPLE.replace('"entries": [', '"entries": [3,'), 'entry 1 needs "source", a string'),
            (json.dumps(twins), "has two entries for shift_y on cpu"),
        ]:
            with self.subTest(message):
                self.file.write_text(text)
                self.fails(1, message, "shift.tdsl", "--tuning", "shift.tuning.json")
                self.fails(1, message, *TUNE)
                self.assertEqual(self.file.read_text(), text)
        self.fails(1, "cannot read gone.json", "shift.tdsl", "--tuning", "gone.json")


class Writing(TuningCase):
    def entries(self):
        return {entry["kernel"]: entry for entry in json.loads(self.file.read_text())["entries"]}

    def test_each_candidate_is_timed_under_a_progress_bar(self):
        self.file.unlink()
        screen, terminal = pty.openpty()
        report = self.succeeds(*TUNE, "--budget", "10000", stderr=terminal)
        self.assertRegex(os.read(screen, 1 << 16).decode(), r"\[#+ +\] 2/\d")
        self.assertRegex(report, r"shift_y transpose_side = 32: \S+ us")
        self.assertRegex(report, r"after (\d+) of \1 candidates; saved in shift.tuning.json")
        self.assertNotIn("refused", report)
        entry = self.entries()["shift_y"]
        self.assertEqual(entry["measured"]["sizes"], {"M": 300, "N": 200})
        self.assertEqual(bool(entry["choices"]), ", kept" in report)
        self.assertEqual(self.compile("--tuning", "shift.tuning.json")[2], "")

    def test_a_spent_budget_ends_the_run_and_other_entries_stay(self):
        other = self.entries()["twice_y"]
        report = self.succeeds(*TUNE, "--budget", "0")
        self.assertIn("the saved choices", report)
        self.assertRegex(report, r"after 0 of \d+ candidates \(--budget ran out\)")
        self.assertEqual(self.entries()["twice_y"], other)

    def test_an_interrupted_run_leaves_a_whole_file(self):
        self.file.unlink()
        with subprocess.Popen([TDSLC, *TUNE], cwd=self.folder, stdout=subprocess.PIPE, text=True) as run:
            lines = run.stdout.readline() + run.stdout.readline()
            run.send_signal(signal.SIGTERM)
        self.assertIn("shift_y", self.entries())
        self.assertTrue(", kept" not in lines or self.entries()["shift_y"]["choices"])
        self.assertEqual(self.listing("."), ["scale.tdsl", "shift.tdsl", "shift.tuning.json"])

    def test_a_candidate_with_other_results_is_refused(self):
        self.file.unlink()
        spoil = "grep -qs '32 by 32 tiles' program.cc && sed -i 's/1\\.0f/2.0f/' program.cc"
        compiler = self.write(
            "spoiling-c++", f'#!/bin/sh\n{spoil}\nexec {os.environ.get("CXX", "c++")} "$@"\n'
        )
        compiler.chmod(0o755)
        report = self.succeeds(*TUNE, "--budget", "10000", env={"CXX": str(compiler)})
        self.assertIn("transpose_side = 32: refused, as its results differ", report)
        self.assertNotEqual(self.entries()["shift_y"]["choices"].get("transpose_side"), 32)

    def test_every_size_is_needed(self):
        self.fails(2, "give every size of shift: --size N=...", *TUNE[:-1], "M=3")


if __name__ == "__main__":
    unittest.main()
