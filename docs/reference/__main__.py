"""Write the pages of the reference."""

from pathlib import Path

from docs.reference import api, commands, errors, settings

for module in (api, commands, errors, settings):
    Path(module.__file__).with_suffix(".md").write_text(module.render_page(), "utf-8")
