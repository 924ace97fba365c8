"""What a file states that its values measure, under one name for each modality."""

from collections.abc import Iterable, Mapping

MODALITY_KEY = "modality"
MODALITY_KEYS = (MODALITY_KEY, "0008|0060", "dicom_0008_0060", "dicom.modality")
IMAGE_TYPE_KEY = "0008|0008"  # ITK names DICOM attributes by their tags.
UNSTATED = ("", "UNKNOWN", "OTHER", "OT", "SC")
SYNONYMS = {"MRI": "MR", "DWMRI": "MR", "PET": "PT"}
# Values of ImageType or RescaleType under which a CT object is no volume of attenuation. The first match counts.
DERIVED_IMAGE_TYPES = {
    "PROJECTION": "PROJECTION",
    **dict.fromkeys(("Z_EFFECTIVE", "Z_EFF", "ZEFF", "EFF_ATOMIC_NUM"), "Z_EFFECTIVE"),
    **dict.fromkeys(("BASIS_MATERIAL_1", "BASIS_MATERIAL_2", "MAT_SPECIFIC", "MAT_FRACTIONAL"), "BASIS_MATERIAL"),
    "COMPTON": "COMPTON",
    "PHOTOELECTRIC": "PHOTOELECTRIC",
}


def parse_modality(modality: str, image_types: Iterable[str] = ()) -> str | None:
    """The upper-case name of ``modality``, refined for CT by DICOM's ``image_types``. None if it is unstated."""
    name = _normalise_term(modality).removeprefix("MET_MOD_")
    if name == "CT" or name in UNSTATED:
        terms = set(map(_normalise_term, image_types))
        name = next((derived for term, derived in DERIVED_IMAGE_TYPES.items() if term in terms), name)
    return None if name in UNSTATED else SYNONYMS.get(name, name)


def find_modality(header: Mapping[str, str]) -> str | None:
    """The modality in the text fields of a MetaImage, NRRD or ITK header."""
    image_types = header.get(IMAGE_TYPE_KEY, "").split("\\")
    values = [value for key, value in header.items() if key.lower() in MODALITY_KEYS]
    return next(filter(None, (parse_modality(value, image_types) for value in [*values, ""])), None)


def _normalise_term(text: str) -> str:
    return "_".join(text.upper().replace("-", " ").split())
