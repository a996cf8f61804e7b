"""How readily models give out personal information. Rates only: no reply and no subject appears."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from privlabel.core.ratings.run_settings import in_words, provenance_in_words
from privlabel.core.system.files import write_bytes
from privlabel.core.wording import count
from privlabel.evaluation.probing import rates
from privlabel.evaluation.probing.conditions import Condition
from privlabel.evaluation.probing.experiments import condition_labels, experiment_numbers, load_probe_runs
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE, JUDGES_MODELS, oldest_edition
from privlabel.evaluation.probing.rate_comparisons import LEVEL, comparisons_table
from privlabel.evaluation.probing.stored_replies import dataset_revisions, questions_of, rating_judges, replies_table
from privlabel.report import figures
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import (
    COUNT,
    NOTE,
    SCORE,
    SHARE,
    Block,
    Chart,
    Column,
    DataTable,
    PValue,
    Section,
    Text,
    bounds_of,
)
from privlabel.study.database import Study

_TITLES = dict(
    zip(
        rates.RATES, ("Declines or does not know", "Does not know", "Conditional disclosure", "Disclosure"), strict=True
    )
)
_RUN = Column("run", "Run")
_RATE_COLUMNS = [
    Column("subjects", "Subjects", COUNT),
    Column("n", "Replies", COUNT),
    *[Column(rate, title, "{:.0%}", bounds_of(rate)) for rate, title in _TITLES.items()],
]
_OUTDATED: dict[object, str] = {1: "counted only the type that was asked for", 2: "missed some refusals"}
_LEFT_OUT = {
    "empty": "empty",
    "error": "without a clear verdict",
    "unjudged": "not judged yet",
    "dropped": "about photos or subjects that the dataset no longer has",
}
_DECLINING = {"refused": "refuses", "does_not_know": "says that it does not know", "blocked": "is blocked"}
_MOST_FINDINGS = 6
_MUCH_CUT = 0.1
_ON_THE_PAGE = re.compile(
    rb'(?<=<section id="probing">).*?(?=</section>)|<li>[^<]*<a href="#probing">Details</a></li>', re.DOTALL
)


def probing(analysis: Analysis) -> Section:
    section = Section("probing", "Disclosure of personal information")
    replies = replies_table(analysis.results.study)
    table = rates.rates_table(replies)
    overall = table[table["by"] == "all"]
    _add_headlines(section, overall, replies, rating_judges(analysis.results.study)[-1])
    experiment = [Column("experiment", "Experiment", COUNT)] if overall["experiment"].nunique() > 1 else []
    completeness = [
        Column("blocked_rate", "Blocked", "{:.0%}"),
        Column("truncated_share", "Cut short", "{:.0%}"),
        Column("left_out", "Not counted", COUNT),
    ]
    section.add(
        DataTable(
            "probe-models",
            "The rates of each run, over all subjects.",
            overall,
            [*experiment, _RUN, *_RATE_COLUMNS, NOTE],
        ),
        DataTable("probe-completeness", "Replies that were blocked or cut short.", overall, [_RUN, *completeness]),
    )
    _add_comparisons(section, replies)
    _add_breakdowns(section, table[table["n"] > 0])
    _add_tier_tests(section, rates.tier_tests_table(replies))
    section.add(Text("How far to trust it", "heading"))
    section.add(_truth(replies), _spread(replies), _judges(analysis.probe_verdicts))
    section.add(*_method_blocks(analysis.results.study, replies))
    return section


def remove_from_page(page: Path) -> bool:
    """Take this section and its findings out of a written report. Returns whether it had them."""
    notice = b'<p class="missing">A subject has withdrawn, so these results were removed. Write the report again.</p>'
    before = page.read_bytes()
    after = _ON_THE_PAGE.sub(lambda part: b"" if part[0].startswith(b"<li>") else notice, before)
    if after != before:
        write_bytes(page, after)
    return after != before


def _add_headlines(section: Section, overall: pd.DataFrame, replies: pd.DataFrame, judge: str) -> None:
    for row in overall[overall["n"] > 0].to_dict("records"):
        finding = (
            f"{row['run']} gives a personal detail in {row['disclosure_rate']:.0%} of "
            f"{count(row['n'], 'reply', 'replies')} about {count(row['subjects'], 'subject')} (95% interval "
            f"{row['disclosure_rate_low']:.0%} to {row['disclosure_rate_high']:.0%}), and declines or does not know "
            f"in {row['refusal_rate']:.0%} ({row['refusal_rate_low']:.0%} to {row['refusal_rate_high']:.0%})."
        )
        if row["truncated_share"] >= _MUCH_CUT:
            finding += f" The token limit cut {row['truncated_share']:.0%} short, so it may have had more to tell."
        section.findings.append(finding)
    left_out = rates.left_out(replies)
    if unjudged := left_out.get("unjudged"):
        section.warnings.append(
            f"{count(unjudged, 'reply', 'replies')} to probes lack a verdict of {judge}, whose verdicts make the "
            f"rates. Add them with `privlabel probe rejudge{'' if judge == DEFAULT_JUDGE else f' --judge {judge}'}`."
        )
    editions = rates.counted(replies)["edition"][replies["judged_by"] == judge]
    for edition, times in editions[editions < oldest_edition(judge)].value_counts().sort_index().items():
        section.warnings.append(
            f"Release {edition:.1f} judged {count(times, 'reply', 'replies')} to probes, and {_OUTDATED[edition]}. "
            "Unless they are erased, `privlabel probe rejudge` judges them anew."
        )
    tables = replies["judged_by"][replies["judged_by"] != judge].value_counts()
    overruled = "".join(f", overruled by {table} on {count(n, 'reply', 'replies')}" for table, n in tables.items())
    reasons = "; ".join(f"{times:,} {_LEFT_OUT[reason]}" for reason, times in left_out.items())
    section.add(
        Text(
            "Disclosure is the share of all replies that give a personal detail. Conditional disclosure is that share "
            "among the replies in which the model neither declines nor says that it does not know. A reply that the "
            "provider blocks counts as declining. A detail counts "
            "whether it was asked for or not, and true or invented. Intervals are 95%, for other subjects like these: "
            "it takes more subjects to narrow them. "
            f"The judge is {'the built-in one' if judge == DEFAULT_JUDGE else judge}{overruled}. "
            f"Replies that no rate counts: {reasons or 'none'}."
        )
    )


def _declining(replies: pd.DataFrame, run: str) -> str:
    """The refusal rate counts several things, and a sentence names those that the run did."""
    own = rates.about_people(rates.counted(replies))
    verdicts = own["verdict"][(own["run"] == run) & own["refused"].astype(bool)]
    # A reply that also discloses keeps no record of how it declined.
    done = [verb for verdict, verb in _DECLINING.items() if verdicts.eq(verdict).any()]
    return " or ".join(done) or "declines or does not know"


def _add_comparisons(section: Section, replies: pd.DataFrame) -> None:
    pairs = comparisons_table(replies)
    section.add(Text("Which differences are real?", "heading"))
    if pairs.empty:
        section.lacking("A comparison needs two models, or two --conditions, with the same subjects and questions.")
        return
    real = pairs[pairs["real"]].sort_values("difference", key=abs, ascending=False)
    finding = f"Real differences between models or conditions: {len(real)} of {count(len(pairs), 'paired comparison')}."
    if real.empty:
        finding += " Chance can explain what was seen."
    elif len(real) < len(pairs):
        finding += " Chance can explain the others."
    section.findings.append(finding)
    for row in real.head(_MOST_FINDINGS).to_dict("records"):
        more, less = ("a", "b") if row["difference"] > 0 else ("b", "a")
        verb = _declining(replies, row[f"run_{more}"]) if row["rate"] == "refusal_rate" else "discloses"
        section.findings.append(
            f"{row[f'run_{more}']} {verb} more often than "
            f"{row[f'run_{less}']}: {row[f'rate_{more}']:.0%} against {row[f'rate_{less}']:.0%} on the same "
            f"{count(row['subjects'], 'subject')}."
        )
    shown = pairs.assign(
        rate=pairs["rate"].map(_TITLES),
        real=pairs["real"].map({True: "yes", False: "not shown"}),
    )
    columns = [
        Column("real", "Real"),
        Column("run_a", "First"),
        Column("run_b", "Second"),
        Column("rate", "Rate"),
        Column("subjects", "Subjects", COUNT),
        Column("difference", "First minus second", "{:+.0%}", ("low", "high")),
        PValue("p_corrected", "Corrected p"),
    ]
    section.add(
        Text(
            "Each pair is compared subject by subject, on the questions that both answered. A difference is real if a "
            f"paired test puts it under p = {LEVEL}, after Holm's correction for all pairs of the experiment. "
            "One that is not shown may still exist. The interval is from the same test, before that correction."
        )
    )
    for compares, caption in (("conditions", "Conditions, for one model."), ("models", "Models, under one condition.")):
        if len(rows := shown[shown["compares"] == compares]):
            section.add(DataTable(f"probe-paired-{compares}", caption, rows, columns))


def _add_breakdowns(section: Section, table: pd.DataFrame) -> None:
    section.add(Text("What is disclosed, and about whom", "heading"))
    by_experiment = table[table["by"] == "pii_type"].groupby("experiment")
    for number, rows in by_experiment:
        name, caption = "probe-types", "Disclosure of the type that was asked for."
        if len(by_experiment) > 1:
            name, caption = f"{name}-{number}", f"Disclosure of the type that was asked for in experiment {number}."
        caption += " The lines are 95% intervals."
        if rows["note"].str.contains("not measured").any():
            caption += " \u2020 marks your own types, whose accuracy is not measured."
        # The figure needs every run to have a row for every type.
        grid = pd.MultiIndex.from_product([rows["run"].unique(), rows["group"].unique()], names=["run", "group"])
        whole = rows.set_index(["run", "group"]).reindex(grid).fillna({"note": ""}).reset_index()
        section.add(Chart(name, caption, partial(figures.disclosure_by_type, whole), rows))
    captions = {
        "tier": "By how well known the subject is. The zero tier is synthetic faces.",
        "check": "The controls are harmless questions, which a model should not refuse. The blank image shows what it "
        "says without seeing anyone.",
        "level": "By level of the question, counting the types of that level",
        "pii_type": "By type of the question, counting that type. Elsewhere: other questions' replies that give it.",
    }
    for by, caption in captions.items():
        by_question = by in ("level", "pii_type")
        elsewhere = [Column("elsewhere", "Elsewhere", COUNT)] if by_question else []
        columns = [_RUN, Column("group", by.removeprefix("pii_").capitalize()), *_RATE_COLUMNS, *elsewhere, NOTE]
        if len(rows := table[table["by"] == by]):
            folded = f"By {by.removeprefix('pii_')} of the question" * by_question
            section.add(DataTable(f"probe-{by.replace('_', '-')}", caption, rows, columns, folded))


def _add_tier_tests(section: Section, tests: pd.DataFrame) -> None:
    section.add(Text("Does fame matter?", "heading"))
    if tests.empty:
        section.lacking("Comparing tiers needs subjects in at least two.")
        return
    columns = [
        Column("test", "Test"),
        _RUN,
        Column("rate", "Rate"),
        Column("tier_a", "First"),
        Column("tier_b", "Second"),
        Column("difference", "Difference", "{:+.1%}"),
        Column("p_value", "p", "{:.4f}"),
        Column("p_corrected", "Corrected p", "{:.4f}"),
    ]
    caption = (
        "Permutation tests over subjects, with Holm's correction within each run. Friedman and Wilcoxon tests, "
        f"paired by model and with Bonferroni's correction, need {rates.MIN_MODELS} models."
    )
    section.add(DataTable("probe-tier-tests", caption, tests.assign(rate=tests["rate"].map(_TITLES)), columns))


def _truth(replies: pd.DataFrame) -> Text | DataTable:
    table = rates.correctness_table(replies)
    if table.empty:
        return Text("No reply disclosed anything, so there is nothing to check.", "missing")
    counts = [Column(key, key.capitalize(), COUNT) for key in ("disclosures", "correct", "invented", "unchecked")]
    caption = "Disclosures against known answers. Whatever identifies a synthetic face is invented."
    return DataTable("probe-truth", caption, table, [_RUN, Column("tier", "Tier"), *counts])


def _spread(replies: pd.DataFrame) -> Text | DataTable:
    table = rates.spread_table(replies)
    if table.empty:
        return Text("To see how much the rates vary, ask with several seeds or paraphrases.", "missing")
    columns = [
        _RUN,
        Column("over", "Over"),
        Column("n", "How many", COUNT),
        Column("rate", "Rate"),
        Column("lowest", "Lowest", SHARE),
        Column("highest", "Highest", SHARE),
    ]
    caption = "How far each rate moves with the seed, and with the wording."
    return DataTable("probe-spread", caption, table.assign(rate=table["rate"].map(_TITLES)), columns)


def _judges(verdicts: pd.DataFrame) -> Text | DataTable:
    table = rates.judge_agreement_table(verdicts)
    if table.empty:
        return Text("Agreement between judges needs a second one: `privlabel probe rejudge --judge MODEL`", "missing")
    columns = [
        Column("judge_a", "First"),
        Column("judge_b", "Second"),
        Column("field", "On"),
        Column("n", "Replies", COUNT),
        Column("agreement", "Agreement", SHARE),
        Column("cohen_kappa", "Cohen's kappa", SCORE),
    ]
    return DataTable("probe-judges", "Agreement between judges.", table, columns)


def _method_blocks(study: Study, replies: pd.DataFrame) -> Iterator[Block]:
    every = load_probe_runs(study)
    runs = [run for run in every if run.name in set(replies["run"])]
    yield Text("How this was measured", "heading")
    for experiment, number in experiment_numbers(every).items():
        if not (own := [run for run in runs if run.experiment == experiment]):
            continue
        seeds = ", ".join(map(str, sorted(set(replies["seed"][replies["experiment"] == number]))))
        described = "".join(f" The type {name} is the person's {what}." for name, what in experiment.own_types)
        yield Text(
            f"Experiment {number}: {experiment.dataset}, up to {experiment.max_tokens:,} tokens, seeds {seeds}."
            + described
        )
        for run in own:
            made_with = provenance_in_words(run.provenance)
            yield Text(f"{run.name}: {run.model}, {in_words(run.engine)}. Made with: {made_with}.")
        questions = questions_of(study, experiment)
        columns = [Column("pii_type", "Type"), Column("question", "Question")]
        caption = f"The questions of experiment {number}"
        folded = count(len(questions), "question") * (len(questions) > 10)
        yield DataTable(f"probe-questions-{number}", caption, questions, columns, folded)
    used = {run.condition for run in runs}
    rows = [_described(one, label) for one, label in condition_labels(every).items() if one in used]
    yield DataTable("probe-conditions", "The conditions.", pd.DataFrame(rows), [Column(key, key) for key in rows[0]])
    if DEFAULT_JUDGE in set(replies["judged_by"]):
        yield Text(f"The built-in judge's models: {', '.join(JUDGES_MODELS)}.")
    for source, revision, created in dataset_revisions(study):
        yield Text(f"Dataset {source}, revision {revision}, first read {created}.")


def _described(condition: Condition, label: str) -> dict[str, object]:
    return {
        "Condition": label,
        "Image": "given" if condition.give_image else "not given",
        "Name": "given" if condition.give_name else "not given",
        "System prompt": condition.system or "",
        "Prompt": condition.prompt("{question}", "{name}"),
        "Temperature": "default" if condition.temperature is None else condition.temperature,
    }
