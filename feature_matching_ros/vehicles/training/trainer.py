"""From examples to a model."""

from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles.detector import MIN_HEIGHT_PX
from feature_matching_ros.vehicles.model import Model
from feature_matching_ros.vehicles.pyramid import Pyramid
from feature_matching_ros.vehicles.training.examples import Crops, Frame
from feature_matching_ros.vehicles.training.networks import train_networks
from feature_matching_ros.vehicles.training.templates import TAPS_BY_ROUND, TemplateTrainer
from feature_matching_ros.vehicles.training.views import View, ViewMaker

VIEWS_A_ROUND = 200
MAX_TEMPLATE_VIEWS = 600  # for each of their rounds; linear classifiers learn nothing from more


def train(frames: list[Frame], crops: Crops, rounds: int, seed: int) -> Model:
    """The same examples and seed give the same model, on one machine and set of libraries."""
    if not crops.vehicles and not any(len(frame.vehicles) for frame in frames):
        raise InputError("there is no vehicle to learn from: label some as Car, Van or Truck")
    random = np.random.default_rng(seed)
    make_view = ViewMaker(frames, crops, random)
    template_views = min(20 * rounds, MAX_TEMPLATE_VIEWS)
    total = len(TAPS_BY_ROUND) * template_views + rounds * VIEWS_A_ROUND
    with tqdm(total=total, desc="templates", unit=" views", smoothing=0, mininterval=1) as progress:

        def views(count: int) -> Iterator[tuple[View, Pyramid]]:
            for _ in range(count):
                view = make_view()
                yield view, Pyramid(view.grey, MIN_HEIGHT_PX)
                progress.update()

        templates = TemplateTrainer(random).train(lambda: views(template_views))
        progress.set_description("networks")
        networks = train_networks(templates, lambda: views(VIEWS_A_ROUND), rounds, random)
    return Model(templates, *networks)
