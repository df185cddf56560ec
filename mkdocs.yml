site_name: gradfit
site_description: Regression by gradient descent that you can see into, take apart and trust.
watch: [specs, src, plugins]

theme:
  name: material
  custom_dir: website/theme
  font: false # the reader's own fonts, so that nothing is fetched
  icon:
    logo: material/chart-bell-curve-cumulative
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: custom
      toggle: {icon: material/weather-night, name: Switch to dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: custom
      toggle: {icon: material/weather-sunny, name: Switch to light}
extra_css: [assets/site.css]
extra_javascript: [assets/site.js]

extra:
  polyfills: [assets/iframe-worker.js]
  # Lets `website.extension` be imported when mkdocs is run from this folder.
  import_path: !!python/object/apply:site.addsitedir [.]

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src, plugins]
          options:
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list

markdown_extensions:
  - admonition
  - attr_list
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.details
  - pymdownx.highlight
  - pymdownx.superfences
  - website.extension

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

nav:
  - Start:
      - Quick start: index.md
      - For learners: tutorials/learner.md
      - For analysts: tutorials/analyst.md
      - For plugin authors: tutorials/plugin-author.md
  - Guide:
      - Checking your own code: guide/teaching.md
      - Pictures: guide/pictures.md
      - The explorer: guide/explore.md
      - The report: guide/report.md
      - When a fit fails: guide/failures.md
      - Uncertainty: guide/uncertainty.md
      - Questions: guide/questions.md
      - Choosing a model: guide/model-choice.md
      - Formulas: guide/formulas.md
      - Large data: guide/large-data.md
      - Long runs: guide/long-runs.md
      - From R, statsmodels or scikit-learn: guide/scikit-learn.md
  - Worked analyses:
      - A panel: analyses/panel.md
      - A price model: analyses/price.md
  - Experiments:
      - All experiments: experiments/index.md
      - linear-fit: experiments/linear-fit.md
      - quadratic-fit: experiments/quadratic-fit.md
      - cost-curve: experiments/cost-curve.md
      - plane-fit: experiments/plane-fit.md
      - surface-fit: experiments/surface-fit.md
      - hyperplane-fit: experiments/hyperplane-fit.md
      - learning-rates: experiments/learning-rates.md
      - update-rules: experiments/update-rules.md
      - scaling: experiments/scaling.md
      - logistic-steps: experiments/logistic-steps.md
      - batches: experiments/batches.md
      - penalties: experiments/penalties.md
      - overfitting: experiments/overfitting.md
      - overdispersed-counts: experiments/overdispersed-counts.md
      - claim-amounts: experiments/claim-amounts.md
      - ordered-classes: experiments/ordered-classes.md
      - absorbed-effects: experiments/absorbed-effects.md
      - titanic: experiments/titanic.md
      - titanic-kaggle: experiments/titanic-kaggle.md
  - Hooks:
      - How plugins are called: hooks/index.md
      - Feature maps: hooks/feature-maps.md
      - Costs: hooks/costs.md
      - Penalties: hooks/penalties.md
      - Update rules: hooks/update-rules.md
      - Stops: hooks/stops.md
      - Observers: hooks/observers.md
      - Readers: hooks/readers.md
      - Standard errors: hooks/errors.md
  - Reference:
      - Command line: reference/command-line.md
      - Plugins: reference/plugins.md
      - Python API: reference/api.md
      - Hook signatures: reference/hooks.md
      - Spec format: reference/spec-format.md
      - Model format: reference/model-format.md
      - Table files: reference/tables.md
      - Data options: reference/data.md
      - Limits: reference/limits.md
  - About:
      - The mathematics: about/mathematics.md
      - Architecture: about/architecture.md
      - Accuracy: about/accuracy.md
      - Performance: about/performance.md
