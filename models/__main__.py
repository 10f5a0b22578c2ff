"""python -m models NAME...: fetches or exports these models, or all, and prints their paths."""

import sys

from models.catalog import MODELS, path

for name in sys.argv[1:] or MODELS:
    if name not in MODELS:
        sys.exit(f"unknown model {name!r}. The models are {', '.join(MODELS)}")
    print(path(name), flush=True)
