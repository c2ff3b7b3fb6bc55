"""From examples to a model."""

import numpy as np
import torch
from tqdm import tqdm

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles.layers import OUTPUTS
from feature_matching_ros.vehicles.model import Model
from feature_matching_ros.vehicles.training.examples import Crops, Frame
from feature_matching_ros.vehicles.training.mosaics import mosaics
from feature_matching_ros.vehicles.training.muon import Muon
from feature_matching_ros.vehicles.training.targets import assign
from feature_matching_ros.vehicles.training.torch_network import TorchNetwork
from feature_matching_ros.vehicles.training.views import ViewSampler

# The number of views in a step, and their width and height. Overviews change their shape, so that
# the network does not come to rely on where the image ends.
DETAILS = 10, (256, 160)
OVERVIEWS = (4, (352, 320)), (2, (576, 512)), (3, (512, 288)), (3, (384, 416))
MUON_RATE, ADAM_RATE, WEIGHT_DECAY = 0.012, 0.003, 0.03
STEPS_PER_ROUND = 20
WARM_UP_STEPS = 20
DECAY_SHARE = 0.5  # the learning rate falls to zero over this last share of the steps
EMPTY_SHARE = 0.2  # of the batches during that decay, in which one view shows no road scene


def train(frames: list[Frame], crops: Crops, rounds: int, seed: int) -> Model:
    """The same examples and seed give the same model, on one machine and set of libraries."""
    next_dataset = max((frame.dataset + 1 for frame in frames), default=0)
    frames = frames + mosaics(crops, np.random.default_rng(seed), next_dataset)
    if not any(len(frame.vehicles) for frame in frames):
        raise InputError("there is no vehicle to learn from: label some as car, van or truck")
    trainer, steps = Trainer(frames, seed), rounds * STEPS_PER_ROUND
    torch.set_flush_denormal(True)  # the momenta of unused weights decay into slow, tiny numbers
    try:
        for index in tqdm(range(steps), "training", unit=" steps", smoothing=0, mininterval=1):
            trainer.step(index, steps)
    finally:
        torch.set_flush_denormal(False)
    return trainer.network.as_model()


class Trainer:
    """Muon trains the hidden layers' weights, and Adam the biases and the output layers."""

    def __init__(self, frames: list[Frame], seed: int) -> None:
        self.sampler, self.random = ViewSampler(frames), np.random.default_rng(seed)
        self.network = TorchNetwork(torch.Generator().manual_seed(seed))
        convolutions = self.network.convolutions
        hidden = [each.weight for name, each in convolutions.items() if name not in OUTPUTS]
        others = [each for each in self.network.parameters() if all(each is not h for h in hidden)]
        self.muon = Muon(list(hidden), WEIGHT_DECAY)
        self.adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)

    def step(self, index: int, steps: int) -> float:
        """Learns from one batch of new views, and returns their loss."""
        count, size = DETAILS
        details = [self.sampler.detail(size, self.random) for _ in range(count)]
        count, size = OVERVIEWS[index % len(OVERVIEWS)]
        overviews = [self.sampler.overview(size, self.random) for _ in range(count)]
        self.network.zero_grad()
        total, decay = 0.0, min((steps - index) / (DECAY_SHARE * steps), 1)
        for views in (details, overviews):
            if decay < 1 and self.random.random() < EMPTY_SHARE:
                height, width = views[0].grey.shape
                views[0] = self.sampler.empty((width, height), self.random)
            outputs = self.network([view.grey for view in views])
            loss = self.network.loss(outputs, assign(views))
            loss.backward()
            total += loss.item()
        rate = min((index + 1) / WARM_UP_STEPS, decay)
        self.adam.param_groups[0]["lr"] = rate * ADAM_RATE
        self.adam.step()
        self.muon.step(rate * MUON_RATE)
        return total
