"""What `yolo` and `coco` share: a folder of image files, with the objects that lie on each."""

from datakiln.core.schema import Schema
from datakiln.formats._detection.fields import ObjectFields
from datakiln.formats.npz import Npz


class DetectionFormat(Npz):
    """The trainers' files cannot hold every field, so npz shards beside them hold the records.

    Those serve `datakiln.open`, the audit and rebuilds, and `export` writes the files from them.
    """

    read_rank = 4

    def check(self, schema: Schema) -> list[str]:
        ObjectFields.of(schema)
        return []
