from tests.tools.pictures import picture, save


def example(folder):
    for number in range(12):
        name = f"{('cat', 'dog')[number % 2]}/{number}.{('jpg', 'png', 'webp')[number % 3]}"
        save(folder / "photos" / name, picture(number, 20 + number, 32 - number))
    return {"source": "images", "path": str(folder / "photos")}
