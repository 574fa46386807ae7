# One PNG for each config of a dataset, and one for each dataset of the TFDS catalogue.


use rule _job as draw_figure with:
    """Draw a config's samples, its class balance and its fields."""
    input:
        planned("draw_figure", splits=rules.build_split.output),
    output:
        figure(FIGURES / "{figure}.png", "Datasets"),
    log:
        LOGS / "draw_figure/{figure}.log",
    group:
        kiln.jobs.group("draw_figure")


use rule _job as draw_catalog with:
    """Draw a dataset that TensorFlow Datasets has already prepared."""
    input:
        planned("draw_catalog"),
    output:
        figure(FIGURES / "tfds/{name}.png", "TFDS catalogue"),
    log:
        LOGS / "draw_catalog/{name}.log",
    group:
        kiln.jobs.group("draw_catalog")
