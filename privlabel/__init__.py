"""Find the privacy labels that people missed in an image dataset.

Each command of `privlabel` is a function here. They load on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from privlabel.core.errors import PrivlabelError as PrivlabelError
    from privlabel.workflows.auditing import audit as audit
    from privlabel.workflows.curating.duplicates import dedup as dedup
    from privlabel.workflows.curating.releases import list_releases as list_releases
    from privlabel.workflows.curating.releases import make_public as make_public
    from privlabel.workflows.curating.releases import publish as publish
    from privlabel.workflows.curating.releases import release as release
    from privlabel.workflows.curating.splits import check_splits as check_splits
    from privlabel.workflows.curating.splits import list_splits as list_splits
    from privlabel.workflows.curating.splits import make_splits as make_splits
    from privlabel.workflows.curating.splits import make_subset as make_subset
    from privlabel.workflows.curating.splits import use_official_splits as use_official_splits
    from privlabel.workflows.curating.subjects import build_subjects as build_subjects
    from privlabel.workflows.curating.subjects import count_subjects as count_subjects
    from privlabel.workflows.curating.subjects import remove_subject as remove_subject
    from privlabel.workflows.curating.subjects import subject_tiers as subject_tiers
    from privlabel.workflows.curating.subjects import synthetic_faces as synthetic_faces
    from privlabel.workflows.curating.vispr import import_vispr as import_vispr
    from privlabel.workflows.estimating import estimate as estimate
    from privlabel.workflows.exporting import export as export
    from privlabel.workflows.exporting import taxonomy as taxonomy
    from privlabel.workflows.importing import import_images as import_images
    from privlabel.workflows.importing import import_labels as import_labels
    from privlabel.workflows.importing import import_votes as import_votes
    from privlabel.workflows.labelling import label as label
    from privlabel.workflows.labelling import reparse as reparse
    from privlabel.workflows.probing import probe_erase as probe_erase
    from privlabel.workflows.probing import probe_judge as probe_judge
    from privlabel.workflows.probing import probe_rejudge as probe_rejudge
    from privlabel.workflows.probing import probe_run as probe_run
    from privlabel.workflows.reporting import write_report as write_report
    from privlabel.workflows.review.pulling import review_close as review_close
    from privlabel.workflows.review.pulling import review_decide as review_decide
    from privlabel.workflows.review.pulling import review_pull as review_pull
    from privlabel.workflows.review.pulling import review_withhold as review_withhold
    from privlabel.workflows.review.pushing import review_push as review_push
    from privlabel.workflows.review.serving import review_serve as review_serve
    from privlabel.workflows.review.status import ReviewStatus as ReviewStatus
    from privlabel.workflows.review.status import review_status as review_status
    from privlabel.workflows.runs import choose_runs as choose_runs
    from privlabel.workflows.runs import drop_runs as drop_runs
    from privlabel.workflows.runs import list_runs as list_runs
    from privlabel.workflows.summary import Summary as Summary
    from privlabel.workflows.summary import status as status

_MODULES = {
    "workflows.estimating": ("estimate",),
    "workflows.probing": ("probe_erase", "probe_judge", "probe_rejudge", "probe_run"),
    "workflows.curating.duplicates": ("dedup",),
    "workflows.curating.vispr": ("import_vispr",),
    "workflows.curating.splits": ("check_splits", "list_splits", "make_splits", "make_subset", "use_official_splits"),
    "workflows.curating.releases": ("list_releases", "make_public", "publish", "release"),
    "workflows.curating.subjects": (
        "build_subjects",
        "count_subjects",
        "remove_subject",
        "subject_tiers",
        "synthetic_faces",
    ),
    "core.errors": ("PrivlabelError",),
    "workflows.auditing": ("audit",),
    "workflows.exporting": ("export", "taxonomy"),
    "workflows.importing": ("import_images", "import_labels", "import_votes"),
    "workflows.labelling": ("label", "reparse"),
    "workflows.reporting": ("write_report",),
    "workflows.review.pulling": ("review_close", "review_decide", "review_pull", "review_withhold"),
    "workflows.review.pushing": ("review_push",),
    "workflows.review.serving": ("review_serve",),
    "workflows.review.status": ("ReviewStatus", "review_status"),
    "workflows.runs": ("choose_runs", "drop_runs", "list_runs"),
    "workflows.summary": ("Summary", "status"),
}

if not TYPE_CHECKING:  # Type checkers follow the imports above, and so still catch a misspelt name.
    __all__ = sorted(name for names in _MODULES.values() for name in names)

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"privlabel.{module}"), name)
        raise AttributeError(f"module 'privlabel' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
