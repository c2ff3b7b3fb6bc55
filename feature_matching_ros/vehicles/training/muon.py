"""Muon (Jordan et al., 2024): momentum, orthogonalised. It needs fewer steps than Adam.

PyTorch's own takes no convolution weights, and works in bfloat16, which most CPUs lack.
"""

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315


class Muon:
    def __init__(self, weights: list[Tensor], weight_decay: float) -> None:
        self.weights, self.weight_decay = weights, weight_decay
        self.momenta = [torch.zeros_like(_as_matrix(weight)) for weight in weights]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for weight, momentum in zip(self.weights, self.momenta, strict=True):
            assert weight.grad is not None
            gradient = _as_matrix(weight.grad)
            momentum.lerp_(gradient, 1 - MOMENTUM)
            update = orthogonalised(gradient.lerp(momentum, MOMENTUM))
            matrix = _as_matrix(weight).mul_(1 - learning_rate * self.weight_decay)
            matrix.sub_(update, alpha=learning_rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values moved near 1. It iterates on the small Gram matrix."""
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    gram, identity = matrix @ matrix.T, torch.eye(len(matrix))
    product = identity
    for _ in range(NEWTON_SCHULZ_STEPS):
        factor = torch.addmm(a * identity + b * gram, gram, gram, alpha=c)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix


def _as_matrix(weight: Tensor) -> Tensor:
    """A view of channels-last weights, with a row for each output."""
    return weight.permute(0, 2, 3, 1).view(len(weight), -1)
