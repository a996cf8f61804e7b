"""A redaction's results, without its models."""

import pandas as pd

import privlabel
from privlabel.core.boxes import Box
from privlabel.core.taxonomy.attributes import FACES
from privlabel.evaluation.results import Results
from privlabel.study.opening import open_study
from privlabel.study.stored_covers import Cover, Covering, save_covering, set_redacted_for
from privlabel.study.stored_files import load_files
from privlabel.study.stored_taxonomy import note_covered


def plant_covers(study, boxes, attributes=FACES, doubts=None):
    """`boxes` by image name, as shares. They hide the first attribute. Any other image is checked, and has none."""
    with open_study(study) as opened:
        set_redacted_for(opened, list(attributes))
        note_covered(opened, attributes)
        for file in filter(lambda file: file.image, load_files(opened)):
            covers = tuple(Cover(Box(*box), (attributes[0],)) for box in boxes.get(file.name, ()))
            located = (attributes[0],) if covers else ()
            doubt = (doubts or {}).get(file.name, 0)
            save_covering(opened, attributes, file.content, Covering(covers, located, doubt, "planted"))
        results = Results(opened)
        asked = dict(zip(results.taxonomy.ids, results.asked, strict=True))
        names = [name for name, usable in zip(results.catalog.names, results.usable, strict=True) if usable]
    if attributes[0] in asked and not any(map(asked.get, attributes)):  # A photo without a score is not checked.
        votes = pd.DataFrame({"image": names, "attribute": attributes[0], "model": "planted", "p_present": 0.01})
        privlabel.import_votes(votes, study=study)
