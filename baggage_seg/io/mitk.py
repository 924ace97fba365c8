"""The class names in the NRRD header of a MITK segmentation."""

import json
import re
from collections.abc import Mapping
from xml.etree import ElementTree

LABEL_GROUPS_KEY = "org.mitk.multilabel.segmentation.labelgroups"
LEGACY_LABEL_KEY = re.compile(r"org\.mitk\.label_\d+_\d+")


def parse_mitk_names(header: Mapping[str, str]) -> dict[int, str]:
    """The name of each non-zero value; empty for a file that MITK did not write."""
    if LABEL_GROUPS_KEY in header:
        groups = json.loads(_unescape(header[LABEL_GROUPS_KEY]))
        names = {int(label["value"]): str(label["name"]) for group in groups for label in group["labels"] or []}
    else:
        names = dict(_parse_legacy_label(text) for key, text in header.items() if LEGACY_LABEL_KEY.fullmatch(key))
    return {value: name for value, name in names.items() if value}


def _parse_legacy_label(text: str) -> tuple[int, str]:
    root = ElementTree.fromstring(_unescape(text))
    properties = {element.get("key"): child.attrib for element in root.iter("property") for child in element}
    return int(properties["value"]["value"]), properties["name"]["value"]


def _unescape(text: str) -> str:
    """NRRD escapes backslashes and newlines in a value."""
    return re.sub(r"\\([\\n])", lambda match: "\n" if match[1] == "n" else "\\", text)
