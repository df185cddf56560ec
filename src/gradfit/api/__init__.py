"""What users call: `fit`, `fit_path` and the `Result`."""
