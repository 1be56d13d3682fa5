"""A ResNet-18 that encodes each view, and a temporal head that aggregates the five views of a position."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18

from vbd.ml.device import Device
from vbd.satellite.modeling.config import ModelConfig

_ATTENTION_WIDTH = 256
_TEMPORAL_KERNEL_SIZE = 3
_STEM_LAYER_COUNT = 4
_STEM_STRIDE = 4
_STEM_MARGIN_PX = 8
"""The overlap between strips. It covers the stem's receptive field, and is a multiple of its stride."""
_STRIP_PX = 256
_VALUES_PER_CHUNK = 1 << 20
"""On a CPU, normalization is three times as fast in chunks that fit in the cache."""
_INPUT_RANGE = 4.0
"""The width of the zero-centered range of the normalized inputs, as pretrained filters expect."""


class TemporalResNet(nn.Module):
    """A binary classifier of time series of Sentinel-2 patches.

    `body` has the layer names of torchvision's ResNet. `bounds`, of shape (2, channels), has the lower and the upper
    bound that normalize each input channel.
    """

    bounds: Tensor

    def __init__(self, config: ModelConfig, device: Device, dropout: float = 0.0) -> None:
        super().__init__()
        self.config = config
        self.device = device
        resnet = resnet18()
        resnet.conv1 = nn.Conv2d(len(config.channel_names), 64, 7, 2, 3, bias=False)
        self.body = nn.Sequential()
        for name, layer in list(resnet.named_children())[: _STEM_LAYER_COUNT + config.stage_count]:
            self.body.add_module(name, layer)
        feature_count = 32 << config.stage_count
        if config.head == "attention":
            self.attention = nn.Sequential(
                nn.Linear(feature_count, _ATTENTION_WIDTH), nn.Tanh(), nn.Linear(_ATTENTION_WIDTH, 1, bias=False)
            )
        if config.head == "conv":
            self.convolution = nn.Conv1d(feature_count, feature_count, _TEMPORAL_KERNEL_SIZE)
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(feature_count, 1)
        self.register_buffer("bounds", torch.tensor([[0.0], [1.0]]).repeat(1, len(config.channel_names)))
        self.to(device.torch_device)
        self.body.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor, view_indices: Tensor) -> Tensor:
        """Return a logit per catch.

        `pixels` has the shape (views, bands, height, width). `view_indices`, of shape (catches, slots), indexes its
        first axis, with -1 for an empty slot.
        """
        margin_px = (pixels.shape[-1] - self.config.patch_spec.window_px) // 2
        features, valid_fraction = self.extract_window_features(pixels, margin_px)
        return self.aggregate_views(
            features[view_indices, :, 0, 0], valid_fraction[view_indices, 0, 0] * (view_indices >= 0)
        )

    def compute_input_channels(self, pixels: Tensor) -> Tensor:
        """Convert the bands on the second axis of `pixels` to input channels, before normalization."""
        values = pixels.float()
        if self.config.inputs != "indices":
            return values
        red, infrared, shortwave = values.unbind(1)
        return torch.stack([(infrared - band) / (infrared + band).clamp(min=1) for band in (red, shortwave)], 1)

    def extract_window_features(self, pixels: Tensor, margin_px: int) -> tuple[Tensor, Tensor]:
        """Pool every window that lies inside the margin, at a stride of one cell.

        Return the features, of shape (images, features, rows, columns), and the valid fractions, of shape (images,
        rows, columns). Each cell is weighted by its valid fraction, so that masked cloud does not bias the mean.
        """
        patch_spec = self.config.patch_spec
        with self.device.autocast():
            feature_map = self.body[_STEM_LAYER_COUNT:](
                self._forward_stem(pixels) if self.training else self._forward_stem_in_strips(pixels)
            )
        margin = margin_px // patch_spec.cell_px
        interior = (..., slice(margin, feature_map.shape[2] - margin), slice(margin, feature_map.shape[3] - margin))
        cell_weights = functional.avg_pool2d(
            _get_valid_mask(self.device.copy_to_device(pixels[:, :1])), patch_spec.cell_px
        )[interior]
        valid_fraction = functional.avg_pool2d(cell_weights, patch_spec.window_cells, 1)
        pooled = functional.avg_pool2d(feature_map[interior].float() * cell_weights, patch_spec.window_cells, 1)
        return pooled / valid_fraction.clamp(min=1e-6), valid_fraction[:, 0]

    def aggregate_views(self, features: Tensor, view_weights: Tensor) -> Tensor:
        """Return a logit per position, from `features` of shape (positions, slots, features).

        `view_weights`, of shape (positions, slots), is the valid fraction of each view in use, and otherwise 0.
        """
        if self.config.head == "attention":
            scores = self.attention(features)[..., 0].masked_fill(view_weights == 0, -1e4)
            view_weights = view_weights * (scores - scores.amax(1, keepdim=True)).exp()
        mean = (features * view_weights[..., None]).sum(1) / view_weights.sum(1, keepdim=True).clamp(min=1e-6)
        if self.config.head != "conv":
            return self._compute_logits(mean)
        # An empty slot is imputed with the mean of the others, so that it does not appear as a temporal change.
        imputed = torch.where(view_weights[..., None] > 0, features, mean[:, None])
        return self._compute_logits(self.convolution(imputed.transpose(1, 2)).amax(2))

    def _forward_stem(self, pixels: Tensor) -> Tensor:
        """Normalize `pixels` and run the layers up to the first pooling. An invalid pixel is normalized to 0."""
        pixels = self.device.copy_to_device(pixels)
        lower, upper = self.bounds[..., None, None]
        scale = _INPUT_RANGE / (upper - lower).clamp(min=1e-6)
        shift = lower * scale + _INPUT_RANGE / 2
        image_count, _, height, width = pixels.shape
        inputs = pixels.new_empty((image_count, height, width, len(scale)), dtype=self.device.dtype).movedim(-1, 1)
        rows_per_chunk = max(_VALUES_PER_CHUNK // pixels[:, :, 0].numel(), 1) if pixels.is_cpu else height
        for chunk, target in zip(pixels.split(rows_per_chunk, 2), inputs.split(rows_per_chunk, 2), strict=True):
            normalized = self.compute_input_channels(chunk).mul_(scale).sub_(shift)
            normalized.clamp_(-_INPUT_RANGE / 2, _INPUT_RANGE / 2).mul_(_get_valid_mask(chunk))
            target.copy_(normalized.to(target.dtype))
        return self.body[:_STEM_LAYER_COUNT](inputs)  # type: ignore[no-any-return]

    def _forward_stem_in_strips(self, pixels: Tensor) -> Tensor:
        """Run `_forward_stem` on horizontal strips. Its activations for a whole map block would take gigabytes."""
        strips = []
        for top in range(0, pixels.shape[2], _STRIP_PX):
            overlap_px = min(top, _STEM_MARGIN_PX)
            strip = self._forward_stem(pixels[:, :, top - overlap_px : top + _STRIP_PX + _STEM_MARGIN_PX])
            strips.append(strip[:, :, overlap_px // _STEM_STRIDE : (overlap_px + _STRIP_PX) // _STEM_STRIDE])
        return torch.cat(strips, 2) if len(strips) > 1 else strips[0]

    def _compute_logits(self, features: Tensor) -> Tensor:
        return self.classifier(self.dropout(features))[:, 0]  # type: ignore[no-any-return]


def _get_valid_mask(pixels: Tensor) -> Tensor:
    """Return 1 where the first band is nonzero, and 0 elsewhere, with the shape (images, 1, height, width)."""
    return pixels[:, :1].to(torch.float32).clamp_(max=1)
