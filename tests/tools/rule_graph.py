"""Prints the graph of rules/ for Graphviz. To draw docs/rules.png:

python -m tests.tools.rule_graph | tred | dot -Tpng -Gdpi=110 -o docs/rules.png
"""

import re
from pathlib import Path

RULE = re.compile(r"^(?:use rule _job as|checkpoint) (\w+).*\n((?:    .*\n)+)", re.MULTILINE)
COLORS = {"fetch": "#fdebc8", "splits": "#d5e8f7", "figures": "#dcf0d8", "reports": "#dcf0d8"}


def main():
    print('digraph { nodesep=0.2; ranksep=0.35; edge [color="#666666", arrowsize=0.7]')
    print('node [shape=box, style="rounded,filled", fontname=sans, fontsize=11, height=0.35]')
    for path in sorted((Path(__file__).parents[2] / "rules").glob("*.smk")):
        for name, body in RULE.findall(path.read_text()):
            if name not in ("verify_dataset", "refuse_dataset", "write_kubeflow_elsewhere"):
                print(f'{name} [fillcolor="{COLORS.get(path.stem, "#eeeeee")}"]')
                for before in re.findall(r"rules\.(\w+)\.output", body):
                    print(f"{before} -> {name}")
    print("}")


if __name__ == "__main__":
    main()
