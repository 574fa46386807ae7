def example(folder):
    splits = {"train": {"samples": 12, "length": 5, "seed": 1}}
    return {"source": "clrs", "algorithms": ["dfs"], "splits": splits}
