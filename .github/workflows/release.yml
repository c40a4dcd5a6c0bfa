# A tag such as v1.2.3 builds the wheels and the apps, and drafts a release that holds them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, windows-11-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: python -m pip install "cibuildwheel~=4.4"
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: dist/*.whl

  apps:
    runs-on: ubuntu-24.04
    container:
      image: debian:12 # the system on which scripts/set_up_wine.sh has been tested
      options: --privileged # to test the apps in a separate network namespace
    steps:
      - run: apt-get update && apt-get install -y build-essential ca-certificates git iproute2
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: micromamba create --yes --prefix /opt/python --channel conda-forge "python=$(cat .python-version)"
      - run: make test-app test-app-windows PYTHON=/opt/python/bin/python
      - run: tar -czf dist/predictor-linux.tar.gz -C dist predictor
      - run: .venv/bin/uv build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: apps
          path: |
            dist/*.zip
            dist/*.tar.gz

  release:
    if: github.ref_type == 'tag'
    needs: [wheels, apps]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
