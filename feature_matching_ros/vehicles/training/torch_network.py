"""The detection network in PyTorch, and its loss."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from feature_matching_ros.vehicles import layers
from feature_matching_ros.vehicles.model import Model
from feature_matching_ros.vehicles.octaves import hog_octaves
from feature_matching_ros.vehicles.training.targets import Targets

INITIAL_LOG_ODDS = -4.5
BOX_WEIGHT, CLASS_WEIGHT = 2.0, 0.25


class TorchNetwork(nn.Module):
    """It has no normalisation layers: Muon trains it without, and a step is faster."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.convolutions = {layer.name: _convolution(layer, generator) for layer in layers.LAYERS}
        self.registered = nn.ModuleDict(self.convolutions)

    def forward(self, images: list[np.ndarray]) -> Tensor:
        """The values of all points of some working images of one size: (points, POINT_VALUES)."""
        octaves = zip(*map(hog_octaves, images), strict=True)
        maps = dict(zip(layers.INPUTS, map(_standardised, octaves), strict=True))
        for layer in layers.LAYERS:
            output = self.convolutions[layer.name](maps[layer.source])
            if layer.added:
                output += _enlarged(maps[layer.added], *output.shape[2:])
            maps[layer.name] = output.relu_() if layer.relu else output
        outputs = [maps[name].permute(0, 2, 3, 1).flatten(1) for name in layers.OUTPUTS]
        return torch.cat(outputs, dim=1).reshape(-1, layers.POINT_VALUES)

    def as_model(self) -> Model:
        """Rounded to 16 bits, as its file holds it."""
        items = self.convolutions.items()
        weights = {name: each.weight.detach().half().numpy() for name, each in items}
        biases = {name: each.state_dict()["bias"].numpy().copy() for name, each in items}
        return Model(weights, biases)

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        """The quality focal loss (Li et al., 2020), GIoU and the class's cross-entropy, summed."""
        weights, positives, distances, is_truck = map(torch.from_numpy, targets)
        found = outputs[positives]
        log_distances = found[:, layers.SIDES].clamp(max=layers.MAX_LOG_DISTANCE)
        iou, giou = _overlaps(layers.DISTANCE_UNIT * log_distances.exp(), distances)

        log_odds, wanted = outputs[:, layers.SCORE].contiguous(), torch.zeros(len(outputs))
        wanted[positives] = iou.detach()
        cross_entropy = functional.binary_cross_entropy_with_logits
        focus = (log_odds.sigmoid() - wanted).square()
        score_loss = weights * focus * cross_entropy(log_odds, wanted, reduction="none")
        class_loss = cross_entropy(found[:, layers.TRUCK], is_truck, reduction="none")
        vehicle_loss = weights[positives] * (BOX_WEIGHT * (1 - giou) + CLASS_WEIGHT * class_loss)
        return 2 * score_loss.sum() + vehicle_loss.sum()


def _convolution(layer: layers.Layer, generator: torch.Generator) -> nn.Conv2d:
    inputs = layers.CHANNELS_OF[layer.source]
    convolution = nn.Conv2d(inputs, layer.channels, layer.size, layer.stride, layer.size // 2)
    weight, bias = convolution.weight.data, torch.zeros(layer.channels)
    gain = 1.4 if layer.relu and not layer.added else 0.8
    if layer.name in layers.OUTPUTS:
        gain, bias[layers.SCORE :: layers.POINT_VALUES] = 0.05, INITIAL_LOG_ODDS
    weight.normal_(0, gain / weight[0].numel() ** 0.5, generator=generator)
    convolution.weight = nn.Parameter(weight.contiguous(memory_format=torch.channels_last))
    convolution.bias = nn.Parameter(bias)
    return convolution


def _standardised(cells: tuple[np.ndarray, ...]) -> Tensor:
    batch = torch.from_numpy(np.stack(cells)).contiguous(memory_format=torch.channels_last)
    return batch.float().sub_(layers.FEATURE_MEAN).mul_(1 / layers.FEATURE_SPREAD)


def _enlarged(cells: Tensor, rows: int, columns: int) -> Tensor:
    if cells.shape[2:] == (rows, columns):
        return cells
    return functional.interpolate(cells, scale_factor=2.0)[:, :, :rows, :columns]


def _overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU and generalised IoU of boxes that are given by their distances from one point."""

    def area(distances: Tensor) -> Tensor:
        return (distances[:, :2] + distances[:, 2:]).clamp(min=0).prod(dim=1)

    shared, hull = area(torch.minimum(first, second)), area(torch.maximum(first, second))
    union = area(first) + area(second) - shared
    return shared / union, shared / union - (hull - union) / hull
