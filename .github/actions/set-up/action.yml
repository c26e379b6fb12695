name: Set up
description: Readies a Rust container, which has no PostgreSQL, to build for one version of it.

inputs:
  major:
    description: The version of PostgreSQL.
    required: true

runs:
  using: composite
  steps:
    - name: Add the linters, a JDK for the JDBC test, and PostgreSQL's apt repository
      shell: bash
      run: |
        git config --global --add safe.directory '*'
        rustup component add clippy rustfmt
        apt-get update
        apt-get install --yes --no-install-recommends default-jdk-headless postgresql-common
        /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
    - uses: actions/cache@v4
      with:
        path: |
          ~/.cache/pg_tally/tools
          target
          !target/packages
        key: ${{ runner.arch }}-${{ inputs.major }}-${{ hashFiles('Cargo.lock', '.github/**') }}
