"""Agreement among annotators, among the models, and of their consensus with people: the paper's section 4.2."""

import shlex
from functools import partial

from privlabel.core.wording import count, some
from privlabel.evaluation.agreement import pairs_table
from privlabel.evaluation.annotator_agreement import ALL_CLASSES, annotator_agreement_table
from privlabel.evaluation.disagreements import related_curves_table, related_evidence, related_table
from privlabel.models.panels import PANELS, shared_lineage
from privlabel.report import figures
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import COUNT, NAME, NOTE, SHARE, Chart, Column, DataTable, Section, Text

_FACE_PAIR = ("a9_face_complete", "a10_face_partial")
_KAPPA_COLUMNS = [
    NAME,
    Column("n", "Images", COUNT),
    Column("fleiss_kappa", "Fleiss' kappa", "{:.3f}", ("kappa_low", "kappa_high")),
    Column("raw_agreement", "Raw agreement", SHARE),
]


def kappa(analysis: Analysis) -> Section:
    section = Section("agreement", "Agreement between models")
    if lack := analysis.lack_of_votes:
        return section.lacking(lack)
    if len(analysis.panel.runs) < 2:
        other = next(model for model in PANELS["small"] if model != analysis.panel.runs[0].model)
        return section.lacking(f"Fleiss' kappa needs at least two models. Add one: `privlabel label --model {other}`")
    if shared_lineage([run.model for run in analysis.panel.runs]):
        section.warnings.append(
            "The models that answer are of one family, so they make similar mistakes: "
            "their agreement says less than that of independent models would."
        )
    table = analysis.agreement
    # A kappa with a note rests on too few cases to be a finding, and one that may be chance is none either.
    sound = table[(table["note"] == "") & (table["kappa_low"] > 0)]
    best = [
        f"{row.name} ({row.fleiss_kappa:.2f}, {row.kappa_low:.2f} to {row.kappa_high:.2f})"
        for row in sound.head(3).itertuples()
    ]
    if best:
        section.findings.append(
            "Of the attributes with enough cases, the models agree most, by Fleiss' kappa with its 95% interval, "
            f"on {some(best)}."
        )
    columns = [*_KAPPA_COLUMNS, Column("prevalence", "Votes of present", SHARE), NOTE]
    caption = (
        "Attributes by Fleiss' kappa (1 is perfect, 0 is chance), with 95% intervals, over the images that "
        "every model answered. A rare attribute can have high raw agreement and a low kappa."
    )
    section.add(DataTable("kappa", caption, table, columns))
    return section


def annotators(analysis: Analysis) -> Section:
    """Only where an image has several."""
    section = Section("annotators", "Agreement between annotators")
    table, lines = annotator_agreement_table(analysis.panel), analysis.panel.annotations
    if table.empty or not lines:
        return section
    table = analysis.named(table)
    table["name"] = table["name"].fillna("The class")
    overall = table[table["attribute"] == ALL_CLASSES]
    people = count(len(set(lines.annotators)), "annotator")
    if len(overall) == 1 and not overall["fleiss_kappa"].hasnans:
        section.findings.append(
            f"Two of the {people} choose the same class {overall['raw_agreement'].item():.0%} of the time; Fleiss' "
            f"kappa is {overall['fleiss_kappa'].item():.2f}."
        )
    elif len(sound := table[table["note"] == ""]):
        least = sound.sort_values("fleiss_kappa").iloc[0]
        section.findings.append(
            f"The {people} agree least on {least['name']}, with a Fleiss' kappa of {least['fleiss_kappa']:.2f}."
        )
    columns = [*_KAPPA_COLUMNS, Column("disputed", "Disputed", COUNT), Column("ties", "Ties", COUNT), NOTE]
    caption = (
        f"Agreement among {people}, with 95% intervals, over the images that at least two labelled. Their dissent "
        "raises a label's p_error. A tie gives no label, unless another file does."
    )
    section.add(DataTable("annotators", caption, table, columns))
    return section


def panel_against_people(analysis: Analysis) -> Section:
    section = Section("unanimous", "Unanimous panel against people")
    if lack := analysis.lack_for_comparing:
        return section.lacking(lack)
    table = analysis.named(analysis.results.unanimity)
    focused = table.loc[[position for position in analysis.focus if position in table.index]]
    if focused.empty:
        others = shlex.quote(",".join(table["attribute"].head(2)))
        section.lacking(
            "The figures need labels on the attributes of highest kappa. "
            f"Name others: `privlabel report --focus {others}`"
        )
    else:
        which = "the chosen attributes" if analysis.choices.focus else "the attributes of highest kappa"
        left_out = ", ".join(f"{row.name} {row.not_unanimous:,}" for row in focused.itertuples())
        caption = (
            f"The unanimous panel against the human label, on {which}. Images left out as not unanimous: {left_out}."
        )
        section.add(Chart("unanimous-panel", caption, partial(figures.confusion_matrices, focused), focused))
    titles = {
        "n": "Unanimous",
        "both_present": "Both present",
        "only_panel": "Only the panel",
        "only_human": "Only people",
        "both_absent": "Both absent",
        "not_unanimous": "Not unanimous",
        "not_answered": "A model gave no answer",
    }
    columns = [NAME, *[Column(key, title, COUNT) for key, title in titles.items()]]
    caption = "Images by the unanimous panel's answer and the human label"
    section.add(DataTable("unanimous-panel", caption, table, columns, "Every attribute" * (not focused.empty)))
    if not focused.empty:
        _add_related(section, analysis)
    return section


def _add_related(section: Section, analysis: Analysis) -> None:
    panel = analysis.panel
    section.add(Text("Do the image's other labels side with the panel?", "heading"))
    evidence = related_evidence(panel, analysis.focus, analysis.choices.elbows)
    if not evidence:
        section.lacking(
            "This needs an image that is labelled absent for one of the attributes above, although every model says "
            "present. The attribute must also have labelled relatives, which the taxonomy's related column names."
        )
        return
    table = analysis.named(related_table(panel, evidence))
    implied = table.dropna(subset="implied_missed").sort_values("implied_missed", ascending=False)
    if implied["implied_missed"].any():
        top = implied.iloc[0]
        section.findings.append(
            f"Related labels suggest that people missed {top['name']} in {count(top['implied_missed'], 'image')}: "
            f"every model says present there, and people marked at least {count(top['elbow'], 'related attribute')}."
        )
    columns = [
        NAME,
        Column("related", "Related set"),
        Column("n", "Only the panel", COUNT),
        Column("with_any_other", "With any other label", SHARE),
        Column("elbow", "Elbow N", COUNT),
        Column("implied_missed", "Implied missed labels", COUNT),
        Column("implied_share", "Share", SHARE),
        NOTE,
    ]
    section.add(
        Chart(
            "related-attributes",
            "Of the images where only the panel says present, the share in which people marked at least N "
            "other attributes of a related set.",
            partial(figures.related_curves, evidence, panel.taxonomy),
            related_curves_table(panel, evidence),
        ),
        DataTable(
            "implied-missed",
            "Missed labels, on the assumption that N related labels imply the attribute. The elbow N is where "
            "a set's curves bend down most.",
            table,
            columns,
        ),
        Text(f"To set an elbow yourself, as here: `privlabel report --elbow {shlex.quote(evidence[0].name + '=2')}`"),
    )


def pairs(analysis: Analysis) -> Section:
    section = Section("pairs", "Pairs of attributes")
    panel = analysis.panel
    faces = [position for name in _FACE_PAIR if (position := panel.taxonomy.find(name)) is not None]
    raters = {"human": "People"} | dict(zip(panel.rater_names, analysis.voters, strict=True))
    usual = [faces] if len(faces) == 2 else []
    for number, pair in enumerate(analysis.choices.pairs or usual, start=1):
        first, second = (panel.taxonomy[position].name for position in pair)
        table = pairs_table(panel, pair)
        if table.empty:
            section.lacking(f"No image has labels or votes for both {first} and {second}.")
            continue
        columns = [
            Column("rater", "Rater"),
            Column("n", "Images", COUNT),
            Column("same", "Same", SHARE),
            Column("only_a", f"Only {first}", SHARE),
            Column("only_b", f"Only {second}", SHARE),
        ]
        caption = f"{first} against {second}, for people and each model."
        section.add(DataTable(f"pair-{number}", caption, table.assign(rater=table["rater"].map(raters)), columns))
    two = [panel.taxonomy[position].id for position in list(dict.fromkeys([*panel.asked, *panel.taxonomy.own]))[:2]]
    if len(two) < 2:
        return section
    return section.lacking(
        f"To compare any two attributes, as here: `privlabel report --pair {shlex.quote(','.join(two))}`"
    )
