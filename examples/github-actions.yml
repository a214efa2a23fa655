# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Runs a project's tests between two guests that have RDMA.
# Copy it to .github/workflows/; it expects nohca as a submodule at third_party/nohca.
name: RDMA tests
on: [push, pull_request]

jobs:
  rdma:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      LAB: third_party/nohca/scripts/lab
      # What your build and tests need of Debian 13.
      PACKAGES: --package libnuma-dev
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true

      - id: key
        run: echo "key=$(git -C third_party/nohca rev-parse HEAD)-$(cksum <<<"$PACKAGES" | tr ' ' -)" >>"$GITHUB_OUTPUT"

      # The root has files that only root may read, so it is cached as one archive.
      - id: cache
        uses: actions/cache/restore@v4
        with:
          path: ~/lab-cache.tar
          key: nohca-lab-${{ steps.key.outputs.key }}
      - if: steps.cache.outputs.cache-hit == 'true'
        run: mkdir -p ~/.cache && sudo tar -C ~ --numeric-owner --xattrs --xattrs-include='*' -xf ~/lab-cache.tar

      - name: Build for the guests
        run: |
          read -ra packages <<<"$PACKAGES"
          "$LAB" exec "${packages[@]}" --share . -- make

      - name: Test
        run: |
          read -ra packages <<<"$PACKAGES"
          "$LAB" run "${packages[@]}" --share . --timeout 600 --artifacts lab-logs -- ./run-rdma-tests

      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: lab-logs
          path: lab-logs

      # Also after a failure. An entry of the lab's cache is there whole or not at all.
      - id: pack
        if: ${{ !cancelled() && steps.cache.outputs.cache-hit != 'true' }}
        run: sudo tar -C ~ --numeric-owner --xattrs -cf ~/lab-cache.tar .cache/nohca
      - if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        uses: actions/cache/save@v4
        with:
          path: ~/lab-cache.tar
          key: nohca-lab-${{ steps.key.outputs.key }}
