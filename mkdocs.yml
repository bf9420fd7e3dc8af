site_name: dx12lab
site_description: Understand Direct3D 12 video memory in Jupyter, with no GPU
site_dir: build/site
use_directory_urls: false  # so that the pages open from disk too, though search needs a server
strict: true

theme:
  name: readthedocs
  highlightjs: false  # it comes from a CDN; Pygments colours the code instead
  navigation_depth: 2
  sticky_navigation: false
extra_css: [code.css, site.css]
hooks: [docs/site_hooks.py]
watch: [notebooks, CHANGELOG.md]
exclude_docs: |
  *.py
  __pycache__/

markdown_extensions:
  - codehilite:
      guess_lang: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: |
  /*/

nav:
  - Home: index.md
  - workbench.md
  - icicle.md
  - Get data in: [record.md, your-engine.md, lists.md, formats.md, event-log.md, traces.md]
  - Understand memory: [heap-maps.md, history.md, call-stacks.md, live-capture.md, diff.md, aliasing.md, locate.md, d3d12.md, recorder.md]
  - Use less memory: [advice.md, defragmentation.md, replay.md, packing.md, sweeps.md]
  - Stream textures: [textures.md, cameras.md, feedback.md, scenes.md, streaming.md]
  - Use the results: [datasets.md, budgets.md, trend.md, sharing.md]
  - Reference: [API: api.md, schemas.md, commands.md, examples.md, CHANGELOG.md]
  - About: [notebooks/00_index.md, accuracy.md, performance.md, comparison.md, architecture.md]
