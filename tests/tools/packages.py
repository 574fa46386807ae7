"""Made-up packages, laid out as pip installs them."""

import importlib
import shutil
import sys


def install(site, name, version, code="", requires=()):
    for old in site.glob(f"{name}-*.dist-info"):
        shutil.rmtree(old)
    info = site / f"{name}-{version}.dist-info"
    info.mkdir(parents=True)
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {each}" for each in requires]
    (info / "METADATA").write_text("\n".join([*lines, ""]))
    (info / "RECORD").write_text(f"{name}.py,,\n{info.name}/METADATA,,\n")
    (site / f"{name}.py").write_text(code)
    sys.modules.pop(name, None)
    importlib.invalidate_caches()
