"""The configs that ship with evo."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel has the directory inside the package; a checkout has it beside the package.
PRESET_DIRECTORY = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def list_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESET_DIRECTORY.glob("*.yaml"), key=lambda path: path.stem)}


def read_preset_summary(preset: Path) -> str:
    """Return the comment on a preset's first line."""
    return preset.read_text("utf-8").partition("\n")[0].removeprefix("# ")
