"""Downloading pretrained weights, and loading them without executing pickled code."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import safetensors.torch
import torch
from huggingface_hub import constants, hf_hub_download, list_repo_files, scan_cache_dir
from huggingface_hub.errors import CacheNotFound, EntryNotFoundError, LocalEntryNotFoundError
from torch import Tensor
from upath import UPath

from vbd.errors import InputError, InvalidFileError

IMAGENET_REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt")


@contextmanager
def translate_download_errors(url: str) -> Iterator[None]:
    """Convert any exception to an `InputError` that names `url` and the `--weights` option."""
    try:
        yield
    except Exception as error:  # Each client has its own family of network errors.
        raise InputError(
            f"cannot download the weights at {url} ({type(error).__name__}); "
            "fetch them on another machine and pass --weights FILE"
        ) from error


def download_from_hub(repository: str) -> UPath:
    """Return the cached weights file of a Hugging Face model, downloading it if the hub is reachable."""
    with translate_download_errors(f"https://huggingface.co/{repository}"):
        try:
            return UPath(hf_hub_download(repository, "model.safetensors"))
        except LocalEntryNotFoundError:  # The hub is unreachable, and that file is not cached.
            files = _list_cached_files(repository)
            if not files:
                raise
        except EntryNotFoundError:
            files = list_repo_files(repository)
        name = next(name for suffix in WEIGHT_SUFFIXES for name in sorted(files) if name.endswith(suffix))
        return UPath(hf_hub_download(repository, name))


def read_state_dict(file: UPath) -> dict[str, Tensor]:
    """Load a safetensors file or a weights-only PyTorch checkpoint on the CPU. Raises `InvalidFileError`."""
    data = file.read_bytes()
    try:
        if file.suffix.lower() == ".safetensors":
            return safetensors.torch.load(data)
        checkpoint = torch.load(io.BytesIO(data), "cpu", weights_only=True)
        return {str(name): value for name, value in checkpoint.get("state_dict", checkpoint).items()}
    except Exception as error:  # A damaged file fails in many ways.
        raise InvalidFileError(file, "is not a safetensors file or a plain PyTorch state dict") from error


def _list_cached_files(repository: str) -> list[str]:
    """Return the cached weight files of the repository's main branch, relative to its root."""
    with suppress(CacheNotFound):
        return [
            file.file_path.relative_to(revision.snapshot_path).as_posix()
            for cached_repository in scan_cache_dir(constants.HF_HUB_CACHE).repos
            if cached_repository.repo_type == "model" and cached_repository.repo_id == repository
            for revision in cached_repository.revisions
            if "main" in revision.refs
            for file in revision.files
            if file.file_name.endswith(WEIGHT_SUFFIXES)
        ]
    return []
