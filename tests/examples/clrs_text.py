def example(folder):
    splits = {"train": {"samples": 6, "length": [4, 5], "seed": 1}}
    return {"source": "clrs_text", "algorithms": ["heapsort"], "splits": splits, "hints": True}
