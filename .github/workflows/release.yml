name: Release

on:
  push:
    tags: ["v*"]
  # Builds and tests the archives, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  archives:
    strategy:
      fail-fast: false
      matrix:
        # The add-on is tested over the archive that it goes with.
        platforms: [linux-x86_64 linux-x86_64-cuda, linux-arm64, windows-x86_64, web, wheel]
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    container:
      # Its C library is the oldest that the archives run on.
      image: debian:12
      # The test in a bare root mounts /proc there.
      options: --init --shm-size 2g --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    env:
      PLATFORMS: ${{ matrix.platforms }}
      # Only objects are kept between runs. ccache finds them by the compiler, its flags and the sources, and no flag
      # names the builder's processor.
      CCACHE_DIR: /ccache
      CCACHE_COMPILERCHECK: content
      CCACHE_MAXSIZE: 1G
    steps:
      - name: Install what the other steps need
        run: |
          apt-get update -qq
          apt-get install -qq -y --no-install-recommends bzip2 ca-certificates git python3 zstd
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ${{ env.CCACHE_DIR }}
          key: ccache ${{ matrix.platforms }} at ${{ github.sha }}
          restore-keys: ccache ${{ matrix.platforms }} at
      - name: Build
        run: for platform in $PLATFORMS; do scripts/release "$platform"; done
      - name: Test
        run: for platform in $PLATFORMS; do scripts/test-release "$platform"; done
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platforms }}
          path: dist
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: archives
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
      - run: scripts/publish-release "$GITHUB_REF_NAME" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
