"""The network of keywords.cpp in PyTorch. `python model.py FOLDER` saves one with random weights."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.depthwise = nn.Conv1d(width, width, 9, groups=width)
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(width, width)

    def forward(self, x):
        h = F.silu(self.depthwise(F.pad(x.T, (8, 0))).T)
        return x + F.gelu(self.mix(self.norm(h)))


class Keywords(nn.Module):
    def __init__(self, width=64, blocks=3, words=12):
        super().__init__()
        self.config = {"model_type": "keywords", "width": width, "blocks": blocks}
        self.stem = nn.Conv1d(40, width, 5, stride=2, padding=2)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(blocks)))
        self.head = nn.Linear(width, words)

    def forward(self, features):
        x = self.blocks(F.relu(self.stem(features.T).T))
        return torch.softmax(self.head(x.mean(0)), -1)

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config))
        save_file(self.state_dict(), folder / "model.safetensors")


if __name__ == "__main__":
    Keywords().save(Path(sys.argv[1]))
