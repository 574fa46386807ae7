"""`source: audio`, and the step `resample`."""

import shutil

import numpy as np
import pytest

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.schema import Field
from datakiln.core.work import Work
from datakiln.transforms.resample import Resample
from tests.tools.pictures import save
from tests.tools.sounds import save_tone, tone

pytestmark = pytest.mark.slow
soundfile, soxr = pytest.importorskip("soundfile"), pytest.importorskip("soxr")


def build(project, split="train", **options):
    dataset = {"source": "audio", "path": "sounds"} | options
    project.configure(datasets={"d": dataset}).build(f"d_{split}")
    return project.open("d", split)


@pytest.mark.parametrize("path", ["sounds", "sounds.zip"])
def test_class_folders_and_archives(project, path):
    names = ["high/a.wav", "high/b.FLAC", "low/c.ogg", "low/d.mp3"]
    for number, name in enumerate(names):
        save_tone(f"sounds/{name}", 900 - 100 * number, frames=4000)
    save("sounds/low/notes.txt", b"a note")
    shutil.make_archive("sounds", "zip", "sounds")
    dataset = build(project, path=path)
    assert dataset.class_names == ["high", "low"]
    assert dataset.schema["audio"].meta["sample_rate"] == 8000
    assert [(r["path"], r["label"]) for r in dataset] == list(zip(names, [0, 0, 1, 1], strict=True))
    for record in dataset:
        expected, _ = soundfile.read(f"sounds/{record['path']}", dtype="float32")
        np.testing.assert_allclose(record["audio"], expected, atol=1e-6)
    assert dataset.manifests[0].about["ignored"]["not_recordings"] == 1


def test_labels_and_speakers_from_the_names(project):
    for number in range(12):
        save_tone(f"sounds/{number % 2}_{'abc'[number % 3]}_{number}.wav", 300 + number)
    pattern, holdout = r"(?P<label>\d)_(?P<speaker>[a-z]+)_", {"test": 0.3, "group_by": "speaker"}
    test = build(project, "test", from_path=pattern, holdout=holdout, steps=[{"resample": 16000}])
    assert len({record["speaker"] for record in test}) == 1
    assert [(r["label"], len(r["audio"])) for r in test] == [
        (int(r["path"][0]), 1600) for r in test
    ]


def test_each_clip_is_resampled_once_from_its_own_rate(project):
    for rate in (8000, 16000, 44100):
        save_tone(f"sounds/{rate}.wav", 440, rate, rate // 4)
    dataset = build(project, steps=[{"resample": 16000}])
    assert dataset.schema["audio"].meta["sample_rate"] == 16000
    assert dataset.manifests[0].warnings == []
    for record in dataset:
        samples, rate = soundfile.read(f"sounds/{record['path']}", dtype="float32")
        once = samples if rate == 16000 else soxr.resample(samples, rate, 16000)
        np.testing.assert_array_equal(record["audio"], once)
        ideal = tone(440, 16000, 4000)
        np.testing.assert_allclose(record["audio"][200:-200], ideal[200:-200], atol=1e-3)


def test_without_the_step_all_clips_get_the_highest_rate(project):
    save_tone("sounds/a.wav", 440, 8000, 800)
    assert len(build(project)[0]["audio"]) == 800
    save_tone("sounds/b.wav", 440, 16000, 1600)
    dataset = build(project)
    assert [len(record["audio"]) for record in dataset] == [1600, 1600]
    assert "resampled to 16,000 Hz" in dataset.manifests[0].warnings[0]


def test_what_the_new_rate_cannot_hold_is_filtered_out(project):
    save_tone("sounds/a.wav", 10_000, 44100, 22050)
    assert np.abs(build(project, steps=[{"resample": 16000}])[0]["audio"][500:-500]).max() < 1e-3


def test_channels_are_kept_or_averaged(project):
    save_tone("sounds/a.wav", 440, channels=2)
    save_tone("sounds/b.wav", 550)
    dataset = build(project, steps=[{"resample": 4000}])
    assert [record["audio"].shape for record in dataset] == [(400, 2), (400, 1)]
    np.testing.assert_allclose(build(project, channels=1)[0]["audio"], 0.75 * tone(440), atol=1e-4)


def test_bad_files_are_named(project):
    whole = save_tone("sounds/good.wav", 440).read_bytes()
    for name, data in {"cut.wav": whole[:500], "empty.wav": b"", "phone.m4a": b"x" * 99}.items():
        save(f"sounds/{name}", data)
    with pytest.raises(KilnError, match=r"cut\.wav: truncated"):
        build(project)
    dataset = build(project, on_error="skip")
    assert len(dataset) == 1 and len(dataset.manifests[0].rejected) == 3


def test_split_folders_are_no_classes(project):
    for number, name in enumerate(["train/a/1", "train/b/1", "test/a/1", "test/b/1"]):
        save_tone(f"sounds/{name}.wav", 300 + number)
    with pytest.raises(KilnError, match="look like splits"):
        build(project)


def test_the_step_takes_the_audio_of_any_source(project):
    save_tone("sounds/a.wav", 440)
    save("list.csv", b"audio\na.wav\n")
    columns = {"audio": {"kind": "audio", "root": "sounds"}}
    options = {"source": "table", "path": "list.csv", "columns": columns}
    assert len(build(project, **options, steps=[{"resample": 2000}])[0]["audio"]) == 200
    with pytest.raises(KilnError, match="has no audio to resample"):
        build(project, source="images", steps=[{"resample": 2000}])


def test_whole_numbers_keep_their_type_and_do_not_wrap(tmp_path):
    schema = {"sound": Field("audio", "int16", (None,), depth=1, meta={"sample_rate": 8000})}
    square = np.repeat(np.array([32767, -32768], np.int16), 100)
    work = Work(Folders(tmp_path, tmp_path, ""), None)
    [[found]] = Resample(rate=16000).apply({"sound": [[square]]}, schema, work)["sound"]
    assert (
        found.dtype == np.int16 and found[4:196].min() > 25_000 and found[204:396].max() < -25_000
    )
    with pytest.raises(KilnError, match="does not know the rate"):
        Resample(rate=16000).output_schema({"sound": Field("audio", "int16", (None,))})
