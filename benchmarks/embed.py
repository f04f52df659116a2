"""Embed some of CIFAR-100's test images with pretrained networks, for `benchmarks.embeddings`."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from jhdbm import datasets

#: Each network, and the side to which images are enlarged for it.
SIDES = {"timm/resnet18.a1_in1k": 128, "facebook/dinov2-small": 84}
CLASSES = 60
#: ImageNet's channel statistics, on which both networks were trained.
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def network(name: str) -> Callable[[torch.Tensor], torch.Tensor]:

    model = AutoModel.from_pretrained(name).eval()
    return lambda images: model(images).pooler_output


def embedded(name: str, images: np.ndarray) -> np.ndarray:
    pixels = torch.tensor((images / 255 - MEAN) / DEVIATION).float().permute(0, 3, 1, 2)
    embed, enlarge = network(name), torch.nn.Upsample(SIDES[name], mode="bicubic")
    with torch.no_grad():
        return torch.cat([embed(enlarge(batch)) for batch in pixels.split(50)]).numpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/embeddings"))
    (out := parser.parse_args().out).mkdir(parents=True, exist_ok=True)
    images, labels, superclasses = datasets.cifar100("test")
    rows = np.isin(labels, np.unique(labels)[:CLASSES])
    for name in SIDES:
        arrays = {"labels": labels[rows], "superclasses": superclasses[rows]}
        np.savez(out / f"{Path(name).name}.npz", x=embedded(name, images[rows]), **arrays)
