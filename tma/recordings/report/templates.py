"""The HTML templates, in which every value is escaped."""

from jinja2 import Environment, PackageLoader, Template


def load_template(name: str) -> Template:
    loader = PackageLoader("tma.recordings.report", "assets")
    return Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True).get_template(name)
