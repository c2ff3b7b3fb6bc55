"""Joins a recording's two image streams into exposures."""

from collections.abc import Iterable, Iterator

from feature_matching_ros.imaging.pairing import Image, Pairing

MAX_WAITING = 30  # images by which one side's recording may lag the other's


def exposures(
    images: Iterable[tuple[int, Image]], tolerance_s: float
) -> Iterator[tuple[Image, Image | None]]:
    """Each image of side 0, with its partner of side 1 if it has one."""
    ready: list[tuple[Image, Image | None]] = []
    pairing = Pairing[Image](tolerance_s, MAX_WAITING, lambda image: ready.append((image, None)))
    for side, image in images:
        if pair := pairing.add(side, image):
            ready.append(pair)
        yield from ready
        ready.clear()
    pairing.finish()
    yield from ready


def no_partner(source: object, tolerance_s: float) -> str:
    return (
        f"no image of {source} is stamped within {1000 * tolerance_s:.1f} ms of it "
        "(sync_tolerance_s)"
    )
