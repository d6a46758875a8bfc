"""Draws the comparison as an SVG of horizontal bars."""
from xml.sax.saxutils import escape

LABELS, BARS, ROW = 250, 380, 18


def draw(groups):
    """`groups` maps a title to {label: MB/s}. Each group has its own scale."""
    parts, y = [], 0
    for title, rates in groups.items():
        scale = BARS / max(rates.values())
        y += ROW + 8
        parts.append(f'<text x="8" y="{y}" font-weight="bold">{escape(title)}</text>')
        for label, rate in rates.items():
            y += ROW
            colour = "#1f6fb2" if label.startswith("Millrace") else "#9aa3ab"
            parts.append(f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(label)}</text>'
                         f'<rect x="{LABELS}" y="{y - 12}" width="{rate * scale:.0f}" height="14" fill="{colour}"/>'
                         f'<text x="{LABELS + rate * scale + 6:.0f}" y="{y}">{rate:,.0f} MB/s</text>')
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS + BARS + 90}" height="{y + ROW}" '
            'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>\n'
            + "\n".join(parts) + "\n</svg>\n")
