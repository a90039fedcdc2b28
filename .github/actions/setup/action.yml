name: Set up tma
description: Install tma with its locked dependencies, and put it on the path.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v7
      with: {python-version: "3.11", cache: pip, cache-dependency-path: constraints.txt}
    - run: make install && echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      shell: bash
