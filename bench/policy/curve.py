"""Draws saving against loss, as an SVG with its own background, so that it reads on any page."""

import math
from collections.abc import Mapping, Sequence

_WIDTH, _HEIGHT, _MARGIN = 640, 380, 56
_COLOURS = ("#1f6feb", "#bc4c00")


def curve(lines: Mapping[str, Sequence[tuple[int, float, float]]]) -> str:
    """Each point is a trigger, how many times cheaper it is, and the share of identifiers that it loses."""
    every = [point for points in lines.values() for point in points]
    most_saving = math.ceil(max(saving for _, saving, _ in every))
    most_loss = 2 * math.ceil(max(loss for _, _, loss in every) * 50) or 2

    def x(saving: float) -> float:
        return round(_MARGIN + (saving - 1) / max(1, most_saving - 1) * (_WIDTH - 2 * _MARGIN), 1)

    def y(percent: float) -> float:
        return round(_HEIGHT - _MARGIN - percent / most_loss * (_HEIGHT - 2 * _MARGIN), 1)

    def text(left: float, top: float, words: str, anchor: str = "middle", colour: str = "#333") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    parts = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>']
    for percent in range(0, most_loss + 1, 2):
        parts.append(f'<path d="M{x(1)} {y(percent)}H{x(most_saving)}" stroke="#ddd"/>')
        parts.append(text(x(1) - 8, y(percent) + 4, f"{percent}%", "end"))
    parts += [text(x(saving), y(0) + 30, str(saving)) for saving in range(1, most_saving + 1)]
    parts.append(text(_WIDTH / 2, _HEIGHT - 8, "Times cheaper than compacting at 967K"))
    parts.append(text(_MARGIN, 28, "Identifiers out of view when needed, by trigger", "start"))
    for place, ((name, points), colour) in enumerate(zip(lines.items(), _COLOURS, strict=True)):
        path = " ".join(f"{x(saving)},{y(loss * 100)}" for _, saving, loss in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(text(_MARGIN + 12, _MARGIN + 20 + 18 * place, name, "start", colour))
        for trigger, saving, loss in points:
            left, top = x(saving), y(loss * 100)
            parts.append(f'<circle cx="{left}" cy="{top}" r="3" fill="{colour}"/>')
            label = (left - 4, top - 6, "end") if place else (left + 4, top + 14, "start")
            if saving > 1.3:
                parts.append(text(*label[:2], f"{trigger // 1000}K", label[2], colour))
    size = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
