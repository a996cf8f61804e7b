"""Find the privacy labels that people missed in an image dataset.

Each command of `privlabel` is a function here. They load on first use, so importing the package is instant.
"""

import os

import lazy_loader

# ONNX Runtime, which OCR uses and other libraries import if it is there, reports to its maker from the moment it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# __init__.pyi lists the public names, for this and for type checkers. scripts/generate.py writes it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
