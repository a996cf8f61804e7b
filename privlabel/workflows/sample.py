"""The sample that comes with the package."""

from pathlib import Path

from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import PathLike, write_bytes
from privlabel.core.wording import some

_SAMPLE = Path(__file__).parent.parent / "sample"


def write_sample(folder: PathLike = "sample") -> Path:
    """Copy ten free images, their labels and a table of two subjects into a folder, and return it."""
    target = Path(folder).expanduser()
    files = {target / path.name: path.read_bytes() for path in sorted(_SAMPLE.glob("[!.]*")) if path.is_file()}
    if changed := [path.name for path, content in files.items() if path.is_file() and path.read_bytes() != content]:
        raise PrivlabelError(f"{target} has its own {some(changed, 3)}, which would be lost. Name another folder.")
    for path, content in files.items():
        write_bytes(path, content)
    return target
