"""Sound, as a waveform over its spectrogram."""

import io
import wave
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from datakiln.core.errors import human_size
from datakiln.core.schema import Array
from datakiln.reports.figures import charts, pictures
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import ACCENT, INK, MUTED, PANEL, SMALL, TINY, WHITE
from datakiln.reports.figures.subject import Subject

_WAVE, _SPECTRUM = 64, 110
_WINDOW = 512
_DECIBELS = 80


def suits(subject: Subject) -> bool:
    return bool(subject.fields("audio"))


def draw(page: Page, subject: Subject) -> None:
    name = min(subject.fields("audio"), key=lambda name: subject.schema[name].depth)
    field, about = subject.schema[name], pictures.caption_fields(subject)
    own_rate = subject.schema.get(f"{name}_rate")  # a table adds it where clips differ in rate
    rates = [f"{name}_rate"] if own_rate and own_rate.role == "derived" else []
    records = subject.records(subject.varied_rows(9), [name, *about, *rates])
    page.heading("Examples", f"waveform and spectrogram of {name}, from {subject.split}")
    captions = pictures.captions_of(records, about, subject)
    cells = pictures.captioned(page, captions, 3, _WAVE + _SPECTRUM + TINY.line, gap=20)
    for cell, record in zip(cells, records, strict=True):
        clips = pictures.leaves(record[name], field.depth)
        rate = int(record[rates[0]]) if rates else field.meta.get("sample_rate")
        _clip(page, cell, clips[0] if clips else np.zeros(0), rate)


def _clip(page: Page, box: Box, value: Any, rate: int | None) -> None:
    samples, rate = _samples(value, rate)
    if not len(samples):
        page.rect(box, PANEL)
        stored = isinstance(value, bytes) and value
        note = f"{human_size(len(value))} of compressed audio" if stored else "no sound"
        page.text(box.x + 10, box.y + 8, note, SMALL, MUTED, box.width - 20)
        return
    plot = box.inset(bottom=TINY.line + 4)
    _time_axis(
        page, plot, len(samples) / rate if rate else len(samples), "s" if rate else "samples"
    )
    _waveform(page, plot._replace(height=_WAVE), samples)
    spectrum = plot.inset(top=_WAVE)
    decibels = spectrogram(samples, int(plot.width))[::-1]
    page.image(spectrum, charts.shade(decibels, "magma"), stretch=True)
    if rate:
        page.text(spectrum.x + 4, spectrum.y + 2, f"{rate / 2000:.3g} kHz", TINY, WHITE)


def _time_axis(page: Page, plot: Box, length: float, unit: str) -> None:
    """Ticks at round times under a plot, and the whole length at its end."""
    whole = f"{length:.3g} s" if unit == "s" else f"{length:,.0f} {unit}"
    end = page.text(plot.right, plot.bottom + 4, whole, TINY, INK, plot.width / 3, "right")
    for time in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, length):
        if 0 <= time <= length:
            x = plot.x + time / length * (plot.width - 1)
            page.rect(Box(round(x), plot.bottom, 1, 4), MUTED)
            if x + 24 < end.x:
                page.text(
                    x, plot.bottom + 4, f"{time:g}", TINY, MUTED, 48, "center" if time else "left"
                )


def _samples(value: Any, rate: int | None) -> tuple[Array, int | None]:
    """The first channel within ±1, and its rate. Of files, only 16-bit WAV is decoded."""
    if isinstance(value, bytes):
        try:
            with wave.open(io.BytesIO(value)) as file:
                rate, channels = file.getframerate(), file.getnchannels()
                data = file.readframes(file.getnframes()) if file.getsampwidth() == 2 else b""
        except (wave.Error, EOFError):
            return np.zeros(0), rate
        value = np.frombuffer(data, "<i2", len(data) // 2)[::channels]
    samples = np.atleast_1d(value)
    samples = samples.reshape(len(samples), -1)[:, 0] if samples.size else np.zeros(0)
    samples = np.nan_to_num(charts.as_floats(samples))
    return samples / (np.abs(samples).max(initial=0) or 1), rate


def _waveform(page: Page, box: Box, samples: Array) -> None:
    starts = np.unique(np.arange(int(box.width)) * len(samples) // int(box.width))
    highs, lows = np.maximum.reduceat(samples, starts), np.minimum.reduceat(samples, starts)
    xs, middle = np.linspace(box.x, box.right, len(starts)), box.y + box.height / 2
    page.rect(box, PANEL)
    ys = middle - np.concatenate([highs, lows[::-1]]) * (box.height / 2 - 2)
    page.polygon(np.concatenate([xs, xs[::-1]]), ys, ACCENT, ACCENT, 0.6)


def spectrogram(samples: Array, frames: int) -> Array:
    """Decibels by frequency, lowest first, and by time. Only the frames that show are computed."""
    # Each window is centred on its time, so that the picture lines up with the waveform.
    padded = np.pad(samples, _WINDOW // 2)
    starts = np.linspace(0, len(samples), frames).astype(np.int64)
    windows = padded[starts[:, None] + np.arange(_WINDOW)] * np.hanning(_WINDOW)
    level = 20 * np.log10(np.abs(np.fft.rfft(windows)) + 1e-12).T
    decibels: Array = np.maximum(level, level.max() - _DECIBELS)
    return decibels
