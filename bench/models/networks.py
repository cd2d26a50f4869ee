"""Well-known models as their libraries build them, with seeded weights and inputs. Nothing is downloaded.

A library is imported only when one of its models is built.
"""

import importlib
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from bench.models.unet import UNet3d
from bench.models.weights import draw_weights, fit_batch_norms

# A model in eval mode that takes these tensors and returns one.
Network = tuple[nn.Module, tuple[Tensor, ...]]


class _HiddenStates(nn.Module):
    """Returns only the last hidden states of an encoder from transformers."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, x: Tensor) -> Tensor:
        states: Tensor = self.encoder(x).last_hidden_state
        return states


def seeded(build: Callable[[], nn.Module], draw_input: Callable[[], Tensor], gain: float = 1.0) -> Network:
    """The same model and input on every call. The caller's random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model, inputs = build().eval(), (draw_input(),)
        draw_weights(model, gain)
        fit_batch_norms(model, inputs)
    return model, inputs


def unet_3d(size: int = 64) -> Network:
    return seeded(UNet3d, lambda: torch.randn(1, 1, size, size, size))


def vae_decoder() -> Network:
    """Stable Diffusion's, from latents of 16 x 16 to an image of 128 x 128."""
    vae = importlib.import_module("diffusers.models.autoencoders.vae")

    def build() -> nn.Module:
        decoder = vae.Decoder(
            in_channels=4,
            out_channels=3,
            up_block_types=("UpDecoderBlock2D",) * 4,
            block_out_channels=(128, 256, 512, 512),
            layers_per_block=2,
        )
        # AutoencoderKL.decode applies this convolution before its decoder.
        return nn.Sequential(nn.Conv2d(4, 4, 1), decoder)

    return seeded(build, lambda: torch.randn(1, 4, 16, 16))


def hifi_gan() -> Network:
    """HiFi-GAN V1, from 86 frames of a spectrogram to one second of sound."""
    transformers = importlib.import_module("transformers")
    config = transformers.SpeechT5HifiGanConfig(upsample_rates=[8, 8, 2, 2], upsample_kernel_sizes=[16, 16, 4, 4])
    return seeded(partial(transformers.SpeechT5HifiGan, config), lambda: torch.randn(1, 86, 80))


def image_classifier(name: str, batch: int = 1) -> Network:
    timm = importlib.import_module("timm")
    return seeded(partial(timm.create_model, name, pretrained=False), lambda: torch.randn(batch, 3, 224, 224))


def bert_base() -> Network:
    """On 128 tokens, none of which is padding."""
    transformers = importlib.import_module("transformers")
    config = transformers.BertConfig()
    return seeded(
        lambda: _HiddenStates(transformers.BertModel(config, add_pooling_layer=False)),
        lambda: torch.randint(config.vocab_size, (1, 128)),
        gain=0.5,  # With a gain of 1, twelve layers of attention make all the tokens alike.
    )


def whisper_tiny_encoder() -> Network:
    """On 30 seconds of sound."""
    whisper = importlib.import_module("transformers.models.whisper.modeling_whisper")
    config = whisper.WhisperConfig(d_model=384, encoder_layers=4, encoder_attention_heads=6, encoder_ffn_dim=1536)
    return seeded(lambda: _HiddenStates(whisper.WhisperEncoder(config)), lambda: torch.randn(1, 80, 3000))


NETWORKS: dict[str, Callable[[], Network]] = {
    "unet-3d": unet_3d,
    "vae-decoder": vae_decoder,
    "hifi-gan": hifi_gan,
    "resnet-50": partial(image_classifier, "resnet50"),
    "convnext-t": partial(image_classifier, "convnext_tiny"),
    "efficientnet-b0": partial(image_classifier, "efficientnet_b0"),
    "vit-s": partial(image_classifier, "vit_small_patch16_224"),
    "bert-base": bert_base,
    "whisper-tiny-encoder": whisper_tiny_encoder,
}

# These take part only when they are named in full.
LARGE_NETWORKS: dict[str, Callable[[], Network]] = {"unet-3d-128": partial(unet_3d, 128)}

TRAINED_NETWORKS: dict[str, Callable[[], Network]] = {
    "unet-3d": unet_3d,
    "vae-decoder": vae_decoder,
    "hifi-gan": hifi_gan,
    "resnet-50": partial(image_classifier, "resnet50", batch=4),
}
