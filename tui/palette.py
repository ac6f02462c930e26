"""A theme file as the styles that widgets draw with."""

import os
from functools import cache
from pathlib import Path

from rich.style import Style
from textual.color import Color, ColorParseError
from textual.theme import Theme

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.config.document import YamlFile

NO_COLOUR = bool(os.environ.get("NO_COLOR"))


@dataclass(frozen=True, eq=False)
class Palette:
    name: str
    dark: bool
    colours: dict[str, str]

    @classmethod
    def read(cls, path: Path, built_in: Path) -> "Palette":
        """What a theme leaves out comes from the built-in dark or light one."""
        document = YamlFile.read(path)
        if not isinstance(document.data, dict):
            raise document.error((), 'should have lines such as `accent: "#74aefc"`')
        dark = str(document.data.get("dark", "true")).lower() in ("true", "yes", "on")
        base = built_in / ("dark.yaml" if dark else "light.yaml")
        colours = dict(document.data if base == path else YamlFile.read(base).data)
        del colours["dark"]
        for name, value in document.data.items():
            if name == "dark":
                continue
            if name not in colours:
                raise document.error((name,), f"is not a colour of a theme. Choose from {', '.join(colours)}.")
            try:
                colours[name] = Color.parse(str(value)).hex6
            except ColorParseError as error:
                raise document.error((name,), 'should be a colour in quotes, such as "#74aefc"') from error
        return cls(path.stem, dark, colours)

    def style(self, ink: str = "", paper: str = "", bold: bool = False, reverse: bool = False) -> Style:
        return _style(self.colours.get(ink), self.colours.get(paper), bold, reverse, ink == "muted")

    def badge(self, colour: str) -> Style:
        return self.style(colour, "background", bold=True, reverse=True)

    def textual(self) -> Theme:
        colours = self.colours
        accents = dict.fromkeys(("primary", "secondary", "accent"), colours["accent"])
        scrollbars = {"scrollbar": colours["selection"], "scrollbar-background": colours["background"]}
        return Theme(
            name=f"sssf-{self.name}",
            foreground=colours["text"],
            background=colours["background"],
            surface=colours["surface"],
            panel=colours["selection"],
            success=colours["good"],
            warning=colours["warning"],
            error=colours["breach"],
            dark=self.dark,
            variables={"text-muted": colours["muted"], **scrollbars},
            **accents,  # type: ignore[arg-type]
        )


@cache
def _style(ink: str | None, paper: str | None, bold: bool, reverse: bool, dim: bool) -> Style:
    if NO_COLOUR:
        return Style(bold=bold or None, reverse=reverse or None, dim=dim or None)
    return Style(color=ink, bgcolor=paper, bold=bold or None, reverse=reverse or None)
