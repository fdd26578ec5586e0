"""A failed export leaves nothing that blocks the next."""

import errno
from pathlib import Path

import pytest

import evo
from evo.export.writing import STAGING_DIRECTORY
from tests.evo.results.test_extensions import EXTENDED_BY_0_3_0


@pytest.mark.parametrize("method_name", ["write_bytes", "replace"])
@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(OSError(errno.ENOSPC, "No space"), evo.InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_at_the_last_file_leaves_no_file(method_name, error, expected_type, tmp_path, monkeypatch):
    method = getattr(Path, method_name)

    def fail_on_weights(path, argument):
        if path.suffix == ".safetensors":
            raise error
        return method(path, argument)

    with monkeypatch.context() as patch:
        patch.setattr(Path, method_name, fail_on_weights)
        with pytest.raises(expected_type):
            evo.export(EXTENDED_BY_0_3_0, "high", out=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_staging_directory_of_a_killed_export_is_replaced(tmp_path):
    (tmp_path / STAGING_DIRECTORY).mkdir()
    (tmp_path / STAGING_DIRECTORY / "policy.py").write_text("trunc")
    exported = evo.export(EXTENDED_BY_0_3_0, "high", out=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(exported.files)
