import collections

import numpy as np

from feature_matching_ros.support.kernels import compile_kernel

Arrays = collections.namedtuple("Arrays", "first second third fourth fifth")


def test_long_tuples_that_differ_only_at_the_start_are_told_apart():
    first_value = compile_kernel(lambda arrays: arrays[0][0], cache=False)
    rest = [np.zeros((2, 2))] * 4
    for _ in range(200):
        for value in (np.float32(1.5), np.int32(7)):
            assert first_value(Arrays(np.array([value]), *rest)) == value
            assert first_value((np.array([value]), *rest)) == value
