"""Where a browser finds the staged images, checked before anyone is asked about them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

import httpx

from privlabel.annotation.label_studio.client import Client
from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.system.http import is_local
from privlabel.core.system.parallel import map_ahead

Address = Callable[[str], str]
_JPEG_START = b"\xff\xd8"
# One storage serves all the files or none, and each request to Label Studio takes tens of milliseconds.
_LOCAL_CHECKS = 20


def local_files(folder: str) -> Address:
    """Label Studio's own serving, of a folder below its document root."""
    return lambda name: f"/data/local-files/?d={quote(f'{folder}/{name}')}"


def grant_folder(client: Client, project: int, folder: Path) -> None:
    """Let the project read this folder, if the server can."""
    from label_studio_sdk.core.api_error import ApiError

    folder = folder.resolve()
    storages = client.sdk.import_storage.local
    try:
        # The storage only grants access. Syncing it would make a stray task of each file.
        if not any(Path(storage.path) == folder for storage in storages.list(project=project)):
            storages.create(
                project=project, path=str(folder), title="privlabel images (do not sync)", use_blob_urls=True
            )
    except ApiError as error:
        if error.status_code not in (400, 403):
            raise


def serve_from_disk(client: Client, project: int, folder: Path, names: Sequence[str]) -> Address:
    """Let the server read the staged folder, and find the address under which it does."""
    grant_folder(client, project, folder := folder.resolve())
    # The server does not tell its document root, so try each folder above ours.
    for root in folder.parents:
        address = local_files(folder.relative_to(root).as_posix())
        checked = names[:: max(1, len(names) // _LOCAL_CHECKS)]
        if all(client.get(address(name)).content.startswith(_JPEG_START) for name in checked):
            return address
    raise PrivlabelError(
        f"Label Studio at {client.server.url} cannot read the images in {folder}, so no task was sent. Host "
        "that folder and give --image-base-url, or put small copies in the tasks with --embed-images."
    )


def hosted(base_url: str) -> Address:
    return lambda name: f"{base_url}/{name}"


def check_hosted(base_url: str, origin: str, folder: Path, names: Sequence[str]) -> None:
    """Fetch the start of every image as a browser on `origin` would, without our token."""
    if origin.startswith("https:") and base_url.startswith("http:") and not is_local(base_url):
        raise PrivlabelError("Browsers do not load http images into an https page. Host the images with https.")
    with httpx.Client(timeout=30, follow_redirects=True, trust_env=not is_local(base_url)) as http:

        def fault(name: str) -> str | None:
            address = hosted(base_url)(name)
            try:
                with http.stream("GET", address, headers={"Origin": origin}) as response:
                    if not next(response.iter_bytes(), b"").startswith(_JPEG_START):
                        return (
                            f"{address} gives no image (HTTP {response.status_code}). Copy the files of {folder} there"
                        )
            except httpx.HTTPError as error:
                return f"{address} does not load ({first_line(error)}). Serve the files of {folder} there"
            allowed = response.headers.get("access-control-allow-origin") in ("*", origin)
            if not allowed and not address.startswith(f"{origin}/"):
                return (
                    f"Label Studio shows another host's images only with CORS. Have {base_url} send "
                    f"`Access-Control-Allow-Origin: {origin}`"
                )
            return None

        if found := next(filter(None, map_ahead(fault, names, 8)), None):
            raise PrivlabelError(f"{found}, then repeat the command. No task was sent.")
