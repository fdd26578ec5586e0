import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import workers

KERNEL_SOURCE = """
import os, signal, sys
from numba.core import event
from workers.compilation import kernel

@kernel
def double(value):
    return 2 * value

class SuspendOnCompile(event.Listener):
    def on_start(self, _):
        os.kill(os.getpid(), signal.SIGSTOP)

    def on_end(self, _):
        pass

if "suspend" in sys.argv:
    event.register("numba:compile", SuspendOnCompile())
    double(1)
else:
    print(double(1.25), double(3), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def start_process(tmp_path):
    script = tmp_path / "kernels.py"
    script.write_text(KERNEL_SOURCE)
    variables = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(Path(workers.__file__).parents[1])}
    processes = []

    def start(*arguments):
        command = [sys.executable, script, *arguments]
        processes.append(
            subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_a_process_suspended_while_compiling_blocks_neither_compilation_nor_loading(start_process):
    _, status = os.waitpid(start_process("suspend").pid, os.WUNTRACED)
    assert os.WSTOPSIG(status) == signal.SIGSTOP
    cold, warm = (start_process().communicate(timeout=120)[0] for _ in range(2))
    assert (cold, warm) == ("2.5 6 0\n", "2.5 6 2\n")


def test_interleaved_writers_keep_each_signature_with_its_own_code(tmp_path, monkeypatch):
    from workers.compilation import _LockFreeCacheFile

    first, second, reader = (_LockFreeCacheFile(str(tmp_path), "kernel", "stamp") for _ in range(3))
    serialize = first._dump

    def serialize_during_other_write(data):
        second.save("float", "float code")
        return serialize(data)

    monkeypatch.setattr(first, "_dump", serialize_during_other_write)
    first.save("int", "int code")
    assert [reader.load(key) for key in ("int", "float", "bool")] == ["int code", "float code", None]


def test_editing_an_imported_kernel_invalidates_the_cache_of_its_callers(tmp_path):
    header = "from workers.compilation import kernel\n"
    (tmp_path / "library").mkdir()
    caller = tmp_path / "caller.py"
    caller.write_text(
        f"{header}from library.callee import get_value\n@kernel\ndef run(): return get_value()\nprint(run())"
    )
    variables = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(Path(workers.__file__).parents[1])}
    for value in (1, 20):
        (tmp_path / "library/callee.py").write_text(f"{header}@kernel\ndef get_value(): return {value}")
        assert int(subprocess.check_output([sys.executable, caller], env=os.environ | variables)) == value
