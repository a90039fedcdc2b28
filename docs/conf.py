"""The Sphinx configuration of the documentation site, which `make docs` builds."""

import tma

project, release = "tma", tma.__version__
extensions = ["myst_parser"]
myst_heading_anchors = 4  # GitHub's anchors, so that links work both in the repository and on the site.
highlight_language = "none"
suppress_warnings = ["misc.highlighting_failure"]  # GitHub highlights languages that Pygments lacks, such as CSV.
smartquotes = False  # It would turn the two hyphens of an option into a dash.

html_theme, html_title = "furo", f"tma {release}"
html_static_path, html_css_files = ["_static"], ["tables.css"]
html_copy_source = html_show_copyright = html_use_index = False

# The pages of each section of the navigation. A pattern adds the pages that are not listed before it, in name order.
SECTIONS = {
    "Getting started": ["getting-started/solve", "getting-started/compare", "getting-started/library"],
    "How-to guides": ["how-to/*"],
    "Explanation": ["explanation/*"],
    "Reference": ["reference/*"],
    "Evaluation": ["evaluation/*"],
}


def append_navigation(app, page_name, source) -> None:
    """Add SECTIONS to the index page, whose file thus stays plain Markdown."""
    if page_name == "index":
        for caption, pages in SECTIONS.items():
            source[0] += "\n".join(["\n```{toctree}", f":caption: {caption}", ":glob:", ":hidden:\n", *pages, "```\n"])


def setup(app) -> None:
    app.connect("source-read", append_navigation)
