"""Small inputs that build quickly."""


def write_notes(path, count=40, word="note"):
    rows = [f"{word} number {k},{'ab'[k % 2]},author{k // 4}" for k in range(count)]
    path.write_text("\n".join(["text,label,author", *rows, ""]))


def notes(**options):
    base = {"source": "text", "path": "notes.csv", "text": "text", "label": "label"}
    return base | {"formats": ["npz"], "audit": False} | options


def texts(dataset):
    return [record["text"] for record in dataset]
