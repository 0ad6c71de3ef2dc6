"""Measure Freehold, Open WebUI and LiteLLM in one run. Run: python -m bench.peers FOLDER"""

import argparse
import asyncio
import sys
import tempfile
from contextlib import AsyncExitStack, ExitStack, closing
from pathlib import Path

from bench.peers.measures import AT_REST, AT_WORK, MEASURES, warm_up
from bench.peers.model import scripted_model
from bench.peers.product import Product
from bench.peers.products import Freehold, LiteLLM, OpenWebUI
from bench.peers.report import Row, draw, table
from tests.support.postgres import Postgres

PRODUCTS = {"freehold": Freehold, "open-webui": OpenWebUI, "litellm": LiteLLM}
DOCS = Path(__file__).parents[2] / "docs"
_TABLE = "<!-- bench.peers -->\n"


async def measure(products: list[Product], wanted: list[str]) -> list[Row]:
    rows: dict[str, Row] = {}

    async def take(name: str) -> None:
        row = rows[name] = Row(MEASURES[name], {})
        for product in products:
            if product.has_chats or not row.measure.needs_chats:
                row.figures[product.name] = await row.measure.take(product)
                print(
                    row.measure.title,
                    product.name,
                    row.shown(product.name),
                    sep=" | ",
                    file=sys.stderr,
                )

    async with AsyncExitStack() as stack:
        for product in products:
            await (await stack.enter_async_context(product)).start()
        for name in filter(wanted.__contains__, AT_REST):
            await take(name)
        for product in products:
            await product.sign_in()
            await warm_up(product)
        for name in filter(wanted.__contains__, AT_WORK):
            await take(name)
    return [rows[name] for name in MEASURES if name in rows]


def publish(rows: list[Row]) -> None:
    page = DOCS / "benchmarks.md"
    before, _, after = page.read_text().split(_TABLE)
    page.write_text(_TABLE.join([before, f"\n{table(rows)}\n", after]))
    draw(rows, DOCS / "peers.svg")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.peers", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the products are, or will be, installed")
    parser.add_argument("--only", nargs="+", choices=PRODUCTS, default=[*PRODUCTS])
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=[*MEASURES])
    parser.add_argument("--publish", action="store_true", help="write the table and chart to docs/")
    parser.add_argument("--postgres", action="store_true", help="put Freehold on PostgreSQL")
    given = parser.parse_args()
    if given.publish and given.postgres:
        parser.error("the published table is for the default database")
    if given.publish and ({*given.only}, {*given.measure}) != ({*PRODUCTS}, {*MEASURES}):
        parser.error("--publish needs every product and every measure")
    with tempfile.TemporaryDirectory() as homes, scripted_model() as model, ExitStack() as stack:
        products = [
            kind(Path(homes, name), model, given.folder.resolve() / name)
            for name, kind in PRODUCTS.items()
            if name in given.only
        ]
        for product in products:
            if given.postgres and isinstance(product, Freehold):
                server = stack.enter_context(closing(Postgres(durable=True)))
                product.database = server.new_database()
            if "size" in given.measure or not isinstance(product, Freehold):
                product.install()
        rows = asyncio.run(measure(products, given.measure))
    print(table(rows))
    if given.publish:
        publish(rows)


if __name__ == "__main__":
    main()
