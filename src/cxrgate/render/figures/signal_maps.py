"""Where in the film a finding can be told by brightness alone. It shows no film."""

import math
from collections.abc import Mapping

from matplotlib.figure import Figure

from cxrgate.imaging.surround import chest_mask
from cxrgate.stats.estimates import FloatArray

ACROSS, PANEL_INCHES = 4, 2
OUTLINE = 256


def signal_maps(maps: Mapping[str, FloatArray]) -> Figure:
    rows = math.ceil(len(maps) / ACROSS)
    size = (ACROSS * PANEL_INCHES + 1.2, rows * (PANEL_INCHES + 0.3))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(rows, ACROSS, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for panel in panels.flat[len(maps) :]:
        panel.set_axis_off()
    for panel, (finding, aucs) in zip(panels.flat, maps.items(), strict=False):
        shown = panel.imshow(aucs, "RdBu_r", vmin=0.2, vmax=0.8, extent=(0, OUTLINE, OUTLINE, 0))
        panel.contour(chest_mask(OUTLINE), [0.5], colors="0.2", linewidths=0.8, linestyles="dashed")
        panel.set_title(finding.replace("_", " "), fontsize=10)
    figure.colorbar(shown, ax=panels, extend="both", aspect=12 * rows, label="AUC of brightness")
    return figure
