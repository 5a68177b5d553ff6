site_name: Spanwatch
site_dir: build/manual
strict: true
use_directory_urls: false  # So that the pages open from a folder too.
exclude_docs: hooks/
hooks: [docs/hooks/generated_pages.py]

theme:
  name: material
  font: false  # Web fonts would be loaded from outside.
  palette: { primary: blue grey }
  features: [content.code.copy, navigation.footer, search.highlight]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [host, shared]
          options:
            docstring_options: { returns_multiple_items: false, returns_named_value: false }
            filters: ["!^_"]
            preload_modules: [spanwatch_host, spanwatch_shared]
            separate_signature: true
            show_root_toc_entry: false
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - install.md
      - tutorial.md
  - Work with recordings:
      - recordings.md
      - build.md
      - score.md
      - Find the modes: modes.md
      - cables.md
      - history.md
      - weather.md
      - api.md
  - Monitor a structure:
      - hub.md
      - node.md
      - follow.md
      - sensors.md
      - deploy.md
      - deploy-node.md
      - dashboard.md
      - report-mail.md
      - alerts.md
      - baseline.md
      - structures.md
  - Forecast and research:
      - forecast.md
      - pruning.md
      - microcontrollers.md
      - workbench.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/http-api.md
      - reference/recordings.md
      - reference/models.md
      - reference/detector.md
      - reference/modes.md
      - reference/history.md
      - reference/node.md
      - reference/sensors.md
      - reference/hub.md
      - reference/dashboard.md
      - reference/alerts.md
      - reference/structures.md
      - reference/forecast.md
      - reference/pruning.md
      - reference/workbench.md
      - reference/messages.md
      - reference/limits.md
      - reference/platforms.md
      - glossary.md
  - figures.md
  - Develop:
      - architecture.md
      - contributing.md
