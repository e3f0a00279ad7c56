"""The workloads' table, and their operands as workloads.tdsl declares them."""

import csv
import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "workloads.tdsl"
TABLE = Path(__file__).with_name("workloads.tsv").read_text().splitlines()
WORKLOADS = {row["name"]: row for row in csv.DictReader(TABLE, delimiter="\t")}
INDEX_BOUND = {"label": "V", "ids": "V", "segment": "S"}  # operands that hold subscripts, and their bound


def sizes(name: str, target: str) -> dict[str, int]:
    text = WORKLOADS[name]["cpu_sizes" if target == "cpu" else "gpu_sizes"]
    return {size: int(value) for size, value in re.findall(r"(\w+)=(\d+)", text)}


def operands(name: str, target: str) -> list[tuple[str, str, tuple[int, ...]]]:
    """Name, element type and shape of each tensor parameter."""
    return operands_at(name, sizes(name, target))


def operands_at(name: str, known: dict[str, int]) -> list[tuple[str, str, tuple[int, ...]]]:
    parameters = re.findall(rf"export def {name}\(([^)]*)\)", SOURCE.read_text())[0]
    return [
        (operand, kind, tuple(known.get(axis) or int(axis) for axis in shape.split(", ")))
        for operand, kind, shape in re.findall(r"(\w+): (\w+)\[([^]]*)\]", parameters)
    ]
