"""Loading pretrained weights from the Hugging Face cache in offline mode."""

import pytest
import torch
from huggingface_hub import constants

from vbd.errors import InputError
from vbd.ml.pretrained import download_from_hub, read_state_dict


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    return tmp_path


def test_cached_pth_weights_load_offline(offline_cache):
    repository = offline_cache / "models--lab--resnet"
    commit = "a" * 40
    (repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    torch.save({"weight": torch.tensor([3.0])}, repository / "snapshots" / commit / "resnet18-sentinel2.pth")
    assert read_state_dict(download_from_hub("lab/resnet"))["weight"].item() == 3


def test_uncached_weights_raise_offline(offline_cache):
    with pytest.raises(InputError, match="pass --weights FILE"):
        download_from_hub("lab/resnet")
