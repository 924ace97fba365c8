"""Write DICOS scans and read reports with ``pydicos``, another implementation than ours.

It has no build for a Python after 3.11, so ``dicos_peer.py`` runs this file in a process of its own.
"""

import json
import sys

import numpy as np
import pyDICOS as sdk
from pydicos import CTLoader, dcsread


def write_scan(array: str, path: str, *spacing: str) -> None:
    file, now = CTLoader(), (sdk.DcsDate.Today(), sdk.DcsTime.Now())
    file.SetOOIType(sdk.CT.OBJECT_OF_INSPECTION_TYPE.enumTypeBaggage)
    file.SetImageType(sdk.CT.OOI_IMAGE_CHARACTERISTICS.enumHighEnergy, sdk.CT.IMAGE_FLAVOR.enumVolume)
    file.SetPhotometricInterpretation(sdk.CT.PHOTOMETRIC_INTERPRETATION.enumMonochrome2)
    file.SetImageAcquisitionDateAndTime(*now)
    file.SetContentDateAndTime(*now)
    file.SetImageAcquisitionDuration(1.0)
    file.set_data([np.load(array)])
    file.GetSectionByIndex(0).SetSpacingInMM(*map(float, spacing))
    file.GetSectionByIndex(0).SetPositionInMM(10, 20, 30)
    file.write(path)


def read_report(path: str) -> None:
    report = dcsread(path)
    content = {"decision": report.GetAlarmDecision(), "objects": report.get_data()["PTOs"]}
    print(json.dumps(content, default=lambda value: value.tolist() if isinstance(value, np.ndarray) else value.name))


if __name__ == "__main__":
    {"write_scan": write_scan, "read_report": read_report}[sys.argv[1]](*sys.argv[2:])
