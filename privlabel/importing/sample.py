"""The sample that comes with the package."""

from pathlib import Path

from privlabel.core.commands import command
from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import PathLike, write_bytes
from privlabel.core.wording import some

_SAMPLE = Path(__file__).parent.parent / "sample"


@command("sample")
def write_sample(folder: PathLike = "sample") -> Path:
    """Copy ten free images and their labels into a folder, to try things on.

    A table of two subjects comes too. Returns the folder.

    Args:
        folder: (FOLDER) Where they go.

    Examples:
        privlabel sample
        privlabel audit sample --study my-study
    """
    target = Path(folder).expanduser()
    files = {target / path.name: path.read_bytes() for path in sorted(_SAMPLE.glob("[!.]*")) if path.is_file()}
    if changed := [path.name for path, content in files.items() if path.is_file() and path.read_bytes() != content]:
        raise PrivlabelError(f"{target} has its own {some(changed, 3)}, which would be lost. Name another folder.")
    for path, content in files.items():
        write_bytes(path, content)
    return target
