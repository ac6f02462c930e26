"""The room that an agent's pane has, for use before the app has loaded. app.tcss lays it out."""

SIDE_BY_SIDE = 120


def pane_size(columns: int, lines: int) -> tuple[int, int]:
    """It gives up a line below it, and a column to the border."""
    width = columns // 2 - 1 if columns >= SIDE_BY_SIDE else columns
    return width, lines - 1
