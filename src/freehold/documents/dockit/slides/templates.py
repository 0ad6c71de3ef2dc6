"""Open the empty presentation that a deck starts from, and choose among its layouts."""

import colorsys
import io
import re
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from PIL import ImageFont
from pptx import Presentation

from ..basics import Refusal, existing
from ..office import reading
from ..ooxml import BODIES, TITLES, box_of, find, placeholders_of, remove, set_theme, theme_of, xml
from . import theme

ASSETS = Path("/assets")

_SUFFIXES = (".pptx", ".potx")


def start(template: str, shade: str, remarks: list[str]) -> Any:
    own_shade = "light" if shade == "auto" else shade
    if not template:
        return theme.built_in(own_shade)
    packs = {path.name.casefold(): path for path in sorted(ASSETS.glob("*"))}
    path = Path(template)
    if pack := packs.get(template.removeprefix(f"{ASSETS}/").strip("/").casefold()):
        found = _files(pack, _SUFFIXES, own_shade, "template")
        if not found:
            return _from_parts(pack, own_shade)
        path = found[0]
    elif path.suffix.lower() not in _SUFFIXES:
        names = ", ".join(pack.name for pack in packs.values()) or "none"
        raise Refusal(f"{template} is not a .pptx or .potx file, or one of your packs ({names}).")
    deck = opened(path)
    for entry in find(deck.element, "p:sldIdLst/*"):
        deck.part.drop_rel(entry.rId)
        remove(entry)
    # Sections and shows name the slides that have just gone.
    for stale in find(deck.element, "p:custShowLst | p:extLst/*[*[local-name()='sectionLst']]"):
        remove(stale)
    if shade != "auto" and sum(_apply_shade(master, shade) for master in deck.slide_masters):
        remarks.append(f"The template was made {shade}. Its logos and fixed colours are unchanged.")
    return deck


def opened(path: Path) -> Any:
    """Open a .pptx or a .potx. python-pptx refuses a .potx, but only for its content type."""
    copy = io.BytesIO()
    with reading(existing(path)), ZipFile(path) as source:
        with ZipFile(copy, "w") as target:
            for name in source.namelist():
                content = source.read(name)
                if name == "[Content_Types].xml":
                    content = content.replace(b"ml.template.main", b"ml.presentation.main")
                target.writestr(name, content)
        return Presentation(copy)


def _files(pack: Path, suffixes: tuple[str, ...], *preferred: str) -> list[Path]:
    found = (p for p in pack.rglob("[!.~]*") if p.suffix.lower() in suffixes)
    return sorted(
        found, key=lambda p: ([w not in p.stem.lower() for w in preferred], len(p.name), p)
    )


def _from_parts(pack: Path, shade: str) -> Any:
    faces = _files(pack, (".ttf", ".otf"), "regular")
    logos = [p for p in _files(pack, (".png", ".jpg"), shade) if "logo" in str(p).lower()]
    family = ImageFont.truetype(faces[0]).getname()[0] if faces else None
    return theme.built_in(shade, family or "Arial", next(iter(logos), None))


def _apply_shade(master: Any, shade: str) -> bool:
    """Make the theme light or dark, keeping its hues. Return False if it already was."""
    scheme = theme_of(master)
    slots = {slot.tag.rpartition("}")[2]: slot for slot in find(scheme, "//a:clrScheme/*")}
    dark, background = shade == "dark", find(master.element, "p:clrMap/@bg1")[0]
    if (_hls(slots[background])[1] < 0.5) == dark:
        return False
    ink = "dk1" if background == "lt1" else "lt1"
    hue, _, saturation = _hls(slots[ink if dark else background])
    for side, steps in ((background, (0.11, 0.17)), (ink, (0.96, 0.73))):
        for number, step in zip("12", steps, strict=True):
            lightness = step if dark else min(1.12 - step, 1)
            _set_colour(slots[side[:2] + number], hue, lightness, min(saturation, 0.3))
    # An accent that was chosen for one background is too faint on the other.
    for slot in [*slots.values()][4:]:
        hue, lightness, saturation = _hls(slot)
        _set_colour(
            slot, hue, max(lightness, 0.6) if dark else min(lightness, 0.4), min(saturation, 0.6)
        )
    set_theme(master, scheme)
    return True


def _hls(slot: Any) -> tuple[float, float, float]:
    value = slot[0].get("lastClr") or slot[0].get("val", "")
    if not re.fullmatch("[0-9A-Fa-f]{6}", value):
        raise Refusal("The template's colours cannot be changed. Use the theme auto.")
    return colorsys.rgb_to_hls(*(channel / 255 for channel in bytes.fromhex(value)))


def _set_colour(slot: Any, *hls: float) -> None:
    value = bytes(round(channel * 255) for channel in colorsys.hls_to_rgb(*hls)).hex().upper()
    slot[:] = [xml(f'<a:srgbClr val="{value}"/>')]


def bodies(layout: Any) -> list[Any]:
    """Return a layout's placeholders for text, the largest first."""
    return sorted(placeholders_of(layout, *BODIES), key=lambda holder: -box_of(holder).area)


def layouts_of(deck: Any) -> dict[str, Any]:
    """Choose layouts by their placeholders, since names vary and types are often missing."""
    layouts = [layout for master in deck.slide_masters for layout in master.slide_layouts]
    titled = [layout for layout in layouts if placeholders_of(layout, *TITLES)]
    typed = {layout.element.get("type"): layout for layout in reversed(titled)}
    usable = [layout for layout in titled if placeholders_of(layout, "obj", "body")]
    if not usable:
        raise Refusal("The template has no layout with placeholders for both a title and text.")
    content = typed.get("obj") if typed.get("obj") in usable else None
    content = content or max(usable, key=lambda layout: box_of(bodies(layout)[0]).area)
    cover = next((one for one in titled if placeholders_of(one, "ctrTitle", "subTitle")), content)
    found = {"content": content, "cover": cover, "section": typed.get("secHead", cover)}
    if "twoObj" in typed and len(bodies(typed["twoObj"])) == 2:
        found["pair"] = typed["twoObj"]
    return found
