"""Imports point one way, as docs/architecture.md lists the packages."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_package_imports_only_from_lower_levels():
    rows = re.findall(r"^\| (\d) \| (.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    levels = {name: int(level) for level, names in rows for name in re.findall(r"`(\w+)`", names)}
    upwards = []
    for path in (ROOT / "baggage_seg").glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("baggage_seg."):
                other = node.module.split(".")[1]
                if other != path.parent.name and levels[other] <= levels[path.parent.name]:
                    upwards.append(f"{path.parent.name}/{path.name} imports {other}")
    assert upwards == []
