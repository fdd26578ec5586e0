"""Mirroring through a real S3-compatible server."""

import json
import os
import shutil

import pytest

import evo
from evo.storage.mirror import background
from evo.storage.mirror.store import ObjectStore, StoreError
from scripts.experiments.soak import list_recorded_keys, read_outcome
from tests.evo.conftest import LEVERS
from tests.evo.storage.conftest import run_levers
from tests.evo.storage.s3_server import ACCESS_KEY, SECRET_KEY, S3Server

pytestmark = pytest.mark.skipif(not shutil.which("minio"), reason="MinIO is not installed.")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        monkeypatch.setattr(background, "FINAL_RETRY_SECONDS", 60)
        s3_server = S3Server(tmp_path_factory.mktemp("s3"))
        s3_server.start()
        yield s3_server
        s3_server.stop()


def test_a_run_continues_from_s3_and_no_credential_is_stored_or_printed(
    server, runner, command, levers_run, tmp_path, monkeypatch
):
    uri, public_uri = server.format_uri("lost-head", SECRET_KEY), server.format_uri("lost-head")
    config = tmp_path / "levers.yaml"
    config.write_text(json.dumps(LEVERS))
    runner.stop_at = 5
    results = [command("run", config, "--serial", "--out", tmp_path / "a", "--storage-uri", uri)]
    results.append(command("show", uri))
    assert f"Continue with: evo resume '{public_uri}' --out DIR" in results[-1].output

    runner.job_count, runner.stop_at = 0, None
    results.append(command("resume", uri, "--out", tmp_path / "b", "--serial"))
    assert read_outcome(tmp_path / "b") == read_outcome(levers_run)
    assert runner.job_count == len(list_recorded_keys(levers_run)) - len(list_recorded_keys(tmp_path / "a"))
    mirrored_blobs = sorted(name.removeprefix("blobs/") for name in ObjectStore(uri).list_objects("blobs"))
    assert mirrored_blobs == read_outcome(levers_run)["blobs"]

    results += [
        command("show", uri, "--json"),
        command("compare", uri, levers_run),
        command("export", uri, "high", "--out", tmp_path / "export"),
        command("report", uri, "--out", tmp_path / "report.html"),
        command("analyze", uri),
    ]
    assert json.loads(results[3].stdout) == evo.open_run(tmp_path / "b").summary()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    results.append(command("resume", tmp_path / "a", "--serial"))
    assert "another driver has taken it over" in results[-1].output
    assert [result.exit_code for result in results] == [130, 0, 0, 0, 0, 0, 0, 2, 2]

    contents = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    for content in [*contents, *(result.output.encode() for result in results)]:
        assert ACCESS_KEY.encode() not in content
        assert b"test/secret" not in content
        assert b"test%2Fsecret" not in content


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_wrong_credentials_are_rejected_before_any_work(server, command, tmp_path, options):
    uri = server.format_uri("denied", "hunter/2")
    result = command("run", "smoke", "--serial", "--out", tmp_path / "run", "--storage-uri", uri, *options)
    assert result.exit_code == 2
    assert f"Cannot list {server.format_uri('denied')}" in result.output
    assert "hunter" not in result.output
    assert not (tmp_path / "run").exists()


def test_a_finished_run_waits_for_a_server_that_was_down(server, runner, levers_run, tmp_path, monkeypatch):
    uri, list_objects = server.format_uri("outage", SECRET_KEY), ObjectStore.list_objects
    errors = []

    def restart_server_after_failure(store, *arguments):
        try:
            return list_objects(store, *arguments)
        except StoreError as error:
            errors.append(error)
            if len(errors) == 1:
                server.start()
            raise

    monkeypatch.setattr(ObjectStore, "list_objects", restart_server_after_failure)
    monkeypatch.setattr(background, "SYNC_INTERVAL_SECONDS", 1.0)
    runner.before_job = lambda: runner.job_count == 0 and server.stop()
    run_levers(tmp_path / "run", storage_uri=uri)
    assert errors
    runner.before_job = lambda: None
    assert read_outcome(runner.resume(uri, out=tmp_path / "restored")) == read_outcome(levers_run)
    assert runner.job_count == 0
