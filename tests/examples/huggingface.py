def example(folder):
    import datasets

    features = datasets.Features(
        text=datasets.Value("string"),
        label=datasets.ClassLabel(names=["no", "yes"]),
        answers={"start": datasets.List(datasets.Value("int32"))},
    )
    rows = [
        {"text": f"Question {n}?", "label": n % 2, "answers": {"start": list(range(n % 3))}}
        for n in range(12)
    ]
    train, test = (datasets.Dataset.from_list(part, features) for part in (rows[:9], rows[9:]))
    datasets.DatasetDict(train=train, test=test).save_to_disk(folder / "saved")
    return {"source": "huggingface", "path": str(folder / "saved")}
