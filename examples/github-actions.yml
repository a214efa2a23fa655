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
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true

      # The root has files that only root may read, so it is cached as one archive.
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/lab-cache.tar
          key: nohca-lab-${{ hashFiles('third_party/nohca/scripts/nohca_lab/root/*', 'third_party/nohca/scripts/configs/*') }}
      - if: steps.cache.outputs.cache-hit == 'true'
        run: sudo tar -C ~ --numeric-owner --xattrs --xattrs-include='*' -xf ~/lab-cache.tar

      - name: Build for the guests
        run: $LAB exec --share . -- make

      - name: Test
        run: $LAB run --share . --timeout 600 --artifacts lab-logs -- ./run-rdma-tests

      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: lab-logs
          path: lab-logs

      - if: steps.cache.outputs.cache-hit != 'true'
        run: sudo tar -C ~ --numeric-owner --xattrs -cf ~/lab-cache.tar .cache/nohca
