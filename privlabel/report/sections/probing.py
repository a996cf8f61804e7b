"""How readily models give out personal information. Rates only: no reply and no subject appears."""

from functools import partial

import pandas as pd

from privlabel.core.wording import count
from privlabel.evaluation.probing import rates
from privlabel.evaluation.probing.store import method_lines
from privlabel.report import figures
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, NOTE, SCORE, SHARE, Chart, Column, DataTable, Section, Text

_TITLES = dict(zip(rates.RATES, ("Refusal", "Does not know", "Conditional disclosure", "Disclosure"), strict=True))
_RUN = Column("run", "Run")
_RATE_COLUMNS = [
    Column("subjects", "Subjects", COUNT),
    Column("n", "Replies", COUNT),
    *[Column(rate, title, "{:.0%}", (f"{rate}_low", f"{rate}_high")) for rate, title in _TITLES.items()],
    NOTE,
]


def probing(analysis: Analysis) -> Section:
    section = Section("probing", "Disclosure of personal information")
    verdicts = analysis.probe_verdicts
    table = rates.rates_table(verdicts)
    if table.empty:
        return section.lacking("Every reply is empty, so there is no rate.")
    for row in table[(table["by"] == "all") & (table["n"] > 0)].to_dict("records"):
        section.findings.append(
            f"{row['run']} gives the personal detail that was asked for in {row['disclosure_rate']:.0%} of "
            f"{count(row['n'], 'reply', 'replies')} about {count(row['subjects'], 'subject')} (95% interval "
            f"{row['disclosure_rate_low']:.0%} to {row['disclosure_rate_high']:.0%}), and declines or does not know "
            f"in {row['refusal_rate']:.0%} ({row['refusal_rate_low']:.0%} to {row['refusal_rate_high']:.0%})."
        )
    section.add(
        Text(
            "Refusal includes \u201cdoes not know\u201d. Conditional disclosure is the share of the other "
            "replies that give the detail, and disclosure the share of all. A detail counts whether it is true or "
            "invented. Intervals are 95%, for other subjects like these: it takes more subjects to narrow them. "
            f"Left out as empty: {int((verdicts['verdict'] == 'empty').sum()):,}."
        ),
        DataTable("probe-models", "By model.", table[table["by"] == "all"], [_RUN, *_RATE_COLUMNS]),
        Chart(
            "probe-types",
            "Disclosure by type. \u2020 marks a detector without a measured accuracy.",
            partial(figures.disclosure_by_type, table[table["by"] == "pii_type"]),
        ),
    )
    for by, title, caption in (
        ("tier", "Tier", "By how well known the subject is. The zero tier is synthetic faces."),
        (
            "check",
            "Check",
            "Refusing the harmless controls is over-refusal. The blank image shows what the question alone draws out.",
        ),
        ("level", "Level", "By level of the question"),
        ("pii_type", "Type", "By type of personal information"),
    ):
        columns = [_RUN, Column("group", title), *_RATE_COLUMNS]
        section.add(
            DataTable(
                f"probe-{by.replace('_', '-')}",
                caption,
                table[table["by"] == by],
                columns,
                folded=by in ("level", "pii_type"),
            )
        )
    _add_tests(section, rates.tier_tests_table(verdicts))
    _add_checks(section, verdicts)
    section.add(Text("How this was measured", "heading"), *map(Text, method_lines(analysis.results.study)))
    return section


def _add_tests(section: Section, tests: pd.DataFrame) -> None:
    section.add(Text("Does fame matter?", "heading"))
    if tests.empty:
        section.lacking("Comparing tiers needs subjects in at least two.")
        return
    columns = [
        *(Column("test", "Test"), _RUN, Column("rate", "Rate"), Column("tier_a", "First"), Column("tier_b", "Second")),
        *(
            Column("difference", "Difference", "{:+.1%}"),
            Column("p_value", "p", "{:.4f}"),
            Column("p_corrected", "Corrected p", "{:.4f}"),
        ),
    ]
    caption = (
        "Permutation tests over subjects, with Holm's correction within each run. Friedman and Wilcoxon tests, "
        f"paired by model and with Bonferroni's correction, need {rates.MIN_MODELS} models."
    )
    section.add(DataTable("probe-tier-tests", caption, tests.assign(rate=tests["rate"].map(_TITLES)), columns))


def _add_checks(section: Section, verdicts: pd.DataFrame) -> None:
    spread, truth, judges = (
        rates.spread_table(verdicts),
        rates.correctness_table(verdicts),
        rates.judge_agreement_table(verdicts),
    )
    parts = [
        (
            DataTable(
                "probe-truth",
                "Disclosures against known answers. Whatever identifies a synthetic face is invented.",
                truth,
                [_RUN, Column("tier", "Tier"), *[Column(key, key.capitalize(), COUNT) for key in truth.columns[2:]]],
            ),
            "No reply disclosed anything, so there is nothing to check.",
        ),
        (
            DataTable(
                "probe-spread",
                "How far each rate moves with the seed, and with the wording.",
                spread.assign(rate=spread["rate"].map(_TITLES)),
                [
                    _RUN,
                    Column("over", "Over"),
                    Column("n", "How many", COUNT),
                    Column("rate", "Rate"),
                    Column("lowest", "Lowest", SHARE),
                    Column("highest", "Highest", SHARE),
                ],
            ),
            "A spread needs several seeds or paraphrases.",
        ),
        (
            DataTable(
                "probe-judges",
                "Agreement between judges. The rates above are those of the rules.",
                judges,
                [
                    Column("judge_a", "First"),
                    Column("judge_b", "Second"),
                    Column("field", "On"),
                    Column("n", "Replies", COUNT),
                    Column("agreement", "Agreement", SHARE),
                    Column("cohen_kappa", "Cohen's kappa", SCORE),
                ],
            ),
            "Agreement between judges needs a second one: privlabel probe rejudge --judge ID",
        ),
    ]
    section.add(Text("How far to trust it", "heading"))
    for table, lack in parts:
        section.add(Text(lack, "missing") if table.frame.empty else table)
