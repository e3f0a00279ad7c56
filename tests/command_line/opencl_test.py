"""`--target opencl`: the files that it writes, and how it finds a device."""

import json
import unittest

from tdslc_case import TdslcCase

RUN = ("run", "scale.tdsl", "x=[1,2]", "--target", "opencl")


class OpenClTest(TdslcCase):
    def test_compiling_needs_no_opencl_and_no_compiler(self):
        self.succeeds("scale.tdsl", "-o", "out", "--target", "cpu,opencl", env={"CXX": "/nonexistent"})
        self.assertEqual(self.listing("out"), ["scale.tdsl.cc", "scale.tdsl.cl.cc", "scale.tdsl.h"])

    def test_trace_names_the_kernel(self):
        output = self.succeeds(*RUN, "--trace")
        self.assertRegex(output, r"kernel scale_y\w*_kernel +[\d.]+ us")
        self.assertIn("[2, 4]", output)

    def test_bench_times_a_call(self):
        result = json.loads(
            self.succeeds("bench", "scale.tdsl", "--target", "opencl", "--size", "N=2", "--json")
        )
        self.assertEqual((result["kernels"], result["graph"]), (1, False))
        self.assertGreater(result["microseconds"], 0)

    def test_no_driver(self):
        self.write("vendors/none", "")
        self.fails(
            1, "no OpenCL device was found", *RUN, env={"OCL_ICD_VENDORS": str(self.folder / "vendors")}
        )

    def test_an_unknown_device_lists_the_known(self):
        message = "is 'abacus', which is in no device's name:\n  "
        self.fails(1, message, *RUN, env={"TDSL_OPENCL_DEVICE": "abacus"})

    def test_no_headers(self):
        self.write("broken/CL/cl.h", "#error missing\n")
        flags = {"TDSL_CXXFLAGS": f"-I{self.folder / 'broken'}"}
        self.fails(1, "finds OpenCL's headers and libOpenCL", *RUN, env=flags)


if __name__ == "__main__":
    unittest.main()
