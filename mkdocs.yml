site_name: fastiht
strict: true
theme:
  name: readthedocs
nav:
  - Which solver to use: index.md
  - Sparse recovery: sparse.md
  - Losses, weights and constraints: models.md
  - Choosing k, and scikit-learn: choosing-k.md
  - Low-rank recovery: low-rank.md
  - Completing a matrix: completion.md
  - One-bit recovery: onebit.md
  - Large data: large-data.md
  - Genotypes: genotypes.md
  - Inputs, threads and limits: inputs.md
  - Plots: plots.md
  - Moving from other libraries: moving.md
  - The papers' claims: papers.md
  - Performance: performance.md
  - Survey of every call: survey.md
  - What each heuristic buys: ablation.md
  - Tracking speed with asv: benchmarks.md
  - Architecture: architecture.md
  - API reference: api.md
exclude_docs: __pycache__
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
            members_order: source
