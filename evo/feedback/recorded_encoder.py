"""A session's encoder file, which a study that replays the session uses instead of training it again."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from evo.config.loading import read_study_config
from evo.config.study import StudyConfig
from evo.errors import InputError
from evo.paths import ENCODER_FILE
from evo.storage.recording import read_transcript
from workers.feedback.teachers import RecordedTeacherConfig
from workers.jobs.interface import Output
from workers.jobs.pretraining import ENCODER_ARTIFACT
from workers.jobs.stored_encoder import SupplyEncoder

_METRICS_KEY = "metrics"


def get_encoder_key(config: StudyConfig) -> str:
    """Return the settings that determine the trained encoder, as text."""
    settings = config.model_dump_json(include={"seed", "plugin", "environment", "encoder"})
    return f"{settings} {config.study.opponent}"


def serialize_encoder(output: Output) -> bytes:
    """Return the encoder in a `Pretrain` job's `output`, with the job's metrics as metadata."""
    return save(load(output.files[ENCODER_ARTIFACT]), {_METRICS_KEY: json.dumps(output.metrics)})


def find_recorded_encoder(config: StudyConfig) -> SupplyEncoder | None:
    """Return a job with the encoder of `config`'s recording, if `config` would train the same one."""
    if not (isinstance(config.trainer, RecordedTeacherConfig) and config.trainer.path):
        return None
    recording_path = Path(config.trainer.path)
    encoder_path = recording_path.with_name(ENCODER_FILE)
    try:
        session_config = read_study_config(read_transcript(recording_path).header.get_settings())
        with safe_open(encoder_path, "numpy") as file:
            metrics = json.loads((file.metadata() or {}).get(_METRICS_KEY, "{}"))
        content = encoder_path.read_bytes()
    except (InputError, OSError, SafetensorError):
        return None
    return (
        SupplyEncoder(content, metrics)
        if get_encoder_key(session_config) == get_encoder_key(config)
        else None
    )
