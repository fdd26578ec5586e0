import shutil
from dataclasses import replace

import pytest

from evo import InputError
from evo.config.loading import load_search_config
from evo.execution.estimates import resources
from evo.execution.estimates.search import estimate_search_resources
from evo.execution.options import ExecutionOptions

EMBEDDED = ExecutionOptions(workers=16)


@pytest.fixture(autouse=True)
def limit_memory(monkeypatch):
    monkeypatch.setattr(resources, "get_usable_memory_bytes", lambda: 32e9)


def estimate_smoke(memory_gb=0, options=EMBEDDED):
    return estimate_search_resources(load_search_config("smoke", {"resources.memory_gb": memory_gb}), options)


@pytest.mark.parametrize(
    ("memory_gb", "options", "expected_workers"),
    [(0, EMBEDDED, 16), (1, EMBEDDED, 16), (8, EMBEDDED, 3), (8, ExecutionOptions(16, "head:6379"), 16)],
)
def test_the_memory_reservation_limits_local_workers(memory_gb, options, expected_workers):
    assert estimate_smoke(memory_gb, options).workers == expected_workers


def test_a_run_fits_once_its_reservation_limits_the_workers():
    with pytest.raises(InputError, match="with 16 workers"):
        replace(estimate_smoke(), worker_memory=7e9).check_capacity()
    replace(estimate_smoke(memory_gb=8), worker_memory=7e9).check_capacity()


def test_a_reservation_beyond_the_machine_is_rejected_unless_serial(tmp_path):
    with pytest.raises(InputError, match=r"resources\.memory_gb=40, but this run may use 32\.0 GB"):
        estimate_smoke(memory_gb=40).check_capacity()
    assert list(estimate_smoke(memory_gb=40).get_shortage_rows(tmp_path)) == ["memory shortage"]
    assert estimate_smoke(40, ExecutionOptions(serial=True)).get_shortage_rows(tmp_path) == {}


def test_a_run_that_would_fill_the_disk_is_rejected(tmp_path, monkeypatch):
    disk_usage = shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk_usage(path)._replace(free=73e9))
    output_directory = tmp_path / "not" / "created"
    replace(estimate_smoke(), peak_disk=73e9).check_disk_space(output_directory)
    too_large = replace(estimate_smoke(), peak_disk=599e9)
    with pytest.raises(InputError, match=r"599\.0 GB of disk .*created has 73\.0 GB free") as caught:
        too_large.check_disk_space(output_directory)
    assert too_large.get_shortage_rows(output_directory) == {"disk shortage": str(caught.value)}
