"""The manual's snippets and commands run, on small data."""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from phantoms import LIGHT, phantom, save
from shape_phantoms import mesh, write_modelnet
from typer.main import get_command

from baggage_seg.cli import app
from baggage_seg.engines import train

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BRIEFLY = ["--steps", "1", "--set", "batch_size=2", "--set", "final_test=false"]
# Added to each command. A later option overrides an earlier one.
SMALLER = {
    "train": BRIEFLY,
    "simulate": ["--count", "4", "--size", "128", "96", "128"],
    "project": ["--count", "1"],
    "watch": ["--until-idle"],
}
PARSED_ONLY = ("experiments", "sweep", "demo", "export")  # they take long, and have tests of their own


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def having(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda page: page.name)


@pytest.fixture(scope="module")
def model_folder(prepared, tmp_path_factory):
    """A quick one, so that this file does not wait for the good one."""
    return train(prepared.folder, tmp_path_factory.mktemp("quick"), steps=40, val_interval=40, **LIGHT)


@having("python")
def test_python_snippets_run(page, model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model_folder, "model")
    save(phantom(0)[0], tmp_path / "bag.mha")
    save(phantom(1)[0], tmp_path / "incoming/bag.mha")
    for snippet in blocks(page, "python"):
        exec(snippet, {})


@pytest.fixture(scope="module")
def inputs(dataset, prepared, model_folder, tmp_path_factory):
    """What the manual's names in capitals stand for. Any other is a new folder."""
    folder = tmp_path_factory.mktemp("inputs")
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
        shutil.copy(dataset / kind / "bag0.mha", folder / kind)
    (folder / "meshes/threats").mkdir(parents=True)
    mesh("rod", 0).apply_scale(30).export(folder / "meshes/threats/rod.stl")
    boxes = train(prepared.folder, folder / "boxes", bundle="onet_box", steps=1, batch_size=2, final_test=False)
    named = {
        "RAW": dataset,
        "DATA": prepared.folder,
        "MODEL": model_folder,
        "OLD_MODEL": model_folder,
        "BOX_MODEL": boxes,
    }
    named |= {
        "SCAN": folder / "images/bag0.mha",
        "SCANS": folder / "images",
        "INCOMING": folder / "images",
        "LABELS": folder / "labels",
    }
    return named | {"SHAPES": write_modelnet(folder / "shapes", train=4, test=1), "MESHES": folder / "meshes"}


@having("sh")
@pytest.mark.usefixtures("accept_untrained_models")
def test_commands_run(page, inputs, command, tmp_path, monkeypatch):
    for number, block in enumerate(blocks(page, "sh")):
        (tmp_path / str(number)).mkdir()
        monkeypatch.chdir(tmp_path / str(number))
        for line in block.replace("\\\n", "").splitlines():
            words = shlex.split(line, comments=True)
            if words[:1] == ["torchrun"]:  # one rank runs it here, and engines/test_ranks.py two
                words = ["baggage-seg", *words[words.index("baggage_seg") + 1 :]] if "baggage_seg" in words else []
            if words[:1] == ["python"] and words[1].endswith(".py"):
                source = (ROOT / words[1]).read_text() + (ROOT / "benchmarks/work_folder.py").read_text()
                assert [word for word in words if word.startswith("--") and f'"{word}"' not in source] == []
            if words[:1] != ["baggage-seg"]:
                continue
            # An input is what is not named as an output, here or in an earlier line.
            arguments = [
                word if before == "--out" or Path(word).exists() else str(inputs.get(word, word))
                for before, word in pairwise(words[1:])
            ]
            if words[1] in PARSED_ONLY or "cuda" in words:
                get_command(app).commands[words[1]].make_context(words[1], arguments)
            else:
                status, _, errors = command(words[1], *arguments, *SMALLER.get(words[1], ()))
                assert status == 0, f"{line}\n{errors}"


def test_every_option_that_the_manual_names_exists():
    known = {name for entry in get_command(app).commands.values() for option in entry.params for name in option.opts}
    known |= {
        f"--{word}"
        for path in (*ROOT.glob("benchmarks/*.py"), *ROOT.glob("data_prep/*.py"))
        for word in re.findall(r'"--([\w-]+)"', path.read_text())
    }
    prose = re.sub(r"```.*?```", "", "".join(page.read_text("utf-8") for page in PAGES), flags=re.DOTALL)
    assert set(re.findall(r"`(--[\w-]+)", prose)) - known <= {"--help", "--max-restarts"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], target
