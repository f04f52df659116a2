"""Plain PyTorch versions of what no package has: a DBM, and `natural_images()`' reader."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, layer_norm, max_pool2d, softplus

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _flip(x: torch.Tensor) -> torch.Tensor:
    return (torch.rand_like(x) < x.sigmoid()).to(x.dtype)


class Machine:
    """A 784-500-1000 DBM. It uses SGD, and no autograd."""

    def __init__(self, x: np.ndarray, dtype: torch.dtype = torch.float32) -> None:
        like = {"dtype": dtype, "device": DEVICE}
        self.x = torch.tensor(x, **like)
        self.weights = [0.01 * torch.randn(shape, **like) for shape in ((784, 500), (500, 1000))]
        self.biases = [torch.zeros(size, **like) for size in (784, 500, 1000)]
        self.middle = _flip(torch.zeros(len(x), 500, **like))

    def update(self, passes: int = 10, sweeps: int = 5, rate: float = 1e-3) -> None:
        (w1, w2), (a, b, c), h1 = self.weights, self.biases, self.middle
        from_below = torch.addmm(b, self.x, w1)
        q2 = torch.addmm(c, from_below.sigmoid(), w2).sigmoid()
        for _ in range(passes):
            q1 = torch.addmm(from_below, q2, w2.T).sigmoid()
            q2 = torch.addmm(c, q1, w2).sigmoid()
        for _ in range(sweeps):
            v, h2 = _flip(torch.addmm(a, h1, w1.T)), _flip(torch.addmm(c, h1, w2))
            h1 = _flip(torch.addmm(b, v, w1).addmm_(h2, w2.T))
        self.middle.copy_(h1)
        for layers, step in (((self.x, q1, q2), rate), ((v, h1, h2), -rate)):
            for link, weight in enumerate(self.weights):
                weight.addmm_(layers[link].T, layers[link + 1], alpha=step / len(v))
            for bias, layer in zip(self.biases, layers, strict=True):
                bias.add_(layer.mean(0), alpha=step)

    def ais(self, steps: int) -> None:
        """From the machine with no weights, with the outer layers summed out."""
        (w1, w2), (a, b, c), h1, self.log_weights = self.weights, self.biases, self.middle, 0
        for step in range(steps):
            before, beta, outer = step / steps, (step + 1) / steps, []
            for bias, slope in ((a, h1 @ w1.T), (c, h1 @ w2)):
                x = bias + beta * slope
                self.log_weights += (softplus(x) - softplus(bias + before * slope)).sum(1)
                outer.append(_flip(x))
            h1 = _flip(b + beta * (outer[0] @ w1).addmm_(outer[1], w2.T))


class Reader(nn.Module):
    """The encoder, the class templates and the pass down. It has Adam, and no augmentation."""

    def __init__(self, x: np.ndarray, rounded: bool) -> None:
        super().__init__()
        shapes = (3, 32, 4, 2), (32, 64, 3, 1), (64, 64, 3, 1), (64, 128, 3, 1), (128, 128, 3, 1)
        self.filters = nn.ModuleList(nn.Conv2d(*shape, 1, bias=False) for shape in shapes)
        self.norms = nn.ModuleList(nn.GroupNorm(1, shape[1]) for shape in shapes)
        self.head, self.templates = nn.Linear(128, 256), nn.Parameter(torch.randn(80, 256))
        self.down = nn.Sequential(nn.Linear(256, 256), nn.Sigmoid(), nn.Linear(256, 3072))
        self.to(DEVICE, memory_format=torch.channels_last)
        self.x, self.labels = (
            torch.tensor(x, device=DEVICE),
            torch.arange(len(x), device=DEVICE) % 80,
        )
        self.optimizer = torch.optim.Adam(self.parameters(), fused=True)
        self.precision = torch.autocast(DEVICE, torch.bfloat16, rounded)

    def forward(self, v: torch.Tensor) -> torch.Tensor:
        x = self.norms[0](self.filters[0](v.permute(0, 3, 1, 2))).relu()
        for i in (1, 3):
            x = self.norms[i](max_pool2d(self.filters[i](x), 2)).relu()
            x = x + self.norms[i + 1](self.filters[i + 1](x)).relu()
        return (1.5 * layer_norm(self.head(layer_norm(x.mean((2, 3)), [128])), [256])).softmax(1)

    def features(self) -> np.ndarray:
        with torch.inference_mode(), self.precision:
            return self((self.x - 127.5) / 64).float().cpu().numpy()

    def step(self) -> float:
        with self.precision:
            q = self(v := (self.x - 127.5) / 64)
            loss = cross_entropy(10 * q @ self.templates.log_softmax(1).T, self.labels)
            loss = loss + 1e-4 * (self.down(100 * q) - v.flatten(1)).square().sum(1).mean() / 2
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()


def finished(work: Callable, count: int) -> Callable:
    """`work` done `count` times, and waited for."""

    def run() -> None:
        for _ in range(count):
            work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    return run


def graphed(work: Callable) -> Callable:
    """`work` as a CUDA graph."""
    finished(work, 3)()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    return graph.replay
