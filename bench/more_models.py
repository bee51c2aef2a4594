"""Models of other kinds and awkward sizes, for `speed.py --workloads bench/more_models.py`. Weights are random."""

import torch
import torch.nn.functional as F
from models import FirstOutput, image_model, language_model
from registry import registry
from torch import nn, randint, randn

WORKLOADS, workload = registry()


@workload("text", one_token=(1, 1), odd=(3, 77), long=(1, 1024))
def qwen(batch, length):
    config = {"hidden_size": 448, "num_hidden_layers": 2, "intermediate_size": 1216, "vocab_size": 2000}
    return language_model("qwen2", batch, length, num_attention_heads=7, num_key_value_heads=1, **config)


@workload("text", bf16=(1, 40))
def small_bert(batch, length):
    config = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 1024}
    model, inputs = language_model("bert", batch, length, **config)
    return model.bfloat16(), inputs


@workload("speech", clip=(1,))
def whisper_encoder(batch):
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    return FirstOutput(WhisperEncoder(WhisperConfig(encoder_layers=1))).eval(), (randn(batch, 80, 3000),)


@workload("image", two=(2,))
def efficientnet(batch):
    return image_model("efficientnet_b0", batch)


@workload("image", one=(1,))
def convnext(batch):
    return image_model("convnext_atto", batch)


@workload("image", one=(1,))
def densenet(batch):
    import timm

    return timm.models.DenseNet(block_config=(4, 6, 6)).eval(), (randn(batch, 3, 160, 160),)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def block(before, after):
            return nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.GroupNorm(4, after), nn.SiLU())

        self.first, self.second, self.third = block(3, 20), block(20, 44), block(64, 20)
        self.up, self.last = nn.ConvTranspose2d(44, 44, 2, 2), nn.Conv2d(20, 2, 1)

    def forward(self, x):
        near = self.first(x)
        return self.last(self.third(torch.cat([near, self.up(self.second(F.max_pool2d(near, 2)))], 1)))


@workload("image", odd=(180, 244))
def unet(height, width):
    return UNet().eval(), (randn(1, 3, height, width),)


@workload("tabular", one=(1,), batch=(5000,))
def mlp(batch):
    layers = [nn.Linear(37, 300), nn.ReLU(), nn.Linear(300, 100), nn.Tanh(), nn.Linear(100, 3), nn.Softmax(1)]
    return nn.Sequential(*layers).eval(), (randn(batch, 37),)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.lstm, self.tags = nn.Embedding(5000, 100), nn.LSTM(100, 128), nn.Linear(128, 17)

    def forward(self, ids):
        return self.tags(self.lstm(self.words(ids))[0])


@workload("text", sentence=(20, 4))
def lstm_tagger(length, batch):
    return Tagger().eval(), (randint(5000, (length, batch)),)
