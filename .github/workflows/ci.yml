name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container: python:3.15-bookworm # Ubuntu has no chromium-headless-shell
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
        env:
          # PyPI's build of PyTorch brings gigabytes of CUDA libraries.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
