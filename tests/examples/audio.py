import pytest

from tests.tools.sounds import save_tone


def example(folder):
    for module in ("soundfile", "soxr"):
        pytest.importorskip(module)
    for number in range(6):
        name = f"{('low', 'high')[number % 2]}/{number}.{('wav', 'flac')[number % 3 == 0]}"
        save_tone(folder / "sounds" / name, 200 + 700 * (number % 2) + number, frames=400 + number)
    return {"source": "audio", "path": str(folder / "sounds")}
