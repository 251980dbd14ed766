"""Finding a font with which matplotlib can draw Chinese."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Linux, Windows, macOS. Before matplotlib 3.11, Noto's collection shows only its Japanese face.
_FAMILIES = (
    *("Noto Sans CJK SC", "Noto Sans SC", "Source Han Sans SC", "Source Han Sans CN"),
    *("WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),
    *("Microsoft YaHei", "SimHei"),
    *("PingFang SC", "Hiragino Sans GB", "Heiti SC", "Arial Unicode MS"),
    "Noto Sans CJK JP",
)


@cache
def chinese_font() -> str | None:
    """The family of the `zh` extra's font, or else of one that the system has."""
    from matplotlib.font_manager import fontManager

    # Not imported, as the package's own modules change matplotlib's global settings.
    if (package := find_spec("mpl_font")) and package.origin:
        for weight in ("Regular", "Bold"):
            for path in Path(package.origin).parent.rglob(f"NotoSansCJKsc-{weight}.otf"):
                fontManager.addfont(path)
    known = {font.name for font in fontManager.ttflist if Path(font.fname).exists()}
    return next((family for family in _FAMILIES if family in known), None)
