"""The terminal emulator, libghostty-vt. This is the only module that calls pyghostty, or its C interface."""

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from sssf.core.base.protocol.terminal import Attribute, Colour, Cursor, Effect, Frame, Pointed, Row, StyledText
from sssf.core.terminal.c_types import load_pyghostty

_ghostty = load_pyghostty()
ffi, lib, check, init_sized = _ghostty.ffi, _ghostty.lib, _ghostty.check, _ghostty.init_sized

SCROLLBACK_LINES = 10_000
_SCROLLBACK_BYTES = 64 << 20
_WHOLE_GRAPHEMES = 2027
# Nothing is drawn in pixels, but size reports and the mouse are given in them.
_CELL_WIDTH = 8
_CELL_HEIGHT = 16
_UTF32 = f"utf-32-{sys.byteorder[0]}e"
_ATTRIBUTES = {attribute: str(attribute.name).lower() for attribute in Attribute}
_MOUSE_ACTIONS = {
    "press": lib.GHOSTTY_MOUSE_ACTION_PRESS,
    "release": lib.GHOSTTY_MOUSE_ACTION_RELEASE,
    "move": lib.GHOSTTY_MOUSE_ACTION_MOTION,
}
_MOUSE_BUTTONS = {2: lib.GHOSTTY_MOUSE_BUTTON_MIDDLE, 3: lib.GHOSTTY_MOUSE_BUTTON_RIGHT}
_SHIFT, _CTRL, _ALT = 1, 2, 4
# A steady block is also what nobody asked for, so it is left to the user's own terminal.
_CURSOR_SHAPES = {
    (lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_BLOCK, True): 1,
    (lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_UNDERLINE, True): 3,
    (lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_UNDERLINE, False): 4,
    (lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_BAR, True): 5,
    (lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_BAR, False): 6,
}


class _Cell(NamedTuple):
    text: str
    cells: int
    style_id: int
    paper: Colour
    is_cluster: bool
    has_link: bool
    # Neighbours with the same value are drawn alike. It is None for a cell that must be looked at by itself.
    likeness: tuple[int, Colour] | None


class _CellStyle(NamedTuple):
    ink: Colour = None
    paper: Colour = None
    attributes: int = 0
    link: str = ""


def _hex(rgb: Any) -> str:
    return f"#{rgb.r:02x}{rgb.g:02x}{rgb.b:02x}"


def _string(value: Any) -> str:
    return bytes(ffi.buffer(value.ptr, value.len)).decode(errors="replace") if value.len else ""


def _colour(colour: Any) -> Colour:
    if colour.tag == lib.GHOSTTY_STYLE_COLOR_PALETTE:
        return int(colour.value.palette)
    return _hex(colour.value.rgb) if colour.tag == lib.GHOSTTY_STYLE_COLOR_RGB else None


@lru_cache(maxsize=1 << 14)
def _decode(raw: int) -> _Cell:
    def get(name: str, kind: str) -> Any:
        out = ffi.new(f"{kind}*")
        lib.ghostty_cell_get(raw, getattr(lib, f"GHOSTTY_CELL_DATA_{name}"), out)
        return out if kind == "GhosttyColorRgb" else out[0]

    content = get("CONTENT_TAG", "GhosttyCellContentTag")
    paper: Colour = None
    if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_PALETTE:
        paper = get("COLOR_PALETTE", "uint8_t")
    elif content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_RGB:
        paper = _hex(get("COLOR_RGB", "GhosttyColorRgb"))
    widths = {lib.GHOSTTY_CELL_WIDE_WIDE: 2, lib.GHOSTTY_CELL_WIDE_SPACER_TAIL: 0}
    character = chr(get("CODEPOINT", "uint32_t"))
    cells = widths.get(get("WIDE", "GhosttyCellWide"), 1)
    style_id = get("STYLE_ID", "uint16_t")
    is_cluster = content == lib.GHOSTTY_CELL_CONTENT_CODEPOINT_GRAPHEME
    has_link = get("HAS_HYPERLINK", "bool")
    likeness = (style_id, paper) if cells == 1 and not is_cluster and not has_link else None
    text = " " if character < " " or "\x7f" <= character < "\xa0" else character
    return _Cell(text, cells, style_id, paper, is_cluster, has_link, likeness)


def _runs(cells: Iterable[_Cell], one_by_one: bool) -> Iterator[tuple[int, list[_Cell]]]:
    """Neighbours that are drawn alike, with the column of the first."""
    x = 0
    for likeness, alike in groupby(cells, attrgetter("likeness")):
        for run in [list(alike)] if likeness and not one_by_one else [[cell] for cell in alike]:
            yield x, run
            x += len(run)


class Emulator:
    """`reply` is given what the terminal says back to the program, and `effect` what is meant for the user."""

    def __init__(self, width: int, height: int, reply: Callable[[bytes], None], effect: Callable[[Effect], None]):
        self._terminal = _ghostty.Terminal(width, height, SCROLLBACK_LINES)
        self._handle = self._terminal._t[0]
        self._effect = effect
        self._rows: dict[int, Row] = {}
        self._is_dark = True
        self._callbacks: list[object] = []
        self._state = self._new("render_state", "GhosttyRenderState")
        self._row = self._new("render_state_row_iterator", "GhosttyRenderStateRowIterator")
        self._cells = self._new("render_state_row_cells", "GhosttyRenderStateRowCells")
        self._mouse = self._new("mouse_encoder", "GhosttyMouseEncoder")
        self._mouse_event = self._new("mouse_event", "GhosttyMouseEvent")
        self._terminal.on_reply(reply)
        self._set("SCROLLBACK_MAX_BYTES", ffi.new("size_t*", _SCROLLBACK_BYTES))
        # Without this a joined emoji takes more cells than the program counted, and spoils its line.
        self._set("MODE_DEFAULT", ffi.new("GhosttyTerminalModeConfig*", (_WHOLE_GRAPHEMES, True)))
        # The pane cannot show images, so the terminal must not claim to.
        self._set("KITTY_IMAGE_STORAGE_LIMIT", ffi.new("uint64_t*", 0))
        self._listen("BELL", "Bell", lambda: effect(Effect("bell")))
        self._listen("DESKTOP_NOTIFICATION", "DesktopNotification", self._notify)
        self._listen("PROGRESS_REPORT", "ProgressReport", self._progress)
        self._listen("CLIPBOARD_WRITE", "ClipboardWrite", self._copy)
        self._listen("SIZE", "Size", self._tell_size)
        self._listen("COLOR_SCHEME", "ColorScheme", self._tell_scheme)

    def _new(self, name: str, kind: str) -> Any:
        pointer = ffi.new(f"{kind}*")
        check(getattr(lib, f"ghostty_{name}_new")(ffi.NULL, pointer), name)
        weakref.finalize(self, getattr(lib, f"ghostty_{name}_free"), pointer[0]).atexit = False
        return pointer

    def _set(self, option: str, value: object) -> None:
        check(lib.ghostty_terminal_set(self._handle, getattr(lib, f"GHOSTTY_TERMINAL_OPT_{option}"), value), option)

    def _listen(self, option: str, kind: str, handler: Callable[..., object]) -> None:
        callback = ffi.callback(f"GhosttyTerminal{kind}Fn", lambda terminal, userdata, *rest: handler(*rest))
        self._callbacks.append(callback)
        self._set(option, callback)

    def _notify(self, notification: Any) -> None:
        parts = (_string(notification.title), _string(notification.body))
        self._effect(Effect("notify", ": ".join(filter(None, parts))))

    def _progress(self, report: Any) -> None:
        self._effect(Effect("progress", f"{report.state};{max(report.progress, 0)}"))

    def _copy(self, write: Any) -> None:
        if write.contents_len:
            self._effect(Effect("copy", _string(write.contents[0].data)))
        write.reply(write, init_sized("GhosttyClipboardWriteReply"))

    def _tell_size(self, out: Any) -> bool:
        out.columns, out.rows = self.size
        out.cell_width = _CELL_WIDTH
        out.cell_height = _CELL_HEIGHT
        return True

    def _tell_scheme(self, out: Any) -> bool:
        out[0] = lib.GHOSTTY_COLOR_SCHEME_DARK if self._is_dark else lib.GHOSTTY_COLOR_SCHEME_LIGHT
        return True

    def feed(self, data: bytes) -> None:
        self._terminal.feed(data)

    @property
    def size(self) -> tuple[int, int]:
        width, height = self._terminal.size
        return width, height

    def resize(self, width: int, height: int) -> None:
        self._terminal.resize(width, height, _CELL_WIDTH, _CELL_HEIGHT)

    def set_colours(self, ink: str, paper: str) -> None:
        """The default colours, as "#rrggbb", for a program that asks."""
        background = ffi.new("GhosttyColorRgb*", tuple(bytes.fromhex(paper[1:])))
        self._set("COLOR_FOREGROUND", ffi.new("GhosttyColorRgb*", tuple(bytes.fromhex(ink[1:]))))
        self._set("COLOR_BACKGROUND", background)
        self._is_dark = lib.ghostty_color_perceived_luminance(background) < 0.5

    def mode(self, number: int) -> bool:
        """Whether a DEC private mode is set."""
        return bool(self._terminal.mode(number))

    @property
    def is_alternate(self) -> bool:
        return bool(self._terminal.get("active_screen", "int") == lib.GHOSTTY_TERMINAL_SCREEN_ALTERNATE)

    @property
    def wants_mouse(self) -> bool:
        return bool(self._terminal.get("mouse_tracking", "bool"))

    def contents(self) -> str:
        """The scrollback and the screen, with wrapped lines joined."""
        return str(self._terminal.contents())

    def scroll(self, lines: int) -> None:
        self._scroll(lib.GHOSTTY_SCROLL_VIEWPORT_DELTA, lines)

    def scroll_to_bottom(self) -> None:
        self._scroll(lib.GHOSTTY_SCROLL_VIEWPORT_BOTTOM, 0)

    def _scroll(self, tag: int, lines: int) -> None:
        request = ffi.new("GhosttyTerminalScrollViewport*", {"tag": tag, "value": {"delta": lines}})
        # cffi cannot pass a union by value, so it goes as a plain struct of the same size.
        scroll = _ghostty.union_fn("ghostty_terminal_scroll_viewport", "void(*)(GhosttyTerminal, GhosttyPointS)")
        scroll(self._handle, ffi.cast("GhosttyPointS*", request)[0])

    @property
    def top_line(self) -> int:
        """The number of the first line in view, counted from the start of the scrollback."""
        return int(self._terminal.get("scrollbar", "GhosttyTerminalScrollbar").offset)

    def select(self, start: tuple[int, int], end: tuple[int, int]) -> None:
        """Each end is a column and a line, numbered as `top_line` is."""
        selection = init_sized("GhosttySelection")
        selection.start = self._place(*start)[0]
        selection.end = self._place(*end)[0]
        self._set("SELECTION", selection)

    def select_word(self, x: int, line: int) -> None:
        options, selection = init_sized("GhosttyTerminalSelectWordOptions"), init_sized("GhosttySelection")
        options.ref = self._place(x, line)[0]
        if lib.ghostty_terminal_select_word(self._handle, options, selection) == lib.GHOSTTY_SUCCESS:
            self._set("SELECTION", selection)

    def _place(self, x: int, line: int) -> Any:
        last_line = self._terminal.get("total_rows", "size_t") - 1
        return self._terminal.ref(max(0, min(x, self.size[0] - 1)), max(0, min(line, last_line)), "screen")

    def clear_selection(self) -> None:
        self._set("SELECTION", ffi.NULL)

    def selected_text(self) -> str:
        selection = init_sized("GhosttySelection")
        if lib.ghostty_terminal_get(self._handle, lib.GHOSTTY_TERMINAL_DATA_SELECTION, selection):
            return ""
        return str(self._terminal._format_sel(selection, unwrap=True))

    def encode_mouse(self, pointed: Pointed) -> bytes:
        """Encode a mouse event as the program asked for it. Empty if it did not ask for such an event."""
        encoder, event = self._mouse[0], self._mouse_event[0]
        width, height = self.size
        size = init_sized("GhosttyMouseEncoderSize")
        size.screen_width = width * _CELL_WIDTH
        size.screen_height = height * _CELL_HEIGHT
        size.cell_width = _CELL_WIDTH
        size.cell_height = _CELL_HEIGHT
        is_pressed = ffi.new("bool*", pointed.button > 0)
        lib.ghostty_mouse_encoder_setopt_from_terminal(encoder, self._handle)
        lib.ghostty_mouse_encoder_setopt(encoder, lib.GHOSTTY_MOUSE_ENCODER_OPT_SIZE, size)
        lib.ghostty_mouse_encoder_setopt(encoder, lib.GHOSTTY_MOUSE_ENCODER_OPT_ANY_BUTTON_PRESSED, is_pressed)
        lib.ghostty_mouse_event_set_action(event, _MOUSE_ACTIONS[pointed.action])
        if pointed.button:
            lib.ghostty_mouse_event_set_button(event, _MOUSE_BUTTONS.get(pointed.button, pointed.button))
        else:
            lib.ghostty_mouse_event_clear_button(event)
        held = ((pointed.shift, _SHIFT), (pointed.ctrl, _CTRL), (pointed.alt, _ALT))
        lib.ghostty_mouse_event_set_mods(event, sum(bit for is_held, bit in held if is_held))
        position = {"x": (pointed.x + 0.5) * _CELL_WIDTH, "y": (pointed.y + 0.5) * _CELL_HEIGHT}
        lib.ghostty_mouse_event_set_position(event, position)
        buffer, length = ffi.new("char[64]"), ffi.new("size_t*")
        check(lib.ghostty_mouse_encoder_encode(encoder, event, buffer, len(buffer), length), "mouse")
        return bytes(ffi.buffer(buffer, length[0]))

    def frame(self) -> Frame:
        """All that is in view. Only the rows that have changed are read again."""
        state = self._state[0]
        check(lib.ghostty_render_state_update(state, self._handle), "render")
        lib.ghostty_render_state_get(state, lib.GHOSTTY_RENDER_STATE_DATA_ROW_ITERATOR, self._row)
        y = ffi.new("uint16_t*")
        while lib.ghostty_render_state_row_iterator_next_dirty(self._row[0], y):
            self._rows[y[0]] = self._read_row(y[0])
        lib.ghostty_render_state_clean(state)
        height = self.size[1]
        scrollbar = self._terminal.get("scrollbar", "GhosttyTerminalScrollbar")
        return Frame(
            height=height,
            rows={y: self._rows.get(y, ()) for y in range(height)},
            cursor=self._cursor(),
            title=_string(self._terminal.get("title", "GhosttyString")),
            key_flags=self._terminal.get("kitty_keyboard_flags", "uint8_t"),
            scrolled=scrollbar.total - scrollbar.offset - scrollbar.len,
        )

    def _cursor(self) -> Cursor | None:
        cursor = init_sized("GhosttyRenderStateCursor")
        lib.ghostty_render_state_get(self._state[0], lib.GHOSTTY_RENDER_STATE_DATA_CURSOR, cursor)
        if not (cursor.visible and cursor.viewport_has_value):
            return None
        shape = _CURSOR_SHAPES.get((cursor.visual_style, cursor.blinking), 0)
        return Cursor(cursor.viewport_x, cursor.viewport_y, shape)

    def _read_row(self, y: int) -> Row:
        row = self._row[0]
        view, selection = ffi.new("GhosttyCellsView*"), init_sized("GhosttyRenderStateRowSelection")
        lib.ghostty_render_state_row_get(row, lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS_RAW, view)
        lib.ghostty_render_state_row_get(row, lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS, self._cells)
        selected = range(0)
        if not lib.ghostty_render_state_row_get(row, lib.GHOSTTY_RENDER_STATE_ROW_DATA_SELECTION, selection):
            selected = range(selection.start_x, selection.end_x + 1)
        looks = {0: _CellStyle()}
        pieces = []
        for x, run in _runs(map(_decode, ffi.unpack(view.ptr, view.len)), one_by_one=bool(selected)):
            if not (cell := run[0]).cells:
                continue
            look = looks.get(cell.style_id) or looks.setdefault(cell.style_id, self._cell_style(x))
            if cell.paper is not None:
                look = look._replace(paper=cell.paper)
            if cell.has_link:
                look = look._replace(link=self._link(x, y))
            if x in selected:
                look = look._replace(attributes=look.attributes ^ Attribute.INVERSE.value)
            # Giving it a group of its own keeps such a character apart from its neighbours.
            group = x if cell.cells > 1 or cell.is_cluster else -1
            text = self._cluster(x) if cell.is_cluster else "".join(map(attrgetter("text"), run))
            pieces.append(((look, group), text, cell.cells * len(run)))
        spans = []
        for (look, _), members in groupby(pieces, key=lambda piece: piece[0]):
            _, texts, widths = zip(*members, strict=True)
            spans.append(StyledText("".join(texts), sum(widths), **look._asdict()))
        return tuple(spans)

    def _cell_data(self, x: int, name: str, out: Any) -> Any:
        lib.ghostty_render_state_row_cells_select(self._cells[0], x)
        key = getattr(lib, f"GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_{name}")
        check(lib.ghostty_render_state_row_cells_get(self._cells[0], key, out), name)
        return out

    def _cell_style(self, x: int) -> _CellStyle:
        style = self._cell_data(x, "STYLE", ffi.new("GhosttyStyle*", {"size": ffi.sizeof("GhosttyStyle")}))
        attributes = sum(attribute.value for attribute, name in _ATTRIBUTES.items() if getattr(style, name))
        return _CellStyle(_colour(style.fg_color), _colour(style.bg_color), attributes)

    def _cluster(self, x: int) -> str:
        length = self._cell_data(x, "GRAPHEMES_LEN", ffi.new("uint32_t*"))[0]
        codepoints = self._cell_data(x, "GRAPHEMES_BUF", ffi.new("uint32_t[]", length))
        return bytes(ffi.buffer(codepoints)).decode(_UTF32, errors="replace")

    def _link(self, x: int, y: int) -> str:
        place = self._terminal.ref(x, y, "viewport")
        try:
            link = str(_ghostty.read_buf(lambda *out: lib.ghostty_grid_ref_hyperlink_uri(place, *out)))
        except UnicodeDecodeError:
            return ""
        return link if link.isprintable() else ""
