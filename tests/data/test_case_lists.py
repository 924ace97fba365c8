import json
import unicodedata

import pytest

from baggage_seg.data.cases import Case
from baggage_seg.data.layouts import find_cases
from baggage_seg.errors import InputError

CLEAN = "image,label,group,split\nct/a.mha,gt/a.mha,Glock 17,train\nct/é.mha,gt/b.mha,Uzi,test\nct/c.mha,clean,,\n"


@pytest.fixture
def root(tmp_path):
    for name in ("ct/a.mha", "ct/é.mha", "ct/c.mha", "gt/a.mha", "gt/b.mha"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    return tmp_path


def write(root, text, name="cases.csv", encoding="utf-8"):
    (root / name).write_bytes(text.encode(encoding))
    return root / name


def assert_reads_clean(root, source):
    listing = find_cases(source)
    assert listing.problems == []
    assert listing.cases == [
        Case("a", root / "ct/a.mha", (root / "gt/a.mha",), "Glock 17", "train"),
        Case("c", root / "ct/c.mha", ()),
        Case("é", root / "ct/é.mha", (root / "gt/b.mha",), "Uzi", "test"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n,,,\r\n\r\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("ct/a", "./CT/A").replace("clean", "Clean").replace("train", "Training"),
        CLEAN.replace("Uzi", ' "Uzi" ').replace("clean,", "clean,N/A"),
        CLEAN.replace("image,label,group", '"Scan path",MASKS,Weapon'),
        CLEAN + CLEAN,
        "\ufeff" + CLEAN,
        'Bags of "March; image and label,,,\n\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_a_list_as_people_save_it_reads_like_a_clean_one(root, text):
    assert_reads_clean(root, write(root, text))
    assert_reads_clean(root, root)


def test_json_lists(root):
    a = {"image": "ct/a.mha", "label": "gt/a.mha", "group": "Glock 17"}
    b = {"Scan": "ct/é.mha", "Labels": ["gt/b.mha"], "weapon": "Uzi"}
    c = {"image": "ct/c.mha", "label": "clean", "group": None}
    flat = [a | {"split": "train"}, b | {"split": "test"}, c]
    for data in (flat, {"cases": flat}, {"training": [a], "test": [b], "other": [c], "authors": ["me"]}):
        assert_reads_clean(root, write(root, json.dumps(data), "cases.json"))
        assert_reads_clean(root, root)


def test_rows_of_one_scan_are_joined_and_names_are_made_safe(root):
    listing = find_cases(write(root, "name,image,label\n../x:1,ct/a.mha,gt/a.mha\n,ct/a.mha,gt/b.mha\n"))
    assert listing.cases == [Case("_x_1", root / "ct/a.mha", (root / "gt/a.mha", root / "gt/b.mha"))]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("ct/gone.mha,clean", "gone.mha, which does not exist"),
        ("x" * 5000 + ",clean", "does not exist"),
        ("ct/c.mha,", "write 'clean'"),
        (",gt/b.mha", "no scans"),
        ("ct/c.mha,clean,dev", "'dev'"),
        ("ct/a.mha,clean", "again"),
        ("ct/c.mha,gt/a.mha", "another scan's label"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_row_is_a_problem_with_its_line(root, row, message):
    (problem,) = find_cases(write(root, f"image,label,split\nct/a.mha,gt/a.mha\n\n{row}\n")).problems
    assert problem.source.endswith("cases.csv, line 4")
    assert message in str(problem)


def test_a_blank_label_is_clean_on_request(root):
    assert find_cases(write(root, "image,label\nct/a.mha,\n"), unlabelled_clean=True).cases[0].labels == ()


@pytest.mark.parametrize(
    ("name", "text", "encoding", "message"),
    [
        ("cases.csv", CLEAN, "utf-16", "UTF-8"),
        ("cases.csv", CLEAN, "cp1252", "UTF-8"),
        ("cases.csv", CLEAN.replace("Glock", '"Glock'), "utf-8", "line 2.*quotes"),
        ("cases.csv", CLEAN.replace("Glock", "Glock,"), "utf-8", "more cells"),
        ("cases.csv", CLEAN.replace("group", "Label"), "utf-8", "both 'label' and 'Label'"),
        ("cases.json", '[{"image": "ct\\a.mha", "label": "clean"}]', "utf-8", "not valid JSON"),
    ],
)
def test_a_damaged_list_is_named_and_never_passed_over(root, name, text, encoding, message):
    path = write(root, text, name, encoding)
    with pytest.raises(InputError, match=message) as raised:
        find_cases(path)
    assert list(map(str, find_cases(root).problems)) == [str(raised.value)]


def test_a_list_without_the_headings_or_beyond_the_limit_is_refused(root):
    with pytest.raises(InputError, match="headings image and label"):
        find_cases(path := write(root, "ct/a.mha,gt/a.mha\n"))
    with path.open("ab") as file:
        file.truncate(2**26)
    with pytest.raises(InputError, match="larger than"):
        find_cases(path)


def test_a_list_found_in_the_folder_must_be_complete_and_alone(root):
    path = write(root, "image,label\nct/a.mha,gt/a.mha\nct/c.mha,clean\n")
    assert find_cases(path).problems == []
    assert "é.mha: is not in cases.csv" in str(*find_cases(root).problems)
    write(root, CLEAN, "old.csv")
    assert "several case lists" in str(*find_cases(root).problems)


def test_a_table_of_notes_is_no_list(root):
    write(root, CLEAN)
    write(root, "scan,label\na,pistol\n", "notes.csv")
    write(root, '{"scan": "ct/a.mha", "mask": "a_mask.mha"}', "a.json")
    assert_reads_clean(root, root)
