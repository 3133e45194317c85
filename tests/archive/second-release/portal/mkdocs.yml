# Yours to edit: once you have, reportgen leaves this file alone.
site_name: Profiling runs
use_directory_urls: false
theme:
  name: material
  font: false
  palette:
    - media: "(prefers-color-scheme)"
      primary: black
      toggle: { icon: material/brightness-auto, name: Switch to light }
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: black
      toggle: { icon: material/weather-night, name: Switch to dark }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
      toggle: { icon: material/weather-sunny, name: Follow the system }
extra_javascript: [assets/search-label.js]
# MkDocs renders the whole nav on every page, so a nav of all runs would make builds quadratic.
nav:
  - Runs: index.md
not_in_nav: |
  /jobs/
  /runs/
