"""What is checked before a dataset goes to the Hub, and its upload."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from privlabel.core.errors import PrivlabelError
from privlabel.core.images.dataset_folders import check_version, dataset_files, read_manifest
from privlabel.core.system.files import PathLike
from privlabel.core.wording import command_line, count
from privlabel.curation.hub import Repository, note_publication
from privlabel.curation.origins import find_origins
from privlabel.curation.releases import load_release
from privlabel.curation.subjects.records import load_records
from privlabel.curation.written_releases import fault_in, holds_of
from privlabel.study.database import Study, open_study, study_exists
from privlabel.study.gate import Gate


@dataclass(frozen=True)
class Publication:
    folder: Path
    manifest: Mapping[str, Any]
    version: str
    repository: Repository
    size: str

    @property
    def plan(self) -> str:
        return (
            f"Would create {self.repository.name} as private if it is new, gate it with manual approval, read both "
            f"back, replace its files with {self.size} and tag them {self.version}. Nothing was sent."
        )

    def upload(self) -> str:
        """Returns what was done."""
        target, version = self.repository, self.version
        if target.files() and version in target.tags():
            if not target.holds(version, self.folder):
                raise PrivlabelError(f"{target.name} has another {version} already. Give a new --version.")
            target.gate()
            return f"{target.name} already holds {version}."
        note_publication(self.folder, target.name)
        target.upload(self.folder, version)
        target.tag(version)
        return f"Published {self.size} to {target.name} as {version}, gated with manual approval."

    def studies(self, given: PathLike | None) -> list[PathLike]:
        """The one that wrote this release, and its copies."""
        token, found = self.manifest.get("study"), []
        places = [given, *(find_origins(token) if token else [])]
        for place in filter(study_exists, filter(None, places)):
            with open_study(place) as study:
                if token in (None, study.token) and load_release(study, self.manifest["version"]):
                    found.append(place)
        if not found:
            raise PrivlabelError(
                f"Cannot find the study that wrote {self.folder}, to check that none of its images is withheld. "
                "Give --study."
            )
        return found

    def require_none_held(self, study: Study, gate: Gate) -> None:
        if fault := fault_in(study, holds_of(gate), self.folder, self.manifest):
            raise PrivlabelError(f"{fault[0]} {command_line(fault[1], study.folder)}")

    def require_none_withdrawn(self) -> None:
        """A copy of the dataset that `subjects remove` could not reach still holds them."""
        images = [Path(name).name for name in self.manifest["files"] if name.endswith(".jpg")]
        for subject in sorted({name.partition("-")[0] for name in images}):
            for table in find_origins(subject):
                if subject in load_records(table).withdrawn:
                    raise PrivlabelError(
                        f"{self.folder} holds {subject}, who has withdrawn from {table}. Build it again from that "
                        f"table, or run `privlabel subjects remove TABLE {subject}` with the table that it was built "
                        "from."
                    )


def plan_publication(folder: Path, repository: str, version: str | None) -> Publication:
    manifest = read_manifest(folder)
    if not manifest:
        raise PrivlabelError(
            f"{folder} is not a dataset that privlabel wrote. Make one with `release create` or `subjects build`."
        )
    version = version or manifest.get("version")
    if not version:
        raise PrivlabelError("Give --version, such as v1. It becomes the tag.")
    check_version(version)
    target, files = Repository(repository), dataset_files(folder)
    megabytes = sum((folder / name).stat().st_size for name in files) / 1e6
    return Publication(folder, manifest, version, target, f"{count(len(files), 'file')} ({megabytes:,.1f} MB)")
