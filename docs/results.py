"""Write every table and picture of docs/evaluation that comes from the committed records. `make results` runs this."""

from docs import accuracy, clutter, literature, memory, provenance, ships, simulated
from docs.marked import publish_table


def render_tables() -> dict[str, str]:
    pages = (accuracy, simulated, ships, clutter, literature, memory, provenance)
    return {name: table for page in pages for name, table in page.render_tables().items()}


if __name__ == "__main__":
    for name, table in render_tables().items():
        publish_table(name, table)
    simulated.draw_figure()
    literature.draw_figure()
