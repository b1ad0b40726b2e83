# A pull request gets a plan, a comment and a policy check. A push to main is applied as well.
# The artifact between the jobs is encrypted, the review needs no tofu, and only the steps that name the passphrase see it.
name: Deploy
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency: deploy-${{ github.ref }}
defaults:
  # Naming the shell turns on pipefail, so a step fails if tofucrypt fails in a pipe.
  run: { shell: bash }
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/tofucrypt@v0.1.0
      - uses: opentofu/setup-opentofu@v2
        with: { tofu_version: 1.11.5, tofu_wrapper: false }
      - run: tofu init -input=false && tofu plan -input=false -out=tfplan
        env:
          TF_VAR_state_passphrase: ${{ secrets.STATE_PASSPHRASE }}
      - name: Refuse to upload plaintext
        run: tofucrypt audit --no-keys tfplan
      - uses: actions/upload-artifact@v7
        with: { name: plan, path: tfplan, retention-days: 3 }
  review:
    needs: plan
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/tofucrypt@v0.1.0
      - run: go install github.com/open-policy-agent/conftest@v0.68.0 && echo "$HOME/go/bin" >> "$GITHUB_PATH"
      - uses: actions/download-artifact@v8
        with: { name: plan, path: artifact }
      - name: Describe the plan, with sensitive values masked
        run: tofucrypt show artifact/tfplan --values --format markdown | tee -a "$GITHUB_STEP_SUMMARY" > comment.md
        env:
          TF_VAR_state_passphrase: ${{ secrets.STATE_PASSPHRASE }}
      - name: Comment on the pull request
        if: github.event_name == 'pull_request'
        run: gh pr comment "$NUMBER" --body-file comment.md --edit-last --create-if-none
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
      - name: Check the policies in policy/
        run: >-
          tofucrypt show artifact/tfplan --format plan-json --show-sensitive |
          env -u TF_VAR_state_passphrase conftest test -
        env:
          TF_VAR_state_passphrase: ${{ secrets.STATE_PASSPHRASE }}
  apply:
    if: github.event_name == 'push'
    needs: review
    runs-on: ubuntu-latest
    environment: production
    steps:
      - uses: actions/checkout@v7
      - uses: opentofu/setup-opentofu@v2
        with: { tofu_version: 1.11.5, tofu_wrapper: false }
      - uses: actions/download-artifact@v8
        with: { name: plan, path: artifact }
      - run: tofu init -input=false && tofu apply -input=false artifact/tfplan
        env:
          TF_VAR_state_passphrase: ${{ secrets.STATE_PASSPHRASE }}
      - name: Keep the encrypted state if tofu could not save it, for tofucrypt push
        if: failure() || cancelled()
        uses: actions/upload-artifact@v7
        with: { name: errored-state, path: errored.tfstate, if-no-files-found: ignore }
