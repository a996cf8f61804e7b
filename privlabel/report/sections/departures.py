"""Each way in which a study's runs depart from the paper's protocol."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np

from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.arrays import UNKNOWN, Codes, Mask, Run
from privlabel.core.ratings.run_settings import (
    Called,
    Detected,
    Embedded,
    Imported,
    Read,
    Sampled,
    Scored,
    Voting,
    in_words,
)
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.core.wording import count, some
from privlabel.curation.vispr import OFFICIAL_SIZES, looks_like_vispr
from privlabel.evaluation.raters.reply_parser import DISPUTED, MALFORMED, OVERRULED, PARSER_TOKENS
from privlabel.models.panels import PANELS, short_name
from privlabel.report.analysis import Analysis
from privlabel.study.stored_splits import load_members
from privlabel.study.votes import count_reasons, may_be_misread

_Departures = Iterator[tuple[str, str]]
"""Each a topic, and what was done here."""
_PAPERS_MODELS = {short_name(model).casefold(): short_name(model) for model in PANELS["paper"]}
_NOT_THE_PARSERS = {
    MALFORMED: "the parser's reply lacked the form that its prompt demands, so the reply itself was read",
    OVERRULED: "the parser differed from a reply that is nothing but a verdict, which stands",
    DISPUTED: "the parser said the opposite of the reply, so the answer is NONE",
}


def departures(analysis: Analysis) -> dict[tuple[str, str], list[str]]:
    """With the names of the runs to which each applies, in the order of the topics."""
    everything = analysis.everything
    answers = {run.id: own for run, own in zip(everything.runs, everything.answers, strict=True)}
    topics: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    in_test_set = _may_be_test_images(analysis)
    for run in analysis.runs:
        for topic, text in _of_run(analysis, run, answers.get(run.id), in_test_set):
            topics[topic][text].append(run.name)
    used = {short_name(run.model).casefold() for run in everything.runs}
    if used & _PAPERS_MODELS.keys() and (lacking := [name for key, name in _PAPERS_MODELS.items() if key not in used]):
        topics["Models"][f"No run is of {some(lacking)}."] = [run.name for run in analysis.runs]
    return {(topic, text): names for topic, texts in topics.items() for text, names in texts.items()}


def _of_run(analysis: Analysis, run: Run, answers: Codes | None, in_test_set: Mask) -> _Departures:
    settings = run.settings
    if isinstance(settings, Embedded | Detected) or answers is None:
        topic = "Detectors" if run.is_detector else "Encoders"
        yield topic, "The paper has none. They rank the labels, and take no part in its tables and figures."
        return
    if short_name(run.model).casefold() not in _PAPERS_MODELS:
        yield "Models", f"Not one of the paper's: {some(list(_PAPERS_MODELS.values()))}."
    yield from _of_data(analysis.everything.taxonomy, answers != UNKNOWN, in_test_set)
    match settings:
        case Imported():
            unknown = "prompt, definitions, resolution, quantisation and parser"
            yield "Protocol", f"The votes were imported, so their {unknown} are unknown."
        case Called():
            yield "Protocol", "The votes are the probabilities of a Python function."
        case Read():
            yield "Protocol", "OCR reads the text, and the votes say whether it has the form of each detail."
        case _:
            yield from _of_asking(settings)
    if may_be_misread(analysis.results.study, run):
        yield "Rules", "Those of an earlier privlabel, which read some replies as their opposite."
    elif isinstance(settings, Sampled):
        yield "Rules", "privlabel's own for a stated verdict, and an entailment model for prose. The paper prints none."
    if isinstance(settings, Sampled) and settings.parser != "rules":
        reasons = count_reasons(analysis.results.study, run)
        for reason, text in _NOT_THE_PARSERS.items():
            if cases := reasons.get(reason):
                yield "Parser", f"In {cases:,} of {count(sum(reasons.values()), 'reply', 'replies')}, {text}."


def _may_be_test_images(analysis: Analysis) -> Mask:
    """Those with an id like VISPR's that no official split puts elsewhere."""
    images = analysis.everything.images
    official = load_members(analysis.results.study, "official", images)
    alike = np.array([looks_like_vispr([name]) for name in images], bool)
    return np.asarray(alike & official.get("test", not official))


def _of_data(taxonomy: Taxonomy, asked: Mask, in_test_set: Mask) -> _Departures:
    seen = asked.any(axis=1)
    images, theirs = int(seen.sum()), int((seen & in_test_set).sum())
    if not theirs == images == OFFICIAL_SIZES["test"]:
        here = f"{count(images, 'image')}, of which {f'{theirs:,}' if theirs else 'none'} can be"
        yield "Images", f"{here} among VISPR's {OFFICIAL_SIZES['test']:,} test images."
    attributes, vispr = set(compress(taxonomy.ids, np.asarray(asked.any(axis=0)))), set(vispr_taxonomy().ids)
    if attributes != vispr:
        others = f", and {count(len(attributes - vispr), 'other')}" if attributes - vispr else ""
        yield "Attributes", f"{len(attributes & vispr)} of VISPR's {len(vispr)}{others}."


def _of_asking(settings: Voting) -> _Departures:
    prompt, engine = settings.prompt, settings.engine
    if prompt == PROMPTS["question"]:
        yield "Prompt", "A short question of the taxonomy's, in place of the paper's prompt with its definitions."
    elif (prompt.template, prompt.system) != (PROMPTS["paper"].template, None):
        yield "Prompt", f"\u201c{prompt.name}\u201d, printed below, in place of the paper's."
    if "{description}" in prompt.template:
        yield (
            "Definitions",
            "The taxonomy's, listed below, in place of those given to VISPR's annotators. Of the built-in ones, only "
            "the two for faces are theirs.",
        )
    if isinstance(settings, Scored):
        yield "Answer", "Read from the probabilities of the next tokens. No reply is sampled, and there is no parser."
    else:
        yield from _of_sampling(settings)
    if settings.calibrate:
        yield "Calibration", "The log-odds on a grey image are subtracted."
    usual = "The paper states none; a processor's default is often higher."
    yield "Resolution", f"Up to {engine.resolution} pixels a side. {usual}"
    if engine.server:
        yield "Back end", "A server, whose revision, preprocessing and quantisation are unknown here."
    else:
        weights = engine.quantize or engine.dtype
        yield "Quantisation", f"The weights are in {weights}. The paper states none, on a card of 24 GB."


def _of_sampling(settings: Sampled) -> _Departures:
    given = {name: value for name, value in vars(settings.sampling).items() if value is not None}
    limit = f"Replies end after {given.pop('max_tokens')} tokens"
    parsers = "" if settings.parser == "rules" else f" and the parser's after {PARSER_TOKENS}"
    yield "Length", f"{limit}{parsers}. The paper states no limit."
    if given:
        yield "Sampling", f"With {in_words(given)}, in place of the model's own settings."
    elif "not greedy" in (settings.engine.sampling or ""):
        yield "Sampling", "At temperature 1, as the model's own settings give one reply whatever the seed."
    if settings.parser == "rules":
        yield "Parser", "None: the replies are read without the paper's second prompt."
    elif settings.parser != "self":
        yield "Parser", f"{settings.parser}, in place of the model itself."
