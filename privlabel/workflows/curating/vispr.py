"""Importing VISPR."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.folders import ImageFolder, scan_folder
from privlabel.core.messages import log
from privlabel.core.study.database import open_study
from privlabel.core.system.files import PathLike
from privlabel.core.taxonomy.files import vispr_taxonomy
from privlabel.core.wording import count, some
from privlabel.curation.vispr import OFFICIAL_SIZES, download_help, read_annotations, save_origins
from privlabel.workflows.declaring.decorators import command
from privlabel.workflows.image_input import inspect_images, store_images
from privlabel.workflows.importing import read_context, store_labels, writing_under
from privlabel.workflows.summary import Summary, summarise
from privlabel.workflows.withholding import enforce_withholding


@command("import vispr")
def import_vispr(root: PathLike, *, study: PathLike) -> Summary:
    """Add VISPR's labels, official splits and images, and say what is missing.

    Args:
        root: (ROOT) Where the archives were unpacked, at any depth.

    Examples:
        privlabel import vispr ~/data/vispr --study my-study
    """
    folder = Path(root).expanduser()
    annotations = read_annotations(folder)
    context = read_context(study, None)
    if context.taxonomy.ids != vispr_taxonomy().ids:
        raise PrivlabelError("This study has a taxonomy of its own. Import VISPR into a new --study.")
    try:
        listing = scan_folder(folder)
        # Keyed by name, since an archive that was unpacked twice would make each id ambiguous.
        by_id = {Path(path).stem: path for path in reversed(listing.paths) if Path(path).stem in annotations.records}
        images = ImageFolder(listing.root, sorted(by_id.values()))
        inspections = inspect_images(images, context.files, None) if by_id else None
    except PrivlabelError as error:
        log.warning("%s The labels are imported without images.", error)
        inspections = None
    with open_study(study, create=True) as opened:
        if inspections:
            store_images(opened, images, inspections)
            enforce_withholding(opened)
        with writing_under(opened, context.taxonomy):
            store_labels(opened, annotations.label_file(folder, context.taxonomy))
            save_origins(opened, annotations)
        summary = summarise(opened)

    for problem in annotations.problems():
        log.warning("%s", problem)
    sizes = Counter(record.split for record in annotations.records.values())
    findings = []
    incomplete = False
    for split, official in OFFICIAL_SIZES.items():
        missing = [
            key
            for key in summary.labels_without_image
            if key in annotations.records and annotations.records[key].split == split
        ]
        lacking = f"; {count(len(missing), 'image')} missing, such as {some(missing[:3])}" if missing else ""
        findings.append(f"{split}: {sizes[split]:,} annotations of the official {official:,}{lacking}.")
        incomplete |= bool(missing) or sizes[split] < official
    if incomplete:
        log.warning("Part of VISPR is missing, or an archive is only partly unpacked. %s", download_help(folder))
    return replace(summary, findings=tuple(findings))
