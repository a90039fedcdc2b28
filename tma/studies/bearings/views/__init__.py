"""The study's report sections, plots and previews."""
