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
  - capturing.md
  - inputs.md
  - partial.md
  - The report:
      - report.md
      - plan.md
      - diagnosis.md
      - cluster-plan.md
      - communication.md
      - host.md
      - kernels.md
      - timeline.md
      - iterations.md
      - experts.md
      - fusion.md
  - Across runs:
      - compare.md
      - portal.md
  - Reference:
      - accuracy.md
      - commands.md
      - saved-runs.md
      - tables.md
      - limits.md
      - scale.md
      - layouts.md
      - matching.md
      - simulator.md
  - development.md
