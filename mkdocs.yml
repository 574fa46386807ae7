site_name: datakiln
site_description: make for ML datasets
strict: true
use_directory_urls: false  # so that the site also opens from a folder

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the pages ask no other server for anything
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.highlight:
      extend_pygments_lang: [{name: yml, lang: yaml}]
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            inherited_members: true
            members: false
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - What datakiln is: index.md
      - tutorial.md
      - init.md
      - concepts.md
      - examples.md
      - coming-from.md
  - Guides:
      - Kinds of data:
          - images.md
          - masks.md
          - audio.md
          - detection.md
          - text.md
          - tokens.md
          - language-models.md
          - tables.md
          - clrs.md
      - Where data comes from:
          - file-names.md
          - huggingface.md
          - tfds.md
          - downloads.md
          - python.md
          - plugins.md
      - Building:
          - workflow.md
          - growing.md
          - clusters.md
      - Checking and using:
          - audit.md
          - figures.md
          - training.md
          - yolo-and-coco.md
          - folds.md
  - Reference:
      - config.md
      - formats.md
      - Python API:
          - api.md
          - api-clrs.md
          - api-plugins.md
      - About:
          - limits.md
          - benchmarks.md
          - architecture.md
