def example(folder):
    return {"source": "random_images", "count": 12, "size": "16x10"}
