# A tag such as v0.1.0 publishes a release. Started by hand, this builds and tests the same files, and publishes nothing.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions: {}

env:
  # The executable holds this Node. Alpine's image below and the Dockerfile name the same version.
  NODE_VERSION: 26.10.0

# No job restores a cache, which another workflow could have written.
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ env.NODE_VERSION }}
          package-manager-cache: false
      - name: Check the tag
        if: github.event_name == 'push'
        run: |
          version=$(node -p 'require("./package.json").version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::package.json has version $version, so the tag must be v$version"
            exit 1
          fi
      - run: npm ci --ignore-scripts
      - run: npm test
      - run: npm run test:executable
      - run: npm pack
      - uses: actions/upload-artifact@v7
        with: { name: npm, path: tofucrypt-*.tgz, if-no-files-found: error }

  build:
    name: ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: linux-x64, os: ubuntu-latest }
          # Built in a container, an arm64 executable may be unable to load the lock. So Alpine has none.
          - { target: linux-arm64, os: ubuntu-24.04-arm }
          - { target: alpine-x64, os: ubuntu-latest, container: "node:26.10.0-alpine" }
          - { target: darwin-arm64, os: macos-latest }
          - { target: darwin-x64, os: macos-15-intel }
          - { target: windows-x64, os: windows-latest }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        if: ${{ !matrix.container }}
        with:
          node-version: ${{ env.NODE_VERSION }}
          package-manager-cache: false
      - run: npm ci --ignore-scripts
      - run: npm run package
      - run: node scripts/smoke-test.mjs
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: release/tofucrypt-${{ matrix.target }}*
          if-no-files-found: error

  # The only job that may write runs no code of this project or of its packages.
  publish:
    if: github.event_name == 'push'
    needs: [test, build]
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@v8
        with: { merge-multiple: true }
      - uses: actions/attest@v4
        with: { subject-path: "tofucrypt-*" }
      - name: Publish the files with their checksums
        run: |
          sha256sum tofucrypt-* > SHA256SUMS
          case $GITHUB_REF_NAME in *-*) prerelease=true ;; *) prerelease=false ;; esac
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$prerelease" \
            SHA256SUMS tofucrypt-*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
