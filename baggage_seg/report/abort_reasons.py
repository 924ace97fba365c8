"""The DICOS abort reason (4010,1021) for a scan that got the verdict ``error``."""

import re

from baggage_seg.errors import InputError

# The first pattern that matches the error's cause decides. If none does, the stage that failed decides.
CAUSE_PATTERNS = {
    "NOT_REVIEWED": r"^could not be judged|^cannot be (read|written)|no result of ours|detected no",
    "OVERSIZE_BAG": r"does not fit in memory|more than the limit|far larger than in training",
    "INCOMPLETE_SCAN": (
        r"truncated|incomplete|is empty|ends early|never written|did not finish|changed while|data file .* missing"
        r"|has a gap|one (part|section) of|holds \d+ of the|lacks (slices|(its|the) first|its other half)"
        r"|are blank|repeat the slice|copies of earlier slices"
    ),
    "FAILED_RECON": r"NaN or infinite",
    "UNKNOWN_DATATYPE": r"modality|states no spacing",
}
STAGE_REASONS = {"read": "UNKNOWN_DATATYPE", "segment": "OUT_OF_BOUNDS", "write": "NOT_REVIEWED"}


def select_abort_reason(problem: InputError, stage: str) -> str:
    matches = (reason for reason, pattern in CAUSE_PATTERNS.items() if re.search(pattern, problem.cause))
    return next(matches, STAGE_REASONS[stage])
