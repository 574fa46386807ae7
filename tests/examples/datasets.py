OTHERS = {"noise": {"source": "random_images", "count": 5, "size": 8, "on_demand": True}}


def example(folder):
    return {"source": "datasets", "from": ["noise"]}
