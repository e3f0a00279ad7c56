"""The values and files that `tdslc run` reads, and the files that it writes."""

import io
import json
import struct
import unittest

import numpy as np
from tdslc_case import TdslcCase, limited

TYPES = {
    "bool": "?",
    "i8": "i1",
    "i16": "i2",
    "i32": "i4",
    "i64": "i8",
    "u8": "u1",
    "u16": "u2",
    "u32": "u4",
    "u64": "u8",
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "c64": "c8",
    "c128": "c16",
}


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.asanyarray(array), version)
    return buffer.getvalue()


def safetensors(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


class Data(TdslcCase):
    def command(self, kind, rank, value):
        shape = ", ".join(f"N{axis}" for axis in range(rank))
        self.write("copy.tdsl", f"export def f(x: {kind}[{shape}]) -> (y: {kind}[{shape}]) {{ y = x }}")
        if isinstance(value, bytes):
            value = self.write("x.npy", value).name
        return "run", "copy.tdsl", "--target", "ref", f"x={value}", "-o", "out"

    def assert_reads(self, kind, value, want):
        want = np.asarray(want, TYPES.get(kind, "f4"))
        self.succeeds(*self.command(kind, want.ndim, value))
        self.assertEqual((self.folder / "out/y.npy").read_bytes()[:6], b"\x93NUMPY")
        np.testing.assert_array_equal(np.load(self.folder / "out/y.npy"), want, strict=True)

    def assert_refuses(self, kind, rank, value, message):
        self.fails(1, message, *self.command(kind, rank, value))
        self.assertEqual(self.listing("out"), [])


class Npy(Data):
    def test_every_type_in_either_byte_order_and_layout(self):
        for kind, dtype in TYPES.items():
            values = (np.arange(24).reshape(2, 3, 4) % 7 * (1 + 2j if kind[0] == "c" else 1)).astype(dtype)
            for order, layout in ("<C", ">F"):
                with self.subTest(kind=kind, order=order):
                    self.assert_reads(kind, npy(values.astype(order + dtype, order=layout)), values)

    def test_versions_rank_0_and_empty(self):
        for version in ((1, 0), (2, 0), (3, 0)):
            self.assert_reads("f32", npy(np.eye(2, 3, 1, ">f4", "F"), version), np.eye(2, 3, 1))
            self.assert_reads("f32", npy([1.5, 2], version), [1.5, 2])
        self.assert_reads("f64", npy(2.5), 2.5)
        self.assert_reads("f32", npy(np.zeros((3, 0, 2))), np.zeros((3, 0, 2)))
        self.assert_reads("f64", npy(np.array([1.5, -3], np.longdouble)), [1.5, -3])
        self.assert_reads("c128", npy(np.array(1 - 2j, ">G")), 1 - 2j)

    def test_conversions_round_once(self):
        self.assert_reads("bf16", npy([1 + 2**-8 + 2**-40]), [1 + 2**-7])
        self.assert_reads("bf16", npy([2**62 + 2**54 + 1]), [2**62 + 2**55])
        self.assert_reads("f16", npy([1e9, -np.inf, np.nan]), [np.inf, -np.inf, np.nan])
        self.assert_reads("u64", npy([2**63 - 1]), [2**63 - 1])
        self.assert_reads("c64", npy([True, False]), [1, 0])

    def test_conversions_that_lose_something_are_refused(self):
        self.assert_refuses("u8", 2, npy([[1, 2], [-3, 4]]), "x[1, 0] is -3, which does not fit in u8")
        self.assert_refuses("i64", 1, npy(np.array([2**63], "u8")), "9223372036854775808, which does not fit")
        self.assert_refuses("i32", 1, npy([1.0]), "without a cast")
        self.assert_refuses("f32", 1, npy([1j]), "without a cast")
        self.assert_refuses("bool", 1, npy([1]), "without a cast")
        self.assert_refuses("f32", 2, npy([1.0]), "x must have rank 2, but x.npy has rank 1")

    def test_other_files_are_refused(self):
        good = npy(np.ones(4, "f4"))
        archive = io.BytesIO()
        np.savez(archive, x=np.ones(4))
        for contents, message in [
            (b"", "is not a .npy file"),
            (b"1,2,3,4\n", "is not a .npy file"),
            (archive.getvalue(), ".npz"),
            (good[:40], "cut short inside its header"),
            (good[:-1], "needs 16 bytes of data, and it has 15"),
            (good + good, "must hold one array"),
            (good[:6] + b"\x09" + good[7:], "version 9"),
            (good.replace(b"shape", b"shope"), "header is damaged"),
            (good.replace(b"(4,), } ", b"(-4,), }"), "header is damaged"),
            (good.replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }"), "cut short"),
            (good.replace(b"(4,), }" + b" " * 18, b"(4000000000000000000,), }"), "too large"),
            (npy(["a"]), "'<U1', which are not numbers"),
            (npy(np.zeros(2, [("a", "f4")])), "named fields"),
        ]:
            with self.subTest(message):
                self.assert_refuses("f32", 1, contents, message)
        self.assert_refuses("f32", 1, "absent.npy", "absent.npy: No such file")
        self.assert_refuses("f32", 1, str(self.folder), "Is a directory")


class Safetensors(Data):
    HEADER = {
        "__metadata__": {"format": "pt"},
        "layer.w": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]},
        "odd:key": {"dtype": "I64", "shape": [], "data_offsets": [4, 12]},
        "small": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [12, 13]},
    }
    DATA = struct.pack("<HHqB", 0x3FC0, 0xC000, -7, 0)

    def test_reads_by_key(self):
        self.write("a b/m.safetensors", safetensors(self.HEADER, self.DATA))
        self.assert_reads("f32", "a b/m.safetensors:layer.w", [[1.5, -2]])
        self.assert_reads("i8", "a b/m.safetensors:odd:key", -7)

    def test_refusals(self):
        good = safetensors(self.HEADER, self.DATA)
        for contents, key, message in [
            (good, ":w", "has no tensor 'w'; its 3 tensors include layer.w"),
            (good, "", "FILE.safetensors:KEY"),
            (good, ":small", "F8_E4M3"),
            (good[:-11], ":layer.w", "cut short inside 'layer.w'"),
            (good.replace(b"[1, 2]", b"[1, 3]"), ":layer.w", "damaged"),
            (good.replace(b"[1, 2]", b'"1, 2"'), ":layer.w", "damaged"),
            (safetensors({"w": 3}, b""), ":w", "damaged"),
            (safetensors([], b""), ":w", "not a safetensors file"),
            (b"", ":w", "not a safetensors file"),
            (b"version 1 of a pointer to a large file", ":w", "not a safetensors file"),
        ]:
            with self.subTest(message):
                self.write("m.safetensors", contents)
                self.assert_refuses("f32", 2, f"m.safetensors{key}", message)


class Literals(Data):
    def test_spellings(self):
        for kind, text, want in [
            ("f64", "-1e-3", -1e-3),
            ("f64", "+.5", 0.5),
            ("f32", "-inf", -np.inf),
            ("f32", "nan", np.nan),
            ("i32", "010", 10),
            ("i32", "0xfe", 254),
            ("i64", "-9_223_372_036_854_775_807", 1 - 2**63),
            ("u64", "18446744073709551615", 2**64 - 1),
            ("bool", "[true, False,]", [True, False]),
            ("c128", "[(1-2j), 3j, 4]", [1 - 2j, 3j, 4]),
            ("f32", "[[], []]", np.zeros((2, 0))),
        ]:
            with self.subTest(text):
                self.assert_reads(kind, text, want)

    def test_refusals(self):
        self.assert_refuses("i8", 0, "128", "x is 128, which does not fit in i8")
        self.assert_refuses("u64", 0, "18446744073709551616", "does not fit in u64")
        self.assert_refuses("i32", 0, "1.5", "without a cast")


class Results(TdslcCase):
    def test_a_full_disk_leaves_the_old_results(self):
        self.write("f.tdsl", "export def f(N: size) -> (a: i64, z: i64[N]) { a = N; z[i] = i }")
        command = ("run", "f.tdsl", "--target", "ref", "-o", "out")
        self.succeeds(*command, "N=3")
        self.fails(1, "cannot write out/z.npy", *command, "N=10000", **limited(FSIZE=4096))
        self.assertEqual(self.listing("out"), ["a.npy", "z.npy"])
        self.assertEqual(np.load(self.folder / "out/a.npy"), 3)

    def test_the_folder_is_a_file(self):
        self.fails(1, "scale.tdsl", "run", "scale.tdsl", "--target", "ref", "x=[1]", "-o", "scale.tdsl")


if __name__ == "__main__":
    unittest.main()
