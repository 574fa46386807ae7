def example(folder):
    return {"source": "sklearn", "name": "digits"}
