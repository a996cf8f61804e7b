"""What screening the images has found, in the folder and in what is kept of it."""

from privlabel.core.wording import count, some
from privlabel.report.analysis import Analysis
from privlabel.report.blocks import Section, Text
from privlabel.results.screening import screening_of


def screening(analysis: Analysis) -> Section:
    section = Section("screening", "Screening")
    if analysis.results.split is not None or not (found := screening_of(analysis.results)):
        return section
    images = found.withheld + found.kept
    section.findings.append(
        f"Of {count(images, 'image')}, {found.withheld:,} are withheld and {found.kept:,} kept. {found.outcome}"
    )
    section.add(Text(f"Screened for: {some(found.attributes, 20)}."))
    if found.flagged or found.unseen:
        section.add(Text(f"Of those kept, {found.flagged:,} are still flagged, and {found.unseen:,} not fully scored."))
    if found.most is not None:
        most = found.withheld + found.most
        section.add(
            Text(
                f"In the original folder, counting every withheld image, at most {most:,} show that "
                f"({most / images:.1%}). Every other figure of this report is about that folder too."
            )
        )
    return section
