"""Pictures of results. A kind of plot makes a `Chart`, which `figure` or `text` then draws."""

import logging

# They would tell of the font cache as it is built, and of each font that they fall back on.
for _library in ("matplotlib", "fontTools"):
    logging.getLogger(_library).setLevel(logging.ERROR)
