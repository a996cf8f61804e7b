"""Human labels in the order of their likelihood of being wrong, each with its reason."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privlabel.core.blockwise import in_blocks, nothing
from privlabel.core.ratings.arrays import ABSENT, ANSWER_NAMES, PRESENT, Codes, Floats, Mask, Ratings, is_decided
from privlabel.core.taxonomy.one_class import NONE_OF_THESE
from privlabel.core.wording import count
from privlabel.evaluation.agreement import highest_kappa, unanimous
from privlabel.evaluation.disagreements import other_present
from privlabel.evaluation.dissent import class_sets, dissent_of, tied

MOST_ALIKE = " Most alike: "
TIED = "The annotators are tied, so there is no label yet."


def paper_rule(ratings: Ratings) -> Mask:
    """(images, attributes): on the five labelled attributes of highest kappa, only the label says absent."""
    if not ratings.runs:
        return np.zeros(ratings.answers.shape[1:], bool)
    chosen = ratings.taxonomy.mask(highest_kappa(ratings.answers, ratings.labelled))
    return np.asarray(chosen & (unanimous(ratings.answers) == PRESENT) & (ratings.corrected == ABSENT))


def suspects_table(ratings: Ratings, score: Floats, p_error: Floats, none: Floats) -> pd.DataFrame:
    """Every labelled cell that a model has seen, likeliest error first.

    Of classes that exclude each other, an image has one row: that of its class, with the likeliest other `suggested`,
    or NONE_OF_THESE. `none` is (images, attributes): the probability of that, NaN for an attribute that is no class.
    """
    shown, suggested = _one_row_per_class_set(ratings, p_error, none)
    cells = np.flatnonzero(shown).astype(np.int32)
    cells = cells[np.argsort(-p_error[shown], kind="stable")]

    def column(values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(-1)[cells]

    # The table can take gigabytes, so no column is copied, and each array goes once it has served.
    names = ratings.cell_names(*np.divmod(cells, shown.shape[1]))
    votes_present, votes = _vote_counts(ratings.answers)
    reasons, texts = _reasons(ratings, score, p_error, votes_present, votes)
    p_error, suggested = column(p_error), column(suggested)
    why = pd.Categorical.from_codes(column(reasons), pd.Index(texts, dtype="str"))
    votes_present, votes = column(votes_present), column(votes)
    del shown, reasons
    columns = {
        "image": names["image"],
        "attribute": names["attribute"],
        "label": column(ratings.corrected),
        "p_error": p_error,
        "mean_p_present": column(_mean_score(ratings)),
        "votes_present": votes_present,
        "votes": votes,
        "paper_rule": column(paper_rule(ratings)).view(np.int8),
        "why": why,
        "score": column(score),
        "suggested": named_suggestions(suggested, ratings.taxonomy.ids),
        "p_none": column(none),
    }
    return pd.DataFrame(columns, copy=False)


def named_suggestions(positions: NDArray[Any], ids: list[str]) -> "pd.Categorical[str]":
    """After the `ids` comes NONE_OF_THESE, which a taxonomy may also have as a class. -1 is no suggestion."""
    if NONE_OF_THESE not in ids:
        return pd.Categorical.from_codes(positions, pd.Index([*ids, NONE_OF_THESE]))
    return pd.Categorical.from_codes(
        np.where(positions == len(ids), ids.index(NONE_OF_THESE), positions), pd.Index(ids)
    )


def _mean_score(ratings: Ratings) -> Floats:
    return ratings.mean_score if ratings.runs else nothing(ratings.answers.shape[1:])


def _vote_counts(answers: Codes) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """How many runs say present, and how many answer."""
    return (answers == PRESENT).sum(axis=0, dtype=np.int16), is_decided(answers).sum(axis=0, dtype=np.int16)


def _reasons(
    ratings: Ratings, score: Floats, p_error: Floats, votes_present: NDArray[np.int16], votes: NDArray[np.int16]
) -> tuple[NDArray[np.int32], list[str]]:
    """(images, attributes): positions among the texts. Millions of cells share a few dozen."""
    labels, related, (dissent, people) = ratings.corrected, _related_present(ratings), dissent_of(ratings)
    texts: dict[str, int] = {}

    def of_block(rows: slice) -> NDArray[np.int32]:
        doubted, reviewed = np.abs(score[rows] - labels[rows]) > 0.5, is_decided(ratings.verified[rows])
        facts = labels[rows], votes_present[rows], votes[rows], related[rows], doubted, p_error[rows] > 0.5, reviewed
        facts_from_zero = [values.ravel().astype(np.intp) + 1 for values in (*facts, dissent[rows], people[rows])]
        shape = [values.max(initial=0) + 1 for values in facts_from_zero]
        codes, kinds = pd.factorize(np.ravel_multi_index(facts_from_zero, shape))
        distinct = (np.transpose(np.unravel_index(kinds, shape)) - 1).tolist()
        positions = np.array([texts.setdefault(_why(*kind), len(texts)) for kind in distinct], np.int32)
        return positions[codes].reshape(doubted.shape)

    return in_blocks(len(labels), of_block, 1024), list(texts)


def ties_table(ratings: Ratings, score: Floats) -> pd.DataFrame:
    """The open ties, in those columns of `suspects_table` that need no label. A set of classes has one row."""
    shown, suggested = tied(ratings), np.full(score.shape, -1, np.int16)
    for members in map(np.array, class_sets(ratings) if shown.any() else ()):
        rows = np.flatnonzero(shown[:, members].any(axis=1))
        likeliest = members[np.where(shown[:, members], np.nan_to_num(score[:, members]), -1).argmax(axis=1)][rows]
        shown[np.ix_(rows, members)] = False
        shown[rows, likeliest], suggested[rows, likeliest] = (
            True,
            np.where(np.isnan(score[rows, likeliest]), -1, likeliest),
        )
    cells, (votes_present, votes) = np.nonzero(shown), _vote_counts(ratings.answers[:, shown])
    return ratings.cell_names(cells[0], cells[1]).assign(
        mean_p_present=_mean_score(ratings)[cells],
        votes_present=votes_present,
        votes=votes,
        paper_rule=np.int8(0),
        why=TIED,
        score=score[cells],
        suggested=named_suggestions(suggested[cells], ratings.taxonomy.ids),
    )


def _one_row_per_class_set(ratings: Ratings, p_error: Floats, none: Floats) -> tuple[Mask, NDArray[np.int16]]:
    """(images, attributes), twice: the cells that get a row, and the position of the class to suggest, or -1.

    The position past the last attribute stands for none of them.
    """
    shown, suggested = ~np.isnan(p_error), np.full(p_error.shape, -1, np.int16)
    for members in map(np.array, class_sets(ratings)):
        marked = ratings.corrected[:, members] == PRESENT
        doubt = np.where(marked, np.nan, p_error[:, members])
        rival = members[np.nan_to_num(doubt, nan=-1).argmax(axis=1)]
        own = np.where(marked.any(axis=1), members[marked.argmax(axis=1)], rival)
        rows = np.flatnonzero((marked.sum(axis=1) <= 1) & shown[np.arange(len(own)), own])
        shown[np.ix_(rows, members)] = False
        shown[rows, own[rows]] = True
        best, outside = np.nan_to_num(doubt[rows]).max(axis=1, initial=0), none[rows, members[0]]
        is_outside = (outside > best) & marked[rows].any(axis=1)
        suggested[rows, own[rows]] = np.select([is_outside, best > 0], [p_error.shape[1], rival[rows]], -1)
    return shown, suggested


def _related_present(ratings: Ratings) -> NDArray[np.int16]:
    """How many related attributes are labelled present; -1 where none is labelled at all."""
    labels = ratings.corrected
    sets = ratings.taxonomy.related_sets()
    counts = np.full(labels.shape, -1, np.int16)
    for position, attribute in enumerate(ratings.taxonomy):
        others = sorted({member for name in attribute.related for member in sets[name]} - {position})
        known = is_decided(labels[:, others]).any(axis=1)
        counts[known, position] = other_present(labels, others, position)[known]
    return counts


def _why(
    label: int,
    votes_present: int,
    votes: int,
    related_present: int,
    doubted: bool,
    outweighed: bool,
    reviewed: bool,
    dissent: int,
    people: int,
) -> str:
    """A label is `doubted` where the score is on the other side, and `outweighed` where it is likely to be wrong."""
    if reviewed:
        return "Settled by review or correction."
    against, answer = (votes - votes_present, "absent") if label == PRESENT else (votes_present, "present")
    reason = f"{against} of {count(votes, 'model')} {'says' if against == 1 else 'say'} {answer}"
    if not votes and doubted and not outweighed:
        reason = f"The evidence leans towards {answer}, but too weakly to outweigh the label"
    elif not votes:
        reason = f"The evidence {'suggests' if doubted else 'does not suggest'} {answer}"
    elif doubted and 2 * against < votes:
        reason += f", but the other evidence {'suggests' if outweighed else 'leans a little towards'} {answer}"
    if dissent:
        reason += f"; {dissent} of {count(people, 'annotator')} disagreed with the label"
    if related_present > 0:
        reason += f"; people marked {count(related_present, 'related attribute')}"
    elif related_present == 0:
        reason += "; people marked no related attribute"
    return f"{reason}."


def neighbours_sentence(names: Sequence[str], labels: Codes) -> str:
    """What the labels of the most similar images say."""
    words = [
        f"{name} ({ANSWER_NAMES.get(label, 'no label')})" for name, label in zip(names, labels.tolist(), strict=True)
    ]
    return f"{MOST_ALIKE}{', '.join(words)}." if words else ""
