"""Where in the film a finding can be told by one small patch alone. It shows no film."""

import math
from collections.abc import Mapping

from matplotlib.figure import Figure

from cxrgate.imaging.surround import chest_mask
from cxrgate.stats.estimates import FloatArray

ACROSS, PANEL_INCHES = 4, 2
SIDE = 256
VIEWS = ("brightness", "thin bright things")


def signal_maps(maps: Mapping[str, FloatArray]) -> Figure:
    rows = len(VIEWS) * math.ceil(len(maps) / ACROSS)
    size = (ACROSS * PANEL_INCHES + 1.2, rows * (PANEL_INCHES + 0.3))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(
        rows, ACROSS, subplot_kw={"xticks": [], "yticks": [], "visible": False}
    )
    for place, (finding, views) in enumerate(maps.items()):
        band, column = divmod(place, ACROSS)
        for row, (view, aucs) in enumerate(zip(VIEWS, views, strict=True), len(VIEWS) * band):
            panel = panels[row, column]
            shown = panel.imshow(aucs, "RdBu_r", vmin=0.2, vmax=0.8, extent=(0, SIDE, SIDE, 0))
            panel.contour(chest_mask(SIDE), [0.5], colors="0.2", linewidths=0.8, linestyles="--")
            panel.set_title(f"{finding.replace('_', ' ')}:\n{view}", fontsize=9)
            panel.set_visible(True)
    figure.colorbar(shown, ax=panels, extend="both", aspect=12 * rows, label="AUC of one patch")
    return figure
