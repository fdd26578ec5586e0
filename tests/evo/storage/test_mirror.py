"""Mirroring a run to a path, restoring it, and reading it."""

import gzip
import shutil
import threading
from itertools import groupby

import pytest

import evo
from evo.errors import EvoError, InputError
from evo.execution.recovery import is_intact
from evo.reporting.events import RunFinished
from evo.storage.blobs import CorruptBlobError
from evo.storage.mirror import background, writer
from evo.storage.mirror.changes import MetadataReader
from evo.storage.mirror.reader import restore_run
from evo.storage.mirror.segments import FileChange, encode_segment, read_metadata_files
from evo.storage.mirror.store import ObjectStore, StoreError
from evo.storage.mirror.uri import parse_storage_uri
from evo.storage.mirror.writer import MirrorConflictError, MirrorWriter
from evo.storage.run_directory import RunDirectory
from scripts.experiments.soak import list_recorded_keys, read_outcome
from tests.evo.storage.conftest import run_levers


@pytest.fixture
def mirror(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def mirrored_run(levers_run, mirror, tmp_path):
    return evo.resume(shutil.copytree(levers_run, tmp_path / "copy"), storage_uri=mirror, quiet=True).path


def restore(mirror, path):
    path.mkdir()
    with restore_run(ObjectStore(mirror), RunDirectory(path)):
        return path


def read_files(run):
    """Return the content of every file that a mirror must have."""
    paths = [path.relative_to(run) for path in run.rglob("*") if path.is_file() and path.name != "lock"]
    return {
        path: (run / path).read_bytes() for path in paths if path.parts[0] not in ("mirror", "tensorboard")
    }


def fail_request(*_):
    raise StoreError("The store is down.")


def test_the_mirror_is_resumable_throughout_a_run(runner, reference_run, mirror, tmp_path, monkeypatch):
    run, copies, passes = tmp_path / "run", [], []
    mirror_writer = MirrorWriter(run, ObjectStore(mirror))

    def record_requests(method):
        def call_and_record(store, name, *arguments):
            method(store, name, *arguments)
            passes[-1].append(f"{method.__name__} {name.split('/')[0]}")

        monkeypatch.setattr(ObjectStore, method.__name__, call_and_record)

    def synchronize_and_copy():
        if runner.job_count % 25 == 1:
            passes.append([])
            mirror_writer.upload_changes(is_running=True)
            copies.append(shutil.copytree(mirror, tmp_path / f"{len(copies)}"))
            assert read_metadata_files(ObjectStore(mirror))["journal"] == (run / "journal").read_bytes()
            assert sorted(path.name for path in mirror.glob("blobs/*")) == read_outcome(run)["blobs"]

    monkeypatch.setattr(writer, "SEGMENTS_PER_SNAPSHOT", 3)
    record_requests(ObjectStore.write_object)
    record_requests(ObjectStore.delete_object)
    runner.before_job = synchronize_and_copy
    runner.run(run)
    runner.before_job = lambda: None

    # No segment precedes its blobs, and nothing is deleted before the segment that makes it obsolete.
    expected_order = [
        "write_object blobs",
        "write_object segments",
        "delete_object blobs",
        "write_object claims",
    ]
    request_orders = [[request for request, _ in groupby(requests)] for requests in passes]
    assert expected_order in request_orders
    assert [len(list(copy.glob("segments/*"))) for copy in copies[:5]] == [1, 2, 3, 1, 2]
    copy = copies[len(copies) // 2]
    recorded_count = len(evo.open_run(copy).results)
    assert read_outcome(runner.resume(copy, out=tmp_path / "new")) == read_outcome(reference_run)
    assert runner.job_count == len(list_recorded_keys(reference_run)) - recorded_count
    # The resumed run has kept mirroring, and has deleted the checkpoints and the earlier segments.
    assert sorted(path.name for path in copy.glob("blobs/*")) == read_outcome(reference_run)["blobs"]
    assert len(list(copy.glob("segments/*"))) == len(list(copy.glob("claims/*"))) == 1


def test_blobs_that_the_driver_deletes_during_an_upload_are_still_mirrored(
    runner, mirror, tmp_path, monkeypatch
):
    run = runner.run_until_interrupted(tmp_path / "run", 12)
    expected_files, write_object = read_files(run), ObjectStore.write_object

    def delete_blobs_and_write(store, name, content):
        if name.startswith("blobs/"):
            RunDirectory(run).blobs.retain_only([])
        write_object(store, name, content)

    monkeypatch.setattr(ObjectStore, "write_object", delete_blobs_and_write)
    MirrorWriter(run, ObjectStore(mirror)).upload_changes(is_running=False)
    assert read_files(restore(mirror, tmp_path / "restored")) == expected_files


def test_a_change_has_only_new_complete_lines_unless_the_journal_was_rewritten(tmp_path):
    reader, changes = MetadataReader(tmp_path), []
    for content in (b"a\nb", b"a\nb\nc\n", b"a\nb\nc\nd", b"a\nc\nd\ne\n"):
        (tmp_path / "journal").write_bytes(content)
        changes.append(reader.read_changes())
    assert changes == [{"journal": (0, b"a\n")}, {"journal": (2, b"b\nc\n")}, None, {"journal": (0, content)}]


def test_a_local_resume_keeps_mirroring_and_analyses_are_mirrored(runner, mirror, tmp_path):
    runner.stop_at = 1
    with pytest.raises(KeyboardInterrupt):
        run_levers(tmp_path / "run", storage_uri=mirror)
    assert evo.open_run(mirror).status == "interrupted"
    runner.stop_at = None
    run = runner.resume(tmp_path / "run")
    assert evo.open_run(mirror).status == "finished"
    results = evo.analyze(run, ablate=True, serial=True, quiet=True)
    assert evo.stored_ablation(mirror) == results["ablation"]
    evo.evaluate(run, rewards=["one"], serial=True, quiet=True)
    assert evo.open_run(mirror).summary() == evo.open_run(run).summary()
    assert read_files(restore(mirror, tmp_path / "restored")) == read_files(run)


def test_a_mirror_can_be_reported_but_not_written_to(mirrored_run, mirror, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert evo.report(mirror).resolve() == tmp_path / "store-report.html"
    for write_to_run in (evo.analyze, evo.write_tensorboard):
        with pytest.raises(InputError, match=f"is a mirror.*evo resume {mirror} --out DIR"):
            write_to_run(mirror)


def test_a_study_is_mirrored(mirror, tmp_path):
    overrides = {"learners": ["tamer"], "study": {"trials": 2, "steps": 50, "games": 1}, "published": []}
    study = evo.run(
        "mountain-car", overrides=overrides, out=tmp_path / "run", storage_uri=mirror, serial=True, quiet=True
    )
    assert evo.open_run(mirror).summary() == study.summary()


def test_reading_a_mirror_downloads_a_blob_only_when_it_is_used(mirrored_run, mirror, monkeypatch):
    names, read_object = [], ObjectStore.read_object
    monkeypatch.setattr(
        ObjectStore, "read_object", lambda *args: (names.append(args[1]), read_object(*args))[1]
    )
    run = evo.open_run(f"file://{mirror}")
    assert run.summary() == evo.open_run(mirrored_run).summary()
    assert [name.split("/")[0] for name in names] == ["segments"]
    key, result = next((key, result) for key, result in run.results.items() if "policy" in result.files)
    blob_name = f"blobs/{result.files['policy']}"
    assert run.read_artifact(key, "policy") == (mirrored_run / blob_name).read_bytes()
    assert names[1:] == [blob_name]
    (mirror / blob_name).write_bytes(b"corrupt")
    with pytest.raises(CorruptBlobError, match=blob_name):
        run.read_artifact(key, "policy")
    temporary_path = run.path
    del run
    assert not temporary_path.exists()


def test_a_blocked_store_does_not_block_the_driver_and_an_outage_is_reported(
    runner, mirror, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(background, "SYNC_INTERVAL_SECONDS", 0.01)
    is_blocked, is_run_finished, write_object = threading.Event(), threading.Event(), ObjectStore.write_object

    def block_and_fail_first_segment(store, name, content):
        # The write takes effect, as one whose response is lost.
        write_object(store, name, content)
        if name.startswith("segments/") and not is_blocked.is_set():
            is_blocked.set()
            assert is_run_finished.wait(60)
            fail_request()

    monkeypatch.setattr(ObjectStore, "write_object", block_and_fail_first_segment)
    runner.before_job = lambda: is_blocked.wait(60)
    callbacks = [lambda event: isinstance(event, RunFinished) and is_run_finished.set()]
    run = run_levers(tmp_path / "run", storage_uri=mirror, callbacks=callbacks)
    assert caplog.messages[0] == "The mirror is delayed, and evo keeps retrying. The store is down."
    assert caplog.messages[1].startswith("The mirror is up to date again")
    assert read_files(restore(mirror, tmp_path / "restored")) == read_files(run)


def test_a_finished_run_whose_store_stays_down_fails_and_is_uploaded_by_resume(
    runner, mirror, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(background, "FINAL_RETRY_SECONDS", 0)
        runner.before_job = lambda: patch.setattr(ObjectStore, "list_objects", fail_request)
        with pytest.raises(EvoError, match=r"has finished.*The store is down.\nTo upload them: evo resume"):
            run_levers(tmp_path / "run", storage_uri=mirror)
    run = runner.resume(tmp_path / "run")
    assert read_files(restore(mirror, tmp_path / "restored")) == read_files(run)


def test_a_takeover_stops_the_old_driver(runner, levers_run, mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(background, "SYNC_INTERVAL_SECONDS", 0.01)
    segment_event, write_object = threading.Event(), ObjectStore.write_object

    def write_and_notify(store, name, content):
        write_object(store, name, content)
        if name.startswith("segments/"):
            segment_event.set()

    def take_over():
        runner.before_job = lambda: None
        assert segment_event.wait(60)
        assert evo.open_run(mirror).status == "running"
        (old_thread,) = [thread for thread in threading.enumerate() if thread.name == "evo-mirror"]
        runner.resume(mirror, out=tmp_path / "new")
        old_thread.join(60)

    monkeypatch.setattr(ObjectStore, "write_object", write_and_notify)
    runner.before_job = take_over
    with pytest.raises(MirrorConflictError, match="another driver has taken it over"):
        run_levers(tmp_path / "old", storage_uri=mirror)
    assert evo.open_run(tmp_path / "old").status == "failed"
    assert read_files(restore(mirror, tmp_path / "restored")) == read_files(tmp_path / "new")
    shutil.rmtree(tmp_path / "old/mirror")
    assert read_outcome(runner.resume(tmp_path / "old")) == read_outcome(levers_run)


def test_a_directory_that_lost_records_does_not_overwrite_its_mirror(runner, mirrored_run, mirror):
    (mirrored_run / "journal").unlink()
    with pytest.raises(InputError, match="has records that this directory has lost"):
        runner.resume(mirrored_run)
    assert evo.open_run(mirror).status == "finished"


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        ("store", "already mirrors a run"),
        ("copy", "is not empty"),
        (".", "contains the run directory"),
        ("new/store", "is inside the run directory"),
        ("copy/journal/store", "Cannot"),
    ],
)
def test_an_unusable_destination_is_rejected(mirrored_run, tmp_path, destination, message):
    files = read_files(tmp_path)
    with pytest.raises(InputError, match=message):
        run_levers(tmp_path / "new", storage_uri=tmp_path / destination)
    assert read_files(tmp_path) == files
    assert not (tmp_path / "new").exists()


def test_a_rejected_resume_leaves_no_directory_and_takes_nothing_over(runner, mirrored_run, mirror, tmp_path):
    files = read_files(mirror)
    with pytest.raises(InputError, match="seed"):
        runner.resume(mirror, {"seed": 5}, out=tmp_path / "new")
    with pytest.raises(InputError, match="--out is for resuming a mirror"):
        runner.resume(mirrored_run, out=tmp_path / "new")
    assert not (tmp_path / "new").exists()
    assert read_files(mirror) == files


def test_a_corrupt_blob_is_recomputed_and_replaced(runner, mirrored_run, mirror, tmp_path):
    blob = next(mirror.glob("blobs/*"))
    blob.write_bytes(b"corrupt")
    directory = RunDirectory(runner.resume(mirror, out=tmp_path / "new"))
    assert is_intact(directory, directory.read_state())
    assert blob.read_bytes() == (mirrored_run / "blobs" / blob.name).read_bytes()


@pytest.mark.parametrize(
    "segment",
    [b"", b"\x1f\x8b\x08", gzip.compress(b"[]"), encode_segment({"journal": FileChange(10**9, b"")})],
    ids=["empty", "truncated", "no index", "offset past the end"],
)
def test_a_corrupt_segment_ends_the_mirror(mirrored_run, mirror, segment, caplog):
    snapshot = next(mirror.glob("segments/*"))
    snapshot.with_name(snapshot.stem[:-1] + "1").write_bytes(segment)
    assert evo.open_run(mirror).status == "finished"
    assert "is corrupt, so the run is read up to that segment" in caplog.text
    snapshot.write_bytes(segment)
    with pytest.raises(EvoError, match=r"snapshot of .* is corrupt"):
        evo.open_run(mirror)


@pytest.mark.parametrize(
    "name",
    ["../escaped", "{tmp_path}/escaped", "follow-ups/../../escaped.json", "mirror/link.json", "journal\n"],
)
def test_a_segment_cannot_name_a_file_that_is_not_part_of_a_run(mirrored_run, mirror, tmp_path, name):
    segment = encode_segment({name.format(tmp_path=tmp_path): FileChange(0, b"content")})
    next(mirror.glob("segments/*")).write_bytes(segment)
    with pytest.raises(InputError, match="which is not part of a run"):
        evo.resume(mirror, out=tmp_path / "new", quiet=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "store"]


def test_a_newer_segment_format_is_rejected(mirrored_run, mirror):
    next(mirror.glob("segments/*")).write_bytes(gzip.compress(b'{"format": 2}\n'))
    with pytest.raises(InputError, match="newer format"):
        evo.open_run(mirror)


@pytest.mark.parametrize("secret_key", ["a/b+c", "a%2Fb%2Bc"])
def test_credentials_are_separated_from_a_uri(secret_key):
    uri = parse_storage_uri(f"s3://KEY:{secret_key}@bucket/my run/?region=r")
    assert str(uri) == "s3://bucket/my run?region=r"
    assert "KEY" not in repr(uri)
    assert (
        uri.format_with_credentials() == "s3://KEY:a%2Fb%2Bc@bucket/my%20run?allow_delayed_open=true&region=r"
    )
    assert uri.redact_credentials("KEY, a/b+c and a%2Fb%2Bc") == "***, *** and ***"


@pytest.mark.parametrize(
    "uri",
    [
        "s3://hunter2@bucket/run",
        "s3://key:hunter2/bucket/run",
        "s3:/key:hunter2@bucket/run",
        "s3://bucket/run?secret_key=hunter2",
        "s3://bucket/run?endpoint_override=key:hunter2%40host",
        "https://key:hunter2@host/run",
        "",
    ],
)
def test_an_invalid_uri_is_rejected_without_being_quoted(uri):
    with pytest.raises(InputError, match="The storage URI") as error:
        parse_storage_uri(uri)
    assert "hunter2" not in str(error.value)


def test_a_uri_is_not_an_output_directory(command):
    result = command("run", "smoke", "--out", "s3://key:hunter2@bucket/run")
    assert result.exit_code == 2
    assert "--storage-uri" in result.output
    assert "hunter2" not in result.output
