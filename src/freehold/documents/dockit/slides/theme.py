"""Build the built-in theme as a master and layouts, so that slides added by hand match."""

from pathlib import Path
from typing import Any

from PIL import Image
from pptx import Presentation

from ..basics import EMU, Box
from ..ooxml import emus, fill, find, move, placeholders_of, remove, set_theme, theme_of, xml

_NAMES = ("dk1", "lt1", "dk2", "lt2", *(f"accent{n}" for n in range(1, 7)), "hlink", "folHlink")
_COLOURS = {
    "light": "172033 FFFFFF 566178 F1F4FA 2454C6 12998A E8912D 8257D6 D6496B 7A8699 2454C6 8257D6",
    "dark": "F2F5FA 111827 A7B2C6 1C2639 7AA7FF 3FD0BC F7B357 B394F7 F5839D 8E9AB0 7AA7FF B394F7",
}
_TITLE, _BODY = Box(60, 30, 900, 112), Box(60, 128, 900, 484)


def built_in(shade: str, family: str = "Arial", logo: Path | None = None) -> Any:
    deck: Any = Presentation()
    deck.slide_width, deck.slide_height = 960 * EMU, 540 * EMU
    find(deck.element, "p:sldSz")[0].attrib.pop("type", None)
    master = deck.slide_master
    layouts = {one.element.get("type"): one for one in deck.slide_layouts}
    for kind in layouts.keys() - {"title", "obj", "secHead", "twoObj", "titleOnly", "blank"}:
        deck.slide_layouts.remove(layouts[kind])
    _colour(master, shade, family)
    _master(master)
    left, right = placeholders_of(layouts["twoObj"], "obj")
    for holder, box in ((left, _BODY._replace(right=462)), (right, _BODY._replace(left=498))):
        _place(holder, box, "t", _level(1, 22, "tx1") + _level(2, 19, "tx2"))
    backdrop, colour = ("accent1", "bg1") if shade == "light" else ("bg2", "tx1")
    _title_layout(layouts["title"], backdrop, 42, colour, colour if shade == "light" else "tx2")
    _title_layout(layouts["secHead"], "bg2", 36, "tx1", "tx2")
    tint = "bg1" if shade == "light" else "accent1"
    for step, opacity in enumerate((10, 18, 30)):
        box = Box(750 + 70 * step, 360 - 130 * step, 820 + 70 * step, 540)
        _block(layouts["title"], box, fill(tint, opacity))
    _block(layouts["secHead"], Box(0, 0, 18, 540), fill("accent1"))
    for kind in ("obj", "twoObj", "titleOnly"):
        _block(layouts[kind], Box(0, 50, 12, 92), fill("accent1"))
    if logo:
        _logo(master, logo, Box(730, 494, 850, 522))
    return deck


def _colour(master: Any, shade: str, family: str) -> None:
    theme = theme_of(master)
    for name, value in zip(_NAMES, _COLOURS[shade].split(), strict=True):
        find(theme, f"//a:clrScheme/a:{name}")[0][:] = [xml(f'<a:srgbClr val="{value}"/>')]
    for latin in find(theme, "//a:fontScheme/*/a:latin"):
        latin.set("typeface", family)
    # The default has shadows and gradients, which charts and new shapes would take.
    for style in find(theme, "//a:effectStyle"):
        style[:] = [xml("<a:effectLst/>")]
    find(theme, "//a:fillStyleLst")[0][:] = [xml(fill("phClr")) for _ in range(3)]
    set_theme(master, theme)


def _level(number: int, size: int, colour: str, attributes: str = "", inner: str = "") -> str:
    return (
        f"<a:lvl{number}pPr {attributes}>{inner}"
        f'<a:defRPr sz="{size}00">{fill(colour)}</a:defRPr></a:lvl{number}pPr>'
    )


def _master(master: Any) -> None:
    title = find(master.element, "//p:titleStyle/a:lvl1pPr")[0]
    title.set("algn", "l")
    find(title, "a:defRPr")[0].attrib.update({"sz": "3000", "b": "1"})
    for depth, level in enumerate(find(master.element, "//p:bodyStyle/*")):
        level.attrib.update({"marL": str((depth + 1) * 24 * EMU), "indent": str(-24 * EMU)})
        before = xml(f'<a:spcBef><a:spcPts val="{600 if depth else 1600}"/></a:spcBef>')
        level[:1] = [before, xml('<a:buClr><a:schemeClr val="accent1"/></a:buClr>')]
        find(level, "a:defRPr")[0].set("sz", str((2400, 2000, 1800)[min(depth, 2)]))
        find(level, "a:defRPr//a:schemeClr")[0].set("val", "tx2" if depth else "tx1")
    _place(placeholders_of(master, "title")[0], _TITLE, "ctr")
    _place(placeholders_of(master, "body")[0], _BODY, "t")
    footers = {"ftr": (60, 560, "l"), "dt": (570, 720, "r"), "sldNum": (855, 900, "r")}
    for name, (left, right, side) in footers.items():
        style = _level(1, 11, "tx2", f'algn="{side}"')
        _place(placeholders_of(master, name)[0], Box(left, 496, right, 520), "ctr", style)


def _title_layout(layout: Any, backdrop: str, size: int, colour: str, soft: str) -> None:
    layout.element.set("showMasterSp", "0" if backdrop == "accent1" else "1")
    background = xml(f"<p:bg><p:bgPr>{fill(backdrop)}<a:effectLst/></p:bgPr></p:bg>")
    find(layout.element, "p:cSld")[0].insert(0, background)
    title, below = placeholders_of(layout, "ctrTitle", "title", "subTitle", "body")
    _place(title, Box(60, 110, 740, 296), "b", _level(1, size, colour))
    flush = 'marL="0" indent="0" algn="l"'
    _place(below, Box(60, 310, 730, 460), "t", _level(1, 22, soft, flush, "<a:buNone/>"))


def _place(holder: Any, box: Box, anchor: str, levels: str = "") -> None:
    move(holder, box)
    frame, styles = find(holder.element, "p:txBody/a:bodyPr | p:txBody/a:lstStyle")
    frame.attrib.update({"anchor": anchor, "lIns": "0", "rIns": "0"})
    styles[:] = xml(f"<a:lstStyle>{levels}</a:lstStyle>")[:]
    for fitting in find(frame, "a:normAutofit"):
        remove(fitting)


def _block(layout: Any, box: Box, paint: str) -> None:
    x, y, width, height = emus(box)
    shape = xml(
        f'<p:sp><p:nvSpPr><p:cNvPr id="{100 + len(layout.shapes)}" name="Accent"/><p:cNvSpPr/>'
        f'<p:nvPr userDrawn="1"/></p:nvSpPr><p:spPr><a:xfrm><a:off x="{x}" y="{y}"/>'
        f'<a:ext cx="{width}" cy="{height}"/></a:xfrm><a:prstGeom prst="rect"><a:avLst/>'
        f"</a:prstGeom>{paint}<a:ln><a:noFill/></a:ln></p:spPr></p:sp>"
    )
    find(layout.element, "//p:spTree")[0].insert(2, shape)


def _logo(master: Any, path: Path, room: Box) -> None:
    with Image.open(path) as image:
        scale = min(room.width / image.width, room.height / image.height)
        box = room._replace(left=room.right - image.width * scale)
        box = box._replace(bottom=box.top + image.height * scale)
    _, relation = master.part.get_or_add_image_part(str(path))
    find(master.element, "//p:spTree")[0].add_pic(200, "Logo", "Logo", relation, *emus(box))
