# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
name: nohca
description: RDMA for a job that has no RDMA card
inputs:
  mode:
    description: >-
      `run` puts `nohca` in PATH, for `nohca run -- COMMAND`. `kernel` also gives the whole machine the device nohca0.
    default: run
  interface:
    description: For `kernel`, the network interface. By default it is a new one, with the address 192.0.2.1.
    default: ""
outputs:
  address:
    description: The device's IPv4 address.
    value: ${{ steps.start.outputs.address }}
runs:
  using: composite
  steps:
    - id: key
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/ci/setup" key "$MODE"'
      env:
        MODE: ${{ inputs.mode }}
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/nohca-built
        key: ${{ steps.key.outputs.key }}
        restore-keys: ${{ steps.key.outputs.prefix }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/ci/setup" build "$MODE"'
      env:
        MODE: ${{ inputs.mode }}
    # Now, so that a job that fails later keeps it too.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/nohca-built
        key: ${{ steps.key.outputs.key }}
    - id: start
      shell: bash
      run: 'JOB_PID=$PPID "$GITHUB_ACTION_PATH/packaging/ci/setup" start "$MODE" "$INTERFACE"'
      env:
        MODE: ${{ inputs.mode }}
        INTERFACE: ${{ inputs.interface }}
