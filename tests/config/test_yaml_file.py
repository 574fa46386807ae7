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
    assert "read as Windows-1252, with words such as koèek, psù" in capfd.readouterr().err


def test_bytes_that_are_no_text_are_named_by_their_line(tmp_path):
    with pytest.raises(KilnError, match="line 2: this is not UTF-8"):
        read(tmp_path, "とても良い映画、でした。", "shift_jis")
