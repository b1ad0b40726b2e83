# Fails when a state or one of its old versions is plaintext, on an old key or unreadable.
name: Audit states
on:
  schedule:
    - cron: "17 4 * * 1"
permissions:
  contents: read
jobs:
  audit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with: { fetch-depth: 0 } # the audit searches every commit
      - uses: OWNER/tofucrypt@v0.1.0
      - run: tofucrypt audit --strict --format html -o audit.html
        env:
          TF_VAR_state_passphrase: ${{ secrets.STATE_PASSPHRASE }}
      - uses: actions/upload-artifact@v7
        if: always()
        with: { name: audit, path: audit.html }
