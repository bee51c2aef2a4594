"""Sentence embeddings from a pretrained MiniLM, which is downloaded from huggingface.co. Needs `transformers`."""

import axfuse
import torch
import torch.nn.functional as F
from timing import print_table
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["The compiler fused three operators.", "Three operations became one kernel.", "It rained all weekend."]


def main():
    model = AutoModel.from_pretrained(NAME).eval()
    tokens = AutoTokenizer.from_pretrained(NAME)(SENTENCES, padding=True, return_tensors="pt")
    inputs = tokens["input_ids"], tokens["attention_mask"]

    def embed(ids, mask):
        states = model(ids, attention_mask=mask).last_hidden_state
        return F.normalize((states * mask[..., None]).sum(1))

    with torch.no_grad():
        vectors = torch.compile(embed, backend="axfuse")(*inputs)
        torch.testing.assert_close(vectors, embed(*inputs))
        print(axfuse.explain(embed, *inputs))
    print("\nSimilarity to the first sentence:")
    for sentence, similarity in zip(SENTENCES, vectors @ vectors[0], strict=True):
        print(f"  {similarity:5.2f}  {sentence}")
    print_table(embed, {"3 sentences": inputs})


if __name__ == "__main__":
    main()
