"""The models with which the audit is tested."""

import json
import shutil
from pathlib import Path

from datakiln.config.audit_model import AuditModel
from datakiln.core.options import Folders

IMAGES = "facebook/dinov2-small"
TEXTS = "sentence-transformers/all-MiniLM-L6-v2"


def download(name, downloads):
    """The model's folder, where a build with this `downloads_dir` finds it."""
    model, folders = AuditModel(name=name), Folders(Path(), downloads, "")
    for need in model.needs(folders):
        model.meet(need, folders)
    return model.folder(folders)


def quick_image_model(downloads, side):
    """A folder with the same weights that looks at fewer pixels than 224, in much less time."""
    folder = shutil.copytree(download(IMAGES, downloads), downloads / f"dinov2-{side}")
    file = folder / "preprocessor_config.json"
    sizes = {"size": {"shortest_edge": side}, "crop_size": {"height": side, "width": side}}
    file.write_text(json.dumps(json.loads(file.read_text()) | sizes))
    return folder
