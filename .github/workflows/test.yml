name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        # Node 22.16 has libuv 1.49, whose stat and fstat disagree on Windows.
        node: ["20", "22.16", "26", latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - run: npm ci
      - run: npm test
      - run: npm run test:executable
        if: matrix.node == '26'

  alpine:
    runs-on: ubuntu-latest
    container: node:26-alpine
    timeout-minutes: 30
    steps:
      # Only the tests need these. The command runs on the image as it is.
      - run: apk add --no-cache bash coreutils git setpriv util-linux
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: npm ci
      - run: npm test
