"""A brand pack whose font exists nowhere else."""

from pathlib import Path

import matplotlib
from fontTools.ttLib import TTFont
from PIL import Image, ImageDraw

from freehold.documents.dockit import ooxml
from freehold.documents.dockit.slides import theme

FAMILY = "Harbour Sans"


def write_pack(folder):
    (folder / "fonts").mkdir(parents=True)
    for style, source in (("Regular", "DejaVuSans"), ("Bold", "DejaVuSans-Bold")):
        with TTFont(Path(matplotlib.get_data_path(), f"fonts/ttf/{source}.ttf")) as font:
            for record in font["name"].names:
                if record.nameID in (1, 3, 4, 6, 16):
                    record.string = f"Harbour-{style}" if record.nameID == 6 else FAMILY
            font.save(folder / f"fonts/{style}.ttf")
    logo = Image.new("RGBA", (420, 100))
    draw = ImageDraw.Draw(logo)
    draw.pieslice((0, 0, 100, 100), 0, 270, "#C2562B")
    draw.text((120, 10), "Harbour", "#C2562B", font_size=72)
    logo.save(folder / "logo.png")
    deck = theme.built_in("light", FAMILY, folder / "logo.png")
    scheme = ooxml.theme_of(deck.slide_master)
    colours = {"accent1": "0B5D57", "accent2": "C2562B", "accent3": "D9A521", "lt1": "FCFAF5"}
    for name, value in (colours | {"accent4": "5B7FA6", "lt2": "EFEADD"}).items():
        ooxml.find(scheme, f"//a:{name}/*")[0].set("val", value)
    ooxml.set_theme(deck.slide_master, scheme)
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "A sample slide"
    deck.save(folder / "template.pptx")
