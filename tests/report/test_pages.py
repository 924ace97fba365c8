"""The pages as headless Chromium shows them. Debian's packages are chromium and chromium-driver."""

import io
import shutil

import numpy as np
import pytest
from phantoms import phantom, save
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from baggage_seg.io import Grid, Volume, write_volume
from baggage_seg.pipeline.batch import Batch, Outputs
from baggage_seg.pipeline.jobs import find_jobs
from baggage_seg.report.judged import Judged
from baggage_seg.report.pages import write_report
from baggage_seg.report.verdict import Finding
from baggage_seg.report.xray import projections
from baggage_seg.transforms.scaling import Scaling

NAME = "<img src=x onerror=document.title=1>#ü&amp;'\"{{7}}"
COMMENT = "</script><script>document.title='ran'</script>"


@pytest.fixture(scope="module")
def pages(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    image = np.maximum(phantom(100)[0], phantom(104)[0])
    write_volume(Volume(image, Grid(image.shape[::-1]), {"Manufacturer": COMMENT}), folder / f"in/{NAME}.mha")
    save(phantom(101, armed=False)[0], folder / "in/index.mha")
    (folder / "in/cut.mha").write_text("ObjectType = Image")
    Batch(model, Outputs(report=True)).run(find_jobs([folder / "in"], folder / "out")[0])
    return folder / "out"


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("Chromium's driver is not installed")
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "no-sandbox",
        "window-size=1400,1800",
        "enable-unsafe-swiftshader",
        "disable-background-networking",
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def shown(browser, name):
    return np.array(Image.open(io.BytesIO(browser.find_element("id", name).screenshot_as_png)).convert("RGB"), int)


def red_pixels(picture):
    return np.count_nonzero((picture[..., 0] > 140) & (picture[..., 1] < 60))


def test_the_index_is_sorted_by_risk_and_leads_to_each_page(pages, browser):
    browser.get((pages / "index.html").as_uri())
    assert [cell.text for cell in browser.find_elements("class name", "verdict")] == ["ALARM", "NOT JUDGED", "CLEAR"]
    for link, name in zip(
        [a.get_attribute("href") for a in browser.find_elements("tag name", "a")], (NAME, "cut", "index"), strict=True
    ):
        browser.get(link)
        assert browser.title == name


def test_a_page_draws_steps_and_turns_and_runs_no_text_of_the_users(pages, browser):
    browser.get((pages / f"{NAME}.html").as_uri())
    wait = WebDriverWait(browser, 30)
    for name in ("projection0", "projection1", "projection2", "slices", "solid"):
        wait.until(lambda _, name=name: red_pixels(shown(browser, name)) > 100)
    before = shown(browser, "slices")[:400]
    rail = browser.find_element("class name", "slider-rail-touch-rect")
    ActionChains(browser).move_to_element_with_offset(rail, -200, 0).click().perform()
    wait.until(lambda _: (shown(browser, "slices")[:400] != before).any())
    browser.find_elements("css selector", "#objects button")[1].click()
    assert browser.find_element("id", "number").text == "2"
    before, solid = shown(browser, "solid"), browser.find_element("id", "solid")
    ActionChains(browser).click_and_hold(solid).move_by_offset(40, 5).move_by_offset(90, 20).release().perform()
    wait.until(lambda _: (shown(browser, "solid") != before).mean() > 0.01)
    assert browser.title == NAME
    assert COMMENT in browser.find_element("tag name", "details").get_attribute("textContent")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


def test_a_users_index_is_not_replaced(model, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    (problem,) = Batch(model, Outputs(report=True)).run(
        find_jobs([save(phantom(0)[0], tmp_path / "a.mha")], tmp_path)[0]
    )
    assert ("no index of ours" in str(problem), (tmp_path / "index.html").read_text()) == (True, "mine")


def test_a_page_of_noise_and_many_objects_stays_under_8_mb(tmp_path):
    rng, grid = np.random.default_rng(0), Grid((160, 160, 160), (1, 1, 2.5))
    mask, objects = np.zeros(grid.shape, np.uint8), []
    for corner in np.ndindex(10, 10, 10):
        box = tuple(slice(16 * n, 16 * n + 12) for n in corner)
        mask[box] = 1
        objects.append(Finding.on(grid, box, name="threat", value=1, voxels=12**3, confidence=0.5))
    scan = Volume(rng.integers(0, 20000, grid.shape, np.uint16), grid)
    result = {"verdict": "alarm", "objects": [vars(entry) for entry in objects], "seconds": 1, "spacing": grid.spacing}
    write_report(tmp_path / "a.html", "a", result | {"rejected": {}}, Judged(scan, mask, objects, Scaling(0, 15000)))
    assert (tmp_path / "a.html").stat().st_size < 8e6


def test_materials_have_the_colours_that_screeners_know():
    block = np.zeros((10, 1, 4), np.float32) + np.array([0, 1000, 2700, 12000])
    air, organic, inorganic, metal = projections(block, Scaling(0, 15000), np.full(3, 2.0))[0][0]
    assert (air == 1).all()
    assert (organic.argmax(), organic.argmin(), inorganic.argmax(), metal.argmax()) == (0, 2, 1, 2)


def test_python_gives_the_same_pictures(model, tmp_path):
    result = model.segment(save(phantom(100)[0], tmp_path / "a.mha"))
    result.write_report(tmp_path / "a.html")
    figures = result.figures()
    assert list(figures) == ["front", "above", "side", "3d", "slices 1"]
    assert figures["above"].layout.images[0].source in (tmp_path / "a.html").read_text()
    (mark,), (found,) = figures["above"].layout.shapes, result.objects
    assert (mark.x0, mark.y1) == (found.box[2].start, found.box[0].stop)


@pytest.mark.parametrize("suffix", [".mha", ".nrrd"])
def test_a_page_shows_technical_header_fields_and_no_persons_name(model, tmp_path, suffix):
    personal_keys = ("PatientName", "0010|0010", "DICOM_0008_1070", "Passenger", "Comment", "Checked_by_Jane_Roe")
    header = dict.fromkeys(personal_keys, "Jane_Roe") | {"0018|1210": "Kernel_B30f"}
    image = phantom(100)[0]
    write_volume(Volume(image, Grid(image.shape[::-1]), header), scan := tmp_path / f"a{suffix}")
    model.segment(scan).write_report(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert ("Jane_Roe" in page, "<td>ConvolutionKernel</td><td>Kernel_B30f</td>" in page) == (False, True)


def test_a_rejected_scan_gets_its_pictures(model, browser, tmp_path):
    scan = save(phantom(100)[0] * np.float32(100), tmp_path / "a.mha")
    (problem,) = Batch(model, Outputs(report=True)).run(find_jobs([scan], tmp_path / "out")[0])
    browser.get((tmp_path / "out/a.html").as_uri())
    assert browser.find_element("class name", "verdict").text == "NOT JUDGED"
    assert str(problem) in browser.find_element("class name", "warning").text
    for name in ("projection0", "projection1", "projection2", "slices"):
        WebDriverWait(browser, 30).until(lambda _, name=name: (shown(browser, name).max(2) < 60).mean() > 0.05)
    assert browser.find_elements("class name", "slider-rail-touch-rect")
    assert browser.get_log("browser") == []
