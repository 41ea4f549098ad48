"""The JSON schema of a profile, for editors and validators."""

from typing import Any

import msgspec

from alight.sites.profiles import is_memory, is_time
from alight.sites.schema import LOADED_FIELDS, Site


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Site)
    parts = schema["$defs"]
    del parts["Association"], parts["Maintenance"], parts["Site"]["required"]
    for field in ("name", *LOADED_FIELDS):
        del parts["Site"]["properties"][field]
    parts["Site"]["properties"]["extends"] = {"type": "string"}
    for part in parts.values():
        for field in part["properties"]:
            if is_time(field) or is_memory(field):
                example = "2d" if is_time(field) else "64G"
                part["properties"][field] = {"type": ["string", "integer"], "examples": [example]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
