"""What people write without datakiln: torchvision, train_test_split and ShardWriter.

python plain_script.py DATASET TORCHVISION_ROOT OUTPUT
"""

import sys
from pathlib import Path

import torchvision
import webdataset
from sklearn.model_selection import train_test_split


def main(name, root, output):
    loader = getattr(torchvision.datasets, name)
    full, test = loader(root, train=True), loader(root, train=False)
    labels = [int(label) for label in full.targets]
    train, val = train_test_split(
        full, stratify=labels, shuffle=True, test_size=0.2, random_state=25
    )
    for split, samples in {"train": train, "val": val, "test": test}.items():
        Path(output, split).mkdir(parents=True)
        pattern = f"{output}/{split}/{split}-%d.tar"
        with webdataset.ShardWriter(pattern, maxcount=1000, mtime=0, verbose=0) as sink:
            for number, (image, label) in enumerate(samples):
                sink.write({"__key__": f"{number:06d}", "ppm": image, "cls": label})


if __name__ == "__main__":
    main(*sys.argv[1:])
