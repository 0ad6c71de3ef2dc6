"""The OpenAPI document, from which clients and the web app generate their types."""

from freehold.server.application import build_routes


def test_no_two_schemas_have_the_same_class_name():
    """FastAPI tells such classes apart by their modules, as in `freehold__runs__status__Run`."""
    schemas = build_routes().openapi()["components"]["schemas"]
    assert [name for name in schemas if "__" in name] == []
