# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# RDMA in a GitHub job. Copy it to .github/workflows/; it expects nohca as a submodule at third_party/nohca.
# Without one, `uses:` takes the owner, name and revision of nohca's repository.
name: RDMA tests
on: [push, pull_request]

jobs:
  processes:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: ./third_party/nohca
      - run: nohca run --check -- ./run-rdma-tests

  kernel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - id: nohca
        uses: ./third_party/nohca
        with:
          mode: kernel
      - run: ./run-rdma-tests "$ADDRESS"
        env:
          ADDRESS: ${{ steps.nohca.outputs.address }}
