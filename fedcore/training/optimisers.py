"""torch's AdamW and SGD, through their functional forms.

The classes of `torch.optim` import the compiler, which takes a second in every process that trains.
That makes a short run over gRPC at least a tenth slower.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd


class Optimiser:
    def __init__(
        self, parameters: Iterable[Tensor], rate: float, momentum: float, decay: float = 0.0
    ) -> None:
        self.parameters, self.rate = list(parameters), rate
        self._momentum, self._decay = momentum, decay
        self._velocities = [torch.zeros_like(parameter) for parameter in self.parameters]
        # A fused step takes each parameter for one block of memory. A slice has gaps in it, and
        # then its strides differ from those of a tensor that was made like it.
        pairs = zip(self.parameters, self._velocities, strict=True)
        self._fused = all(parameter.stride() == dense.stride() for parameter, dense in pairs)
        self._forget_gradients()

    def step(self) -> None:
        """Use up the gradients. A parameter that the loss did not reach stays as it is."""
        gradients = {
            index: gradient
            for index, parameter in enumerate(self.parameters)
            if (gradient := parameter.grad) is not None
        }
        with torch.no_grad():
            self._move(list(gradients), list(gradients.values()))
        self._forget_gradients()

    def _move(self, reached: list[int], gradients: list[Tensor]) -> None:
        raise NotImplementedError

    def _forget_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None


class Sgd(Optimiser):
    def _move(self, reached: list[int], gradients: list[Tensor]) -> None:
        sgd(
            [self.parameters[index] for index in reached],
            gradients,
            [self._velocities[index] for index in reached] if self._momentum else [],
            # In torch 2.6, a fused step on the CPU leaves 16-bit parameters as they are.
            fused=self._fused and all(gradient.itemsize > 2 for gradient in gradients),
            weight_decay=self._decay,
            momentum=self._momentum,
            lr=self.rate,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )


class AdamW(Optimiser):
    def __init__(
        self, parameters: Iterable[Tensor], rate: float, momentum: float, decay: float = 0.0
    ) -> None:
        super().__init__(parameters, rate, momentum, decay)
        self._squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._steps = [each.new_zeros((), dtype=torch.float32) for each in self.parameters]

    def _move(self, reached: list[int], gradients: list[Tensor]) -> None:
        parameters, velocities, squares, steps = (
            [tensors[index] for index in reached]
            for tensors in (self.parameters, self._velocities, self._squares, self._steps)
        )
        adamw(
            parameters,
            gradients,
            velocities,
            squares,
            [],
            steps,
            fused=self._fused,
            amsgrad=False,
            beta1=self._momentum,
            beta2=0.999,
            lr=self.rate,
            weight_decay=self._decay,
            eps=1e-8,
            maximize=False,
        )
