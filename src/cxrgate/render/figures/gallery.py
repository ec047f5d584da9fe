"""Choose films to show: the same ones for every model, and each model's own hits and errors."""

from collections.abc import Iterator, Mapping

from matplotlib.figure import Figure

from cxrgate.render.figures.viewer import FilmViewer, Overlay

PANEL_INCHES = 2.5


def side_by_side(viewer: FilmViewer, overlays: Mapping[str, Overlay], title: str) -> Figure | None:
    """Draw a column per example, with its truth on top and a row for each model."""
    examples = list(_examples(viewer))
    if not examples:
        return None
    size = (max(len(examples), 3) * PANEL_INCHES, (1 + len(overlays)) * PANEL_INCHES + 0.8)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, fontsize=11)
    grid = figure.subplots(1 + len(overlays), len(examples), squeeze=False)
    for panels, (finding, row) in zip(grid.T, examples, strict=True):
        for panel in panels:
            viewer.show(panel, row)
        panels[0].set_title(finding, fontsize=10)
        viewer.draw_truth(panels[0], row, finding)
        for panel, overlay in zip(panels[1:], overlays.values(), strict=True):
            viewer.draw_overlay(panel, row, finding, overlay)

    captions = [f"{model}: {_shown_of(overlay)}" for model, overlay in overlays.items()]
    for panel, caption in zip(grid[:, 0], ["truth", *captions], strict=True):
        panel.set_ylabel(caption, fontsize=10)
    return figure


def hits_and_errors(viewer: FilmViewer, overlay: Overlay, finding: str) -> Figure | None:
    """Draw the median true call, the worst miss and the worst false alarm, at the threshold."""
    truth, scores = (
        table[table["finding"] == finding].set_index("image_id")
        for table in (viewer.cohort.truth, overlay.predictions.scores)
    )
    films = viewer.films[["image_id"]].join(truth["label"], on="image_id").dropna()
    films = films.join(scores["score"], on="image_id").sort_values("score", kind="stable")
    if films.empty or finding not in overlay.thresholds:
        return None
    called, positive = films["score"] >= overlay.thresholds[finding], films["label"] == 1
    hits = films.index[called & positive]
    choices = {
        "A typical true call": hits[len(hits) // 2 :],
        "The worst miss": films.index[~called & positive],
        "The worst false alarm": films.index[called & ~positive][::-1],
    }

    figure = Figure(figsize=(3 * PANEL_INCHES, PANEL_INCHES + 0.2))
    figure.subplots_adjust(0.005, 0.005, 0.995, 0.91, wspace=0.02)
    for panel, (title, rows) in zip(figure.subplots(1, 3), choices.items(), strict=True):
        panel.set_title(title, fontsize=9, pad=3)
        if rows.empty:
            panel.set_axis_off()
            panel.text(0.5, 0.5, "none", ha="center", color="0.5")
            continue
        if called[rows[0]] and viewer.misses_the_lesion(rows[0], finding, overlay):
            panel.set_title(f"{title}, boxed off the lesion", fontsize=9, pad=3)
        viewer.show(panel, rows[0])
        viewer.draw_overlay(panel, rows[0], finding, overlay)
        viewer.draw_truth(panel, rows[0], finding)
    return figure


def _shown_of(overlay: Overlay) -> str:
    if overlay.heat_maps is not None:
        return overlay.kind_of_map
    return "score only" if overlay.predictions.detections is None else "detections"


def _examples(viewer: FilmViewer) -> Iterator[tuple[str, int]]:
    """Choose positives, boxed ones first, by file hash: no model's output has a say."""
    images, cohort = viewer.films, viewer.cohort
    positives = cohort.truth[cohort.truth["label"] == 1]
    shown = [name for name in viewer.findings if (positives["finding"] == name).any()]
    for finding in shown:
        with_finding, boxed = (
            images["image_id"].isin(table.loc[table["finding"] == finding, "image_id"])
            for table in (positives, cohort.boxes)
        )
        rows = images.index[boxed if boxed.any() else with_finding][: max(1, 4 // len(shown))]
        yield from ((finding, row) for row in rows)
        images = images.drop(rows)
