"""What every forked command would otherwise spend seconds importing."""

import gc
import importlib

import privlabel

for name in privlabel.__all__:
    getattr(privlabel, name)
for module in (
    "label_studio_sdk.client",
    "matplotlib.backends.backend_svg",
    "openpyxl",
    "privlabel.cli.main",
    "privlabel.models.encoders",
    "privlabel.models.in_process",
    "transformers.models.idefics3.modeling_idefics3",
    "transformers.models.idefics3.processing_idefics3",
    "transformers.models.auto.processing_auto",
    "transformers.models.siglip.modeling_siglip",
):
    importlib.import_module(module)
gc.freeze()  # Or each collection in a fork would walk, and so copy, all of that.
