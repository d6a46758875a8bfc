"""Draws the comparison as an SVG of horizontal bars."""
from xml.sax.saxutils import escape

LABELS, BARS, FIGURES, ROW = 250, 380, 190, 18


def draw(groups):
    """`groups` maps a title to {label: (value, its text)}. Each group has its own scale."""
    parts, y = [], 0
    for title, bars in groups.items():
        scale = BARS / max(value for value, _ in bars.values())
        y += ROW + 8
        parts.append(f'<text x="8" y="{y}" font-weight="bold">{escape(title)}</text>')
        for label, (value, text) in bars.items():
            y += ROW
            width = max(1, value * scale)
            colour = "#1f6fb2" if label.startswith("Millrace") else "#9aa3ab"
            parts.append(f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(label)}</text>'
                         f'<rect x="{LABELS}" y="{y - 12}" width="{width:.0f}" height="14" fill="{colour}"/>'
                         f'<text x="{LABELS + width + 6:.0f}" y="{y}">{escape(text)}</text>')
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS + BARS + FIGURES}" height="{y + ROW}" '
            'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>\n'
            + "\n".join(parts) + "\n</svg>\n")
