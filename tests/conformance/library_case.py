"""Cases that call many functions of the standard library from one export."""

import re
from textwrap import dedent, indent
from typing import Any

import numpy as np
from case import Case


def library_case(
    name: str,
    module: str,
    parameters: str,
    inputs: dict[str, Any],
    steps: dict[str, Any],
    tol: float = 2e-5,
) -> Case:
    """Each step maps statements to what they leave in the names that their first statement assigns.

    `$f(` calls `f` of the module. Several names take a tuple. Expected floats of type float64 stand for
    float32 unless the name ends in `64`, so that the formulas can be evaluated in the higher precision.
    """
    expect = {}
    for text, wanted in steps.items():
        names = re.split(r"\s*[=:]", text.strip(), maxsplit=1)[0].split(", ")
        for result, value in zip(names, wanted if len(names) > 1 else [wanted], strict=True):
            array = np.asarray(value)
            narrow = {"float64": np.float32, "complex128": np.complex64}.get(array.dtype.name)
            expect[result] = array.astype(narrow) if narrow and not result.endswith("64") else array
    body = "\n".join(dedent(text).strip() for text in steps)
    functions = sorted(set(re.findall(r"\$(\w+)\(", body)))
    source = (
        f"from std.{module} import {', '.join(functions)}\n"
        f"export def f({parameters}) -> ({', '.join(expect)}) {{\n{indent(body.replace('$', ''), '  ')}\n}}\n"
    )
    return Case(name, source, inputs, expect, tol=tol)
