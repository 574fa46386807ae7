import numpy as np


def arrays(feedback):
    """Every array of a batch or chunk, ours or the reference's, by field name."""
    features = feedback.features._asdict()
    stages = {"input": features.pop("inputs"), "hint": features.pop("hints")}
    stages["output"] = feedback.outputs
    named = {f"{stage}_{p.name}": p.data for stage, points in stages.items() for p in points}
    return {name: np.asarray(data) for name, data in (named | features).items()}


def assert_same(ours, theirs):
    """The reference computes in float64 and stores float32."""
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        expected = np.asarray(theirs[name]).astype(value.dtype)
        np.testing.assert_array_equal(value, expected, err_msg=name, strict=True)


def as_theirs(reference, batch):
    """One of our batches in dm-clrs's own classes."""
    (inputs, hints, lengths), outputs = batch
    inputs, hints, outputs = (
        [reference.DataPoint(p.name, p.location, p.type_, p.data) for p in points]
        for points in (inputs, hints, outputs)
    )
    return reference.Feedback(reference.Features(inputs, hints, lengths), outputs)
