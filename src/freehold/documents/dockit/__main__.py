"""`python -m dockit`. Each command imports only the libraries that it needs."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from .basics import PACKAGES, Refusal, program


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dockit")
    parser.add_argument("--json", action="store_true")
    add = parser.add_subparsers(dest="command", required=True).add_parser
    deck = add("deck", help="make a PPTX from a Markdown outline, and check it")
    deck.add_argument("--theme", choices=("auto", "light", "dark"), default="auto")
    deck.add_argument("--template", default="", help="a brand pack, or a .pptx or .potx")
    render = add("render", help="make pictures of a file's pages, and check them")
    render.add_argument("--page", type=int, default=1)
    render.add_argument("--count", type=int, default=20)
    convert = add("convert", help="convert a file with LibreOffice")
    diagram = add("diagram", help="lay out a Graphviz file as a .drawio")
    ocr = add("ocr", help="print the text in an image or a scanned PDF")
    for command in (deck, render, convert, diagram, ocr):
        command.add_argument("path", type=Path)
    convert.add_argument("target", type=Path)
    add("shapes", help="search the shapes of diagrams").add_argument("words", nargs="*")
    add("programs", help="find the programs that these commands need")
    return parser


def _rendered(given: argparse.Namespace) -> str:
    from .render import render

    if given.command == "deck":
        from .deck import make

        remarks: list[str] = []
        made = make(given.path, given.theme, given.template, remarks)
        try:
            report = render(made, count=0, overview=True)
        except Refusal as refusal:
            raise Refusal(f"{made} was made, but not checked: {refusal}") from refusal
        report.remarks += remarks
    else:
        report = render(given.path, given.page, given.count)
    if given.json:
        return json.dumps(asdict(report))
    head = f"{report.file}: {report.pages} page(s), pictures in {report.file}.pages/"
    return "\n".join([head, *report.remarks, *(report.problems or ["No problems found."])])


def _run(given: argparse.Namespace) -> str:
    match given.command:
        case "convert":
            from .office import convert

            convert(given.path, given.target)
            return f"Made {given.target}"
        case "diagram":
            from .diagram import make

            return f"Made {make(given.path)}"
        case "shapes":
            from .shapes import search

            return search(given.words)
        case "ocr":
            from .ocr import text_in

            return text_in(given.path)
        case "programs":
            return "\n".join(map(program, PACKAGES))
    return _rendered(given)


if __name__ == "__main__":
    try:
        print(_run(_parser().parse_args()))
    except (Refusal, OSError) as error:
        sys.exit(" ".join(str(error).split()))
