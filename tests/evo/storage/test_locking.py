import fcntl

import pytest

from evo.errors import InputError
from evo.storage import locking
from evo.storage.locking import is_locked, lock_directory


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT_SECONDS", 0.05)


def test_a_directory_is_locked_until_the_lock_file_is_closed(tmp_path):
    directory = tmp_path / "new"
    assert not is_locked(directory)
    with lock_directory(directory, locked_message="in use"):
        assert is_locked(directory)
        with pytest.raises(InputError, match="in use"):
            lock_directory(directory, locked_message="in use")
    assert not is_locked(directory)


def test_the_lock_and_the_flock_of_released_versions_exclude_each_other(tmp_path):
    with (tmp_path / "lock").open("ab") as file:
        with lock_directory(tmp_path, locked_message="in use"), pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(InputError, match="in use"):
            lock_directory(tmp_path, locked_message="in use")


def test_a_lock_file_deleted_between_open_and_flock_is_recreated(tmp_path, monkeypatch):
    flock = fcntl.flock

    def delete_then_flock(file, operation):
        monkeypatch.setattr(fcntl, "flock", flock)
        (tmp_path / "lock").unlink()
        flock(file, operation)

    monkeypatch.setattr(locking, "LOCK_TIMEOUT_SECONDS", 10)
    monkeypatch.setattr(fcntl, "flock", delete_then_flock)
    with lock_directory(tmp_path, locked_message="in use"):
        assert is_locked(tmp_path)
