import locale
import shutil
import sys

import dicos_peer
import pytest
from filelock import FileLock
from hypothesis import settings
from phantoms import FAIR, write_dataset

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def same_locale():
    """SimpleITK's DICOM writer leaves the process in the C locale."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.fixture(autouse=True)
def small_default_batch(monkeypatch):
    """Small scans would get up to 32 crops a step."""
    monkeypatch.setattr("baggage_seg.engines.recipe.STEP_CELLS", 0)


@pytest.fixture
def accept_untrained_models(monkeypatch):
    """A model that trained for a step or two detects nothing in validation, and so could clear no scan."""
    monkeypatch.setattr("baggage_seg.pipeline.model.find_detection_failure", lambda *_: None)


@pytest.fixture
def dicos():
    if not dicos_peer.AVAILABLE:
        pytest.skip("pydicos needs python3.11")
    return dicos_peer


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"), 12)


@pytest.fixture(scope="session")
def prepared(dataset, tmp_path_factory):
    from baggage_seg.data.prepare import prepare

    return prepare(dataset, tmp_path_factory.mktemp("prepared"))


@pytest.fixture(scope="session")
def model_folder(prepared, tmp_path_factory, worker_id):
    """Trained once for all of pytest's workers."""
    from baggage_seg.engines import train

    own = tmp_path_factory.getbasetemp()
    shared = (own if worker_id == "master" else own.parent) / "shared_model"
    with FileLock(shared.with_suffix(".lock")):
        if not (shared / "scores.json").exists():
            train(prepared.folder, shared, steps=200, **FAIR | {"batch_size": 4})
    return shutil.copytree(shared, own / "model")


@pytest.fixture(scope="session")
def model(model_folder):
    import baggage_seg

    return baggage_seg.load(model_folder)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs ``baggage-seg`` in this process and gives its exit status, output and error output."""
    from baggage_seg.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["baggage-seg", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return (1, out, err + code + "\n") if isinstance(code, str) else (code or 0, out, err)

    return run
