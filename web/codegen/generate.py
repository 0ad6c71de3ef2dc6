"""Write the API's TypeScript types to openapi.d.ts, from the source and without a server."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from freehold.server.application import build_routes

HERE = Path(__file__).parent


def references(node: Any) -> Iterator[str]:
    """Yield the name of each schema that a part of the document refers to."""
    if isinstance(node, dict):
        if "$ref" in node:
            yield node["$ref"].rpartition("/")[2]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from references(child)


def omitted_fields(model: type[BaseModel]) -> Iterator[tuple[str, str]]:
    """Yield the class and name of each field, in any subclass, that a reply may leave out."""
    for subclass in model.__subclasses__():
        for name, field in subclass.__pydantic_fields__.items():
            if field.exclude_if:
                yield subclass.__name__, name
        yield from omitted_fields(subclass)


def require_reply_fields(document: dict[str, Any]) -> None:
    """Mark the fields of replies as required. One with a default is optional only in a request."""
    schemas, omitted = document["components"]["schemas"], set(omitted_fields(BaseModel))
    replies = [route["responses"] for path in document["paths"].values() for route in path.values()]
    pending, seen = set(references(replies)), set()
    while pending:
        name = pending.pop()
        seen.add(name)
        schema = schemas[name]
        fields = schema.get("properties", {})
        schema["required"] = [field for field in fields if (schema["title"], field) not in omitted]
        pending |= set(references(schema)) - seen


def main() -> None:
    document = build_routes().openapi()
    require_reply_fields(document)
    generator = HERE / "node_modules/.bin/openapi-typescript"
    if not generator.exists():
        subprocess.run(["npm", "ci", "--ignore-scripts"], cwd=HERE, check=True)
    subprocess.run(
        [generator, "--default-non-nullable=false", "--output=openapi.d.ts"],
        input=json.dumps(document).encode(),
        cwd=HERE,
        check=True,
    )


if __name__ == "__main__":
    main()
