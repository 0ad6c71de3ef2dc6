"""Extract a web page's main text, without the menus and notices around it."""

from collections.abc import Iterator

import trafilatura
import webencodings

from .parts import ParseJob


def extract(content: bytes, job: ParseJob, url: str, charset: str) -> Iterator[dict[str, str]]:
    encoding = webencodings.lookup(charset)
    tree = trafilatura.load_html(webencodings.decode(content, encoding)[0] if encoding else content)
    if tree is None:
        yield {"title": "", "article": ""}
        return
    title = " ".join((tree.findtext(".//title") or "").split())
    tree.make_links_absolute(url, handle_failures="discard")
    text = trafilatura.extract(
        tree, url, output_format="markdown", include_links=True, favor_recall=True
    )
    yield {"title": title, "article": text or ""}
