import pytest

from datakiln.config.yaml_file import read_yaml
from datakiln.core.errors import KilnError


def read(folder, text, encoding):
    (folder / "config.yaml").write_bytes(f"datasets:\n  description: {text}\n".encode(encoding))
    return read_yaml(folder / "config.yaml")[0]["datasets"]["description"]


def test_only_a_guessed_encoding_gets_a_note(tmp_path, capfd):
    assert read(tmp_path, "Fotky koček a psů", "utf-8") == "Fotky koček a psů"
    assert capfd.readouterr().err == ""
    read(tmp_path, "Fotky koček a psů", "cp1250")
    assert "read as Windows-1250, with words such as koček, psů" in capfd.readouterr().err


def test_bytes_that_are_no_text_are_named_by_their_line(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_bytes("a: The café is open\n".encode() + b"b: it isn\x92t\n")
    with pytest.raises(KilnError, match=r"config\.yaml .* line 1 is garbled.* byte in line 2"):
        read_yaml(path)


def aliases(form):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{n}: &a{n} {form.replace('*', f'*a{n - 1}')}\n" for n in range(1, 60)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (aliases("[*, *, *, *, *, *, *, *, *]"), "line 7: .* more than 500,000 values"),
        (aliases("{<<: [*, *, *, *, *, *, *, *, *]}"), "more than 500,000 values"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 200}]", "line 2: .* or 10 MB"),
        (aliases("[*]"), "line 50: values are nested more than 50 deep"),
        ("[" * 500, "line 1: values are nested more than 50 deep"),
        ("datasets: &a\n  again: *a", "line 2: an alias stands inside"),
        ("#" * 10_000_001, "larger than 10 MB"),
        ("a: " + "1" * 5000, "a value that cannot be read"),
        ("a: !!bool maybe", "a value that cannot be read"),
    ],
    ids=range(9),
)
def test_a_config_past_the_limits_gets_a_short_refusal(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(KilnError, match=message) as caught:
        read_yaml(tmp_path / "config.yaml")
    assert len(str(caught.value)) < len(str(tmp_path)) + 200


def test_aliases_and_nesting_within_the_limits_are_read(tmp_path):
    shared = "".join(f"d{n}: {{<<: *base, n: {n}}}\n" for n in range(1000))
    deep = "[" * 49 + "]" * 49
    (tmp_path / "config.yaml").write_text(f"base: &base {{a: [1, 2]}}\n{shared}deep: {deep}")
    assert read_yaml(tmp_path / "config.yaml")[0]["d999"] == {"a": [1, 2], "n": 999}
