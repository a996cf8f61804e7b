"""Whether a study has room for a value in each of its cells, told before any long work."""

from privlabel.core.tables.limits import check_grid
from privlabel.study.database import Study
from privlabel.study.stored_taxonomy import attribute_ids


def require_room_for_cells(study: Study) -> None:
    check_grid(*_shape_of(study))


def require_room_for_votes(study: Study) -> None:
    """Before a run that votes or detects joins the panel, which could then not be ranked."""
    check_grid(*_shape_of(study), "With one class per image, --panel quick ranks them all.")


def _shape_of(study: Study) -> tuple[int, int]:
    """It goes by the files or the longest table, which needs no matching of keys."""
    (images,) = study.db.execute(
        """SELECT max(n) FROM (SELECT count(*) AS n FROM files UNION ALL
           SELECT count(*) FROM keys JOIN sources ON sources.id = source WHERE NOT retired GROUP BY source)"""
    ).fetchone()
    return images, len(attribute_ids(study))
