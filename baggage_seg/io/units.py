"""Units of length, as file headers spell them."""

import unicodedata

from baggage_seg.errors import InputError

_SPELLINGS = {
    1e3: "m metre meter",
    10.0: "cm centimetre centimeter",
    1.0: "mm millimetre millimeter",
    1e-3: "um μm micron micrometre micrometer",
    1e-6: "nm nanometre nanometer",
    25.4: "in inch inches",
}
MILLIMETRES = {name: factor for factor, names in _SPELLINGS.items() for name in names.split()}
UNSTATED, INDEX_UNITS = ("", "?", "???"), ("pixel", "px", "voxel")


def parse_length_unit(source: object, unit: str, default: float | None = 1.0) -> float | None:
    """Millimetres per ``unit``: ``default`` if it is blank, and None if it counts pixels. Raises if it is unknown."""
    # ImageJ escapes the micro sign, and NFKC maps that sign to the Greek letter.
    name = unicodedata.normalize("NFKC", unit).casefold().replace("\\u00b5", "μ").strip(' ".')
    if name in UNSTATED:
        return default
    if name.removesuffix("s") in INDEX_UNITS:
        return None
    factor = MILLIMETRES.get(name) or (len(name) > 3 and MILLIMETRES.get(name.removesuffix("s")))
    if not factor:
        cause = f"states its spacing in the unknown unit {unit!r}"
        raise InputError(source, cause, "Save it with the unit mm, cm, m, um, nm or inch")
    return factor
