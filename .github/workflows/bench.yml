name: bench
on:
  push:
    branches: ["bench/**"]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  bench:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # Two benchmarks run the first release.
      - uses: ./.github/actions/setup
      - run: make bench
