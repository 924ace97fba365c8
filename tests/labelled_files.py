"""Tiny scans with two objects, and their labels as annotation tools save them."""

import numpy as np
import pydicom
import SimpleITK as sitk

CLASS_NAMES = ("gun", "knife")


def make_case(index):
    """A scan, and a label in which value ``v`` is the class ``CLASS_NAMES[v - 1]``."""
    label = np.zeros((20, 16, 24), np.uint8)
    label[1 + index : 6 + index, 4:9, 2:7], label[3:7, 6:10, 12 + index % 4 : 20] = 1, 2
    image = np.random.default_rng(index).normal(1024, 6, label.shape) + 11000 * (label > 0)
    image[:, 11:] += 250
    return image.astype(np.uint16), label


def write_image(array, path, header=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = sitk.GetImageFromArray(array.astype(np.uint8) if array.dtype == bool else array)
    for key, value in (header or {}).items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, path)


def write_segmentation(label, path, values=(1, 2), names=CLASS_NAMES):
    """A Slicer segmentation in which ``names[i]`` has the value ``values[i]``."""
    header = {}
    for index, (value, name) in enumerate(zip(values, names, strict=True)):
        fields = {"ID": f"Segment_{value}", "Name": name, "LabelValue": str(value), "Layer": "0"}
        header |= {f"Segment{index}_{key}": text for key, text in fields.items()}
    write_image(np.uint8([0, *values])[label], path, header)


def write_class_masks(label, root, pattern, index):
    for value, name in enumerate(CLASS_NAMES, 1):
        write_image(label == value, root / pattern.format(index, name))


def write_dicom(path, sop_class, pixels=None, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.update(
        {"SOPClassUID": sop_class, "SOPInstanceUID": pydicom.uid.generate_uid(), "SeriesInstanceUID": "2.25.1"}
    )
    dataset.update(fields)
    if pixels is not None:
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    dataset.save_as(path, enforce_file_format=True)


def write_series(image, directory, **fields):
    for z, plane in enumerate(image):
        geometry = {
            "ImagePositionPatient": [0, 0, z],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [1, 1],
        }
        fields |= {"Modality": "CT", "InstanceNumber": z + 1}
        write_dicom(directory / f"{z}.dcm", pydicom.uid.CTImageStorage, plane, **geometry, **fields)
