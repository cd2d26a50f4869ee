"""Runs a pretrained ResNet-18 with and without Tilewright, and compares the predictions and the times.

    pip install ".[examples]"
    python examples/pretrained_resnet.py [IMAGE...]

The weights, 47 MB, come from the Hugging Face hub. Without images, it classifies a few patterns.
"""

import contextlib
import statistics
import sys
import time

import timm
import torch
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_model_data_config

import tilewright.torch

SIZE = (256, 256)
PATTERNS = [
    Image.effect_mandelbrot(SIZE, (-2, -1.5, 1, 1.5), 100),
    Image.effect_mandelbrot(SIZE, (-0.75, 0.09, -0.73, 0.11), 200),
    Image.radial_gradient("L"),
    Image.linear_gradient("L"),
]


def main(paths: list[str]) -> int:
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    prepare = create_transform(**resolve_model_data_config(model))
    images = torch.stack([prepare(image.convert("RGB")) for image in [*map(Image.open, paths)] or PATTERNS])

    ways = {"PyTorch": contextlib.nullcontext, "Tilewright": tilewright.torch.enabled}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    logits = {}
    for _ in range(15):  # In turns, so that a busy moment favours neither.
        for name, way in ways.items():
            with way(), torch.inference_mode():
                start = time.perf_counter()
                logits[name] = model(images)
                seconds[name].append(time.perf_counter() - start)

    classes = ImageNetInfo()
    for name in ways:
        labels = [classes.index_to_description(index).split(",")[0] for index in logits[name].argmax(1).tolist()]
        print(f"{name:10} {statistics.median(seconds[name]) * 1e3:6.1f} ms  {', '.join(labels)}")
    equal = torch.equal(logits["PyTorch"].argmax(1), logits["Tilewright"].argmax(1))
    difference = (logits["PyTorch"] - logits["Tilewright"]).abs().max()
    print(
        f"The predictions are {'equal' if equal else 'DIFFERENT'}; the logits differ by at most {difference:.1e}."
    )
    print(tilewright.torch.report())
    return 0 if equal else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
