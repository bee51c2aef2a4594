"""Exports a sentence encoder for any batch and length, and saves it for examples/cpp. Needs transformers."""

import sys

import axfuse
import torch
import torch.nn.functional as F
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"


class SentenceEncoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = AutoModel.from_pretrained(NAME)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return F.normalize(self.bert(ids).last_hidden_state.mean(1))


def export(model: SentenceEncoder) -> axfuse.Program:
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}
    return axfuse.export(model, (torch.zeros(2, 32, dtype=torch.int64),), dynamic_shapes=(sizes,))


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "minilm.axf"
    encoder = SentenceEncoder().eval()
    export(encoder).save(path)
    ids = AutoTokenizer.from_pretrained(NAME)("Fusion saves memory traffic.", return_tensors="pt").input_ids
    torch.testing.assert_close(axfuse.load(path)(ids), encoder(ids))
    print(f"Saved and checked. Now try: embed {path}", *ids[0].tolist())
