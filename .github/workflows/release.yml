name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  package:
    strategy:
      matrix:
        major: [15, 16, 17, 18]
    runs-on: ubuntu-latest
    # Packages run on the C library that they were built with, or a later one.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: ./.github/actions/set-up
        with:
          major: ${{ matrix.major }}
      - name: Build the packages and install from them
        run: make test-install PG_MAJOR=${{ matrix.major }}
      - uses: actions/upload-artifact@v4
        with:
          name: pg${{ matrix.major }}
          path: target/packages

  publish:
    needs: [test, package]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: packages
          merge-multiple: true
      - name: Add the source archive for PGXN, and checksums
        run: |
          name=pg_tally-${GITHUB_REF_NAME#v}
          git archive --prefix "$name/" --output "packages/$name.zip" HEAD
          cd packages
          sha256sum -- *.deb *.tar.gz *.zip >SHA256SUMS
      - name: Draft the release
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md packages/*
        env:
          GH_TOKEN: ${{ github.token }}
