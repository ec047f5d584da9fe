"""Read a policy: alone, under `gates` as the manual prints it, or in a whole params.yaml."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from cxrgate.data.settings import blank_keys, read_settings
from cxrgate.errors import InputError
from cxrgate.gates.policy import Policy

SECTION = "gates"

type PolicySource = Mapping[str, Any] | str | PathLike[str]


def read_policy(source: PolicySource) -> Policy:
    if isinstance(source, Mapping):
        return _parse(dict(source), "The policy")
    path = Path(source).expanduser()
    settings = read_settings(path)
    for key in blank_keys(path, *([SECTION] if SECTION in settings else [])):
        raise InputError(
            f"{path}, {key}: it has no value, which would switch its gate off.\n"
            "Give the limit, or delete the line."
        )
    return _parse(settings, str(path))


def _parse(settings: dict[str, Any], origin: str) -> Policy:
    if SECTION not in settings:
        return Policy.parse(settings, origin=origin)
    # A study has `findings` and `cohorts` of its own.
    for key in sorted(settings.keys() & Policy.model_fields.keys() - {"findings", "cohorts"}):
        raise InputError(f'{origin}: "{key}" stands beside `gates`, and not under it. Indent it.')
    return Policy.parse(settings[SECTION], origin=f"{origin}, under {SECTION}")
