"""A camera's images in their own colours, for people to look at."""

import contextlib

import cv2
import numpy as np

from feature_matching_ros.imaging.encodings import LAYOUTS, GreyConverter

# OpenCV's conversion to BGR, by its conversion to grey.
_TO_BGR: dict[int | None, int] = {
    cv2.COLOR_BGR2GRAY: cv2.COLOR_BGRA2BGR,  # which takes three channels too
    cv2.COLOR_RGB2GRAY: cv2.COLOR_RGB2BGR,
    cv2.COLOR_BGRA2GRAY: cv2.COLOR_BGRA2BGR,
    cv2.COLOR_RGBA2GRAY: cv2.COLOR_RGBA2BGR,
    cv2.COLOR_BayerBG2GRAY: cv2.COLOR_BayerBG2BGR,
    cv2.COLOR_BayerRG2GRAY: cv2.COLOR_BayerRG2BGR,
    cv2.COLOR_BayerGR2GRAY: cv2.COLOR_BayerGR2BGR,
    cv2.COLOR_BayerGB2GRAY: cv2.COLOR_BayerGB2BGR,
    cv2.COLOR_YUV2GRAY_UYVY: cv2.COLOR_YUV2BGR_UYVY,
    cv2.COLOR_YUV2GRAY_YUY2: cv2.COLOR_YUV2BGR_YUY2,
}


class ColourConverter(GreyConverter):
    """Gives BGR for 8-bit colour, and grey for the rest."""

    def convert(self, pixels: np.ndarray, encoding: str, side: int = 0) -> np.ndarray:
        layout = LAYOUTS[encoding]
        if layout.dtype == "uint8" and layout.to_grey in _TO_BGR:
            with contextlib.suppress(cv2.error):  # the conversion to grey names the cause
                return cv2.cvtColor(pixels, _TO_BGR[layout.to_grey])
        return super().convert(pixels, encoding, side)
