# Fails when a state or one of its old versions is plaintext, on an old key or unreadable.
name: Audit states
on:
  schedule:
    - cron: "17 4 * * 1"
permissions:
  contents: read
env:
  TOFUCRYPT_PACKAGE: ${{ vars.TOFUCRYPT_PACKAGE }}
jobs:
  audit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - run: npm install --global "$TOFUCRYPT_PACKAGE"
      - run: tofucrypt audit --history --strict --format html -o audit.html
        env:
          TF_VAR_state_passphrase: ${{ secrets.STATE_PASSPHRASE }}
      - uses: actions/upload-artifact@v4
        if: always()
        with: { name: audit, path: audit.html }
