"""Getting a model's files onto the machine that loads it."""

import tempfile
from contextlib import suppress
from pathlib import Path

import fsspec
import psutil
from filelock import FileLock
from huggingface_hub import constants, get_local_safetensors_metadata, snapshot_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    NotASafetensorsRepoError,
    SafetensorsParsingError,
)
from huggingface_hub.utils import disable_progress_bars

from ...agents.digest import digest
from ...agents.errors import InputError

# Safetensors and tokenizer files only: a pickle can run code, and other formats double the download.
_WANTED = ["*.json", "*.jinja", "*.txt", "*.model", "model*.safetensors"]


def local_model(name: str) -> str:
    """The folder on this machine that holds a hub model, a local model, or one at an fsspec URL."""
    if "://" in name:
        return _download(name)
    if (Path(name) / "config.json").is_file():
        return name
    try:
        with disable_progress_bars():
            return snapshot_download(name, allow_patterns=_WANTED, ignore_patterns=["*/*"])
    except GatedRepoError:
        raise InputError(
            f"The model '{name}' is gated: accept its licence on huggingface.co and set HF_TOKEN."
        ) from None
    except (HFValidationError, HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise InputError(
            f"The model '{name}' is not a model folder here, and the hub did not serve it "
            f"({type(error).__name__}): check the name, the network and HF_TOKEN."
        ) from None


def require_memory(folder: str, bytes_a_weight: int) -> None:
    """Refuse a model that cannot fit, before the system starts to kill processes."""
    # The loader gives a better account of weights that are missing or damaged.
    with suppress(OSError, NotASafetensorsRepoError, SafetensorsParsingError):
        weights = sum(get_local_safetensors_metadata(folder).parameter_count.values())
        needed, present = weights * bytes_a_weight, psutil.virtual_memory().total
        if needed > present:
            raise InputError(
                f"The model's weights need {needed / 1e9:,.0f} GB of memory and this machine has "
                f"{present / 1e9:,.0f}: use a smaller model, a larger machine, or a server behind model.url."
            )


def _download(url: str) -> str:
    fs, root = fsspec.url_to_fs(url)
    files = sorted(fs.find(root))
    if not files:
        raise InputError(f"There is no model at {url}.")
    cache = Path(constants.HF_HOME) / "moot"
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / f"{digest(url, [fs.ukey(file) for file in files]):x}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as partial:
                fs.get(root, f"{partial}/model", recursive=True)
                Path(partial, "model").rename(folder)
    return str(folder)
