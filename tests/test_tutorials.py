from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "tutorials").glob("*.ipynb"))
SLOW = ("03", "04", "05")
SMALL = """minutes, steps, bags, objects, size = 0.01, 2, 4, 20, "128 96 128"
shape = training_shape = new_shape = (128, 96, 128)
from baggage_seg.engines import recipe, schedule
recipe.STEP_CELLS, schedule.LEAST_STEPS = 0, 8"""


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem[:2] in SLOW)) for path in NOTEBOOKS],
)
def test_runs_at_a_small_size_and_draws(path):
    notebook = nbformat.read(path, as_version=4)
    (sizes,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    in_shell = any("--minutes {minutes}" in cell.source for cell in notebook.cells)
    sizes.source = SMALL + '\nminutes = "1 --steps 4 --set batch_size=2"' * in_shell
    NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not any("error:" in output.get("text", "") for output in outputs)  # a failed shell command raises nothing
