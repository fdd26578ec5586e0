"""The autoencoder of a pixel task, trained once and stored in the user's cache."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path
from rich.console import Console
from safetensors import SafetensorError
from safetensors.numpy import load

from evo.config.study import StudyConfig
from evo.errors import EvoError, InputError
from evo.execution.progress import ProgressDisplay
from evo.feedback.recorded_encoder import get_encoder_key, serialize_encoder
from evo.paths import ENCODER_FILE
from evo.storage.atomic_files import write_atomically
from workers.jobs.pretraining import ENCODER_ARTIFACT, Pretrain
from workers.provenance import CODE_VERSION_KEY, get_versions
from workers.seeds import derive_seed


def load_session_encoder(config: StudyConfig, directory: Path | None, console: Console) -> bytes | None:
    """Return the encoder that `config` needs, if any. A session's `directory` keeps its own copy."""
    if config.encoder is None:
        return None
    if directory is None or not (directory / ENCODER_FILE).exists():
        return _load_or_train_encoder(config, console)
    content = (directory / ENCODER_FILE).read_bytes()
    try:
        load(content)
    except SafetensorError:
        raise InputError(
            f"{directory / ENCODER_FILE} is corrupt. Delete it to retrain the encoder."
        ) from None
    return content


def _load_or_train_encoder(config: StudyConfig, console: Console) -> bytes:
    """Return the serialized encoder that a study of `config` would train."""
    assert config.encoder
    job = Pretrain(
        config.environment, config.study.opponent, config.encoder, derive_seed(config.seed, ENCODER_ARTIFACT)
    )
    cache_key = f"{get_encoder_key(config)} {get_versions()[CODE_VERSION_KEY]}"
    return _load_or_create(cache_key, lambda: _train_encoder(job, console))


def _load_or_create(cache_key: str, create: Callable[[], bytes]) -> bytes:
    """Return the cached content if its checksum matches, or else `create()`. Cache errors are ignored."""
    path = user_cache_path("evo") / "encoders" / hashlib.sha256(cache_key.encode()).hexdigest()
    with suppress(OSError):
        checksum, _, content = path.read_bytes().partition(b"\n")
        if checksum == _compute_checksum(content):
            return content
    content = create()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _compute_checksum(content) + b"\n" + content)
    return content


def _compute_checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _train_encoder(job: Pretrain, console: Console) -> bytes:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    settings, progress = job.settings, ProgressDisplay(console=console)
    console.print(
        f"Training the autoencoder on {settings.frames:,} frames from a random policy. It will be cached."
    )
    with progress.track("1/2 Collecting frames", settings.frames) as advance:
        frames = job.collect_random_frames(on_frame=advance)
    update_count = settings.epochs * math.ceil(settings.frames / settings.batch)
    with (
        progress.track("2/2 Training", update_count) as advance,
        register_optimizer_step_post_hook(lambda *_: advance()),
    ):
        output = job.train_encoder(frames)
    if output.failure:
        raise EvoError(f"{output.failure}.")
    return serialize_encoder(output)
