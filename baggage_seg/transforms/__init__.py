"""MONAI dictionary transforms, and the array operations under them. ``__init__.pyi`` lists what is exported."""

import lazy_loader

# Judging a scan needs only the array operations, and MONAI takes seconds and 200 MB to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
