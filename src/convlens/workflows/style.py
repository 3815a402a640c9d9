"""What a user chooses of a figure: its colour map, its title and its labels."""

from __future__ import annotations

import re
from typing import Any, NamedTuple


class Style(NamedTuple):
    """Each is None where the figure chooses."""

    cmap: Any = None
    title: Any = None
    labels: Any = None

    def for_panels(self, count: int, noun: str) -> Style:
        """Checked, for `count` maps or kernels. One text for several holds their labels between commas."""
        from convlens.figures.options import checked_cmap, checked_labels, checked_title

        labels = self.labels
        if isinstance(labels, str) and count > 1:
            labels = [label.strip() for label in re.split("[,\uff0c\u3001]", labels)]
        return Style(checked_cmap(self.cmap), checked_title(self.title), checked_labels(labels, count, noun))
