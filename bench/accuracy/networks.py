"""Whole models' errors against float64, and how often the guards of fast convolutions refuse results."""

import argparse
import copy
import importlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.accuracy.guards import Layer, layers_of, refusals
from bench.models.networks import NETWORKS, Network
from bench.report import table

_CONVOLUTIONAL = ("unet-3d", "vae-decoder", "hifi-gan", "resnet-50")


def errors_of(network: Network) -> list[float]:
    """The relative L2 errors of the compiled model, of that with direct precision, and of eager PyTorch."""
    model, inputs = network
    with torch.no_grad():
        exact = copy.deepcopy(model).double()(*(x.double() for x in inputs))
        results = []
        for precision in ("full", "direct"):
            torch.compiler.reset()
            compiled = torch.compile(model, backend="tilewright", options={"freeze": True, "precision": precision})
            results.append(compiled(*inputs))
        results.append(model(*inputs))
    return [((result - exact).norm() / exact.norm()).item() for result in results]


def _pixels(photo: Path, side: int) -> Tensor:
    image = importlib.import_module("PIL.Image").open(photo).convert("RGB").resize((side, side))
    return torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1


def _vae(photo: Path) -> list[Layer]:
    vae = importlib.import_module("diffusers").AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    with torch.no_grad():
        latents = vae.post_quant_conv(vae.encode(_pixels(photo, 128)).latent_dist.mean)
    return layers_of(vae.decoder, [latents])


def _resnet(photo: Path) -> list[Layer]:
    model = importlib.import_module("timm").create_model("resnet50.a1_in1k", pretrained=True)
    return layers_of(model.eval(), [2 * _pixels(photo, 224)])  # Its inputs have about this range.


def _piper() -> Iterator[Layer]:
    """A voice whose decoder is HiFi-GAN V1, on a short sentence."""
    onnx, runtime, hub = map(importlib.import_module, ("onnx", "onnxruntime", "huggingface_hub"))
    model = onnx.load(hub.hf_hub_download("rhasspy/piper-voices", "en/en_GB/cori/high/en_GB-cori-high.onnx"))
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type == "Conv" and node.input[1] in weights]
    names = sorted({node.input[0] for node in nodes})
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    phonemes = [
        20,
        59,
        24,
        27,
        100,
        3,
        35,
        120,
        62,
        122,
        24,
        17,
        8,
        3,
        41,
        74,
        31,
        3,
        74,
        38,
        3,
        50,
        3,
        32,
        61,
        31,
        32,
    ]
    ids = np.array([[1, 0, *(code for phoneme in phonemes for code in (phoneme, 0)), 2]])
    feeds = {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], np.float32)}
    values = dict(zip(names, runtime.InferenceSession(model.SerializeToString()).run(names, feeds), strict=True))
    for node in nodes:
        options = {option.name: onnx.helper.get_attribute_value(option) for option in node.attribute}
        if options["group"] == 1:
            x, weight = values[node.input[0]], onnx.numpy_helper.to_array(weights[node.input[1]])
            yield Layer(
                torch.tensor(x), torch.tensor(weight), options["strides"], options["pads"][:1], options["dilations"]
            )


def main() -> None:
    parser = argparse.ArgumentParser("scripts/accuracy --models", description=__doc__)
    parser.add_argument("--photo", type=Path, help="also count the refusals in pretrained models, on this picture")
    photo = parser.parse_args().photo
    rows = [[f"`{name}`", *(f"{error:.1e}" for error in errors_of(NETWORKS[name]()))] for name in _CONVOLUTIONAL]
    print(table(["Model", "Ours", 'Ours, `precision="direct"`', "PyTorch"], rows, "<>>>", markdown=True))
    if photo is None:
        return
    pretrained: dict[str, Callable[[], list[Layer] | Iterator[Layer]]] = {
        "Stable Diffusion's VAE decoder": partial(_vae, photo),
        "Piper's voice `en_GB-cori-high`": _piper,
        "ResNet-50": partial(_resnet, photo),
    }
    found = {name: refusals(layers()) for name, layers in pretrained.items()}
    rows = [[name, str(own.layers), f"{own.share:.2%}", f"{own.worst:.2%}"] for name, own in found.items()]
    print(
        "", table(["Model", "Fast layers", "Refused", "In the worst layer"], rows, "<>>>", markdown=True), sep="\n"
    )


if __name__ == "__main__":
    main()
