"""A review's progress in sentences, and whether to go on."""

from dataclasses import dataclass

import numpy as np

from privlabel.core.ratings.arrays import ABSENT
from privlabel.core.ratings.reviews import Verdict
from privlabel.core.wording import count, duration
from privlabel.evaluation.designs.progress import FURTHER_CASES, Progress

LOW_YIELD = 0.05
"""Below one error in twenty tasks, a round is not advised."""
_MANY_LEFT = 0.1
"""Of the errors found. If at least so many are surely left, the labels are not called clean."""


@dataclass(frozen=True)
class Advice:
    go_on: bool
    decision: str
    figures: list[str]


def advise(progress: Progress, seconds_per_case: float = np.nan) -> Advice | None:
    """None where there is no label that a round could ask."""
    if not progress.covered.any():
        return None
    total = progress.table.iloc[0]
    labels = int(progress.covered.sum())
    found = f"{count(int(total['found']), 'error')} found in {count(int(total['reviewed']), 'reviewed case')}."
    left = (
        f"About {total['left']:,.0f} of {count(labels, 'label')} are still wrong (95% interval "
        f"{total['left_low']:,.0f} to {total['left_high']:,.0f})."
    )
    if not progress.is_measured:
        left = f"The models expect {total['left']:,.0f} more in {count(labels, 'label')}, which no round has checked."
    return Advice(*_decision(progress, seconds_per_case), [f"{found} {left}", *_limits(progress)])


def _decision(progress: Progress, seconds_per_case: float) -> tuple[bool, str]:
    total, tasks = progress.table.iloc[0], progress.next_tasks
    waiting = 0 if progress.closed else progress.pool.open_cases
    conflicts = int((progress.pool.draws.drop_duplicates("case_id")["verdict"] == Verdict.CONFLICT).sum())
    settle_first = False, f"Settle the {count(conflicts, 'conflict')} before you decide whether to stop."
    if not tasks:
        if waiting:
            return False, f"Finish the {count(waiting, 'open case')}. No other label is left to ask."
        return settle_first if conflicts else (False, "You can stop: no label is left to ask.")
    time = "" if np.isnan(seconds_per_case) else f", in {duration(tasks * seconds_per_case)} of annotators' time"
    errors = count(round(tasks * total["next_yield"]), "error")
    forecast = f"the next round of {count(tasks, 'task')} should find about {errors} ({total['next_yield']:.0%}){time}"
    if waiting:
        return total["next_yield"] >= LOW_YIELD, f"Finish the {count(waiting, 'open case')}. After them, {forecast}."
    if total["next_yield"] >= LOW_YIELD:
        return True, f"Go on: {forecast}."
    if classless := int((progress.pool.unfinished_classes & (progress.pool.verdicts == ABSENT)).sum()):
        return True, f"Go on: a class is still to be found for {count(classless, 'image')}, and {forecast}."
    if conflicts:
        return settle_first
    if not progress.is_measured:
        return True, f"Go on, to measure what the models cannot see: {forecast}."
    if total["left_low"] > _MANY_LEFT * total["found"]:
        return False, (
            f"You can stop, but the labels are not clean: {forecast}, while at least {total['left_low']:,.0f} are left "
            "that these models cannot single out. Stronger models may."
        )
    return False, f"You can stop: {forecast}."


def _limits(progress: Progress) -> list[str]:
    limits = []
    high = progress.table.iloc[0]["left_high"]
    if progress.is_measured:
        if progress.undrawable:
            limits.append(f"The upper bound counts {count(progress.undrawable, 'label')} that no round could draw.")
        if progress.unsettled:
            cases = count(progress.unsettled, "case")
            limits.append(f"It allows for {cases} in conflict or unsure to be errors. Settling them lowers it.")
        if progress.next_tasks > FURTHER_CASES and progress.bound_after_further_cases < high:
            limits.append(
                f"{FURTHER_CASES} more random cases without an error would lower the upper bound to "
                f"{progress.bound_after_further_cases:,}: review push --random 1 --budget {FURTHER_CASES}"
            )
    if progress.edits:
        limits.append(f"{count(progress.edits, 'label')} edited in the viewer count as unchecked: that is not blind.")
    if progress.outside:
        limits.append(
            f"These figures leave out {count(progress.outside, 'label')} that rounds do not ask: of images that are "
            "withheld, sensitive or missing, or that no model has seen."
        )
    return limits
