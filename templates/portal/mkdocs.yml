# Yours to edit: once you have, reportgen leaves this file alone.
site_name: {{ _("Profiling runs") }}
use_directory_urls: false
theme:
  name: material
{% if language != "en" %}
  language: {{ language }}
{% endif %}
  font: false
  palette:
    - media: "(prefers-color-scheme)"
      primary: black
      toggle: { icon: material/brightness-auto, name: {{ _("Switch to light") }} }
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: black
      toggle: { icon: material/weather-night, name: {{ _("Switch to dark") }} }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
      toggle: { icon: material/weather-sunny, name: {{ _("Follow the system") }} }
{% if language == "zh" %}
# Material's Chinese search stems English words, and so misses names and tags. Chinese has no spaces to split at.
plugins:
  - search:
      pipeline: [stopWordFilter]
      separator: '[\s\-\u3000-\u303f\uff00-\uff20]+|(?=[\u4e00-\u9fff])'
{% endif %}
extra_javascript: [assets/search-label.js]
# MkDocs renders the whole nav on every page, so a nav of all runs would make builds quadratic.
nav:
  - {{ _("Runs") }}: index.md
not_in_nav: |
  /jobs/
  /runs/
