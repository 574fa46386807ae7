"""One clip at a time: however it was written, it is read to its end."""

import io
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from datakiln.core.audio import clip
from datakiln.core.audio.errors import BadAudio
from datakiln.core.audio.rates import doubt_about_rate
from datakiln.core.schema import Field

pytestmark = pytest.mark.slow


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def saved(samples, rate=8000, format="WAV", **options):
    soundfile.write(file := io.BytesIO(), samples, rate, format=format, **options)
    return file.getvalue()


def field(rate, *channels):
    return Field("audio", "float32", (None, *channels), meta={"sample_rate": rate})


def read(data):
    facts = clip.survey(data)
    samples = clip.decode(data, field(facts.rate, facts.channels))
    assert samples.shape == (facts.frames, facts.channels)
    return samples


def oracle(data):
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0]


def mp3(rate, channels=1, loud_first=True, mode="VARIABLE"):
    noise = np.random.default_rng(0).uniform(-0.8, 0.8, rate // 4)
    samples = np.concatenate([noise, tone(rate)] if loud_first else [tone(rate), noise])
    samples = np.tile(samples[:, None], channels)
    return saved(samples, rate, "MP3", bitrate_mode=mode, compression_level=0.3)


def without_tag(data):
    return data[data.index(data[:2], data.index(b"LAME") + 36) :]


@pytest.mark.parametrize("loud_first", [True, False])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_an_mp3_with_no_length_has_all_the_sound_of_one_with_it(rate, channels, loud_first):
    data = mp3(rate, channels, loud_first)
    whole, streamed = oracle(data), read(without_tag(data))
    np.testing.assert_allclose(read(data), whole, atol=1e-6)
    delay = 1105  # of the encoder and the decoder, which only the tag tells
    np.testing.assert_allclose(streamed[delay : delay + len(whole)], whole, atol=1e-4)
    assert len(streamed) < len(whole) + 3 * 1152


def test_tags_and_a_broken_first_frame_are_passed_over(capfd):
    bare = without_tag(mp3(44100))
    cover = np.random.default_rng(1).bytes(1 << 14)
    tagged = b"ID3\3\0\0\0\1\0\0" + cover + bare + b"APETAGEX" + cover + b"TAG" + bytes(125)
    np.testing.assert_array_equal(read(tagged), read(bare))
    assert capfd.readouterr().err == ""
    assert len(read(bare[100:])) == len(read(bare)) - 1152


def test_an_mp3_whose_tag_counts_no_frames_is_whole():
    data = mp3(44100)
    at = data.index(b"Xing") + 8
    assert len(read(data[:at] + bytes(4) + data[at + 4 :])) == len(read(without_tag(data)))


@pytest.mark.parametrize("format", ["WAV", "OGG", "MP3"])
def test_files_that_were_joined_are_all_read(format):
    first, second = saved(tone(8000), format=format), saved(tone(8000, 2), format=format)
    wanted = np.concatenate([oracle(first), oracle(second)])
    np.testing.assert_allclose(read(first + second), wanted, atol=1e-6)
    with pytest.raises(BadAudio, match="differ in rate"):
        read(first + saved(tone(16000), 16000, format))


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT", "ULAW"])
@pytest.mark.parametrize("length", [0, 1200, 0x7FFFF000, 0xFFFFFFFF])
def test_a_streamed_wav_is_whole(length, subtype):
    data = saved(tone(8000), subtype=subtype)
    at = data.index(b"data") + 4
    for whole in (length, min(length + at - 4, 0xFFFFFFFF)):
        head = data[:4] + struct.pack("<I", whole) + data[8:at] + struct.pack("<I", length)
        np.testing.assert_array_equal(read(head + data[at + 4 :]), oracle(data))


@pytest.mark.parametrize(
    "tail", [b"\n", bytes(999), b"LIST\0\4\0\0" + b"x" * 1024, b"ID3\3\0" + b"x" * 999]
)
def test_what_follows_the_sound_of_a_wav_is_no_sound(tail):
    data = saved(tone(8000))
    np.testing.assert_array_equal(read(data + tail), oracle(data))


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "AIFF", "FLAC", "MP3", "OGG"])
def test_a_file_that_is_cut_short_is_bad(format):
    data = saved(np.random.default_rng(0).uniform(-0.5, 0.5, 40000), format=format)
    with pytest.raises(BadAudio, match=r"truncated|damaged"):
        read(data[: len(data) * 19 // 20])


def test_a_streamed_flac_is_refused():
    data = saved(tone(8000, 3), format="FLAC")
    with pytest.raises(BadAudio, match="does not state its length"):
        read(data[:22] + bytes(4) + data[26:])


@settings(max_examples=60)
@given(st.sampled_from(["WAV", "MP3", "OGG"]), st.integers(0, 200), st.binary(max_size=8))
def test_damage_raises_nothing_but_bad_audio(format, at, junk):
    data = saved(tone(8000, 0.3), format=format)
    for damaged in (data[:at] + junk + data[at + len(junk) :], data[:at]):
        try:
            assert len(clip.decode(damaged, field(8000)))
        except BadAudio as error:
            assert str(error)


def test_a_clip_keeps_its_pitch_and_length_at_another_rate():
    samples = clip.decode(saved(tone(8000)), field(22050))
    np.testing.assert_allclose(samples[99:-99], tone(22050)[99:-99], atol=2e-3)


CLIP = tone(16000).astype(np.float32) * np.linspace(0, 1, 16000, dtype=np.float32)


@pytest.mark.parametrize(
    ("result", "doubt"),
    [
        ({"a": CLIP * 2, "sample_rate": 16000}, None),
        ({"a": CLIP[300:900]}, None),
        ({"a": np.pad(CLIP[:900], 50).astype(float)}, None),
        ({"a": np.tile(CLIP, 2)}, None),
        ({"a": CLIP[::2]}, "another length"),
        ({"a": np.resize(CLIP[::2], 16000), "sr": 8000}, "sample_rate: 8000"),
    ],
)
def test_only_a_clip_that_may_be_resampled_needs_its_rate_said(result, doubt):
    found = doubt_about_rate("a", field(16000), CLIP, result)
    assert doubt in found if doubt else found is None
