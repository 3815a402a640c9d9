"""A short table, as text at the prompt and as HTML in a notebook."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from convlens.errors import printable

Row = Sequence[str]

# An object shows this much of its table unasked; `print` gives all of it.
_FIRST_ROWS, _LAST_ROWS = 20, 8


class Table(NamedTuple):
    """Any text may come from a user's file, and is escaped as it is shown."""

    rows: Sequence[Row]
    alignment: str  # "<" or ">" for each column
    headings: Row = ()
    title: str = ""
    notes: Sequence[str] = ()

    def shortened(self) -> Table:
        rows, left_out = list(self.rows), len(self.rows) - _FIRST_ROWS - _LAST_ROWS
        notes = list(self.notes)
        if left_out > 1:
            rows[_FIRST_ROWS:-_LAST_ROWS] = [["..."] + [""] * (len(self.alignment) - 1)]
            notes.append(f"{left_out:,} rows are left out; print() shows them all.")
        return self._replace(rows=rows, notes=notes)

    def text(self) -> str:
        """Plain lines, since a table fitted to a narrow terminal would cut digits off."""
        rows = [list(map(printable, row)) for row in (self.headings, *self.rows) if row]
        widths = [max(map(text_width, column)) for column in zip(*rows, strict=True)]
        lines = [printable(self.title)] if self.title else []
        lines += ["  ".join(map(_padded, row, self.alignment, widths)).rstrip() for row in rows]
        if self.notes:
            lines += ["", *map(printable, self.notes)]
        return "\n".join(lines)

    def html(self) -> str:
        head = f"<thead>{self._html_row(self.headings, 'th')}</thead>" if self.headings else ""
        body = "".join(self._html_row(row, "td") for row in self.rows)
        title = f"<p><b>{_escaped(self.title)}</b></p>" if self.title else ""
        notes = f"<p>{'<br>'.join(map(_escaped, self.notes))}</p>" if self.notes else ""
        # The classes keep MathJax from reading a name with dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{title}<table>{head}<tbody>{body}</tbody></table>{notes}</div>'
        )

    def _html_row(self, row: Row, tag: str) -> str:
        sides = ("left" if side == "<" else "right" for side in self.alignment)
        cells = (
            f'<{tag} style="text-align: {side}">{_escaped(text)}</{tag}>' for text, side in zip(row, sides, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"


class ShownAsTable:
    """For a class with a `table`. A dataclass also needs `repr=False`."""

    def table(self) -> Table:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.table().text()

    def __repr__(self) -> str:
        return self.table().shortened().text()

    def _repr_html_(self) -> str:
        return self.table().shortened().html()


def text_width(text: str) -> int:
    """In a terminal's columns: two for a Chinese letter, and none for an accent on another."""
    letters = [letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf")]
    return len(letters) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in letters)


def _padded(text: str, side: str, width: int) -> str:
    spaces = " " * (width - text_width(text))
    return text + spaces if side == "<" else spaces + text


def _escaped(text: str) -> str:
    import html

    return html.escape(printable(text))
