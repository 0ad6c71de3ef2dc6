"""`python -m dockit`. Each command imports only the libraries that it needs."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from .basics import PROGRAMS, Refusal, program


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


def _render_report(args: argparse.Namespace) -> str:
    from .render import render

    if args.command == "deck":
        from .slides.deck import make

        remarks: list[str] = []
        made = make(args.path, args.theme, args.template, remarks)
        try:
            report = render(made, count=0, overview=True)
        except Refusal as refusal:
            raise Refusal(f"{made} was made, but not checked: {refusal}") from refusal
        report.remarks += remarks
    else:
        report = render(args.path, args.page, args.count)
    if args.json:
        return json.dumps(asdict(report))
    head = f"{report.file}: {report.pages} page(s), pictures in {report.file}.pages/"
    return "\n".join([head, *report.remarks, *(report.problems or ["No problems found."])])


def _run(args: argparse.Namespace) -> str:
    match args.command:
        case "convert":
            from .office import convert

            convert(args.path, args.target)
            return f"Made {args.target}"
        case "diagram":
            from .diagrams.diagram import make

            return f"Made {make(args.path)}"
        case "shapes":
            from .diagrams.shapes import search

            return search(args.words)
        case "ocr":
            from .ocr import text_in

            return text_in(args.path)
        case "programs":
            return "\n".join(map(program, PROGRAMS))
    return _render_report(args)


if __name__ == "__main__":
    try:
        print(_run(_parser().parse_args()))
    except (Refusal, OSError) as error:
        sys.exit(" ".join(str(error).split()))
