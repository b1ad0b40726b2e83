# Rotates the states in four parallel jobs, and then audits them. Each state is locked, so applies can run meanwhile.
name: Rotate states
on: workflow_dispatch
permissions:
  contents: read
jobs:
  rotate:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/tofucrypt@v0.1.0
      - run: tofucrypt rotate --yes --lock-timeout 10m --shard "$SHARD/4"
        env:
          SHARD: ${{ matrix.shard }}
          TF_VAR_state_passphrase: ${{ secrets.STATE_PASSPHRASE }}
  audit:
    needs: rotate
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/tofucrypt@v0.1.0
      - run: tofucrypt audit
        env:
          TF_VAR_state_passphrase: ${{ secrets.STATE_PASSPHRASE }}
