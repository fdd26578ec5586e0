"""Resolves the names under `environment.observations` to entries of the flat observation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from workers.environments.adapters.flattening import KeyPath, Leaf, is_encoded, is_text, iterate_leaves
from workers.environments.adapters.interface import MAX_NAMES
from workers.environments.adapters.space_info import OneHot
from workers.settings import SettingError


class Entry(NamedTuple):
    start: int
    one_hot: OneHot | None = None
    """Set if the feature is the value that is one-hot encoded from index `start` on."""


class _Span(NamedTuple):
    """A leaf, and its indices in the flat observation."""

    leaf: Leaf
    indices: range


class _Match(NamedTuple):
    """The features that a key defines, and the indices that it covers."""

    entries: dict[str, Entry]
    indices: range


def resolve_names(space: Space[Any], names: Mapping[str, int | None]) -> dict[str, Entry]:
    """Resolve each name by key, else by its explicit index, else (index None) by its position."""
    spans = _list_spans(space)
    matches = {name: match for name in names if (match := _match_key(name, spans))}
    positions = _resolve_positions(names, matches, spans)
    resolved: dict[str, Entry] = {}
    for name, index in names.items():
        if index is not None:
            entries = {name: _resolve_index(name, index, matches.get(name), spans)}
        else:
            entries = matches[name].entries if name in matches else {name: Entry(positions[name])}
        resolved |= entries
        if len(resolved) > MAX_NAMES:
            message = f"this makes {len(resolved):,} names, and the maximum is {MAX_NAMES}."
            raise _build_error(name, f"{message} Name single entries, as in {next(iter(entries))}.", spans)
    return resolved


def _list_spans(space: Space[Any]) -> list[_Span]:
    spans, start = [], 0
    for leaf in iterate_leaves(space):
        size = int(spaces.flatdim(leaf.space)) if is_encoded(leaf.space) else 0
        spans.append(_Span(leaf, range(start, start + size)))
        start += size
    return spans


def _match_key(name: str, spans: list[_Span]) -> _Match | None:
    """Match a key (`position`), a nested key (`agent_position`) or a component (`position_0`)."""
    if match := _expand_key(name, spans):
        return match
    key, _, suffix = name.rpartition("_")
    parent = _expand_key(key, spans) if suffix.isdecimal() else None
    if parent is None or name not in parent.entries:
        return None
    entry = parent.entries[name]
    size = entry.one_hot.size if entry.one_hot else 1
    return _Match({name: entry}, range(entry.start, entry.start + size))


def _expand_key(name: str, spans: list[_Span]) -> _Match | None:
    path = _find_path(name, spans)
    if path is None:
        return None
    children = [span for span in spans if span.leaf.path[: len(path)] == path]
    entries: dict[str, Entry] = {}
    for child in children:
        prefix, components = _join_path((name, *child.leaf.path[len(path) :])), _list_components(child)
        for index, entry in enumerate(components):
            entries[prefix if len(components) == 1 else f"{prefix}_{index}"] = entry
    return _Match(entries, range(children[0].indices.start, children[-1].indices.stop))


def _find_path(name: str, spans: list[_Span]) -> KeyPath | None:
    """Return the subspace whose full path is `name`, or else whose path ends in `name`."""
    paths = dict.fromkeys(leaf.path[: depth + 1] for leaf, _ in spans for depth in range(len(leaf.path)))
    matching = [path for path in paths if _join_path(path) == name] or [
        path for path in paths if any(_join_path(path[depth:]) == name for depth in range(len(path)))
    ]
    if len(matching) > 1:
        choices = " and ".join(_join_path(path, ".") for path in matching)
        message = f'"{name}" matches the keys {choices}. Join the keys with "_", or use another name.'
        raise _build_error(name, message, spans)
    return matching[0] if matching else None


def _list_components(span: _Span) -> list[Entry]:
    space = span.leaf.space
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return [] if is_text(space) else [Entry(index) for index in span.indices]
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int)
    starts = span.indices.start + np.cumsum(sizes) - sizes
    return [
        Entry(int(start), OneHot(int(size), int(first_value)))
        for start, size, first_value in zip(starts, sizes, np.ravel(space.start), strict=True)
    ]


def _resolve_index(name: str, index: int, match: _Match | None, spans: list[_Span]) -> Entry:
    if match is None:
        return Entry(index)
    if index not in match.indices:
        message = f'"{name}" is a key of the observation, but index {index} is outside it.'
        raise _build_error(name, f"{message} List it without an index, or use another name.", spans)
    return match.entries.get(name, Entry(index))


def _resolve_positions(
    names: Mapping[str, int | None], matches: Mapping[str, _Match], spans: list[_Span]
) -> dict[str, int]:
    """Return the indices of the names that are not keys and have no explicit index."""
    unsafe = [span.indices for span in spans if span.leaf.is_reordered]
    unsafe += [match.indices for match in matches.values()]
    positions, ambiguous, position, is_in_order = {}, [], 0, True
    for name, index in names.items():
        if name in matches:
            is_in_order &= matches[name].indices.start == position
            position = matches[name].indices.stop
            continue
        if index is None:
            positions[name] = position
            if not is_in_order or any(position in indices for indices in unsafe):
                ambiguous.append(name)
        position += 1
    if not ambiguous:
        return positions
    remaining = _list_unmatched_indices(matches, spans)
    if len(remaining) == 1 and len(remaining[0]) == len(positions):
        return dict(zip(positions, remaining[0], strict=True))
    message = (
        f'"{ambiguous[0]}" is not a key of the observation, and its position is ambiguous: Gymnasium sorts '
        "the keys of a Dict. List keys, or give every name an index, as in {name: index}."
    )
    raise _build_error(ambiguous[0], message, spans)


def _list_unmatched_indices(matches: Mapping[str, _Match], spans: list[_Span]) -> list[list[int]]:
    """Return, for each numeric leaf that has any, the indices that no key covers."""
    matched = {index for match in matches.values() for index in match.indices}
    numeric = [indices for leaf, indices in spans if not is_text(leaf.space)]
    return [unmatched for indices in numeric if (unmatched := sorted(set(indices) - matched))]


def _build_error(name: str, message: str, spans: list[_Span]) -> SettingError:
    order = ", ".join(
        f"{_join_path(leaf.path, '.')} ({indices[0]}{f' to {indices[-1]}' if len(indices) > 1 else ''})"
        for leaf, indices in spans
        if indices
    )
    return SettingError(f"{message} The entries are, in order: {order}.", "observations", name)


def _join_path(path: KeyPath, separator: str = "_") -> str:
    return separator.join(map(str, path))
