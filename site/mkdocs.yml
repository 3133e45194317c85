site_name: reportgen
theme:
  name: material
  font: false
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
markdown_extensions: [tables, pymdownx.superfences]
validation:
  nav: { omitted_files: warn }
  links: { anchors: warn }
nav:
  - index.md
  - inputs.md
  - report.md
  - timeline.md
  - iterations.md
  - experts.md
  - fusion.md
  - diagnosis.md
  - compare.md
  - portal.md
  - commands.md
  - saved-runs.md
  - layouts.md
  - communication.md
  - matching.md
  - scale.md
  - simulator.md
  - development.md
