"""Finding a model's files, in a folder, in the local cache or on the Hugging Face Hub."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors as hub_errors

from privlabel.core.errors import PrivlabelError, did_you_mean, first_line
from privlabel.core.messages import log
from privlabel.models.panels import DETECTOR, ENCODERS, PANELS

# Quantising spares the embeddings and the norms. int8 is made from float weights, after loading.
BYTES_PER_WEIGHT = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 4, "8bit": 1.2, "4bit": 0.75}
# Safetensors only: other weight formats can run code when they are loaded.
_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]
_OTHER_EXPORTS = ["onnx/*", "original/*", "consolidated*"]
OWN_FILES: dict[str, Any] = {"local_files_only": True, "use_kernels": False}
"""For loading weights. Left alone, transformers fetches compiled code from the Hub and runs it, or fails offline."""


@dataclass(frozen=True)
class Checkpoint:
    model: str
    """A Hub id, or a folder's absolute path."""
    folder: Path
    revision: str
    model_type: str

    @property
    def is_encoder(self) -> bool:
        return is_encoder(self.model_type)

    @property
    def is_detector(self) -> bool:
        return is_detector(self.model_type)

    @property
    def reads_text(self) -> bool:
        """For an encoder: whether it has a text side."""
        from transformers.models.auto import modeling_auto

        return self.model_type in modeling_auto.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING_NAMES

    def weight_bytes(self, dtype: str, quantize: str | None) -> int:
        """Roughly what the weights take once loaded."""
        return int(self.parameters * BYTES_PER_WEIGHT[quantize or dtype])

    @property
    def parameters(self) -> int:
        parameters = 0
        for path in self.folder.glob("*.safetensors"):
            with (
                path.open("rb") as stream,
                suppress(ValueError, MemoryError, OverflowError),
            ):  # Loading names the damage.
                header = json.loads(stream.read(min(1 << 27, int.from_bytes(stream.read(8), "little"))))
                parameters += sum(math.prod(entry["shape"]) for entry in header.values() if "shape" in entry)
        return parameters


def fetch_checkpoints(models: Sequence[str], text_only: Sequence[str] = ()) -> dict[str, Checkpoint]:
    """Check access to every model, then download those that are missing. A cached one needs no network.

    A Hub id can end in `@revision`. Models in `text_only` need not take images.
    """
    found = {name: _local(name) or _cached(name) for name in (*models, *text_only)}
    for name, checkpoint in found.items():
        model_type = checkpoint.model_type if checkpoint else _probe(name)
        _require_supported(name, model_type, needs_images=name in models)
    return {name: checkpoint or _download(name) for name, checkpoint in found.items()}


def find_checkpoint(name: str) -> Checkpoint | None:
    """If it is on this machine. No host is asked."""
    return _local(name) or _cached(name)


def download_bytes(name: str) -> int:
    """What using this model would fetch: 0 if it is here."""
    if _local(name) or _cached(name):
        return 0
    _probe(name)
    repository, revision = _split(name)
    with _explained(name):
        files = huggingface_hub.snapshot_download(
            repository, revision=revision, allow_patterns=_FILES, ignore_patterns=_OTHER_EXPORTS, dry_run=True
        )
    return sum(file.file_size or 0 for file in files if file.will_download)


def fetch_config(name: str) -> Any:
    """The model's configuration, whether its weights are here or not."""
    from transformers import AutoConfig

    checkpoint, (repository, revision) = find_checkpoint(name), _split(name)
    _require_supported(name, checkpoint.model_type if checkpoint else _probe(name), needs_images=True)
    with _explained(name):
        return AutoConfig.from_pretrained(checkpoint.folder if checkpoint else repository, revision=revision)


def fetch_files(name: str) -> Path:
    """The folder of a model of any kind."""
    return (_cached(name) or _download(name, probe_first=True)).folder


def _split(name: str) -> tuple[str, str | None]:
    repository, _, revision = name.partition("@")
    return repository, revision or None


def _local(name: str) -> Checkpoint | None:
    folder = Path(name).expanduser().resolve()
    if not folder.is_dir():
        return None
    if not (folder / "config.json").is_file() or not any(folder.glob("*.safetensors")):
        raise PrivlabelError(
            f"The folder {name} has no config.json or no .safetensors weights. "
            "Save the model and its processor there with save_pretrained."
        )
    return Checkpoint(str(folder), folder, _fingerprint(folder), _model_type(folder / "config.json"))


def _fingerprint(folder: Path) -> str:
    """Stands in for a revision. Weights are sampled throughout, as reading all would take minutes."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
        with path.open("rb") as stream:
            size = path.stat().st_size
            for offset in range(0, size, max(1 << 14, size // 2048)):
                stream.seek(offset)
                digest.update(stream.read(1 << 14))
    return digest.hexdigest()[:40]


def _snapshot(name: str, *, offline: bool) -> Checkpoint | None:
    repository, revision = _split(name)
    folder = Path(
        huggingface_hub.snapshot_download(
            repository,
            revision=revision,
            allow_patterns=_FILES,
            ignore_patterns=_OTHER_EXPORTS,
            local_files_only=offline,
        )
    )
    if not any(folder.glob("*.safetensors")):
        return None
    return Checkpoint(repository, folder, folder.name, _model_type(folder / "config.json"))


def _cached(name: str) -> Checkpoint | None:
    try:
        return _snapshot(name, offline=True)
    except (OSError, ValueError):
        return None


def _probe(name: str) -> str:
    """Fetch the smallest file that a gate protects, and return the model's type."""
    repository, revision = _split(name)
    with _explained(name):
        # This fails at once without a network, where a download would retry for half a minute.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, "config.json", revision=revision))
        return _model_type(Path(huggingface_hub.hf_hub_download(repository, "config.json", revision=revision)))


def _download(name: str, *, probe_first: bool = False) -> Checkpoint:
    if probe_first:
        _probe(name)
    log.info("Downloading %s. Later runs use the cached copy.", name)
    with _explained(name):
        checkpoint = _snapshot(name, offline=False)
    if checkpoint is None:
        raise PrivlabelError(f"{name} has no safetensors weights, the only kind that is loaded. Choose another model.")
    return checkpoint


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except PrivlabelError:
        raise
    except Exception as error:  # The Hub client lets its HTTP library's errors through.
        raise PrivlabelError(_explain(name, error)) from error


def _explain(name: str, error: BaseException) -> str:
    # The client wraps a refusal in "not in the cache", so the cause is where to look.
    refusal = next((e for e in (error, error.__cause__) if isinstance(e, hub_errors.HfHubHTTPError)), None)
    if isinstance(refusal, hub_errors.GatedRepoError):
        return (
            f"{name} is gated. Accept its licence at https://huggingface.co/{_split(name)[0]}, then run "
            "`hf auth login` or set HF_TOKEN. `--panel small` needs no account."
        )
    if isinstance(error, hub_errors.HFValidationError) or (
        refusal is not None and refusal.response.status_code in (401, 403, 404)
    ):
        known = [model for panel in (ENCODERS, [DETECTOR], *PANELS.values()) for model in panel if model != name]
        return (
            f"There is no model {name!r} that you can read, as a folder or on the Hugging Face Hub."
            f"{did_you_mean(name, known)} Check its id; for a private or gated model, accept its licence and "
            "run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return f"Cannot save {name}: {error.strerror}. Free some space, or set HF_HOME to another disk."
    return (
        f"{name} is not downloaded yet, and the Hugging Face Hub cannot be reached. Connect to the network "
        "for the first run (and unset HF_HUB_OFFLINE), or give --model a folder that holds the model."
    )


def _model_type(config: Path) -> str:
    try:
        return str(json.loads(config.read_text(encoding="utf-8")).get("model_type"))
    except (ValueError, AttributeError) as error:
        raise PrivlabelError(f"{config} is damaged: {first_line(error)}. Fetch the model again.") from error


def is_encoder(model_type: str) -> bool:
    from transformers.models.auto import modeling_auto

    if is_detector(model_type) or model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return False
    return (
        model_type in modeling_auto.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING_NAMES
        or model_type in modeling_auto.MODEL_FOR_IMAGE_MAPPING_NAMES
    )


def is_detector(model_type: str) -> bool:
    from transformers.models.auto import modeling_auto

    return model_type in modeling_auto.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING_NAMES


def _require_supported(name: str, model_type: str, *, needs_images: bool) -> None:
    from transformers.models.auto import modeling_auto

    if model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES or (
        needs_images and (is_encoder(model_type) or is_detector(model_type))
    ):
        return
    if needs_images or model_type not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        kind = (
            "an image-text model, an image encoder or an open-vocabulary detector" if needs_images else "a chat model"
        )
        raise PrivlabelError(
            f"{name} has the type {model_type!r}, which this transformers does not run as {kind}. "
            f"Choose one such as {PANELS['small'][1]}, or upgrade transformers."
        )
